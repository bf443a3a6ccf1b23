//! Ranks for one request, in dense ids. Serving and the training report both go through here.

use std::borrow::Cow;

use reflectrec_data::ItemId;
use reflectrec_llm::dot;
use serde::{Deserialize, Serialize};

use crate::judge::JudgeWeights;
use crate::matrix::row;
use crate::ranker::{NO_REASON, Ranker, baseline};
use crate::re2llm::{Hint, HintBase};
use crate::signals::{Evidence, Signals, Tally, strongest};
use crate::srlf::{Assessor, Memory};
use crate::{Method, Settings};

/// A later stage is named in a reason once it moves a score by this many logits.
pub(super) const NOTABLE: f32 = 0.1;

/// All that training learned, apart from counts and vectors.
#[derive(Serialize, Deserialize)]
pub(crate) struct Pipeline {
    pub method: Method,
    pub settings: Settings,
    pub seed: u64,
    /// Whether a history's own items are on offer.
    pub repeats: bool,
    /// The size of the catalogue before any update.
    pub trained_items: usize,
    pub ranker: Option<Ranker>,
    #[serde(skip)]
    pub hints: HintBase,
    /// Scales the lift of a hint's rule.
    pub hint_weight: f32,
    /// The weights of the judge's marks. `None` where training had no LLM.
    pub judge_weights: Option<JudgeWeights>,
    /// What `srlf` has in their place.
    pub assessor: Option<Assessor>,
    #[serde(skip)]
    pub memory: Memory,
    /// The weights of the memory's features in fast mode.
    pub memory_weights: [f32; Memory::FEATURES],
}

/// Who asks, which decides the profiles and descriptions that apply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Asker<'a> {
    User(&'a str),
    Anonymous,
    /// A training query whose target reflection may have seen. It gets none.
    Blind,
}

impl<'a> Asker<'a> {
    pub fn of(user: Option<&'a str>) -> Self {
        user.map_or(Self::Anonymous, Self::User)
    }

    pub fn user(self) -> Option<&'a str> {
        match self {
            Self::User(user) => Some(user),
            Self::Anonymous | Self::Blind => None,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub history: &'a [ItemId],
    pub asker: Asker<'a>,
    /// From 1 for somebody who is here now, to 0 for somebody long away.
    pub presence: f32,
    /// Distinct and allowed.
    pub candidates: Option<&'a [ItemId]>,
    pub allowed: &'a dyn Fn(ItemId) -> bool,
    pub k: usize,
}

pub(crate) struct Ranked {
    pub item: ItemId,
    pub score: f32,
    pub reason: String,
}

pub(crate) struct Ranking<'a> {
    pub items: Vec<Ranked>,
    pub hint: Option<Cow<'a, Hint>>,
}

impl Ranking<'_> {
    /// From 0. Ties count against the item.
    pub fn place_of(&self, item: ItemId) -> Option<usize> {
        let score = self.items.iter().find(|ranked| ranked.item == item)?.score;
        Some(self.items.iter().filter(|ranked| ranked.score >= score).count() - 1)
    }
}

impl Pipeline {
    pub fn new(method: Method, settings: Settings, seed: u64, repeats: bool) -> Self {
        Self {
            method,
            settings,
            seed,
            repeats,
            trained_items: 0,
            ranker: None,
            hints: HintBase::default(),
            hint_weight: 0.0,
            judge_weights: None,
            assessor: None,
            memory: Memory::default(),
            memory_weights: [0.0; Memory::FEATURES],
        }
    }

    /// Fast mode's hint.
    pub fn hint(&self, signals: Signals, history: &[ItemId]) -> Option<Cow<'_, Hint>> {
        let state = signals.content.vectors.session(history);
        self.hints.choose(signals, history, &state, self.settings.re2llm.choice, self.seed)
    }

    pub fn memory_features(
        &self,
        signals: Signals,
        history: &[ItemId],
        asker: Asker,
        items: &[ItemId],
    ) -> Vec<[f32; Memory::FEATURES]> {
        if asker == Asker::Blind {
            return vec![[0.0; Memory::FEATURES]; items.len()];
        }
        self.memory.features(&signals.content.vectors, asker.user(), history, items)
    }

    pub fn fast(&self, signals: Signals, request: &Request, explain: bool) -> Ranking<'_> {
        let &Request { history, asker, candidates, k, .. } = request;
        let mut taken = Tally::<ItemId, ()>::new(signals.content.catalog.len(), history.len());
        history.iter().filter(|_| !self.repeats).for_each(|&item| *taken.entry(item) = ());
        let allowed = |item| !taken.has(item) && (request.allowed)(item);
        let Some(ranker) = &self.ranker else {
            let items = baseline(self.method, signals, self.seed, history, candidates, &allowed, k);
            return Ranking {
                items: items
                    .into_iter()
                    .map(|(item, score, reason)| Ranked { item, score, reason })
                    .collect(),
                hint: None,
            };
        };

        let evidence = Evidence::new(signals, history, request.presence);
        let hint = (self.hint_weight > 0.0).then(|| self.hint(signals, history)).flatten();
        let items = candidates.map(<[ItemId]>::to_vec).unwrap_or_else(|| {
            let mut items = evidence.propose(&allowed, k);
            items.extend(hint.iter().flat_map(|hint| hint.proposals(signals, history, &allowed)));
            items.sort_unstable();
            items.dedup();
            items
        });
        let lifts =
            hint.as_ref().map_or_else(|| vec![0.0; items.len()], |hint| hint.lifts(signals, history, &items));
        let asker = if self.memory_weights == [0.0; Memory::FEATURES] { Asker::Blind } else { asker };
        let recalled = self.memory_features(signals, history, asker, &items);
        let later = |n: usize| self.hint_weight * lifts[n] + dot(&recalled[n], &self.memory_weights);
        let (rows, width) = (evidence.rows(&items), ranker.weights.len());
        let scores = ranker.score_rows(&rows).into_iter().enumerate().map(|(n, score)| score + later(n));
        // The id comes first in the key, so that ties owe nothing to the order of the candidates.
        let best = strongest(items.iter().copied().zip(0..items.len()).zip(scores), k);

        let explained = best.iter().filter(|_| explain).map(|&((item, n), _)| (item, row(&rows, width, n)));
        let mut reasons = ranker.reasons(&evidence, &Vec::from_iter(explained)).into_iter();
        let ranked = best.into_iter().map(|((item, n), score)| {
            let mut reason = reasons.next().unwrap_or_default();
            if let Some(hint) = hint.as_ref().filter(|_| explain && self.hint_weight * lifts[n] >= NOTABLE) {
                append(&mut reason, &format!("fits the hint \"{}\"", hint.text));
            }
            for (feature, what) in
                ["fits this user's profile", "its description fits the session"].iter().enumerate()
            {
                if explain && recalled[n][feature] * self.memory_weights[feature] >= NOTABLE {
                    append(&mut reason, what);
                }
            }
            Ranked { item, score, reason }
        });
        Ranking { items: ranked.collect(), hint }
    }
}

pub(super) fn append(reason: &mut String, more: &str) {
    *reason = if reason == NO_REASON { more.to_owned() } else { format!("{reason}; {more}") };
}
