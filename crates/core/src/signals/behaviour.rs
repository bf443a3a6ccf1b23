//! What a set of sessions says about items: how often each occurs, and with which others.

use rayon::prelude::*;
use reflectrec_data::{ItemId, Lists};
use rustc_hash::FxHashMap;

use super::links::{Links, strongest};
use super::{Content, recent};

const LINKS_PER_ITEM: usize = 100;
/// How many steps on an item still counts as following another.
const FOLLOW_WINDOW: usize = 3;
/// How many steps apart two items still count as taken together.
const TOGETHER_WINDOW: usize = 30;
const SESSIONS_PER_ITEM: usize = 200;
const NEIGHBOUR_SESSIONS: usize = 100;

#[derive(Clone, Copy, Default)]
struct Visit {
    session: u32,
    position: u32,
}

pub(crate) struct Behaviour {
    pub sessions: Lists<ItemId>,
    /// Each item's last occurrence in every session that has it, oldest session first.
    visits: Lists<Visit>,
    /// The catalogue, from the item in the most sessions to the item in the fewest.
    pub by_popularity: Vec<ItemId>,
    /// How often each other item came next, less for each step between.
    pub followers: Links,
    /// Cosine similarity over nearby occurrences.
    pub companions: Links,
    /// For each facet, the log of how much more often than usual its items are taken.
    pub facet_demand: Vec<f32>,
}

impl Behaviour {
    pub fn fit(sessions: Lists<ItemId>, content: &Content) -> Self {
        let mut behaviour = Self::with_links(sessions, content, Links::default(), Links::default());
        let follows = |steps: isize| if steps > 0 { 1.0 / (steps * steps) as f32 } else { 0.0 };
        behaviour.followers = behaviour.link(FOLLOW_WINDOW, follows, |_, _| 1.0);
        let cosine = |a, b| ((behaviour.count(a) + 2.0) * (behaviour.count(b) + 2.0)).sqrt().recip();
        behaviour.companions =
            behaviour.link(TOGETHER_WINDOW, |steps| (steps.abs() as f32).powf(-0.3), cosine);
        behaviour
    }

    /// Derives all that is quick to derive; the links are slow, and are stored with the model.
    pub fn with_links(
        sessions: Lists<ItemId>,
        content: &Content,
        followers: Links,
        companions: Links,
    ) -> Self {
        let items = content.catalog.len();
        let (mut occurrences, mut latest) = (Vec::new(), vec![u32::MAX; items]);
        for (session, events) in (0..).zip(sessions.iter()) {
            for (position, item) in events.iter().enumerate().rev() {
                if std::mem::replace(&mut latest[item.index()], session) != session {
                    occurrences.push((item.index(), Visit { session, position: position as u32 }));
                }
            }
        }
        let visits = Lists::group(items, occurrences.iter().copied());
        let mut by_popularity: Vec<ItemId> = content.catalog.ids().collect();
        by_popularity.sort_by_key(|item| std::cmp::Reverse(visits.get(item.index()).len()));
        let facet_demand = content.facets.demand(|item| visits.get(item.index()).len() as f32);
        Self { sessions, visits, by_popularity, followers, companions, facet_demand }
    }

    /// How many sessions have the item.
    pub fn count(&self, item: ItemId) -> f32 {
        self.visits.get(item.index()).len() as f32
    }

    /// Session kNN: each item's share of the votes of the sessions most like `history`.
    pub fn neighbour_votes(&self, history: &[ItemId]) -> FxHashMap<ItemId, f32> {
        let mut overlaps: FxHashMap<u32, (f32, Visit)> = FxHashMap::default();
        for (item, weight) in recent(history) {
            let rarity = (1.0 + self.sessions.len() as f32 / (1.0 + self.count(item))).ln();
            for &visit in self.visits.get(item.index()).iter().rev().take(SESSIONS_PER_ITEM) {
                overlaps.entry(visit.session).or_insert((0.0, visit)).0 += weight * rarity;
            }
        }
        let similarity = |(&session, &(overlap, _)): (&u32, &(f32, Visit))| {
            (session, overlap / (self.sessions.get(session as usize).len() as f32).sqrt())
        };
        let neighbours = strongest(overlaps.iter().map(similarity), NEIGHBOUR_SESSIONS);
        let total: f32 = neighbours.iter().map(|neighbour| neighbour.1).sum();
        let mut votes = FxHashMap::default();
        for (session, similarity) in neighbours {
            for (item, _) in self.around(overlaps[&session].1, TOGETHER_WINDOW) {
                *votes.entry(item).or_default() += similarity / total;
            }
        }
        votes
    }

    /// The items within `window` steps of a visit, with their signed distances.
    fn around(&self, visit: Visit, window: usize) -> impl Iterator<Item = (ItemId, isize)> {
        let (events, at) = (self.sessions.get(visit.session as usize), visit.position as usize);
        (at.saturating_sub(window)..events.len().min(at + window + 1))
            .map(move |n| (events[n], n as isize - at as isize))
    }

    fn link(
        &self,
        window: usize,
        weight: impl Fn(isize) -> f32,
        scale: impl Fn(ItemId, ItemId) -> f32 + Sync,
    ) -> Links {
        let weights: Vec<f32> = (-(window as isize)..=window as isize).map(weight).collect();
        let links_of = |item: ItemId| {
            let mut sums: FxHashMap<ItemId, f32> = FxHashMap::default();
            for &visit in self.visits.get(item.index()) {
                for (other, steps) in self.around(visit, window) {
                    let weight = weights[window.wrapping_add_signed(steps)];
                    if other != item && weight > 0.0 {
                        *sums.entry(other).or_default() += weight;
                    }
                }
            }
            strongest(sums.into_iter().map(|(other, sum)| (other, sum * scale(item, other))), LINKS_PER_ITEM)
        };
        let lists: Vec<_> = (0..self.visits.len() as u32).into_par_iter().map(ItemId).map(links_of).collect();
        lists.into_iter().collect()
    }
}
