//! What the routes share, and the work that goes on between requests.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use reflectrec_core::Unavailable;
use reflectrec_llm::lock;
use serde::Serialize;
use tokio::sync::Semaphore;

use crate::cores::Cores;
use crate::deep::Judges;
use crate::log::{Log, now};
use crate::metrics::Metrics;
use crate::models::Models;
use crate::sessions::{Deletion, Sessions, Valkey};
use crate::{Llms, Options};

pub const TICK: Duration = Duration::from_secs(1);

pub struct App {
    pub options: Options,
    pub models: Models,
    pub judges: Arc<Judges>,
    pub log: Log,
    pub sessions: Sessions,
    pub metrics: Arc<Metrics>,
    /// Places in the queue of queries.
    pub places: Semaphore,
    pub cores: Cores,
    unavailable: Mutex<Arc<Unavailable>>,
    /// The shared store's version of them, as last seen. Holding it is the turn to change them.
    marks_version: tokio::sync::Mutex<String>,
    /// What is wrong with the shared store, if anything.
    pub store_fault: Mutex<Option<String>>,
}

#[derive(Serialize)]
pub struct Deleted {
    events: usize,
    /// Whether the model had sessions or a profile of the user.
    in_model: bool,
    cached_answers: usize,
}

/// Runs work that would hold up other requests.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    Ok(tokio::task::spawn_blocking(work).await?)
}

impl App {
    pub async fn start(options: Options, llms: Box<dyn Llms>) -> Result<Self> {
        let (models, metrics) = (Models::open(&options.model)?, Arc::new(Metrics::new()));
        let sessions = Sessions::new(options.session_store.as_deref(), options.session_ttl)?;
        let log = Log::open(&options.log, metrics.clone())?;
        if sessions.shared().is_none() {
            sessions
                .add(
                    &log.events_since(now() - options.session_ttl.as_nanos() as i64).await?,
                    &models.current(),
                )
                .await?;
        }
        Ok(Self {
            models,
            judges: Arc::new(Judges::new(llms)?),
            sessions,
            metrics,
            places: Semaphore::new(options.queue as usize),
            cores: Cores::start(),
            unavailable: Mutex::new(Arc::new(log.unavailable().await?)),
            marks_version: Default::default(),
            store_fault: Mutex::default(),
            log,
            options,
        })
    }

    pub fn unavailable(&self) -> Arc<Unavailable> {
        lock(&self.unavailable).clone()
    }

    pub async fn mark(&self, add: Vec<String>, remove: Vec<String>) -> Result<()> {
        let mut version = self.marks_version.lock().await;
        if let Some(store) = self.sessions.shared() {
            self.share_marks(store, &mut version).await?;
            store.mark(&add, &remove).await?;
        }
        self.mark_here(add, remove).await
    }

    async fn mark_here(&self, add: Vec<String>, remove: Vec<String>) -> Result<()> {
        self.log.mark(add, remove).await?;
        *lock(&self.unavailable) = Arc::new(self.log.unavailable().await?);
        Ok(())
    }

    async fn share_marks(&self, store: &Valkey, version: &mut String) -> Result<()> {
        let own = self.unavailable();
        if let Some((new, shared)) = store.marks(version, &own).await? {
            self.mark_here(
                shared.difference(&own).cloned().collect(),
                own.difference(&shared).cloned().collect(),
            )
            .await?;
            *version = new;
        }
        Ok(())
    }

    /// Removes all that this replica has of a user. `told` is false where no other replica knows of it yet.
    pub async fn delete(self: &Arc<Self>, mut deletion: Deletion, told: bool) -> Result<Deleted> {
        let known = deletion.sessions.len();
        deletion.sessions.extend(self.log.sessions_of(deletion.user.clone()).await?);
        // The log goes last of these, so that after a failure another try still finds the sessions.
        self.sessions.remove(&deletion).await?;
        // A session may have had its user on one replica alone, and the others need to hear of it.
        if let Some(store) = self.sessions.shared().filter(|_| !told || deletion.sessions.len() > known) {
            store.announce(&deletion).await?;
        }
        let (app, user) = (self.clone(), deletion.user.clone());
        let events = self.log.delete(deletion).await?;
        blocking(move || {
            let cached_answers = app.judges.llms.forget(&user)?;
            Ok(Deleted { events, in_model: app.models.forget(&user)?, cached_answers })
        })
        .await?
    }

    pub async fn keep_house(self: Arc<Self>) {
        loop {
            self.sessions.expire();
            self.log.expire_shown(now() - self.options.keep_shown.as_nanos() as i64).await.ok();
            if let Some(store) = self.sessions.shared() {
                let fault = self.follow(store).await.err().map(|error| format!("{error:#}"));
                if std::mem::replace(&mut *lock(&self.store_fault), fault.clone()).is_some()
                    != fault.is_some()
                {
                    eprintln!("{}", fault.as_deref().unwrap_or("The session store is back"));
                }
            }
            tokio::time::sleep(TICK).await;
        }
    }

    /// Takes up what other replicas were told.
    async fn follow(self: &Arc<Self>, store: &Valkey) -> Result<()> {
        self.share_marks(store, &mut *self.marks_version.lock().await).await?;
        for (cursor, deletion) in store.deletions(&self.log.deletion_cursor(None).await?).await? {
            if let Some(deletion) = deletion {
                self.delete(deletion, true).await?;
            }
            self.log.deletion_cursor(Some(cursor)).await?;
        }
        Ok(())
    }
}
