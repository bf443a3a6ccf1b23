//! What one history says about other items, and the candidates that it proposes.

use reflectrec_data::ItemId;
use reflectrec_llm::{add_scaled, dot, normalize};

use super::links::best;
use super::{FacetId, Probe, Signals, Tally, Votes, recent, strongest};
use crate::knowledge::Leaning;
use crate::matrix::prefetch;
use crate::nn::Reading;

/// How many candidates each signal proposes.
const PROPOSALS: usize = 50;
/// How far into a facet's items a narrow filter may search.
const SCANNED_HOLDERS: usize = 2000;
/// How many of the last items bring their neighbours by text.
const COMPARED_ITEMS: usize = 10;
/// How many of the last items make up a long-run taste.
const TASTE_ITEMS: usize = 60;
/// An item in fewer sessions borrows the companions of items with a similar text.
const COLD: f32 = 10.0;
const TELLING_FACETS: usize = 20;
const LENDERS: usize = 8;
const BORROWED_LINKS: usize = 12;

/// What the history's own items say of another item.
#[derive(Clone, Copy, Default)]
pub(super) struct Ties {
    pub companion: f32,
    pub last_companion: f32,
    pub borrowed: f32,
    /// The largest cosine with a recent item, among those that have this one as a neighbour.
    pub likeness: f32,
    pub alike: f32,
    pub next_share: f32,
    pub next_count: f32,
    pub last_next: f32,
    pub ease_recent: f32,
    pub ease_all: f32,
}

pub(crate) struct Evidence<'a> {
    pub signals: Signals<'a>,
    pub history: &'a [ItemId],
    /// From 1 for somebody who is here now, to 0 for somebody long away.
    pub(super) presence: f32,
    pub(super) votes: Tally<ItemId, Votes>,
    pub(super) ties: Tally<ItemId, Ties>,
    /// How many steps ago each item was last taken, and how often in all.
    pub(super) taken: Tally<ItemId, (usize, f32)>,
    /// Each facet's weight in the session, and in the last item.
    pub(super) facets: Tally<FacetId, [f32; 2]>,
    pub(super) phrases: Tally<u32, [f32; 2]>,
    /// The recent items' weighted means.
    pub(super) popularity: f32,
    pub(super) era: Option<f32>,
    /// The text of the session, of the whole history and of its last item.
    pub(super) texts: [Probe; 3],
    /// How close the last item is to the whole history.
    pub(super) coherence: f32,
    pub(super) expected: Probe,
    pub(super) leaning: Option<Leaning>,
    pub(super) reading: Option<Reading<'a>>,
}

impl<'a> Evidence<'a> {
    pub fn new(signals: Signals<'a>, history: &'a [ItemId], presence: f32) -> Self {
        let Signals { content, behaviour } = signals;
        for links in [&behaviour.learned.ease, &behaviour.learned.companions] {
            recent(history).for_each(|(item, _)| prefetch(links.get(item.index())));
        }
        for (item, _) in recent(history).take(COMPARED_ITEMS) {
            prefetch(content.vectors.neighbours.get(item.index()));
            prefetch(content.vectors.reduced(item));
        }
        let mut facets = Tally::<_, [f32; 2]>::new(content.facets.ids().len(), 100);
        let mut phrases = Tally::<_, [f32; 2]>::new(content.phrases.count, 50);
        let (total, mut popularity, mut era) =
            (recent(history).map(|pair| pair.1).sum::<f32>(), 0.0, (0.0, 0.0));
        for (age, (item, weight)) in recent(history).enumerate() {
            let shares = [weight / total, f32::from(age == 0)];
            for &(facet, strength) in content.facets.of(item) {
                add_scaled(facets.entry(facet), strength, &shares);
            }
            for &(phrase, rarity) in content.phrases.of(item) {
                add_scaled(phrases.entry(phrase), rarity, &shares);
            }
            popularity += shares[0] * behaviour.count(item).ln_1p();
            if let Some(own) = behaviour.trend(item).era {
                era = (era.0 + weight * own, era.1 + weight);
            }
        }
        let mut taken = Tally::<_, (usize, f32)>::new(content.catalog.len(), history.len());
        for (age, &item) in history.iter().rev().enumerate().rev() {
            let entry = taken.entry(item);
            *entry = (age, entry.1 + 1.0);
        }
        let mut taste_vector = vec![0.0; content.vectors.width];
        for &item in history.iter().rev().take(TASTE_ITEMS) {
            add_scaled(&mut taste_vector, 1.0, content.vectors.of(item));
        }
        normalize(&mut taste_vector);
        // With no history, the taste is all zeros.
        let last = history.last().map_or(&taste_vector[..], |&last| content.vectors.of(last));
        Self {
            signals,
            history,
            presence,
            votes: behaviour.neighbour_votes(history),
            ties: ties(signals, history, total),
            taken,
            facets,
            phrases,
            popularity,
            era: (era.1 > 0.0).then(|| era.0 / era.1),
            texts: [&content.vectors.session(history), &taste_vector, last].map(Probe::new),
            coherence: dot(last, &taste_vector),
            expected: Probe::new(&behaviour.learned.adapter.expected(&content.vectors, history)),
            leaning: content.leanings.as_ref().map(|leanings| leanings.session(history)),
            reading: behaviour.learned.network.as_ref().map(|network| network.read(history)),
        }
    }

    pub fn has_taken(&self, item: ItemId) -> bool {
        self.taken.has(item)
    }

    pub fn has_votes(&self, item: ItemId) -> bool {
        self.votes.has(item)
    }

    /// Each signal's best items among those `allowed`, in id order. Popular items make up at least
    /// `wanted` of them, if the catalogue has so many.
    pub fn propose(&self, allowed: &impl Fn(ItemId) -> bool, wanted: usize) -> Vec<ItemId> {
        let Signals { content, behaviour } = self.signals;
        let limit = PROPOSALS.max(wanted);
        let mut items: Vec<ItemId> = Vec::with_capacity(10 * PROPOSALS);
        for list in [&behaviour.by_popularity, &behaviour.by_trend] {
            items.extend(list.iter().copied().filter(|&item| allowed(item)).take(limit));
        }
        items.extend(
            content.arrivals().rev().map(|n| ItemId(n as u32)).filter(|&item| allowed(item)).take(limit),
        );
        let votes = self
            .votes
            .iter()
            .map(|(item, votes)| (item, votes.anywhere + 3.0 * (votes.beside[1] + votes.lately[1])));
        items.extend(best(votes, limit, allowed));
        items.extend(best(
            self.ties.iter().map(|(item, ties)| (item, ties.companion + ties.borrowed / 4.0)),
            limit,
            allowed,
        ));
        items.extend(best(self.ties.iter().map(|(item, ties)| (item, ties.next_share)), limit, allowed));
        items.extend(best(self.ties.iter().map(|(item, ties)| (item, ties.ease_recent)), limit, allowed));
        items.extend(best(self.ties.iter().map(|(item, ties)| (item, ties.alike)), limit, allowed));
        items.extend(best(Vec::from_iter(recent(self.history)).into_iter(), limit, allowed));

        let mut alike = Tally::<ItemId, f32>::new(content.catalog.len(), TELLING_FACETS * PROPOSALS);
        let telling = self.facets.iter().map(|(facet, [session, last])| (facet, session + last / 2.0));
        for (facet, weight) in strongest(telling, TELLING_FACETS) {
            let rarity = content.facets.get(facet).rarity;
            let holders =
                content.facets.holders(facet).iter().take(SCANNED_HOLDERS).filter(|&&other| allowed(other));
            for (place, &other) in holders.take(PROPOSALS).enumerate() {
                *alike.entry(other) += weight * rarity / (1.0 + place as f32 / PROPOSALS as f32);
            }
        }
        items.extend(best(alike.iter().map(|(item, &weight)| (item, weight)), limit, allowed));

        items.sort_unstable();
        items.dedup();
        items
    }
}

/// `total` is the sum of the recent items' weights.
fn ties(Signals { content, behaviour }: Signals, history: &[ItemId], total: f32) -> Tally<ItemId, Ties> {
    let (learned, taste) = (&behaviour.learned, history.len().min(TASTE_ITEMS));
    let mut ties = Tally::<ItemId, Ties>::new(content.catalog.len(), 150 * taste.min(20));
    let mut shares = recent(history).map(|pair| pair.1 / total);
    for (age, &item) in history.iter().rev().take(taste).enumerate() {
        let (share, is_last) = (shares.next().unwrap_or_default(), f32::from(age == 0));
        for &(other, weight) in learned.ease.get(item.index()) {
            let ties = ties.entry(other);
            ties.ease_recent += share * weight;
            ties.ease_all += weight / (taste as f32).sqrt();
        }
        for &(other, cosine) in learned.companions.get(item.index()).iter().filter(|_| share > 0.0) {
            let ties = ties.entry(other);
            ties.companion += share * cosine;
            ties.last_companion += is_last * cosine;
        }
        for &(other, count) in learned.followers.get(item.index()).iter().filter(|_| age < 3) {
            let (ties, count) = (ties.entry(other), count / (1 << (2 * age)) as f32);
            ties.next_share += count / (behaviour.count(item) + 3.0);
            ties.next_count += count;
            ties.last_next += is_last * count;
        }
        for &(other, cosine) in
            content.vectors.neighbours.get(item.index()).iter().filter(|_| age < COMPARED_ITEMS)
        {
            let ties = ties.entry(other);
            ties.likeness = ties.likeness.max(cosine);
            ties.alike += share * cosine * cosine;
        }
        if age < COMPARED_ITEMS && behaviour.count(item) < COLD {
            let lenders = content.vectors.neighbours.get(item.index()).iter();
            for &(lender, likeness) in lenders.filter(|pair| behaviour.count(pair.0) > 0.0).take(LENDERS) {
                for &(other, cosine) in learned.companions.get(lender.index()).iter().take(BORROWED_LINKS) {
                    ties.entry(other).borrowed += share * likeness * likeness * cosine;
                }
            }
        }
    }
    ties
}
