//! A trained model: the user's ids at the edge, and the pipeline inside.

mod answers;
mod arrays;
mod caps;
mod deep;
mod folder;
mod lessons;
mod owners;
mod pipeline;
mod tensors;

use std::collections::BTreeMap;

pub use answers::{Deep, Unavailable};
pub(crate) use owners::Owners;
pub(crate) use pipeline::{Asker, Pipeline, Ranking, Request};
use reflectrec_data::{Catalog, ReadOptions, Session, plain_id};
use reflectrec_llm::{Encoder, Progress};

use crate::settings::PolicyState;
use crate::signals::{Behaviour, Content, Log};
use crate::{Method, Report, Training};

pub struct Model {
    pub(crate) content: Content,
    pub(crate) behaviour: Behaviour,
    pub(crate) owners: Owners,
    pub(crate) pipeline: Pipeline,
    pub(crate) report: Report,
    /// The name of the LLM that it was trained with, for deep mode to load again.
    pub llm: Option<String>,
    pub encoder: Option<String>,
    /// How its files were read, for an update to read its own alike.
    pub reading: ReadOptions,
    /// For each served log, by its id, the number of the last event that an update took in.
    pub logs: BTreeMap<String, i64>,
    /// A digest of the folder that it was loaded from. Empty if it was not.
    pub id: String,
}

impl Model {
    pub(crate) fn new(
        content: Content,
        behaviour: Behaviour,
        owners: Owners,
        pipeline: Pipeline,
        report: Report,
    ) -> Self {
        Self {
            content,
            behaviour,
            owners,
            pipeline,
            report,
            llm: None,
            encoder: None,
            reading: ReadOptions::default(),
            logs: BTreeMap::new(),
            id: String::new(),
        }
    }

    pub fn method(&self) -> Method {
        self.pipeline.method
    }

    /// How it was trained, for [`crate::update`]. The caller adds the LLM, the encoder and the hints' file.
    pub fn training<'a>(&self, progress: &'a dyn Progress) -> Training<'a> {
        let Pipeline { method, ref settings, seed, .. } = self.pipeline;
        Training { settings: settings.clone(), seed, ..Training::new(method, progress) }
    }

    pub(crate) fn sessions(&self) -> Vec<Session> {
        let log = &self.behaviour.log;
        let session = |(n, (user, id))| Session {
            user,
            id,
            items: log.sessions.get(n).to_vec(),
            times: log.times(n).to_vec(),
            weights: log.weights(n).to_vec(),
        };
        self.owners.keys.iter().cloned().enumerate().map(session).collect()
    }

    /// Whether deep mode must be given the encoder that the model was trained with.
    pub fn needs_its_encoder(&self) -> bool {
        self.pipeline.settings.policy.state == PolicyState::Text && self.content.encoder.get().is_none()
    }

    pub fn set_encoder(&self, encoder: Encoder) {
        self.content.encoder.get_or_init(|| encoder);
    }

    pub fn catalog(&self) -> &Catalog {
        &self.content.catalog
    }

    pub fn report(&self) -> &Report {
        &self.report
    }

    pub fn has_times(&self) -> bool {
        !self.behaviour.log.times.is_empty()
    }

    /// Without the user's sessions and profile. What they added to weights and item links stays until a new training.
    pub fn without_user(self, user: &str) -> Self {
        let (mut sessions, user) = (self.sessions(), plain_id(user));
        sessions.retain(|session| session.user.as_deref() != Some(user));
        let Self { content, behaviour, mut pipeline, report, llm, encoder, reading, logs, .. } = self;
        pipeline.memory.profiles.remove(user);
        let behaviour = Behaviour::new(Log::of(&sessions), &content, behaviour.learned);
        Self {
            llm,
            encoder,
            reading,
            logs,
            ..Self::new(content, behaviour, Owners::of(sessions), pipeline, report)
        }
    }

    pub fn knows_user(&self, user: &str) -> bool {
        !self.owners.sessions_of(Some(plain_id(user))).is_empty()
    }
}
