//! Rates each candidate as the next line of the history, from token probabilities.
//!
//! All candidates share one prefix and cannot see each other, so there is no position bias, nothing
//! to parse and no invented title.

use std::sync::{Mutex, PoisonError};

use rand::RngExt;
use reflectrec_data::ItemId;
use reflectrec_llm::{Continuation, Llm, Prompt, Scoring};
use rustc_hash::FxHashMap;

use super::{Brief, Judge, Marks, Prompts, title};
use crate::{Result, seeds};

const RATED_TOKENS: usize = 12;
const STRANGERS_ITEMS: usize = 10;

pub(super) struct Likelihood<'a> {
    llm: &'a Llm,
    prompts: Prompts<'a>,
    /// A history of items drawn at random. It tells the model what kind of catalogue this is, and no taste.
    stranger: String,
    /// Each title's log-likelihood after `stranger`, so that the budget pays for it once.
    priors: Mutex<FxHashMap<ItemId, f32>>,
}

impl<'a> Likelihood<'a> {
    pub fn new(llm: &'a Llm, prompts: Prompts<'a>, seed: u64) -> Self {
        let mut rng = seeds::stream(seed, "stranger");
        let history =
            [(); STRANGERS_ITEMS].map(|()| ItemId(rng.random_range(0..prompts.catalog.len() as u32)));
        let stranger = prompts.open_list(Brief { history: &history, ..Brief::default() });
        Self { llm, prompts, stranger, priors: Mutex::default() }
    }

    fn rate(
        &self,
        prefix: String,
        continuations: Vec<Continuation>,
    ) -> Result<Vec<reflectrec_llm::Likelihood>> {
        Ok(self.llm.score(&Scoring {
            prefix: Prompt::Plain(prefix),
            continuations,
            max_tokens: RATED_TOKENS,
        })?)
    }

    fn titles(&self, items: &[ItemId]) -> Vec<Continuation> {
        items.iter().map(|&item| format!(" {}", title(self.prompts.catalog, item)).into()).collect()
    }

    fn priors(&self, items: &[ItemId]) -> Result<Vec<f32>> {
        let mut known = self.priors.lock().unwrap_or_else(PoisonError::into_inner);
        let new: Vec<ItemId> = items.iter().copied().filter(|item| !known.contains_key(item)).collect();
        let rated = self.rate(self.stranger.clone(), self.titles(&new))?;
        known.extend(new.into_iter().zip(rated.iter().map(|title| title.logprob)));
        Ok(items.iter().map(|item| known[item]).collect())
    }
}

impl Judge for Likelihood<'_> {
    fn prepare(&self, items: &[ItemId]) -> Result<()> {
        self.priors(items).map(drop)
    }

    /// The marks are the title's log-likelihood, which carries fame; its lift over the prior, which
    /// carries taste; its length; and the log-likelihood of the shown attribute after the title.
    fn assess(&self, brief: Brief, candidates: &[ItemId]) -> Result<Vec<Marks>> {
        let priors = self.priors(candidates)?;
        let mut branches = Vec::new();
        for (&item, title) in candidates.iter().zip(self.titles(candidates)) {
            let value = |column| Continuation {
                context: format!("{} (", title.text),
                text: self.prompts.value(item, column),
            };
            let value = brief.column.map(value);
            branches.extend([title].into_iter().chain(value));
        }
        let rated = self.rate(self.prompts.open_list(brief), branches)?;
        let rated = rated.chunks(1 + usize::from(brief.column.is_some()));
        let values = standardized(
            rated.clone().map(|rated| rated.get(1).map_or(0.0, |value| value.logprob)).collect(),
        );
        let marks = rated.zip(priors).zip(values).map(|((rated, prior), value)| {
            Marks([rated[0].logprob, rated[0].logprob - prior, rated[0].tokens as f32, value])
        });
        Ok(marks.collect())
    }
}

/// A name's log-likelihood spreads far wider than a year's, and one weight must suit every column.
fn standardized(values: Vec<f32>) -> Vec<f32> {
    let mean = values.iter().sum::<f32>() / values.len() as f32;
    let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f32>() / values.len() as f32;
    values.into_iter().map(|value| (value - mean) / (variance + 1.0).sqrt()).collect()
}
