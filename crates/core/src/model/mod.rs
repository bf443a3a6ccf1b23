//! A trained model: the user's ids at the edge, and the pipeline inside.

mod arrays;
mod deep;
mod folder;
mod pipeline;
mod tensors;

pub(crate) use pipeline::{Asker, Pipeline, Ranking, Request};
use reflectrec_data::{Catalog, ItemId, ReadOptions, Session, plain_id};
use reflectrec_llm::{Encoder, Llm, Progress};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::judge::{Judge, judge};
use crate::settings::{JudgeStyle, PolicyState};
use crate::signals::{Behaviour, Content, Signals, presence};
use crate::{
    Answer, Error, Hint, Method, Mode, Query, Recommendation, Repairs, Report, Result, Text, Training,
};

const DEFAULT_K: usize = 10;

/// A session's user and its own id, where the log has them.
type Key = (Option<String>, Option<String>);

pub struct Model {
    pub(crate) content: Content,
    pub(crate) behaviour: Behaviour,
    pub(crate) keys: Vec<Key>,
    pub(crate) sessions_by_user: FxHashMap<String, Vec<usize>>,
    pub(crate) pipeline: Pipeline,
    pub(crate) report: Report,
    /// The name of the LLM that it was trained with, for deep mode to load again.
    pub llm: Option<String>,
    pub encoder: Option<String>,
    /// How its files were read, for an update to read its own alike.
    pub reading: ReadOptions,
}

/// A model together with the LLM that judges for it.
pub struct Deep<'a> {
    model: &'a Model,
    llm: &'a Llm,
    judge: Box<dyn Judge + 'a>,
}

impl Deep<'_> {
    /// If the LLM fails, fast mode answers, and the answer says why.
    pub fn recommend(&self, query: &Query) -> Result<Answer> {
        let model = self.model;
        let judged =
            |request: &Request| model.pipeline.deep(model.signals(), request, self.judge.as_ref(), true);
        match model.answer(query, Mode::Deep, judged) {
            Err(Error::Llm(cause)) => Ok(Answer { fallback: Some(cause.to_string()), ..model.fast(query)? }),
            answer => answer,
        }
    }

    /// The answers in order, worked out in batches where the LLM gains by that.
    pub fn recommend_all<'q>(&'q self, queries: &'q [Query]) -> impl Iterator<Item = Result<Answer>> + 'q {
        let writes = self.model.pipeline.settings.judge.style == JudgeStyle::Listwise;
        let width = if writes { self.llm.writing_width() } else { self.llm.width() };
        queries
            .chunks(width)
            .flat_map(|batch| self.llm.each_writing(batch.iter().collect(), |query| self.recommend(query)))
    }

    /// What had to be mended in a listwise judge's replies so far.
    pub fn repairs(&self) -> Option<Repairs> {
        self.judge.repairs()
    }
}

impl Model {
    pub(crate) fn new(
        content: Content,
        behaviour: Behaviour,
        keys: Vec<Key>,
        pipeline: Pipeline,
        report: Report,
    ) -> Self {
        let mut sessions_by_user: FxHashMap<String, Vec<usize>> = FxHashMap::default();
        for (session, (user, _)) in keys.iter().enumerate() {
            if let Some(user) = user {
                sessions_by_user.entry(user.clone()).or_default().push(session);
            }
        }
        Self {
            content,
            behaviour,
            keys,
            sessions_by_user,
            pipeline,
            report,
            llm: None,
            encoder: None,
            reading: ReadOptions::default(),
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
        self.keys.iter().cloned().enumerate().map(session).collect()
    }

    /// Whether deep mode must be given the encoder that the model was trained with.
    pub fn needs_its_encoder(&self) -> bool {
        self.pipeline.settings.policy.state == PolicyState::Text && self.content.encoder.is_none()
    }

    pub fn set_encoder(&mut self, encoder: Encoder) {
        self.content.encoder = Some(encoder);
    }

    pub fn catalog(&self) -> &Catalog {
        &self.content.catalog
    }

    pub fn hints(&self) -> &[Hint] {
        &self.pipeline.hints.hints
    }

    /// How much of the hints' rules fast mode applies, from 0 to 1.
    pub fn hint_weight(&self) -> f32 {
        self.pipeline.hint_weight
    }

    /// The profiles that reflection rewrote, by user.
    pub fn profiles(&self) -> impl ExactSizeIterator<Item = (&str, &Text)> {
        self.pipeline.memory.profiles.iter().map(|(user, text)| (user.as_str(), text))
    }

    /// The descriptions that reflection wrote, by item id.
    pub fn descriptions(&self) -> impl ExactSizeIterator<Item = (&str, &Text)> {
        self.pipeline
            .memory
            .descriptions
            .iter()
            .map(|(&item, text)| (self.catalog().item(ItemId(item)).id.as_str(), text))
    }

    /// A user whom reflection did not reach has the profile of their own items. `None` for an unknown user.
    pub fn profile(&self, user: &str) -> Option<Text> {
        let user = plain_id(user);
        let own = || Text {
            initial: self.pipeline.first_profile(&self.content, &self.stored_history(Some(user))),
            ..Text::default()
        };
        self.knows_user(user).then(|| self.pipeline.memory.profile(Some(user)).cloned().unwrap_or_else(own))
    }

    /// What reflection added to the catalogue's text, if anything. `None` for an unknown item.
    pub fn description(&self, id: &str) -> Option<Text> {
        Some(self.pipeline.memory.descriptions.get(&self.catalog().find(id)?.0).cloned().unwrap_or_default())
    }

    pub fn report(&self) -> &Report {
        &self.report
    }

    pub fn knows_user(&self, user: &str) -> bool {
        self.sessions_by_user.contains_key(plain_id(user))
    }

    /// Fails, with the remedy, if the model has no such mode.
    pub fn check_mode(&self, mode: Mode) -> Result<()> {
        let method = self.method();
        Err(Error::Query(match mode {
            Mode::Fast if method.is_only_an_llm() => {
                format!("a {method} model is nothing but an LLM, so it has only --mode deep")
            }
            Mode::Deep if method.uses_no_llm() => {
                format!("a {method} model has no LLM, so it has only --mode fast")
            }
            Mode::Deep if !self.pipeline.has_judge() => {
                "this model was trained with --llm none, so it has only --mode fast".to_owned()
            }
            _ => return Ok(()),
        }))
    }

    /// Answers in fast mode, with no LLM call.
    pub fn recommend(&self, query: &Query) -> Result<Answer> {
        self.check_mode(Mode::Fast)?;
        self.fast(query)
    }

    fn fast(&self, query: &Query) -> Result<Answer> {
        self.answer(query, Mode::Fast, |request| Ok(self.pipeline.fast(self.signals(), request, true)))
    }

    pub fn deep<'a>(&'a self, llm: &'a Llm) -> Result<Deep<'a>> {
        self.check_mode(Mode::Deep)?;
        Ok(Deep {
            model: self,
            llm,
            judge: judge(
                llm,
                self.catalog(),
                &self.pipeline.settings.judge,
                self.method(),
                self.pipeline.seed,
            ),
        })
    }

    fn signals(&self) -> Signals<'_> {
        Signals { content: &self.content, behaviour: &self.behaviour }
    }

    /// The known items among `ids`, and the others, each once.
    fn resolve(&self, ids: &[String]) -> (Vec<ItemId>, Vec<String>) {
        let (mut known, mut unknown, mut seen) = (Vec::new(), Vec::new(), FxHashSet::default());
        for id in ids {
            match self.catalog().find(id) {
                Some(item) => known.push(item),
                None if seen.insert(id) => unknown.push(id.clone()),
                None => {}
            }
        }
        (known, unknown)
    }

    fn stored_history(&self, user: Option<&str>) -> Vec<ItemId> {
        let sessions = user.and_then(|user| self.sessions_by_user.get(user)).into_iter().flatten();
        sessions.flat_map(|&session| self.behaviour.log.sessions.get(session)).copied().collect()
    }

    /// Somebody is here now, unless they are a known user whose history shows nothing new.
    fn presence(&self, user: Option<&str>, history: &[ItemId]) -> f32 {
        let log = &self.behaviour.log;
        let latest = user.and_then(|user| self.sessions_by_user.get(user)?.last().copied());
        let left = latest.filter(|&session| log.sessions.get(session).last() == history.last());
        left.and_then(|session| log.times(session).last())
            .map_or(1.0, |&time| presence(self.behaviour.clock.age(time)))
    }

    fn answer<'a>(
        &'a self,
        query: &Query,
        mode: Mode,
        rank: impl FnOnce(&Request) -> Result<Ranking<'a>>,
    ) -> Result<Answer> {
        let user = query.user.as_deref().map(plain_id);
        let (history, unknown_items) = match &query.items {
            Some(ids) => self.resolve(ids),
            None => (self.stored_history(user), Vec::new()),
        };
        let (excluded, excluded_unknown) = self.resolve(query.exclude.as_deref().unwrap_or_default());
        let excluded: FxHashSet<ItemId> = excluded.into_iter().collect();
        let filter = query
            .filter
            .as_ref()
            .filter(|filter| !filter.0.is_empty())
            .map(|filter| filter.compile(self.catalog()))
            .transpose()?;
        let allowed = |item| !excluded.contains(&item) && filter.as_ref().is_none_or(|matches| matches(item));

        let (mut candidates, mut strangers) = self.resolve(query.candidates.as_deref().unwrap_or_default());
        candidates.retain(|&item| allowed(item));
        candidates.sort_unstable();
        candidates.dedup();
        // An unknown item has no attributes, so it cannot pass a filter.
        strangers.retain(|id| filter.is_none() && !excluded_unknown.contains(id));

        let k = query.k.unwrap_or(DEFAULT_K);
        let candidates = query.candidates.is_some().then_some(candidates.as_slice());
        let ranking = rank(&Request {
            history: &history,
            asker: Asker::of(user),
            presence: self.presence(user, &history),
            candidates,
            allowed: &allowed,
            k,
        })?;
        let lowest = ranking.items.last().map_or(0.0, |ranked| ranked.score - 1.0);
        let known = ranking.items.into_iter().map(|ranked| {
            let item = self.catalog().item(ranked.item).clone();
            Recommendation { id: item.id, title: item.title, score: ranked.score, reason: ranked.reason }
        });
        let unknown = strangers.into_iter().map(|id| Recommendation {
            id,
            title: String::new(),
            score: lowest,
            reason: "not in the catalogue".to_owned(),
        });
        Ok(Answer {
            items: known.chain(unknown).take(k).collect(),
            mode,
            hint: ranking.hint.map(|hint| hint.text.clone()),
            unknown_items,
            fallback: None,
        })
    }
}
