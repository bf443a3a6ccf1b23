//! The evidence that the base ranker weighs. Each signal proposes a bounded number of candidates from
//! precomputed neighbours, and can score any item.

mod behaviour;
mod facets;
mod features;
mod links;
mod vectors;

pub(crate) use behaviour::Behaviour;
pub(crate) use facets::{FacetId, Facets, TITLE};
pub(crate) use features::{Evidence, Feature, Signal, layout};
pub(crate) use links::{Links, strongest};
use reflectrec_data::{Catalog, ItemId, Lists};
pub(crate) use vectors::Vectors;

const RECENT_ITEMS: usize = 30;
const DECAY: f32 = 0.85;

/// The last items of a history, newest first, each with the weight of its age.
pub(crate) fn recent(history: &[ItemId]) -> impl Iterator<Item = (ItemId, f32)> + Clone {
    history
        .iter()
        .rev()
        .copied()
        .zip(std::iter::successors(Some(1.0), |weight| Some(weight * DECAY)))
        .take(RECENT_ITEMS)
}

/// What is known of items apart from who took them.
pub(crate) struct Content {
    pub catalog: Catalog,
    pub vectors: Vectors,
    pub facets: Facets,
    pub scales: Vec<Scale>,
}

/// A numeric attribute as ranks from 0 to 1, so that its unit and its outliers do not matter.
pub(crate) struct Scale {
    pub attribute: usize,
    pub ranks: Vec<Option<f32>>,
}

impl Content {
    pub fn new(catalog: Catalog, vectors: Vectors, sessions: &Lists<ItemId>) -> Self {
        let numeric = catalog.attributes().iter().enumerate().filter(|(_, attribute)| attribute.is_numeric());
        let scales = numeric.map(|(position, attribute)| {
            let mut sorted: Vec<f64> = catalog.ids().filter_map(|item| attribute.number(item)).collect();
            sorted.sort_unstable_by(f64::total_cmp);
            let rank =
                |x: f64| (sorted.partition_point(|&y| y < x) + sorted.partition_point(|&y| y <= x)) as f32;
            let ranks =
                catalog.ids().map(|item| Some(rank(attribute.number(item)?) / (2 * sorted.len()) as f32));
            Scale { attribute: position, ranks: ranks.collect() }
        });
        Self { scales: scales.collect(), facets: Facets::new(&catalog, sessions), vectors, catalog }
    }

    pub fn scale_name(&self, scale: usize) -> &str {
        &self.catalog.attributes()[self.scales[scale].attribute].name
    }
}

/// Content with one body of behaviour: the whole log when serving, the other folds when training.
#[derive(Clone, Copy)]
pub(crate) struct Signals<'a> {
    pub content: &'a Content,
    pub behaviour: &'a Behaviour,
}
