//! Tastes in the catalogue's own terms. What is written from them is true by construction.

use reflectrec_data::{ItemId, Lists};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Timeline;
use crate::signals::{Content, FacetId, TITLE, strongest};
use crate::words::listing;

/// Opens the sentence of a profile that names what the user does not choose.
pub(crate) const DISLIKE: &str = "Has shown little interest in";
pub(super) const LIKES: usize = 4;
const PROFILED_ITEMS: usize = 100;
const MAX_LABEL_BYTES: usize = 40;
/// A taste is told of an item's audience only if so many share it that it is nobody's secret.
const MIN_AUDIENCE: usize = 3;
const SAMPLED_AUDIENCE: usize = 50;

/// What an item can be liked for: its labels, or in a catalogue of bare titles their common words.
pub(super) fn traits(content: &Content, item: ItemId) -> impl Iterator<Item = FacetId> {
    let facets = &content.facets;
    facets.of(item).iter().map(|pair| pair.0).filter(move |&id| {
        let (facet, holders) = (facets.get(id), facets.holders(id).len());
        match facet.field {
            TITLE => {
                facets.fields.len() == 1
                    && holders >= 3
                    && facet.name.chars().filter(|c| c.is_alphabetic()).count() > 1
            }
            _ => {
                holders >= 2
                    && facet.name.len() <= MAX_LABEL_BYTES
                    && facet.name.starts_with(char::is_alphanumeric)
            }
        }
    })
}

pub(super) fn name(content: &Content, facet: FacetId) -> String {
    let facet = content.facets.get(facet);
    if facet.field == TITLE { format!("\"{}\"", facet.name) } else { facet.name.clone() }
}

/// How much a history shows of each trait: its count, and more for a rare one.
pub(super) fn leanings(content: &Content, history: &[ItemId]) -> FxHashMap<FacetId, f32> {
    let mut leanings = FxHashMap::default();
    for facet in history.iter().rev().take(PROFILED_ITEMS).flat_map(|&item| traits(content, item)) {
        *leanings.entry(facet).or_default() += content.facets.get(facet).rarity.sqrt();
    }
    leanings
}

pub(super) fn favourites(content: &Content, history: &[ItemId]) -> Vec<FacetId> {
    strongest(leanings(content, history), LIKES).into_iter().map(|pair| pair.0).collect()
}

pub(super) fn profile(content: &Content, likes: &[FacetId], dislike: Option<FacetId>) -> String {
    let names: Vec<String> = likes.iter().map(|&facet| name(content, facet)).collect();
    let likes = (!names.is_empty()).then(|| format!("Likes {}.", listing(&names)));
    let dislike = dislike.map(|facet| format!("{DISLIKE} {}.", name(content, facet)));
    Vec::from_iter(likes.into_iter().chain(dislike)).join(" ")
}

/// The profile of a session that reflection has not seen. Empty if its items have no traits.
pub(crate) fn own_profile(content: &Content, history: &[ItemId]) -> String {
    profile(content, &favourites(content, history), None)
}

/// Who chose each item, held-out events apart.
pub(super) struct Audiences<'a> {
    timelines: &'a [Timeline<'a>],
    owners: Lists<u32>,
}

impl<'a> Audiences<'a> {
    pub fn new(timelines: &'a [Timeline<'a>], catalog_len: usize) -> Self {
        let events = (0..)
            .zip(timelines)
            .flat_map(|(owner, timeline)| timeline.visible().iter().map(move |item| (item.index(), owner)));
        Self { timelines, owners: Lists::group(catalog_len, events) }
    }

    /// A favourite of many who chose the item, which the item itself lacks.
    pub fn shared_taste(&self, content: &Content, item: ItemId) -> Option<FacetId> {
        let owners: FxHashSet<u32> =
            self.owners.get(item.index()).iter().copied().take(SAMPLED_AUDIENCE).collect();
        let mut fans: FxHashMap<FacetId, usize> = FxHashMap::default();
        for facet in
            owners.iter().flat_map(|&owner| favourites(content, self.timelines[owner as usize].visible()))
        {
            *fans.entry(facet).or_default() += 1;
        }
        let shared = fans.into_iter().filter(|&(facet, fans)| {
            fans >= MIN_AUDIENCE.max(owners.len() / 3) && !content.facets.has(item, facet)
        });
        strongest(shared.map(|(facet, fans)| (facet, fans as f32 * content.facets.get(facet).rarity)), 1)
            .first()
            .map(|pair| pair.0)
    }
}
