//! Shares the budget between the stages of training.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use reflectrec_llm::{Llm, Progress, Unit};

use crate::Result;
use crate::error::within_budget;

/// Tasks that run at once split what is left, and a call reserves several times what it then costs.
const RESERVED: u64 = 8;

struct Purse<'a> {
    llm: &'a Llm,
    start: u64,
    tokens: u64,
}

impl<'a> Purse<'a> {
    fn new(llm: &'a Llm, tokens: u64) -> Self {
        Self { llm, start: llm.usage().tokens, tokens }
    }

    fn spent(&self) -> u64 {
        self.llm.usage().tokens - self.start
    }

    /// How many more tasks it pays for at once, going by the `done` so far. The first goes alone.
    fn affords(&self, done: u64) -> u64 {
        let (spent, each) = (self.spent(), (self.spent() / done.max(1)).max(1));
        let most = if done == 0 { 1 } else { (self.llm.tokens_left() / each / RESERVED).max(1) };
        self.tokens.saturating_sub(spent).div_ceil(each).min(most)
    }
}

/// One stage's tokens, shown as a progress bar. What it leaves goes to the stages after it.
pub(crate) struct Share<'a> {
    label: &'static str,
    purses: Vec<Purse<'a>>,
    done: AtomicU64,
    closed: AtomicBool,
    progress: &'a dyn Progress,
}

impl<'a> Share<'a> {
    /// `part` is of the tokens that are left.
    pub fn begin(llm: &'a Llm, label: &'static str, part: f64, progress: &'a dyn Progress) -> Self {
        Self::of(llm, label, (llm.tokens_left() as f64 * part) as u64, progress)
    }

    /// `part` is of the whole budget.
    pub fn of_all(llm: &'a Llm, label: &'static str, part: f64, progress: &'a dyn Progress) -> Self {
        Self::of(llm, label, portion(llm, part), progress)
    }

    pub fn of(llm: &'a Llm, label: &'static str, tokens: u64, progress: &'a dyn Progress) -> Self {
        progress.begin(label, tokens, Unit::Count("tokens"));
        let purses = vec![Purse::new(llm, tokens)];
        Self { label, purses, done: 0.into(), closed: false.into(), progress }
    }

    /// The stage also ends once it has spent this `part` of what a teacher has left.
    pub fn and(mut self, teacher: Option<&'a Llm>, part: f64) -> Self {
        self.purses.extend(teacher.map(|llm| Purse::new(llm, (llm.tokens_left() as f64 * part) as u64)));
        self
    }

    /// The calls so far.
    pub fn calls(&self) -> u64 {
        self.purses.iter().map(|purse| purse.llm.usage().calls).sum()
    }

    /// The next inputs, to be worked on at once: at most `most`, and none once the share is spent.
    /// The number depends only on answers, never on their timing.
    pub fn wave<I>(&self, inputs: &mut impl Iterator<Item = I>, most: usize) -> Vec<I> {
        self.progress.reach(self.purses[0].spent().min(self.purses[0].tokens));
        let size = self
            .purses
            .iter()
            .map(|purse| purse.affords(self.done.load(Relaxed)))
            .fold(most as u64, u64::min);
        if size == 0 || self.closed.load(Relaxed) {
            inputs.next().inspect(|_| self.close());
            return Vec::new();
        }
        let wave: Vec<I> = inputs.take(size as usize).collect();
        self.done.fetch_add(wave.len() as u64, Relaxed);
        wave
    }

    /// A refusal by the budget ends the share, and is no failure.
    pub fn paid<T>(&self, result: Result<T>) -> Result<Option<T>> {
        within_budget(result).inspect(|paid| _ = paid.is_none().then(|| self.close()))
    }

    /// The results of `work` on as many of the first inputs as the share pays for.
    pub fn spend<I: Send, T: Send>(
        &self,
        inputs: impl IntoIterator<Item = I>,
        work: impl Fn(I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let (llm, mut inputs, mut results) = (self.purses[0].llm, inputs.into_iter(), Vec::new());
        while let wave = self.wave(&mut inputs, llm.width())
            && !wave.is_empty()
        {
            let paid = llm.each(wave, &work).into_iter().map(|result| self.paid(result));
            results.extend(paid.collect::<Result<Vec<_>>>()?.into_iter().map_while(|result| result));
        }
        Ok(results)
    }

    fn close(&self) {
        self.closed.store(true, Relaxed);
        self.purses[0].llm.leave_undone(self.label);
    }
}

/// A part of the whole budget, as far as it is left.
pub(crate) fn portion(llm: &Llm, part: f64) -> u64 {
    llm.tokens_left().min(((llm.tokens_left() as f64 + llm.usage().tokens as f64) * part) as u64)
}
