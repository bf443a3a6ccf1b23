//! Where a hint is tried on a case.

use std::cell::RefCell;

use super::Hint;
use crate::Result;
use crate::cases::Case;
use crate::judge::{Judge, JudgeWeights, Judged};

pub(crate) trait Arena {
    /// The case's scores with the hint in force.
    fn rescore(&self, case: &Case, hint: &Hint) -> Result<Vec<f32>>;

    fn is_free(&self) -> bool {
        false
    }
}

/// The hint's rule lifts the items that pass it. This costs no tokens.
pub(crate) struct RuleArena;

impl Arena for RuleArena {
    fn is_free(&self) -> bool {
        true
    }

    fn rescore(&self, case: &Case, hint: &Hint) -> Result<Vec<f32>> {
        let lifts = hint.lifts(case.signals, case.history, &case.items);
        Ok(case.scores.iter().zip(lifts).map(|(score, lift)| score + lift).collect())
    }
}

/// The judge ranks the case again with the hint in its prompt, as in the paper.
pub(crate) struct JudgeArena<'a> {
    pub judge: &'a dyn Judge,
    pub weights: JudgeWeights,
    /// Every list that was paid for, to fit the weights to again.
    pub judged: RefCell<Vec<Judged>>,
}

impl JudgeArena<'_> {
    pub fn score(&self, case: &Case, hint: Option<&Hint>) -> Result<Vec<f32>> {
        let brief = Hint::brief(hint, &case.signals.content.catalog, case.history);
        let marks = self.judge.assess(brief, &case.items)?;
        let scores = self.weights.scores(&marks, brief.focus());
        self.judged.borrow_mut().push((marks, brief.focus()));
        Ok(scores)
    }
}

impl Arena for JudgeArena<'_> {
    fn rescore(&self, case: &Case, hint: &Hint) -> Result<Vec<f32>> {
        self.score(case, Some(hint))
    }
}
