//! The one door to a language model: every call is counted against the budget, then looked up in the cache.

use std::sync::{Arc, Mutex};

use crate::local::Local;
use crate::meter::Meter;
use crate::remote::{Remote, Server};
use crate::threads::lock;
use crate::{Cache, Generation, LanguageModel, Likelihood, Prompt, Result, Scoring, Usage};

/// How many tasks a server is given at once. It is not the limit on calls in flight, so that limit
/// never changes a result.
pub(crate) const WAVE: usize = 64;

const LOCAL_BATCH: usize = 10;

enum Backend {
    Local(Box<Local>),
    Remote(Box<Remote>),
}

pub struct Llm {
    backend: Backend,
    undone: Mutex<Vec<String>>,
}

impl Llm {
    /// `max_tokens` is a hard cap: a call that could pass it fails with [`crate::Error::Budget`].
    pub fn new(model: Arc<dyn LanguageModel>, cache: Arc<Cache>, max_tokens: Option<u64>) -> Self {
        let local = Local::new(model, cache, max_tokens);
        Self { backend: Backend::Local(local.into()), undone: Mutex::default() }
    }

    pub fn remote(server: Arc<Server>, cache: Arc<Cache>, max_tokens: Option<u64>) -> Self {
        Self {
            backend: Backend::Remote(Remote::new(server, cache, max_tokens).into()),
            undone: Mutex::default(),
        }
    }

    pub fn server(&self) -> Option<&Server> {
        match &self.backend {
            Backend::Local(_) => None,
            Backend::Remote(remote) => Some(&remote.server),
        }
    }

    pub fn is_remote(&self) -> bool {
        self.server().is_some()
    }

    pub fn usage(&self) -> Usage {
        self.meter().usage()
    }

    pub fn tokens_left(&self) -> u64 {
        self.meter().tokens_left()
    }

    /// Records a piece of work that the budget did not pay for in full.
    pub fn leave_undone(&self, work: &str) {
        let mut undone = lock(&self.undone);
        if !undone.iter().any(|known| known == work) {
            undone.push(work.to_owned());
        }
    }

    pub fn undone(&self) -> Vec<String> {
        lock(&self.undone).clone()
    }

    /// How many inputs are worth giving to [`Self::each`].
    pub fn width(&self) -> usize {
        if self.is_remote() { WAVE } else { 1 }
    }

    /// Runs a task that asks this model for each input: at once for a server, and otherwise in turn.
    /// Tasks that share no state give the same results in any order of completion.
    pub fn each<I: Send, T: Send>(&self, inputs: Vec<I>, task: impl Fn(I) -> T + Sync) -> Vec<T> {
        if self.is_remote() {
            self.each_writing(inputs, task)
        } else {
            inputs.into_iter().map(task).collect()
        }
    }

    /// How many replies are worth writing at once.
    pub fn writing_width(&self) -> usize {
        if self.is_remote() { WAVE } else { LOCAL_BATCH }
    }

    /// As [`Self::each`], for tasks that have the model write. An embedded one writes for all in one batch.
    pub fn each_writing<I: Send, T: Send>(&self, inputs: Vec<I>, task: impl Fn(I) -> T + Sync) -> Vec<T> {
        self.meter().in_lanes(inputs, task)
    }

    /// Rates each continuation of a shared prefix.
    pub fn score(&self, request: &Scoring) -> Result<Vec<Likelihood>> {
        match &self.backend {
            _ if request.continuations.is_empty() => Ok(Vec::new()),
            Backend::Local(local) => local.score(request),
            Backend::Remote(remote) => remote.score(request),
        }
    }

    /// For each context after a shared prefix, the log-probability of each word's first token.
    pub fn next_words(
        &self,
        prefix: &Prompt,
        contexts: &[String],
        words: &[String],
    ) -> Result<Vec<Vec<f32>>> {
        match &self.backend {
            Backend::Local(local) => local.next_words(prefix, contexts, words),
            Backend::Remote(remote) => {
                Err(remote.server.error("a server does not give whole rows of logits"))
            }
        }
    }

    /// Writes a reply to each request, all in one batch.
    pub fn generate(&self, requests: &[Generation]) -> Result<Vec<String>> {
        match &self.backend {
            Backend::Local(local) => local.generate(requests),
            Backend::Remote(remote) => remote.generate(requests),
        }
    }

    /// Fails if a server has replied, and never with any text.
    pub fn check_replies(&self) -> Result<()> {
        match &self.backend {
            Backend::Local(_) => Ok(()),
            Backend::Remote(remote) => remote.check_replies(1),
        }
    }

    fn meter(&self) -> &Meter {
        match &self.backend {
            Backend::Local(local) => &local.meter,
            Backend::Remote(remote) => &remote.meter,
        }
    }
}
