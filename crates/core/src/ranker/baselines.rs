//! The methods that rank by one signal alone.

use rand::RngExt;
use reflectrec_data::ItemId;
use rustc_hash::{FxHashMap, FxHashSet};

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
    let votes = match method {
        Method::Sknn => {
            let votes =
                behaviour.neighbour_votes(history).into_iter().map(|(item, votes)| (item, votes.anywhere));
            votes.filter(|pair| pair.1 > 0.0).collect()
        }
        Method::Ease => ease_votes(behaviour, history),
        _ => FxHashMap::default(),
    };
    let reading = behaviour.learned.network.as_ref().map(|network| network.read(history));
    let ranked = behaviour.by_popularity.iter().copied().filter(|&item| allowed(item));
    let mut items: Vec<ItemId> = match (candidates, method) {
        (Some(candidates), _) => candidates.to_vec(),
        (None, Method::Random | Method::Sasrec) => {
            (0..behaviour.by_popularity.len() as u32).map(ItemId).filter(|&item| allowed(item)).collect()
        }
        (None, Method::LeastPopular) => ranked.rev().take(k).collect(),
        (None, _) => ranked.take(k).chain(votes.keys().copied().filter(|&item| allowed(item))).collect(),
    };
    items.sort_unstable();
    items.dedup();

    let mut rng = seeds::for_items(seed, &[history, candidates.unwrap_or_default()].concat());
    let mut score = |item| match method {
        Method::Random => rng.random(),
        Method::LeastPopular => 0.0 - behaviour.popularity(item),
        // Popularity fills the list, below every item with a vote.
        Method::Sknn | Method::Ease => {
            votes.get(&item).copied().unwrap_or(-1.0 / (1.0 + behaviour.popularity(item)))
        }
        _ => reading.as_ref().map_or(behaviour.popularity(item), |reading| reading.log_chance(item)),
    };
    let reason = |item| match method {
        Method::Random => "drawn at random".to_owned(),
        _ if reading.as_ref().is_some_and(|reading| reading.lift(item) > 0.5) => {
            "tends to follow histories like this one".to_owned()
        }
        Method::Ease if votes.contains_key(&item) => "taken together with the history's items".to_owned(),
        _ if votes.contains_key(&item) => "taken in similar sessions".to_owned(),
        _ => format!("in {} of {} sessions", behaviour.count(item), behaviour.log.sessions.len()),
    };
    let best = strongest(items.into_iter().map(|item| (item, score(item))), k);
    best.into_iter().map(|(item, score)| (item, score, reason(item))).collect()
}

/// The items that the history's weights favour on balance.
fn ease_votes(behaviour: &Behaviour, history: &[ItemId]) -> FxHashMap<ItemId, f32> {
    let (mut votes, mut seen) = (FxHashMap::<ItemId, f32>::default(), FxHashSet::default());
    for item in history.iter().filter(|item| seen.insert(**item)) {
        for &(other, weight) in behaviour.learned.ease.get(item.index()) {
            *votes.entry(other).or_default() += weight;
        }
    }
    votes.retain(|_, votes| *votes > 0.0);
    votes
}
