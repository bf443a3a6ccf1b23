//! Session kNN: what the sessions most like a history say of other items.

use reflectrec_data::ItemId;

use super::behaviour::{FOLLOW_WINDOW, TOGETHER_WINDOW, Visit};
use super::{Behaviour, Tally, recent, strongest};
use crate::matrix::prefetch;

const SESSIONS_PER_ITEM: usize = 200;
const NEIGHBOUR_SESSIONS: usize = 100;
const LATEST_VISITS: usize = 60;
/// Each earlier visit to an item counts this much of the one after it.
const LATELY: f32 = 0.96;

/// An item's shares of the votes. The pairs are of coming just before the history's last items, and just after.
#[derive(Clone, Copy, Default)]
pub(crate) struct Votes {
    pub anywhere: f32,
    /// In the sessions that share most with the history.
    pub beside: [f32; 2],
    /// In the latest sessions.
    pub lately: [f32; 2],
}

/// What a session shares with the history.
#[derive(Clone, Copy, Default)]
struct Overlap {
    weight: f32,
    /// To the latest of the history's items that it has, which is `age` steps old.
    visit: Visit,
    age: u32,
}

impl Behaviour {
    pub fn neighbour_votes(&self, history: &[ItemId]) -> Tally<ItemId, Votes> {
        let overlaps = self.overlaps(history);
        let length = |session: u32| self.log.sessions.get(session as usize).len();
        let similarities = overlaps
            .iter()
            .map(|(session, overlap)| (session, overlap.weight / (length(session) as f32).sqrt()));
        let neighbours = strongest(similarities, NEIGHBOUR_SESSIONS);
        let fresh = overlaps.iter().filter(|(_, overlap)| overlap.age < FOLLOW_WINDOW as u32);
        let claims = fresh
            .map(|(session, overlap)| (session, overlap.weight.powi(2) / (1 << (2 * overlap.age)) as f32));
        let guides = strongest(claims, NEIGHBOUR_SESSIONS);
        let latest =
            || history.iter().rev().take(FOLLOW_WINDOW).map(|&item| self.latest_visits(item, LATEST_VISITS));

        // Each visit is somewhere else in the log, and asked for together they arrive together.
        let chosen = neighbours.iter().chain(&guides).map(|pair| &overlaps.get(pair.0).visit);
        for visit in chosen.chain(latest().flatten()) {
            prefetch(&self.log.sessions.get(visit.session as usize)[visit.position as usize..][..1]);
        }

        let events: usize = neighbours.iter().map(|pair| length(pair.0).min(TOGETHER_WINDOW)).sum();
        let mut votes = Tally::<ItemId, Votes>::new(self.visits.len(), events);
        let total: f32 = neighbours.iter().map(|neighbour| neighbour.1).sum();
        for (session, similarity) in neighbours {
            let share = similarity / total;
            for (item, _, weight) in self.around(overlaps.get(session).visit, TOGETHER_WINDOW) {
                votes.entry(item).anywhere += weight * share;
            }
        }
        let mut vote = |visit, share: f32, side: fn(&mut Votes) -> &mut [f32; 2]| {
            for (item, steps, weight) in self.around(visit, FOLLOW_WINDOW).filter(|pair| pair.1 != 0) {
                side(votes.entry(item))[usize::from(steps > 0)] += weight * share / (steps * steps) as f32;
            }
        };
        let total: f32 = guides.iter().map(|guide| guide.1).sum();
        for (session, claim) in guides {
            vote(overlaps.get(session).visit, claim / total, |votes| &mut votes.beside);
        }
        for (age, visits) in latest().enumerate() {
            let mut share = (1.0 - LATELY) / (1 << (2 * age)) as f32;
            for &visit in visits.iter().rev() {
                vote(visit, share, |votes| &mut votes.lately);
                share *= LATELY;
            }
        }
        votes
    }

    fn latest_visits(&self, item: ItemId, limit: usize) -> &[Visit] {
        let visits = self.visits.get(item.index());
        &visits[visits.len().saturating_sub(limit)..]
    }

    fn overlaps(&self, history: &[ItemId]) -> Tally<u32, Overlap> {
        let visits = recent(history).map(|(item, _)| self.latest_visits(item, SESSIONS_PER_ITEM));
        let expected = visits.clone().inspect(|visits| prefetch(visits)).map(<[Visit]>::len).sum();
        let mut overlaps = Tally::<u32, Overlap>::new(self.log.sessions.len(), expected);
        // The oldest item goes first, so that a later one's visit takes its place.
        for (age, ((item, weight), visits)) in
            Vec::from_iter((0..).zip(recent(history).zip(visits))).into_iter().rev()
        {
            let weight = weight * (1.0 + self.log.sessions.len() as f32 / (1.0 + self.count(item))).ln();
            for &visit in visits {
                prefetch(&self.log.sessions.parts().0[visit.session as usize..][..1]);
                let overlap = overlaps.entry(visit.session);
                *overlap = Overlap { weight: overlap.weight + weight, visit, age };
            }
        }
        overlaps
    }
}
