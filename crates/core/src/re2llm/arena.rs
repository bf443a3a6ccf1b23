//! Where a hint is tried on a case.

use std::sync::{Mutex, PoisonError};

use reflectrec_llm::lock;
use reflectrec_llm::{About, Llm};

use super::Hint;
use crate::Result;
use crate::cases::Case;
use crate::judge::{Judge, JudgeWeights, Judged};

pub(crate) type Trial<'a> = (&'a Case<'a>, &'a Hint);

pub(crate) trait Arena: Sync {
    /// The case's scores with the hint in force.
    fn rescore(&self, case: &Case, hint: &Hint) -> Result<Vec<f32>>;

    /// The model that each trial costs a call of, if any.
    fn llm(&self) -> Option<&Llm> {
        None
    }

    /// The scores of the first trials, as far as they can be paid for.
    fn rescore_all(&self, trials: Vec<Trial>) -> Result<Vec<Vec<f32>>> {
        let rescore = |(case, hint)| self.rescore(case, hint);
        match self.llm() {
            Some(llm) => llm.each(trials, rescore).into_iter().collect(),
            None => trials.into_iter().map(rescore).collect(),
        }
    }
}

/// The hint's rule lifts the items that pass it. This costs no tokens.
pub(crate) struct RuleArena;

impl Arena for RuleArena {
    fn rescore(&self, case: &Case, hint: &Hint) -> Result<Vec<f32>> {
        let lifts = hint.lifts(case.signals, case.history, &case.items);
        Ok(case.scores.iter().zip(lifts).map(|(score, lift)| score + lift).collect())
    }
}

/// The judge ranks the case again with the hint in its prompt, as in the paper.
pub(crate) struct JudgeArena<'a> {
    pub llm: &'a Llm,
    pub judge: &'a dyn Judge,
    pub weights: JudgeWeights,
    /// Every list that was paid for, to fit the weights to again.
    pub judged: Mutex<Vec<Judged>>,
}

impl JudgeArena<'_> {
    pub fn score(&self, case: &Case, hint: Option<&Hint>) -> Result<Vec<f32>> {
        let _about = About::users(case.user);
        let brief = Hint::brief(hint, &case.signals.content.catalog, case.history);
        let marks = self.judge.assess(brief, &case.items)?;
        let scores = self.weights.scores(&marks, brief.focus());
        lock(&self.judged).push((marks, brief.focus()));
        Ok(scores)
    }

    /// The lists so far, in an order that owes nothing to which call came back first.
    pub fn take_judged(&mut self) -> Vec<Judged> {
        let mut lists = std::mem::take(self.judged.get_mut().unwrap_or_else(PoisonError::into_inner));
        lists.sort_by_cached_key(|(list, focus)| {
            (Vec::from_iter(list.iter().map(|marks| marks.0.map(f32::to_bits))), *focus)
        });
        lists
    }
}

impl Arena for JudgeArena<'_> {
    fn rescore(&self, case: &Case, hint: &Hint) -> Result<Vec<f32>> {
        self.score(case, Some(hint))
    }

    fn llm(&self) -> Option<&Llm> {
        Some(self.llm)
    }
}
