//! A training query with its known answer, as some stage of the pipeline scored it.

use reflectrec_data::ItemId;

use crate::model::Asker;
use crate::signals::{Signals, strongest};

/// A target outside this many is a miss.
pub(crate) const TOP: usize = 10;

#[derive(Clone)]
pub(crate) struct Case<'a> {
    /// Statistics that leave out the case's own session.
    pub signals: Signals<'a>,
    /// The user, or the session where there is none. Cases of one owner are one draw.
    pub owner: u32,
    pub user: Option<&'a str>,
    pub asker: Asker<'a>,
    pub history: &'a [ItemId],
    /// The target, then its rivals, then any items that only stand for the rest of the catalogue.
    pub items: Vec<ItemId>,
    pub rivals: usize,
    /// Logits, one for each item.
    pub scores: Vec<f32>,
}

impl Case<'_> {
    pub fn target(&self) -> ItemId {
        self.items[0]
    }

    /// The target's place from 0 under `scores`. Ties count against it.
    pub fn rank(&self, scores: &[f32]) -> usize {
        scores[1..=self.rivals].iter().filter(|&&score| score >= scores[0]).count()
    }

    pub fn wrong_picks(&self) -> Vec<ItemId> {
        let rivals = self.items.iter().copied().zip(self.scores.iter().copied()).skip(1).take(self.rivals);
        strongest(rivals, TOP).into_iter().map(|pair| pair.0).collect()
    }
}

/// NDCG@10 of a target at this place from 0.
pub(crate) fn ndcg(rank: usize) -> f32 {
    if rank < TOP { (rank as f32 + 2.0).log2().recip() } else { 0.0 }
}
