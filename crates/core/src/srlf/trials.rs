//! Training sets: a user's next items among others that they did not choose.

use rand::RngExt;
use reflectrec_data::ItemId;

use super::Memory;
use crate::judge::Brief;
use crate::seeds::Rng;

const POSITIVES: usize = 2;
const DRAWS_PER_NEGATIVE: usize = 20;

/// All of one user's events, or one session's where it has no user.
pub(crate) struct Timeline<'a> {
    pub user: Option<&'a str>,
    pub items: Vec<ItemId>,
}

impl Timeline<'_> {
    /// The last event is held out. It reaches no prompt, so it can measure what reflection is worth.
    pub fn visible(&self) -> &[ItemId] {
        &self.items[..self.items.len() - 1]
    }
}

pub(super) struct Trial<'a> {
    /// The timeline's position.
    pub owner: usize,
    pub user: Option<&'a str>,
    pub history: &'a [ItemId],
    /// The history and the chosen items of the set.
    pub seen: &'a [ItemId],
    pub items: Vec<ItemId>,
    pub truth: Vec<bool>,
}

impl<'a> Trial<'a> {
    pub fn brief<'b>(&'b self, profile: &'b str, memory: &'b Memory) -> Brief<'b> {
        Brief { history: self.history, profile, memory: Some(memory), ..Brief::default() }
    }

    /// The set that comes `steps_left` steps before the timeline's last. Half the negatives are drawn
    /// by popularity, from `events`, so that fame alone does not pass for taste.
    pub fn draw(
        owner: usize,
        timeline: &'a Timeline,
        steps_left: usize,
        negatives: usize,
        catalog_len: usize,
        events: &[ItemId],
        rng: &mut Rng,
    ) -> Option<Self> {
        let end = timeline.visible().len().checked_sub(steps_left * POSITIVES).filter(|&end| end > 1)?;
        let seen = &timeline.items[..end];
        let (history, chosen) = seen.split_at(end.saturating_sub(POSITIVES).max(1));
        let mut items = Vec::new();
        for _ in 0..DRAWS_PER_NEGATIVE * negatives {
            let item = if rng.random() {
                events[rng.random_range(0..events.len())]
            } else {
                ItemId(rng.random_range(0..catalog_len as u32))
            };
            if items.len() < negatives && !items.contains(&item) && !timeline.items.contains(&item) {
                items.push(item);
            }
        }
        // The chosen items lie side by side after one negative, so all three kinds of subset occur.
        let at = items.len().min(1);
        items.splice(at..at, chosen.iter().copied());
        let truth = (0..items.len()).map(|n| (at..at + chosen.len()).contains(&n)).collect();
        Some(Self { owner, user: timeline.user, history, seen, items, truth })
    }
}
