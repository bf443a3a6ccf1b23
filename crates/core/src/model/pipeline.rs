//! Ranks for one request, in dense ids. Serving and the training report both go through here.

use reflectrec_data::{Catalog, ItemId};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::judge::{Brief, Judge};
use crate::ranker::{NO_REASON, Ranker, baseline};
use crate::re2llm::{Hint, HintBase};
use crate::signals::{Evidence, Signals, layout, strongest};
use crate::{Method, Result, Settings};

/// A later stage is named in a reason once it moves a score by this many logits.
const NOTABLE: f32 = 0.1;

/// All that training learned, apart from counts and vectors.
#[derive(Serialize, Deserialize)]
pub(crate) struct Pipeline {
    pub method: Method,
    pub settings: Settings,
    pub seed: u64,
    /// Whether a history's own items are on offer.
    pub repeats: bool,
    pub ranker: Option<Ranker>,
    #[serde(skip)]
    pub hints: HintBase,
    /// Scales the lift of a hint's rule.
    pub hint_weight: f32,
    /// The weights of the judge's marks. `None` where training had no LLM.
    pub judge_weights: Option<Vec<f32>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub history: &'a [ItemId],
    /// Distinct and allowed.
    pub candidates: Option<&'a [ItemId]>,
    pub allowed: &'a dyn Fn(ItemId) -> bool,
    pub k: usize,
}

impl<'a> Request<'a> {
    pub fn open(history: &'a [ItemId], k: usize) -> Self {
        Self { history, candidates: None, allowed: &|_| true, k }
    }
}

pub(crate) struct Ranked {
    pub item: ItemId,
    pub score: f32,
    pub reason: String,
}

pub(crate) struct Ranking<'a> {
    pub items: Vec<Ranked>,
    pub hint: Option<&'a Hint>,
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
            ranker: None,
            hints: HintBase::default(),
            hint_weight: 0.0,
            judge_weights: None,
        }
    }

    pub fn hint(&self, signals: Signals, history: &[ItemId]) -> Option<&Hint> {
        self.hints.choose(signals, history, self.settings.re2llm.choice, self.seed)
    }

    pub fn brief<'a>(&self, hint: Option<&'a Hint>, catalog: &Catalog, history: &'a [ItemId]) -> Brief<'a> {
        let brief = Hint::brief(hint, catalog, history);
        match self.method {
            // `auto` weighs its judge on few cases, so all of them show the same column.
            Method::Auto => Brief { column: (!catalog.attributes().is_empty()).then_some(0), ..brief },
            _ => brief,
        }
    }

    pub fn fast(&self, signals: Signals, request: &Request, explain: bool) -> Ranking<'_> {
        let &Request { history, candidates, k, .. } = request;
        let taken: FxHashSet<ItemId> = history.iter().copied().filter(|_| !self.repeats).collect();
        let allowed = |item| !taken.contains(&item) && (request.allowed)(item);
        let Some(ranker) = &self.ranker else {
            let items = baseline(self.method, signals.behaviour, self.seed, history, candidates, &allowed, k);
            return Ranking {
                items: items
                    .into_iter()
                    .map(|(item, score, reason)| Ranked { item, score, reason })
                    .collect(),
                hint: None,
            };
        };

        let evidence = Evidence::new(signals, history);
        let hint = (self.hint_weight > 0.0).then(|| self.hint(signals, history)).flatten();
        let items = candidates.map(<[ItemId]>::to_vec).unwrap_or_else(|| {
            let mut items = evidence.propose(&allowed, k);
            items.extend(hint.iter().flat_map(|hint| hint.proposals(signals, history, &allowed)));
            items.sort_unstable();
            items.dedup();
            items
        });
        let lifts = hint.map_or_else(|| vec![0.0; items.len()], |hint| hint.lifts(signals, history, &items));
        let scores = ranker
            .score(&evidence, &items)
            .into_iter()
            .zip(&lifts)
            .map(|(score, lift)| score + self.hint_weight * lift);
        // The id comes first in the key, so that ties owe nothing to the order of the candidates.
        let best = strongest(items.iter().copied().zip(0..items.len()).zip(scores), k);

        let layout = if explain { layout(signals.content) } else { Vec::new() };
        let ranked = best.into_iter().map(|((item, n), score)| {
            let mut reason = if explain { ranker.reason(&layout, &evidence, item) } else { String::new() };
            if let Some(hint) = hint.filter(|_| explain && self.hint_weight * lifts[n] >= NOTABLE) {
                append(&mut reason, &format!("fits the hint \"{}\"", hint.text));
            }
            Ranked { item, score, reason }
        });
        Ranking { items: ranked.collect(), hint }
    }

    /// `judge_weights` must be set.
    pub fn deep(
        &self,
        signals: Signals,
        request: &Request,
        judge: &dyn Judge,
        explain: bool,
    ) -> Result<Ranking<'_>> {
        let (weights, alone) =
            (self.judge_weights.as_deref().unwrap_or_default(), self.method.is_only_an_llm());
        let judged = match request.candidates {
            Some(candidates) if alone => candidates.len(),
            None if alone => self.settings.judge.candidates.max(request.k),
            _ => self.settings.judge.top,
        };
        let mut ranking =
            self.fast(signals, &Request { k: judged.max(request.k), ..*request }, explain && !alone);
        let judged = judged.min(ranking.items.len());
        // A judge that earned no weight cannot change the answer, and is not asked.
        if judged > 0 && (alone || weights.iter().any(|&weight| weight != 0.0)) {
            ranking.hint = self.hint(signals, request.history);
            let top = &mut ranking.items[..judged];
            let brief = self.brief(ranking.hint, &signals.content.catalog, request.history);
            let marks = judge.assess(brief, &top.iter().map(|ranked| ranked.item).collect::<Vec<_>>())?;
            let opinions: Vec<f32> = marks.iter().map(|marks| marks.weigh(weights)).collect();
            if alone {
                replace_scores(top, &opinions)
            } else {
                adjust_scores(top, &opinions)
            }
            top.sort_by(|a, b| b.score.total_cmp(&a.score).then(a.item.cmp(&b.item)));
        }
        ranking.items.truncate(request.k);
        Ok(ranking)
    }
}

fn replace_scores(top: &mut [Ranked], opinions: &[f32]) {
    for (ranked, &opinion) in top.iter_mut().zip(opinions) {
        let place = 1 + opinions.iter().filter(|&&other| other > opinion).count();
        ranked.score = opinion;
        ranked.reason = format!("the LLM ranks it {place} of {} after this history", opinions.len());
    }
}

/// Scores only rise, so the judged items stay above the rest.
fn adjust_scores(top: &mut [Ranked], opinions: &[f32]) {
    let lowest = opinions.iter().copied().fold(f32::MAX, f32::min);
    let mean = opinions.iter().sum::<f32>() / opinions.len() as f32;
    for (ranked, opinion) in top.iter_mut().zip(opinions) {
        ranked.score += opinion - lowest;
        if opinion - mean >= NOTABLE {
            append(&mut ranked.reason, "favoured by the LLM");
        }
    }
}

fn append(reason: &mut String, more: &str) {
    *reason = if reason == NO_REASON { more.to_owned() } else { format!("{reason}; {more}") };
}
