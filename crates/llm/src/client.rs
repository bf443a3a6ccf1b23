//! The one door to a language model: every call is counted against the budget, then looked up in the cache.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::cache::{Key, key};
use crate::{
    Cache, Completion, Continuation, Error, Generation, LanguageModel, Likelihood, Prompt, Result, Scoring,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub calls: u64,
    /// Read and written. Cached calls count too, so that a warm cache never changes what is learned.
    pub tokens: u64,
}

pub struct Llm {
    model: Arc<dyn LanguageModel>,
    cache: Arc<Cache>,
    limit: u64,
    usage: Mutex<Usage>,
}

impl Llm {
    /// `max_tokens` is a hard cap: a call that could pass it fails with [`Error::Budget`].
    pub fn new(model: Arc<dyn LanguageModel>, cache: Arc<Cache>, max_tokens: Option<u64>) -> Self {
        Self { model, cache, limit: max_tokens.unwrap_or(u64::MAX), usage: Mutex::default() }
    }

    pub fn usage(&self) -> Usage {
        *self.meter()
    }

    pub fn tokens_left(&self) -> u64 {
        self.limit - self.usage().tokens
    }

    /// Rates each continuation of a shared prefix.
    pub fn score(&self, request: &Scoring) -> Result<Vec<Likelihood>> {
        if request.continuations.is_empty() {
            return Ok(Vec::new());
        }
        self.charge(1, self.model.scoring_cost(request)?)?;
        let shared = key(&("score", self.model.id(), &request.prefix, request.max_tokens));
        let keys: Vec<Key> = request.continuations.iter().map(|branch| key(&(shared, branch))).collect();
        self.cached(&keys, |missing| {
            self.model.score(&Scoring {
                prefix: request.prefix.clone(),
                continuations: missing.iter().map(|&n| request.continuations[n].clone()).collect(),
                max_tokens: request.max_tokens,
            })
        })
    }

    /// For each context after a shared prefix, the log-probability of each word's first token.
    /// A row is cached whole, as a table has far too many cells to store one by one.
    pub fn next_words(
        &self,
        prefix: &Prompt,
        contexts: &[String],
        words: &[String],
    ) -> Result<Vec<Vec<f32>>> {
        let Some(first) = words.get(..1) else { return Ok(vec![Vec::new(); contexts.len()]) };
        let table = |rows: &[usize], words: &[String]| {
            let row = |&n: &usize| {
                words
                    .iter()
                    .map(move |word| Continuation { context: contexts[n].clone(), text: word.clone() })
            };
            Scoring {
                prefix: prefix.clone(),
                continuations: rows.iter().flat_map(row).collect(),
                max_tokens: 1,
            }
        };
        self.charge(1, self.model.scoring_cost(&table(&Vec::from_iter(0..contexts.len()), first))?)?;
        let shared = key(&("next words", self.model.id(), prefix, words));
        let keys: Vec<Key> = contexts.iter().map(|context| key(&(shared, context))).collect();
        self.cached(&keys, |missing| {
            let rated = self.model.score(&table(missing, words))?;
            Ok(rated.chunks(words.len()).map(|row| row.iter().map(|word| word.logprob).collect()).collect())
        })
    }

    /// Writes a reply to each request, all in one batch.
    pub fn generate(&self, requests: &[Generation]) -> Result<Vec<String>> {
        let reserved: u64 = requests.iter().map(|request| request.max_tokens as u64).sum();
        self.charge(requests.len() as u64, self.model.prompt_cost(requests)? + reserved)?;
        let keys: Vec<Key> =
            requests.iter().map(|request| key(&("generate", self.model.id(), request))).collect();
        let replies: Vec<Completion> = self.cached(&keys, |missing| {
            self.model.generate(&missing.iter().map(|&n| requests[n].clone()).collect::<Vec<_>>())
        })?;
        let written: u64 = replies.iter().map(|reply| u64::from(reply.tokens)).sum();
        self.meter().tokens -= reserved.saturating_sub(written);
        Ok(replies.into_iter().map(|reply| reply.text).collect())
    }

    fn charge(&self, calls: u64, tokens: u64) -> Result<()> {
        let mut usage = self.meter();
        if tokens > self.limit - usage.tokens {
            return Err(Error::Budget { limit: self.limit });
        }
        usage.calls += calls;
        usage.tokens += tokens;
        Ok(())
    }

    fn cached<T: Serialize + DeserializeOwned>(
        &self,
        keys: &[Key],
        ask: impl FnOnce(&[usize]) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let failure = |cause| self.cache.failure(cause);
        let values = self.cache.get_or_compute(keys, |missing| {
            ask(missing)?.iter().map(|answer| serde_json::to_vec(answer).map_err(failure)).collect()
        })?;
        values.iter().map(|value| serde_json::from_slice(value).map_err(failure)).collect()
    }

    fn meter(&self) -> MutexGuard<'_, Usage> {
        self.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
