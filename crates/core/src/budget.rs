//! Shares the token budget between the stages of training.

use reflectrec_llm::{Llm, Progress, Unit};

use crate::Result;
use crate::error::within_budget;

/// One stage's tokens, shown as a progress bar. What it leaves goes to the stages after it.
pub(crate) struct Share<'a> {
    llm: &'a Llm,
    start: u64,
    tokens: u64,
    progress: &'a dyn Progress,
}

impl<'a> Share<'a> {
    /// `part` is of the tokens that are left.
    pub fn begin(llm: &'a Llm, label: &str, part: f64, progress: &'a dyn Progress) -> Self {
        Self::of(llm, label, (llm.tokens_left() as f64 * part) as u64, progress)
    }

    /// `part` is of the whole budget.
    pub fn of_all(llm: &'a Llm, label: &str, part: f64, progress: &'a dyn Progress) -> Self {
        Self::of(llm, label, portion(llm, part), progress)
    }

    pub fn of(llm: &'a Llm, label: &str, tokens: u64, progress: &'a dyn Progress) -> Self {
        progress.begin(label, tokens, Unit::Count("tokens"));
        Self { llm, start: llm.usage().tokens, tokens, progress }
    }

    pub fn lasts(&self) -> bool {
        let spent = self.llm.usage().tokens - self.start;
        self.progress.reach(spent.min(self.tokens));
        spent < self.tokens
    }

    /// The results of `work` on as many inputs as the share pays for.
    pub fn spend<I, T>(
        &self,
        inputs: impl IntoIterator<Item = I>,
        mut work: impl FnMut(I) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut results = Vec::new();
        for input in inputs.into_iter().take_while(|_| self.lasts()) {
            let Some(result) = within_budget(work(input))? else { break };
            results.push(result);
        }
        Ok(results)
    }

    /// Fails as a spent budget does, for work that is driven from elsewhere.
    pub fn check(&self) -> Result<()> {
        if self.lasts() { Ok(()) } else { Err(reflectrec_llm::Error::Budget { limit: self.tokens }.into()) }
    }
}

/// A part of the whole budget, as far as it is left.
pub(crate) fn portion(llm: &Llm, part: f64) -> u64 {
    llm.tokens_left().min(((llm.tokens_left() + llm.usage().tokens) as f64 * part) as u64)
}
