//! The methods that rank by one signal alone.

use rand::RngExt;
use reflectrec_data::ItemId;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::signals::{Behaviour, Facets, Signals, recent, strongest};
use crate::{Method, seeds};

/// The best `k` of `candidates`, or of the `allowed` catalogue, with scores and reasons.
pub(crate) fn baseline(
    method: Method,
    Signals { content, behaviour }: Signals,
    seed: u64,
    history: &[ItemId],
    candidates: Option<&[ItemId]>,
    allowed: &dyn Fn(ItemId) -> bool,
    k: usize,
) -> Vec<(ItemId, f32, String)> {
    let votes = match method {
        Method::Sknn => {
            let votes = behaviour.neighbour_votes(history);
            votes.iter().map(|(item, votes)| (item, votes.anywhere)).filter(|pair| pair.1 > 0.0).collect()
        }
        Method::Ease => ease_votes(behaviour, history),
        Method::Bm25 => bm25(&content.facets, history),
        _ => FxHashMap::default(),
    };
    let reading = behaviour.learned.network.as_ref().map(|network| network.read(history));
    let factors = behaviour.learned.factors.as_ref().filter(|_| !history.is_empty());
    let factored = factors.map(|factors| (factors, factors.read(history, seed)));
    let modelled = |item| match (&reading, &factored) {
        (Some(reading), _) => Some(reading.log_chance(item)),
        (_, Some((factors, context))) => Some(factors.score(context, item)),
        _ => None,
    };
    let ranked = behaviour.by_popularity.iter().copied().filter(|&item| allowed(item));
    let mut items: Vec<ItemId> = match (candidates, method) {
        (Some(candidates), _) => candidates.to_vec(),
        (None, _) if method == Method::Random || reading.is_some() || factored.is_some() => {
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
        Method::Sknn | Method::Ease | Method::Bm25 => {
            votes.get(&item).copied().unwrap_or(-1.0 / (1.0 + behaviour.popularity(item)))
        }
        _ => modelled(item).unwrap_or(behaviour.popularity(item)),
    };
    let reason = |item| match method {
        Method::Random => "drawn at random".to_owned(),
        _ if reading.as_ref().is_some_and(|reading| reading.lift(item) > 0.5) => {
            "tends to follow histories like this one".to_owned()
        }
        _ if factored.is_some() => "its factors suit the history's".to_owned(),
        Method::Bm25 if votes.contains_key(&item) => "shares words with the history's items".to_owned(),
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

/// The query is the history's title words and labels. An item has each of its own once.
fn bm25(facets: &Facets, history: &[ItemId]) -> FxHashMap<ItemId, f32> {
    const K1: f32 = 1.2;
    const B: f32 = 0.75;
    let mut terms: Vec<_> =
        recent(history).flat_map(|(item, _)| facets.of(item)).map(|pair| pair.0).collect();
    terms.sort_unstable();
    let mut scores = FxHashMap::<ItemId, f32>::default();
    for copies in terms.chunk_by(|a, b| a == b) {
        for &item in facets.holders(copies[0]) {
            let length = facets.of(item).len() as f32 / facets.usual_count();
            let saturation = (K1 + 1.0) / (1.0 + K1 * (1.0 - B + B * length));
            *scores.entry(item).or_default() +=
                copies.len() as f32 * facets.get(copies[0]).rarity * saturation;
        }
    }
    scores
}
