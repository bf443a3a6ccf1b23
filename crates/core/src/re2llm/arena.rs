//! Where a hint is tried on a case.

use super::Hint;
use crate::Result;
use crate::cases::Case;
use crate::judge::Judge;

pub(crate) trait Arena {
    /// The case's scores with the hint in force.
    fn rescore(&self, case: &Case, hint: &Hint) -> Result<Vec<f32>>;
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
    pub judge: &'a dyn Judge,
    pub weights: &'a [f32],
}

impl JudgeArena<'_> {
    pub fn score(&self, case: &Case, hint: Option<&Hint>) -> Result<Vec<f32>> {
        let marks =
            self.judge.assess(Hint::brief(hint, &case.signals.content.catalog, case.history), &case.items)?;
        Ok(marks.iter().map(|marks| marks.weigh(self.weights)).collect())
    }
}

impl Arena for JudgeArena<'_> {
    fn rescore(&self, case: &Case, hint: &Hint) -> Result<Vec<f32>> {
        self.score(case, Some(hint))
    }
}
