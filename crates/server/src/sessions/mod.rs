//! Live sessions: the latest events of each, for a query that names it in place of a history.

mod memory;
mod valkey;

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::Result;
use memory::Memory;
use reflectrec_core::Model;
use reflectrec_llm::lock;
use serde::{Deserialize, Serialize};
pub use valkey::Valkey;

use crate::log::Event;

/// The most events that are kept of one session.
const LENGTH: usize = 200;

#[derive(Clone, Serialize, Deserialize)]
pub struct Step {
    event: String,
    pub item: String,
    pub user: Option<String>,
}

/// A user who is to be deleted, and the sessions that they are known to have had.
#[derive(Serialize, Deserialize)]
pub struct Deletion {
    pub user: String,
    pub sessions: BTreeSet<String>,
}

pub enum Sessions {
    Here(Mutex<Memory>),
    Shared(Box<Valkey>),
}

impl Sessions {
    pub fn new(url: Option<&str>, ttl: Duration) -> Result<Self> {
        Ok(match url {
            Some(url) => Self::Shared(Box::new(Valkey::new(url, ttl)?)),
            None => Self::Here(Mutex::new(Memory::new(ttl))),
        })
    }

    pub fn shared(&self) -> Option<&Valkey> {
        match self {
            Self::Here(_) => None,
            Self::Shared(store) => Some(store),
        }
    }

    /// An event that a session already has changes nothing, nor does one of a type that the model leaves out.
    pub async fn add(&self, events: &[Event], model: &Model) -> Result<()> {
        let counted = events
            .iter()
            .filter(|event| event.kind.as_ref().is_none_or(|kind| model.reading.weight(kind).is_some()));
        let steps = Vec::from_iter(counted.filter_map(|event| {
            let step = Step { event: event.id.clone(), item: event.item.clone(), user: event.user.clone() };
            Some((event.session.as_deref()?, event.time, step))
        }));
        match self {
            Self::Here(memory) => {
                steps.into_iter().for_each(|(session, time, step)| lock(memory).add(session, time, step))
            }
            Self::Shared(store) => store.add(steps).await?,
        }
        Ok(())
    }

    /// Oldest first. Empty for a session that is unknown or has ended.
    pub async fn get(&self, session: &str) -> Result<Vec<Step>> {
        match self {
            Self::Here(memory) => Ok(lock(memory).get(session)),
            Self::Shared(store) => store.get(session).await,
        }
    }

    pub async fn remove(&self, Deletion { sessions, .. }: &Deletion) -> Result<()> {
        match self {
            Self::Here(memory) => sessions.iter().for_each(|session| lock(memory).remove(session)),
            Self::Shared(store) => store.remove(sessions).await?,
        }
        Ok(())
    }

    pub fn expire(&self) {
        if let Self::Here(memory) = self {
            lock(memory).trim();
        }
    }
}
