//! Title words and attribute labels, as one kind of thing that items can share.

use reflectrec_data::{Catalog, ItemId, Lists};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Log;
use crate::knowledge::Gazetteer;
use crate::words::runs;

pub(crate) type FacetId = u32;

/// Field 0 holds the words of titles. The attributes with labels follow, and then the fields that the
/// LLM read out of titles.
pub(crate) const TITLE: usize = 0;

/// A facet by name: a title word (in the field `title`) or a label.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Label {
    pub field: String,
    pub value: String,
}

pub(crate) struct Facet {
    pub field: usize,
    pub name: String,
    pub rarity: f32,
}

/// Some facets, and a bit for each. Facets share bits, but two sets with no bit in common have no facet in common.
pub(crate) struct FacetSet {
    pub ids: Vec<FacetId>,
    bits: u128,
}

impl FromIterator<FacetId> for FacetSet {
    fn from_iter<I: IntoIterator<Item = FacetId>>(ids: I) -> Self {
        let ids = Vec::from_iter(ids);
        Self { bits: bits(&ids), ids }
    }
}

fn bits(ids: &[FacetId]) -> u128 {
    ids.iter().fold(0, |bits, id| bits | 1 << (id % u128::BITS))
}

pub(crate) struct Facets {
    pub fields: Vec<String>,
    first_read: usize,
    facets: Vec<Facet>,
    /// Each facet's field again, where a query finds it in its cache.
    field_of: Vec<u32>,
    /// For each field, its facets by name.
    names: Vec<FxHashMap<String, FacetId>>,
    /// Each item's facets, weighted by rarity so that each field's weights have length 1.
    of_item: Lists<(FacetId, f32)>,
    /// Each item's, as in a [`FacetSet`].
    bits: Vec<u128>,
    /// Each facet's items, the most popular first.
    holders: Lists<ItemId>,
}

impl Facets {
    /// `titles` are the catalogue's, made plain.
    pub fn new(catalog: &Catalog, titles: &[String], gazetteer: &Gazetteer, log: &Log) -> Self {
        let labelled: Vec<_> =
            catalog.attributes().iter().filter(|attribute| !attribute.is_numeric()).collect();
        let mut fields: Vec<String> =
            ["title".to_owned()].into_iter().chain(labelled.iter().map(|a| a.name.clone())).collect();
        let first_read = fields.len();
        // A column of the user's own takes the place of a field of that name.
        fields
            .extend(gazetteer.fields().into_iter().filter(|field| catalog.attribute_named(field).is_none()));
        let mut names = vec![FxHashMap::<String, FacetId>::default(); fields.len()];
        let mut facets = Vec::new();
        let mut intern = |(field, name): (usize, &str)| {
            names[field].get(name).copied().unwrap_or_else(|| {
                let id = facets.len() as FacetId;
                names[field].insert(name.to_string(), id);
                facets.push(Facet { field, name: name.to_owned(), rarity: 0.0 });
                id
            })
        };
        let labeller = gazetteer.labeller();
        let own_facets = |item: ItemId| {
            let title = runs(&titles[item.index()], 1).map(|word| (TITLE, word));
            let labels =
                (1..).zip(&labelled).flat_map(|(field, a)| a.labels(item).map(move |label| (field, label)));
            let read = labeller.labels(&titles[item.index()]).filter_map(|(field, label)| {
                Some((first_read + fields[first_read..].iter().position(|name| name == field)?, label))
            });
            let mut ids: Vec<FacetId> = title.chain(labels).chain(read).map(&mut intern).collect();
            ids.sort_unstable();
            ids.dedup();
            ids
        };
        let ids: Lists<FacetId> = catalog.ids().map(own_facets).collect();

        let events = log.counts(catalog.len());
        let mut order: Vec<ItemId> = catalog.ids().collect();
        order.sort_by(|a, b| events[b.index()].total_cmp(&events[a.index()]));
        let pairs =
            order.iter().flat_map(|&item| ids.get(item.index()).iter().map(move |&id| (id as usize, item)));
        let holders = Lists::group(facets.len(), pairs);
        for (facet, holders) in facets.iter_mut().zip(holders.iter()) {
            facet.rarity = ((1 + catalog.len()) as f32 / holders.len() as f32).ln();
        }

        let (mut of_item, mut squares) = (Lists::default(), vec![0.0f32; fields.len()]);
        for ids in ids.iter() {
            let own = ids.iter().map(|&id| (id, &facets[id as usize]));
            squares.fill(0.0);
            own.clone().for_each(|(_, facet)| squares[facet.field] += facet.rarity * facet.rarity);
            of_item.push(own.map(|(id, facet)| (id, facet.rarity / squares[facet.field].sqrt().max(1e-12))));
        }
        let field_of = facets.iter().map(|facet| facet.field as u32).collect();
        Self {
            fields,
            first_read,
            facets,
            field_of,
            names,
            of_item,
            bits: ids.iter().map(bits).collect(),
            holders,
        }
    }

    pub fn get(&self, id: FacetId) -> &Facet {
        &self.facets[id as usize]
    }

    pub fn field(&self, id: FacetId) -> usize {
        self.field_of[id as usize] as usize
    }

    pub fn field_named(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| field == name)
    }

    pub fn find(&self, label: &Label) -> Option<FacetId> {
        self.names[self.field_named(&label.field)?].get(&label.value).copied()
    }

    pub fn label(&self, id: FacetId) -> Label {
        Label { field: self.fields[self.get(id).field].clone(), value: self.get(id).name.clone() }
    }

    pub fn ids(&self) -> std::ops::Range<FacetId> {
        0..self.facets.len() as FacetId
    }

    /// Whether the LLM read this field out of the titles.
    pub fn is_read(&self, field: usize) -> bool {
        field >= self.first_read
    }

    pub fn of(&self, item: ItemId) -> &[(FacetId, f32)] {
        self.of_item.get(item.index())
    }

    /// How many facets an item has on average.
    pub fn usual_count(&self) -> f32 {
        self.of_item.parts().1.len() as f32 / self.of_item.len() as f32
    }

    pub fn in_field(&self, item: ItemId, field: usize) -> impl Iterator<Item = FacetId> {
        self.of(item).iter().map(|pair| pair.0).filter(move |&id| self.get(id).field == field)
    }

    pub fn has(&self, item: ItemId, facet: FacetId) -> bool {
        self.of(item).iter().any(|pair| pair.0 == facet)
    }

    pub fn has_any(&self, item: ItemId, set: &FacetSet) -> bool {
        self.bits[item.index()] & set.bits != 0
            && self.of(item).iter().any(|own| bits(&[own.0]) & set.bits != 0 && set.ids.contains(&own.0))
    }

    pub fn holders(&self, facet: FacetId) -> &[ItemId] {
        self.holders.get(facet as usize)
    }

    /// For each facet, the log of its items' mean count over the catalogue's, drawn towards 0 where
    /// it has few items. It is what lets an item with no events borrow from its kind.
    pub fn demand(&self, count: impl Fn(ItemId) -> f32) -> Vec<f32> {
        const PRIOR_ITEMS: f32 = 4.0;
        let damped: Vec<f32> =
            (0..self.of_item.len() as u32).map(|item| count(ItemId(item)).ln_1p()).collect();
        let usual = (damped.iter().sum::<f32>() / damped.len() as f32).max(1e-6);
        let lift = |holders: &[ItemId]| {
            let total: f32 = holders.iter().map(|item| damped[item.index()]).sum();
            ((total / usual + PRIOR_ITEMS) / (holders.len() as f32 + PRIOR_ITEMS)).ln()
        };
        self.holders.iter().map(lift).collect()
    }
}
