//! One history's evidence: the candidates that it proposes, and the features of any item.

use reflectrec_data::ItemId;
use reflectrec_llm::dot;
use rustc_hash::FxHashMap;

use super::{Content, FacetId, Signals, recent, strongest};

/// How many candidates each signal proposes.
const PROPOSALS: usize = 50;
/// How far into a facet's items a narrow filter may search.
const SCANNED_HOLDERS: usize = 2000;
/// How many of the last items are compared with a candidate one by one.
const COMPARED_ITEMS: usize = 6;

/// Features are grouped by signal, and a reason names a signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Signal {
    /// The item's own popularity, and that of items like it.
    Popularity,
    Neighbours,
    Companions,
    Transitions,
    Repeat,
    Text,
    Field(usize),
    Scale(usize),
}

pub(crate) struct Feature {
    pub name: String,
    pub signal: Signal,
}

/// The features in the order that [`Evidence::features`] writes them.
pub(crate) fn layout(content: &Content) -> Vec<Feature> {
    let mut features = Vec::new();
    let mut add = |signal, subject: &str, names: &[&str]| {
        features.extend(names.iter().map(|name| Feature { name: format!("{subject}: {name}"), signal }));
    };
    add(Signal::Popularity, "popularity", &["log", "log squared", "unseen", "of similar texts"]);
    add(Signal::Neighbours, "similar sessions", &["root", "log"]);
    add(Signal::Companions, "taken together", &["recent items", "last item", "log"]);
    add(Signal::Transitions, "taken next", &["share", "count"]);
    add(Signal::Repeat, "repeat", &["any", "recency"]);
    add(Signal::Text, "text", &["session", "last item", "nearest item", "nearest item squared"]);
    for (field, name) in content.facets.fields.iter().enumerate() {
        add(Signal::Field(field), name, &["session", "last item"]);
        add(Signal::Popularity, name, &["popularity"]);
    }
    for scale in 0..content.scales.len() {
        add(Signal::Scale(scale), content.scale_name(scale), &["gap to session", "gap to last item"]);
        add(Signal::Popularity, content.scale_name(scale), &["level", "level squared"]);
    }
    features
}

/// What the history's own items say of another item.
#[derive(Clone, Copy, Default)]
struct Ties {
    companion: f32,
    last_companion: f32,
    next_share: f32,
    next_count: f32,
}

pub(crate) struct Evidence<'a> {
    pub signals: Signals<'a>,
    pub history: &'a [ItemId],
    votes: FxHashMap<ItemId, f32>,
    ties: FxHashMap<ItemId, Ties>,
    /// How many steps ago each item was last taken.
    ages: FxHashMap<ItemId, usize>,
    /// Each facet's weight in the session, and in the last item.
    facets: FxHashMap<FacetId, [f32; 2]>,
    session_vector: Vec<f32>,
}

impl<'a> Evidence<'a> {
    pub fn new(signals: Signals<'a>, history: &'a [ItemId]) -> Self {
        let Signals { content, behaviour } = signals;
        let mut ties: FxHashMap<ItemId, Ties> = FxHashMap::default();
        let mut facets: FxHashMap<FacetId, [f32; 2]> = FxHashMap::default();
        let total: f32 = recent(history).map(|pair| pair.1).sum();
        for (age, (item, weight)) in recent(history).enumerate() {
            let (share, is_last) = (weight / total, f32::from(age == 0));
            for &(other, cosine) in behaviour.companions.get(item.index()) {
                let ties = ties.entry(other).or_default();
                ties.companion += share * cosine;
                ties.last_companion += is_last * cosine;
            }
            if age < 3 {
                for &(other, count) in behaviour.followers.get(item.index()) {
                    let (ties, count) = (ties.entry(other).or_default(), count / (1 << (2 * age)) as f32);
                    ties.next_share += count / (behaviour.count(item) + 3.0);
                    ties.next_count += count;
                }
            }
            for &(facet, strength) in content.facets.of(item) {
                let [session, last] = facets.entry(facet).or_default();
                *session += share * strength;
                *last += is_last * strength;
            }
        }
        Self {
            signals,
            history,
            votes: behaviour.neighbour_votes(history),
            ties,
            ages: history.iter().copied().zip((0..history.len()).rev()).collect(),
            facets,
            session_vector: content.vectors.session(history),
        }
    }

    pub fn has_taken(&self, item: ItemId) -> bool {
        self.ages.contains_key(&item)
    }

    pub fn has_votes(&self, item: ItemId) -> bool {
        self.votes.contains_key(&item)
    }

    /// Each signal's best items among those `allowed`, in id order. Popular items make up at least
    /// `wanted` of them, if the catalogue has so many.
    pub fn propose(&self, allowed: &dyn Fn(ItemId) -> bool, wanted: usize) -> Vec<ItemId> {
        let Signals { content, behaviour } = self.signals;
        let limit = PROPOSALS.max(wanted);
        let mut items: Vec<ItemId> =
            behaviour.by_popularity.iter().copied().filter(|&item| allowed(item)).take(limit).collect();
        let mut take = |scored: &mut dyn Iterator<Item = (ItemId, f32)>| {
            items.extend(
                strongest(scored.filter(|&(item, score)| score > 0.0 && allowed(item)), limit)
                    .iter()
                    .map(|pair| pair.0),
            );
        };
        take(&mut self.votes.iter().map(|(&item, &votes)| (item, votes)));
        take(&mut self.ties.iter().map(|(&item, ties)| (item, ties.companion)));
        take(&mut self.ties.iter().map(|(&item, ties)| (item, ties.next_share)));
        take(&mut recent(self.history));

        let mut alike: FxHashMap<ItemId, f32> = FxHashMap::default();
        for (item, weight) in recent(self.history).take(COMPARED_ITEMS) {
            for &(other, cosine) in content.vectors.neighbours.get(item.index()) {
                *alike.entry(other).or_default() += weight * cosine * cosine;
            }
        }
        take(&mut alike.drain());
        let telling = self.facets.iter().map(|(&facet, [session, last])| (facet, session + last / 2.0));
        for (facet, weight) in strongest(telling, 20) {
            let rarity = content.facets.get(facet).rarity;
            let holders =
                content.facets.holders(facet).iter().take(SCANNED_HOLDERS).filter(|&&other| allowed(other));
            for (place, &other) in holders.take(PROPOSALS).enumerate() {
                *alike.entry(other).or_default() += weight * rarity / (1.0 + place as f32 / PROPOSALS as f32);
            }
        }
        take(&mut alike.drain());

        items.sort_unstable();
        items.dedup();
        items
    }

    /// Appends the item's features, in the order of [`layout`].
    pub fn features(&self, item: ItemId, out: &mut Vec<f32>) {
        let Signals { content, behaviour } = self.signals;
        let popularity = behaviour.count(item).ln_1p();
        let near = content.vectors.neighbours.get(item.index());
        let near_count =
            near.iter().map(|pair| behaviour.count(pair.0)).sum::<f32>() / near.len().max(1) as f32;
        out.extend([
            popularity,
            popularity * popularity,
            f32::from(popularity == 0.0),
            (near_count + 0.1).ln(),
        ]);

        let votes = self.votes.get(&item).copied().unwrap_or_default();
        let ties = self.ties.get(&item).copied().unwrap_or_default();
        out.extend([votes.sqrt(), (200.0 * votes).ln_1p()]);
        out.extend([ties.companion.sqrt(), ties.last_companion.sqrt(), (200.0 * ties.companion).ln_1p()]);
        out.extend([ties.next_share.sqrt(), ties.next_count.ln_1p()]);
        out.extend(self.ages.get(&item).map_or([0.0; 2], |&age| [1.0, 1.0 / (1 + age) as f32]));

        let vector = content.vectors.of(item);
        let mut cosines = self
            .history
            .iter()
            .rev()
            .take(COMPARED_ITEMS)
            .map(|&other| dot(vector, content.vectors.of(other)));
        let last = cosines.next().unwrap_or_default();
        let nearest = cosines.fold(last, f32::max);
        out.extend([dot(vector, &self.session_vector), last, nearest, nearest * nearest]);

        let start = out.len();
        out.resize(start + 3 * content.facets.fields.len(), 0.0);
        let fields = out[start..].as_chunks_mut::<3>().0;
        for &(facet, strength) in content.facets.of(item) {
            let [session, last, demand] = &mut fields[content.facets.get(facet).field];
            let shared = self.facets.get(&facet).copied().unwrap_or_default();
            *session += strength * shared[0];
            *last += strength * shared[1];
            *demand += strength * strength * behaviour.facet_demand[facet as usize];
        }
        fields.iter_mut().for_each(|[session, ..]| *session = session.sqrt());

        for scale in &content.scales {
            // Two ranks drawn at random are this far apart, in the root of their distance.
            const USUAL_GAP: f32 = 8.0 / 15.0;
            let rank = scale.ranks[item.index()];
            let gap = |other: ItemId| {
                rank.zip(scale.ranks[other.index()]).map_or(0.0, |(a, b)| (a - b).abs().sqrt() - USUAL_GAP)
            };
            let (gaps, weights) = recent(self.history)
                .fold((0.0, 1e-9), |sums, (other, weight)| (sums.0 + weight * gap(other), sums.1 + weight));
            let level = rank.map_or(0.0, |rank| rank - 0.5);
            out.extend([
                gaps / weights,
                self.history.last().map_or(0.0, |&last| gap(last)),
                level,
                level * level,
            ]);
        }
    }
}
