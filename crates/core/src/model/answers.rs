//! From a query in the user's ids to an answer in them.

use rayon::prelude::*;
use reflectrec_data::{ItemId, plain_id};
use reflectrec_llm::{About, Llm, dot};
use rustc_hash::{FxHashMap, FxHashSet};

use super::caps::Caps;
use super::pipeline::Ranked;
use super::{Asker, Model, Ranking, Request};
use crate::judge::{Judge, judge};
use crate::settings::JudgeStyle;
use crate::signals::{Signals, presence, strongest};
use crate::{Answer, Error, Mode, Query, Recommendation, Repairs, Result};

const DEFAULT_K: usize = 10;

/// The ids of items that no answer may hold.
pub type Unavailable = FxHashSet<String>;

/// A model together with the LLM that judges for it.
pub struct Deep<'a> {
    model: &'a Model,
    llm: &'a Llm,
    judge: Box<dyn Judge + 'a>,
}

impl Deep<'_> {
    /// If the LLM fails, fast mode answers, and the answer says why.
    pub fn recommend(&self, query: &Query) -> Result<Answer> {
        self.recommend_without(query, &Unavailable::default())
    }

    pub fn recommend_without(&self, query: &Query, unavailable: &Unavailable) -> Result<Answer> {
        let (model, _about) = (self.model, About::users(query.user.as_deref().map(plain_id)));
        let judged =
            |request: &Request| model.pipeline.deep(model.signals(), request, self.judge.as_ref(), true);
        let fast = |request: &Request| model.pipeline.fast(model.signals(), request, true);
        match model.answer(query, unavailable, Mode::Deep, judged, fast) {
            Err(Error::Llm(cause)) => model.fall_back(query, unavailable, cause.to_string()),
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
    pub fn default_mode(&self) -> Mode {
        if self.method().is_only_an_llm() { Mode::Deep } else { Mode::Fast }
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
        self.recommend_without(query, &Unavailable::default())
    }

    pub fn recommend_without(&self, query: &Query, unavailable: &Unavailable) -> Result<Answer> {
        self.check_mode(Mode::Fast)?;
        self.fast(query, unavailable)
    }

    /// What `finish` makes of each query's number and answer in fast mode, worked out on all cores.
    pub fn recommend_all<T: Send>(
        &self,
        queries: &[Query],
        finish: impl Fn(usize, Result<Answer>) -> T + Sync,
    ) -> Vec<T> {
        // Histories that end alike read the same memory, so they go one after another.
        let mut order = Vec::from_iter(0..queries.len());
        order.sort_by_cached_key(|&n| self.catalog().find(queries[n].items.as_ref()?.last()?));
        let mut done = Vec::from_par_iter(
            order.into_par_iter().with_max_len(64).map(|n| (n, finish(n, self.recommend(&queries[n])))),
        );
        done.sort_unstable_by_key(|pair| pair.0);
        done.into_iter().map(|pair| pair.1).collect()
    }

    /// What answers where deep mode cannot, under any method.
    pub fn fall_back(&self, query: &Query, unavailable: &Unavailable, cause: String) -> Result<Answer> {
        Ok(Answer { fallback: Some(cause), ..self.fast(query, unavailable)? })
    }

    fn fast(&self, query: &Query, unavailable: &Unavailable) -> Result<Answer> {
        let rank = |request: &Request| self.pipeline.fast(self.signals(), request, true);
        self.answer(query, unavailable, Mode::Fast, |request| Ok(rank(request)), rank)
    }

    /// The items most like one, by their text and by being taken with it. The query's filters and `k` apply.
    pub fn similar(&self, id: &str, query: &Query, unavailable: &Unavailable) -> Result<Answer> {
        let unknown = || Error::Field { field: "item", problem: format!("the model has no item `{id}`") };
        let (item, vectors) = (self.catalog().find(id).ok_or_else(unknown)?, &self.content.vectors);
        let mut together: FxHashMap<ItemId, f32> =
            vectors.neighbours.get(item.index()).iter().map(|link| (link.0, 0.0)).collect();
        together.extend(self.behaviour.learned.companions.get(item.index()).iter().copied());
        let parts = |other: ItemId| [dot(vectors.of(item), vectors.of(other)), together[&other].sqrt()];
        let rank = |request: &Request| {
            let others = together.keys().copied().filter(|&other| other != item && (request.allowed)(other));
            let ranked = strongest(others.map(|other| (other, parts(other).iter().sum())), request.k)
                .into_iter()
                .map(|(other, score)| {
                    let [text, taken] = parts(other);
                    let reason = format!(
                        "{} {}",
                        if text > taken { "similar to" } else { "taken together with" },
                        self.catalog().name(item)
                    );
                    Ranked { item: other, score, reason }
                });
            Ranking { items: ranked.collect(), hint: None }
        };
        self.answer(query, unavailable, Mode::Fast, |request| Ok(rank(request)), rank)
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

    pub(super) fn stored_history(&self, user: Option<&str>) -> Vec<ItemId> {
        let sessions = self.owners.sessions_of(user).iter();
        sessions.flat_map(|&session| self.behaviour.log.sessions.get(session)).copied().collect()
    }

    /// Somebody is here now, unless they are a known user whose history shows nothing new.
    fn presence(&self, user: Option<&str>, history: &[ItemId]) -> f32 {
        let log = &self.behaviour.log;
        let latest = self.owners.sessions_of(user).last().copied();
        let left = latest.filter(|&session| log.sessions.get(session).last() == history.last());
        left.and_then(|session| log.times(session).last())
            .map_or(1.0, |&time| presence(self.behaviour.clock.age(time)))
    }

    /// `more` fills the places that the query's caps leave empty.
    fn answer<'a>(
        &'a self,
        query: &Query,
        unavailable: &Unavailable,
        mode: Mode,
        rank: impl FnOnce(&Request) -> Result<Ranking<'a>>,
        more: impl Fn(&Request) -> Ranking<'a>,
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
        let available = |item| unavailable.is_empty() || !unavailable.contains(&self.catalog().item(item).id);
        let allowed = |item| {
            (excluded.is_empty() || !excluded.contains(&item))
                && available(item)
                && filter.as_ref().is_none_or(|matches| matches(item))
        };
        let caps = query.cap.as_ref().map(|caps| Caps::new(self.catalog(), caps)).transpose()?;

        let (mut candidates, mut strangers) = self.resolve(query.candidates.as_deref().unwrap_or_default());
        candidates.retain(|&item| allowed(item));
        candidates.sort_unstable();
        candidates.dedup();
        // An unknown item has no attributes, so it cannot pass a filter.
        strangers
            .retain(|id| filter.is_none() && !excluded_unknown.contains(id) && !unavailable.contains(id));

        let k = query.k.unwrap_or(DEFAULT_K);
        let candidates = query.candidates.is_some().then_some(candidates.as_slice());
        let request = Request {
            history: &history,
            asker: Asker::of(user),
            presence: self.presence(user, &history),
            candidates,
            allowed: &allowed,
            k,
        };
        let ranking = match caps {
            Some(caps) => caps.apply(&request, rank, more)?,
            None => rank(&request)?,
        };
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
