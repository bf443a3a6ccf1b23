//! Calls that cost money. Each is reserved for before it goes, and stored the moment that it is answered.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::chat::{self, Reply};
use super::dialect::Dialect;
use super::fault::Fault;
use super::{Purpose, Server, scoring};
use crate::cache::{Key, key};
use crate::client::WAVE;
use crate::meter::{Meter, tasks};
use crate::threads::{fan_out, lock};
use crate::{Cache, Generation, Likelihood, Result, Scoring, Tokens};

/// A filter may blank a few replies. So many from the start are a broken server.
const MAX_BLANKS: usize = 24;

#[derive(Serialize, Deserialize)]
pub(super) struct Paid<T> {
    pub answer: T,
    pub tokens: Tokens,
}

pub(crate) struct Remote {
    pub server: Arc<Server>,
    pub meter: Meter,
    cache: Arc<Cache>,
    dialect: Dialect,
    /// Whether the model has been seen to think, and so gets room to from the start.
    thinks: AtomicBool,
    /// A lock for each request under way, so that two tasks that ask the same pay once.
    turns: Mutex<FxHashMap<Key, Arc<Mutex<()>>>>,
    /// The replies so far and their finish reasons, until one has any text.
    blanks: Mutex<Option<Vec<(Key, String)>>>,
}

impl Remote {
    pub fn new(server: Arc<Server>, cache: Arc<Cache>, max_tokens: Option<u64>) -> Self {
        let (meter, dialect, blanks) =
            (server.meter(max_tokens), Dialect::default(), Mutex::new(Some(Vec::new())));
        Self { server, meter, cache, dialect, thinks: false.into(), turns: Mutex::default(), blanks }
    }

    pub fn score(&self, request: &Scoring) -> Result<Vec<Likelihood>> {
        let (most, mut prefix) = (scoring::most(request), request.prefix.clone());
        self.meter.reserve(1, most)?;
        let key = key(&("score", self.server.id(), request));
        let paid = self.fetch(key, most, || scoring::attempt(&self.server, request, &mut prefix));
        self.meter.settle(most, paid.as_ref().map_or(Tokens::default(), |paid| paid.tokens));
        Ok(paid?.answer)
    }

    pub fn generate(&self, requests: &[Generation]) -> Result<Vec<String>> {
        let thinks = self.thinks.load(Relaxed);
        let mut replies = self.chat(requests.iter().collect(), thinks)?;
        let starved: Vec<usize> = (0..requests.len()).filter(|&n| !thinks && replies[n].starved).collect();
        if !starved.is_empty() {
            // Were it set beside other tasks, their pace would decide which of them saw it.
            self.thinks.fetch_or(tasks() == 1, Relaxed);
            let again = self.chat(starved.iter().map(|&n| &requests[n]).collect(), true)?;
            starved.into_iter().zip(again).for_each(|(n, reply)| replies[n] = reply);
        }
        let blank = replies.iter().find(|reply| reply.text.is_empty());
        match (self.server.purpose, blank) {
            (Purpose::Answering, Some(Reply { finish_reason, .. })) => {
                return Err(self
                    .server
                    .error(format!("its reply is empty (finish reason `{finish_reason}`)")));
            }
            (Purpose::Answering, None) => {}
            (Purpose::Training, _) => self.check_replies(MAX_BLANKS)?,
        }
        Ok(replies.into_iter().map(|reply| reply.text).collect())
    }

    /// Fails if there have been at least so many replies, and all were empty.
    pub fn check_replies(&self, least: usize) -> Result<()> {
        let blanks = lock(&self.blanks);
        let Some(blanks) = blanks.as_ref().filter(|blanks| blanks.len() >= least) else { return Ok(()) };
        // Once the server is put right, the same command must ask again.
        self.cache.forget(blanks.iter().map(|blank| &blank.0))?;
        let reason = &blanks[blanks.len() - 1].1;
        let advice = if reason == "length" { "; raise server.thinking_tokens" } else { "" };
        Err(self.server.error(format!("all its replies are empty (finish reason `{reason}`{advice})")))
    }

    fn chat(&self, requests: Vec<&Generation>, thinks: bool) -> Result<Vec<Reply>> {
        let cap = |request: &Generation| {
            request.max_tokens + usize::from(thinks) * self.server.settings.thinking_tokens
        };
        let most =
            requests.iter().fold(Tokens::default(), |sum, request| sum + chat::most(request, cap(request)));
        self.meter.reserve(requests.len() as u64, most)?;
        let replies = fan_out(WAVE / tasks(), requests, |request| {
            let (cap, mut prompt) = (cap(request), request.prompt.clone());
            let key = key(&("chat", self.server.id(), self.server.settings.context, request, cap));
            let attempt = || chat::attempt(&self.server, &self.dialect, request, cap, &mut prompt);
            let paid: Paid<Reply> = self.fetch(key, chat::most(request, cap), attempt)?;
            let mut blanks = lock(&self.blanks);
            match blanks.as_mut().filter(|_| paid.answer.text.is_empty()) {
                Some(_) if self.server.purpose == Purpose::Answering || (paid.answer.starved && !thinks) => {}
                Some(blanks) => blanks.push((key, paid.answer.finish_reason.clone())),
                None => *blanks = None,
            }
            Ok(paid)
        });
        self.meter
            .settle(most, replies.iter().flatten().fold(Tokens::default(), |sum, paid| sum + paid.tokens));
        replies.into_iter().map(|paid: Result<_>| Ok(paid?.answer)).collect()
    }

    /// The stored answer, or else the server's. Every send is noted in the cache first, so one that is
    /// never answered counts against the caps, also after a kill.
    fn fetch<T: Serialize + DeserializeOwned>(
        &self,
        key: Key,
        most: Tokens,
        mut attempt: impl FnMut() -> Result<Paid<T>, Fault>,
    ) -> Result<Paid<T>> {
        let turn = lock(&self.turns).entry(key).or_default().clone();
        let held = lock(&turn);
        let (mut sends, mut counted) = (self.cache.sends(&key)?, 0);
        let mut noted = || {
            self.meter.lose(most.times(sends - counted))?;
            counted = sends;
            self.cache.note_send(&key, 1)?;
            let outcome = attempt();
            match &outcome {
                Err(fault) if !fault.billed => self.cache.note_send(&key, -1)?,
                _ => sends += 1,
            }
            outcome
        };
        let paid = self
            .cache
            .answers(&[key], |_| Ok(vec![self.server.call(&mut noted)?]))
            .map(|mut paid| paid.remove(0));
        drop(held);
        lock(&self.turns).remove(&key);
        let lost = paid.as_ref().map_or(most.times(sends), |paid| paid.tokens.times(sends.saturating_sub(1)));
        self.meter.settle_losses(most.times(counted), lost);
        paid
    }
}
