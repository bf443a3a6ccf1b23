//! Limits how many results may share a value of an attribute.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use reflectrec_data::{Attribute, Catalog, ItemId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::pipeline::Ranked;
use super::{Ranking, Request};
use crate::Result;
use crate::query::attribute;

/// The position of a cap, and a label or the bits of a number.
type Value<'a> = (usize, &'a str, u64);

pub(super) struct Caps<'a> {
    limits: Vec<(&'a Attribute, usize)>,
    counts: FxHashMap<Value<'a>, usize>,
    taken: FxHashSet<ItemId>,
}

impl<'a> Caps<'a> {
    pub fn new(catalog: &'a Catalog, caps: &BTreeMap<String, NonZeroUsize>) -> Result<Self> {
        let limits = caps.iter().map(|(name, most)| Ok((attribute(catalog, "cap", name)?, most.get())));
        Ok(Self {
            limits: limits.collect::<Result<_>>()?,
            counts: FxHashMap::default(),
            taken: FxHashSet::default(),
        })
    }

    fn values(&self, item: ItemId) -> impl Iterator<Item = Value<'a>> {
        self.limits.iter().enumerate().flat_map(move |(n, &(attribute, _))| {
            let number = attribute.number(item).map(|number| (n, "", number.to_bits()));
            attribute.labels(item).map(move |label| (n, label, 0)).chain(number)
        })
    }

    fn admits(&self, item: ItemId) -> bool {
        !self.taken.contains(&item)
            && self
                .values(item)
                .all(|value| self.counts.get(&value).is_none_or(|&count| count < self.limits[value.0].1))
    }

    /// Takes the best items in turn. Once a ranking runs out, `more` ranks those that still have room.
    pub fn apply<'r>(
        mut self,
        request: &Request,
        rank: impl FnOnce(&Request) -> Result<Ranking<'r>>,
        more: impl Fn(&Request) -> Ranking<'r>,
    ) -> Result<Ranking<'r>> {
        let k = request.candidates.map_or(request.k.saturating_mul(2), <[ItemId]>::len);
        let (Ranking { items: mut offered, hint }, mut items) =
            (rank(&Request { k, ..*request })?, Vec::<Ranked>::new());
        loop {
            let exhausted = offered.len() < k || request.candidates.is_some();
            for ranked in offered {
                if items.len() < request.k && self.admits(ranked.item) {
                    Vec::from_iter(self.values(ranked.item))
                        .into_iter()
                        .for_each(|value| *self.counts.entry(value).or_default() += 1);
                    self.taken.insert(ranked.item);
                    // A later ranking may be on another scale.
                    items.push(Ranked {
                        score: items.last().map_or(ranked.score, |last| last.score.min(ranked.score)),
                        ..ranked
                    });
                }
            }
            if exhausted || items.len() == request.k {
                return Ok(Ranking { items, hint });
            }
            offered = more(&Request {
                k,
                allowed: &|item| (request.allowed)(item) && self.admits(item),
                ..*request
            })
            .items;
        }
    }
}
