//! The papers' protocol: a target among items drawn at random.

use rand::seq::IndexedRandom;
use reflectrec_data::ItemId;

use super::Outcome;
use super::folds::Example;
use crate::cases::{Case, ndcg};
use crate::ranker::logit::log_loss;
use crate::seeds::{self, Rng};
use crate::signals::Content;

/// Negatives come from a pool of this many lists' worth, so that few priors are paid for.
const POOL_LISTS: usize = 12;
pub(super) const MAX_REPORTED: usize = 100;

pub(super) struct Sampler {
    pub pool: Vec<ItemId>,
    candidates: usize,
    rng: Rng,
}

impl Sampler {
    pub fn new(content: &Content, candidates: usize, seed: u64) -> Self {
        let mut rng = seeds::stream(seed, "negatives");
        let pool = Vec::from_iter(content.catalog.ids())
            .sample(&mut rng, POOL_LISTS * candidates)
            .copied()
            .collect();
        Self { pool, candidates, rng }
    }

    pub fn case<'a>(&mut self, example: &Example<'a>) -> Case<'a> {
        let unseen = self
            .pool
            .iter()
            .copied()
            .filter(|item| *item != example.target && !example.history.contains(item));
        let negatives: Vec<ItemId> =
            Vec::from_iter(unseen).sample(&mut self.rng, self.candidates - 1).copied().collect();
        example.case([&[example.target], negatives.as_slice()].concat(), negatives.len())
    }

    pub fn describe(&self) -> String {
        format!("{} sampled candidates", self.candidates.min(self.pool.len()))
    }
}

pub(super) fn outcome(case: &Case, logits: &[f32]) -> Outcome {
    Outcome { owner: case.owner, ndcg: ndcg(case.rank(logits)), log_loss: Some(log_loss(logits)) }
}

pub(super) fn by_popularity(case: &Case) -> Outcome {
    outcome(
        case,
        &case.items.iter().map(|&item| (case.signals.behaviour.count(item) + 0.5).ln()).collect::<Vec<_>>(),
    )
}
