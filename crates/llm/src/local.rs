//! A model in this process. A batch is one call, and each of its answers is cached by itself.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::cache::{Key, key};
use crate::lock;
use crate::meter::{Meter, tasks};
use crate::{
    Cache, Completion, Continuation, Generation, LanguageModel, Likelihood, Prompt, Result, Scoring, Tokens,
};

/// How long a task waits for the others to ask too. A reply takes a hundred times as long.
const GATHERING: Duration = Duration::from_millis(15);

pub(crate) struct Local {
    model: Arc<dyn LanguageModel>,
    cache: Arc<Cache>,
    pub meter: Meter,
    /// What tasks that run at once want written, and the turn to write it.
    waiting: Mutex<Vec<Generation>>,
    turn: Mutex<()>,
}

impl Local {
    pub fn new(model: Arc<dyn LanguageModel>, cache: Arc<Cache>, max_tokens: Option<u64>) -> Self {
        Self {
            model,
            cache,
            meter: Meter::local(max_tokens),
            waiting: Mutex::default(),
            turn: Mutex::default(),
        }
    }

    pub fn score(&self, request: &Scoring) -> Result<Vec<Likelihood>> {
        self.meter.reserve(1, Tokens::read(self.model.scoring_cost(request)?))?;
        let shared = key(&("score", self.model.id(), &request.prefix, request.max_tokens));
        let keys: Vec<Key> = request.continuations.iter().map(|branch| key(&(shared, branch))).collect();
        self.cache.answers(&keys, |missing| {
            self.model.score(&Scoring {
                prefix: request.prefix.clone(),
                continuations: missing.iter().map(|&n| request.continuations[n].clone()).collect(),
                max_tokens: request.max_tokens,
            })
        })
    }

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
        let read = self.model.scoring_cost(&table(&Vec::from_iter(0..contexts.len()), first))?;
        self.meter.reserve(1, Tokens::read(read))?;
        let shared = key(&("next words", self.model.id(), prefix, words));
        let keys: Vec<Key> = contexts.iter().map(|context| key(&(shared, context))).collect();
        self.cache.answers(&keys, |missing| {
            let rated = self.model.score(&table(missing, words))?;
            Ok(rated.chunks(words.len()).map(|row| row.iter().map(|word| word.logprob).collect()).collect())
        })
    }

    pub fn generate(&self, requests: &[Generation]) -> Result<Vec<String>> {
        let written = requests.iter().map(|request| request.max_tokens as u64).sum();
        let most = Tokens { read: self.model.prompt_cost(requests)?, written };
        self.meter.reserve(requests.len() as u64, most)?;
        if tasks() > 1 {
            self.write_with_the_others(requests);
        }
        let replies = self.replies(requests)?;
        let written = replies.iter().map(|reply| u64::from(reply.tokens)).sum();
        self.meter.settle(most, Tokens { written, ..most });
        Ok(replies.into_iter().map(|reply| reply.text).collect())
    }

    /// Leaves the replies in the cache. A step of writing costs little more for eight than for one.
    fn write_with_the_others(&self, requests: &[Generation]) {
        lock(&self.waiting).extend_from_slice(requests);
        std::thread::sleep(GATHERING);
        let _turn = lock(&self.turn);
        if lock(&self.waiting).iter().any(|request| requests.contains(request)) {
            let batch = std::mem::take(&mut *lock(&self.waiting));
            // Each task then asks for its own: that notes whom they are about, and gives it its own error.
            let _about = crate::About::users([]);
            self.replies(&batch).ok();
        }
    }

    fn replies(&self, requests: &[Generation]) -> Result<Vec<Completion>> {
        let keys: Vec<Key> =
            requests.iter().map(|request| key(&("generate", self.model.id(), request))).collect();
        self.cache.answers(&keys, |missing| {
            self.model.generate(&missing.iter().map(|&n| requests[n].clone()).collect::<Vec<_>>())
        })
    }
}
