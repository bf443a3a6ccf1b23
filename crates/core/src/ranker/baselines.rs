//! The methods that learn nothing beyond counts.

use rand::RngExt;
use reflectrec_data::ItemId;

use crate::signals::{Behaviour, strongest};
use crate::{Method, seeds};

/// The best `k` of `candidates`, or of the `allowed` catalogue, with scores and reasons.
pub(crate) fn baseline(
    method: Method,
    behaviour: &Behaviour,
    seed: u64,
    history: &[ItemId],
    candidates: Option<&[ItemId]>,
    allowed: &dyn Fn(ItemId) -> bool,
    k: usize,
) -> Vec<(ItemId, f32, String)> {
    let votes = if method == Method::Sknn { behaviour.neighbour_votes(history) } else { Default::default() };
    let ranked = behaviour.by_popularity.iter().copied().filter(|&item| allowed(item));
    let mut items: Vec<ItemId> = match (candidates, method) {
        (Some(candidates), _) => candidates.to_vec(),
        (None, Method::Random) => ranked.collect(),
        (None, Method::LeastPopular) => ranked.rev().take(k).collect(),
        (None, _) => ranked.take(k).chain(votes.keys().copied().filter(|&item| allowed(item))).collect(),
    };
    items.sort_unstable();
    items.dedup();

    let mut rng = seeds::for_items(seed, &[history, candidates.unwrap_or_default()].concat());
    let mut score = |item| match method {
        Method::Random => rng.random(),
        Method::LeastPopular => 0.0 - behaviour.count(item),
        // Popularity fills the list, below every item with a vote.
        Method::Sknn => votes.get(&item).copied().unwrap_or(-1.0 / (1.0 + behaviour.count(item))),
        _ => behaviour.count(item),
    };
    let reason = |item| match method {
        Method::Random => "drawn at random".to_owned(),
        _ if votes.contains_key(&item) => "taken in similar sessions".to_owned(),
        _ => format!("in {} of {} sessions", behaviour.count(item), behaviour.sessions.len()),
    };
    let best = strongest(items.into_iter().map(|item| (item, score(item))), k);
    best.into_iter().map(|(item, score)| (item, score, reason(item))).collect()
}
