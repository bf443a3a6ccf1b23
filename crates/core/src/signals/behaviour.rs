//! What a set of sessions says about items: how often each occurs, and with which others.

use rayon::prelude::*;
use reflectrec_data::{ItemId, Lists};
use reflectrec_llm::dot;

use super::links::{Links, strongest};
use super::trend::{Trend, trends};
use super::{Adapter, Clock, Content, Factors, Log, Tally};
use crate::matrix::prefetch;
use crate::nn::SequenceModel;

const LINKS_PER_ITEM: usize = 100;
/// How many steps on an item still counts as following another.
pub(super) const FOLLOW_WINDOW: usize = 3;
/// How many steps apart two items still count as taken together.
pub(super) const TOGETHER_WINDOW: usize = 30;
const TRENDING: usize = 500;

#[derive(Clone, Copy, Default)]
pub(super) struct Visit {
    pub session: u32,
    pub position: u32,
}

/// What is slow to derive from a log, and so is stored with the model.
#[derive(Clone, Default)]
pub(crate) struct Learned {
    /// How often each other item came next, less for each step between.
    pub followers: Links,
    /// Cosine similarity over nearby occurrences.
    pub companions: Links,
    pub ease: Links,
    pub adapter: Adapter,
    pub network: Option<SequenceModel>,
    pub factors: Option<Factors>,
}

pub(crate) struct Behaviour {
    pub log: Log,
    pub clock: Clock,
    pub learned: Learned,
    /// Each item's last occurrence in every session that has it, oldest session first.
    pub(super) visits: Lists<Visit>,
    /// The catalogue, from the item in the most sessions to the item in the fewest.
    pub by_popularity: Vec<ItemId>,
    /// The items that are taken most now.
    pub by_trend: Vec<ItemId>,
    /// For each item and field: the log of how much more often than usual items with its facets are taken, and how
    /// much more that is of late.
    pub demand_by_field: Lists<[f32; 2]>,
    /// For each item, the sum over its sessions of its weightiest event. Empty in a log without weights.
    demand: Vec<f32>,
    trends: Vec<Trend>,
    standings: Vec<[f32; 3]>,
}

impl Behaviour {
    /// With followers and companions, and nothing else learned.
    pub fn count_links(log: Log, content: &Content) -> Self {
        let mut behaviour = Self::new(log, content, Learned::default());
        let follows = |steps: isize| if steps > 0 { 1.0 / (steps * steps) as f32 } else { 0.0 };
        behaviour.learned.followers = behaviour.link(FOLLOW_WINDOW, follows, |_, _| 1.0);
        let cosine = |a, b| ((behaviour.count(a) + 2.0) * (behaviour.count(b) + 2.0)).sqrt().recip();
        behaviour.learned.companions =
            behaviour.link(TOGETHER_WINDOW, |steps| (steps.abs() as f32).powf(-0.3), cosine);
        behaviour
    }

    /// Derives all that is quick to derive. The catalogue may have grown since `learned` was.
    pub fn new(log: Log, content: &Content, mut learned: Learned) -> Self {
        let items = content.catalog.len();
        let (mut occurrences, mut latest) = (Vec::new(), vec![u32::MAX; items]);
        for (session, events) in (0..).zip(log.sessions.iter()) {
            for (position, item) in events.iter().enumerate().rev() {
                if std::mem::replace(&mut latest[item.index()], session) != session {
                    occurrences.push((item.index(), Visit { session, position: position as u32 }));
                }
            }
        }
        let visits = Lists::group(items, occurrences.iter().copied());
        let demand = weighted_counts(&log, items);
        let popularity =
            |item: ItemId| demand.get(item.index()).copied().unwrap_or(visits.get(item.index()).len() as f32);
        let mut by_popularity: Vec<ItemId> = content.catalog.ids().collect();
        by_popularity.sort_by(|&a, &b| popularity(b).total_cmp(&popularity(a)));
        let facet_demand = content.facets.demand(popularity);
        let clock = log.clock();
        let trends = trends(&log, &clock, items);
        let lately = |item: ItemId| trends.get(item.index()).map_or(0.0, |trend| trend.recent[1]);
        let (facet_trend, facets) = (content.facets.demand(lately), &content.facets);
        let (mut demand_by_field, mut sums) = (Lists::default(), vec![[0.0; 2]; facets.fields.len()]);
        for item in content.catalog.ids() {
            for &(facet, strength) in facets.of(item) {
                let ([demand, trend], ever) =
                    (&mut sums[facets.get(facet).field], facet_demand[facet as usize]);
                *demand += strength * strength * ever;
                *trend += strength * strength * (facet_trend[facet as usize] - ever);
            }
            demand_by_field.push(sums.iter_mut().map(std::mem::take));
        }
        let rising = content
            .catalog
            .ids()
            .zip(&trends)
            .map(|(item, trend)| (item, 3.0 * trend.recent[0] + trend.recent[1]));
        let by_trend = strongest(rising, TRENDING).into_iter().map(|pair| pair.0).collect();

        for links in [&mut learned.followers, &mut learned.companions, &mut learned.ease] {
            (links.len()..items).for_each(|_| links.push([]));
        }
        learned.network.iter_mut().for_each(|network| network.grow(&content.vectors));
        learned.factors.iter_mut().for_each(|factors| factors.grow(items));
        let (adapter, standings) = (std::mem::take(&mut learned.adapter), Vec::new());
        let mut behaviour = Self {
            log,
            clock,
            learned,
            visits,
            by_popularity,
            by_trend,
            demand_by_field,
            demand,
            trends,
            standings,
        };
        behaviour.adapt(adapter, content);
        behaviour
    }

    pub fn adapt(&mut self, adapter: Adapter, content: &Content) {
        let vectors = &content.vectors;
        let standing = |item: ItemId| {
            let near = vectors.neighbours.get(item.index());
            let near_count =
                near.iter().map(|pair| self.count(pair.0)).sum::<f32>() / near.len().max(1) as f32;
            let kind = dot(vectors.reduced(item), adapter.usual(vectors)) * vectors.reduced_width() as f32;
            let count = self.popularity(item).max(content.arrivals().contains(&item.index()).into());
            [count.ln_1p(), (near_count + 0.1).ln(), kind]
        };
        self.standings = content.catalog.ids().map(standing).collect();
        self.learned.adapter = adapter;
    }

    /// The logs of the item's popularity, of that of items with a similar text, and of its kind of text's.
    pub fn standing(&self, item: ItemId) -> [f32; 3] {
        self.standings[item.index()]
    }

    pub fn prefetch(&self, item: ItemId) {
        let at = item.index()..item.index() + 1;
        prefetch(&self.standings[at.clone()]);
        prefetch(self.trends.get(at).unwrap_or_default());
        prefetch(self.demand_by_field.get(item.index()));
        self.learned.network.iter().for_each(|network| prefetch(network.embedding(item)));
    }

    pub fn trend(&self, item: ItemId) -> Trend {
        self.trends.get(item.index()).copied().unwrap_or_default()
    }

    /// How many sessions have the item.
    pub fn count(&self, item: ItemId) -> f32 {
        self.visits.get(item.index()).len() as f32
    }

    /// The same, with each session counted by the weight of its event.
    pub fn popularity(&self, item: ItemId) -> f32 {
        self.demand.get(item.index()).copied().unwrap_or(self.count(item))
    }

    /// The items within `window` steps of a visit, with their signed distances and their weights.
    pub(super) fn around(&self, visit: Visit, window: usize) -> impl Iterator<Item = (ItemId, isize, f32)> {
        let (events, at) = (self.log.sessions.get(visit.session as usize), visit.position as usize);
        let weights = self.log.weights(visit.session as usize);
        (at.saturating_sub(window)..events.len().min(at + window + 1))
            .map(move |n| (events[n], n as isize - at as isize, weights.get(n).copied().unwrap_or(1.0)))
    }

    fn link(
        &self,
        window: usize,
        weight: impl Fn(isize) -> f32,
        scale: impl Fn(ItemId, ItemId) -> f32 + Sync,
    ) -> Links {
        let weights: Vec<f32> = (-(window as isize)..=window as isize).map(weight).collect();
        let links_of = |item: ItemId| {
            let mut sums = Tally::<ItemId, f32>::new(self.visits.len(), LINKS_PER_ITEM);
            for &visit in self.visits.get(item.index()) {
                for (other, steps, own) in self.around(visit, window) {
                    let weight = own * weights[window.wrapping_add_signed(steps)];
                    if other != item && weight > 0.0 {
                        *sums.entry(other) += weight;
                    }
                }
            }
            strongest(sums.iter().map(|(other, sum)| (other, sum * scale(item, other))), LINKS_PER_ITEM)
        };
        let lists: Vec<_> = (0..self.visits.len() as u32).into_par_iter().map(ItemId).map(links_of).collect();
        lists.into_iter().collect()
    }
}

fn weighted_counts(log: &Log, items: usize) -> Vec<f32> {
    // Each item's sum, the last session that had it, and its weight there.
    let mut sums = vec![(0.0, usize::MAX, 0.0f32); if log.weights.is_empty() { 0 } else { items }];
    for (session, events) in log.sessions.iter().enumerate() {
        for (item, &weight) in events.iter().zip(log.weights(session)) {
            let (sum, last, most) = sums[item.index()];
            let counted = if last == session { most } else { 0.0 };
            sums[item.index()] = (sum + (weight - counted).max(0.0), session, counted.max(weight));
        }
    }
    sums.into_iter().map(|sum| sum.0).collect()
}
