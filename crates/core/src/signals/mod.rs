//! The evidence that the base ranker weighs. Each signal proposes a bounded number of candidates from
//! precomputed neighbours, and can score any item.

mod adapter;
mod behaviour;
mod compact;
mod ease;
mod evidence;
mod facets;
mod factors;
mod features;
mod layout;
mod links;
mod log;
mod nearest;
mod phrases;
mod scales;
mod tally;
mod trend;
mod vectors;
mod votes;

pub(crate) use adapter::Adapter;
pub(crate) use behaviour::{Behaviour, Learned};
pub(crate) use compact::{Compact, Probe};
pub(crate) use ease::ease;
pub(crate) use evidence::Evidence;
pub(crate) use facets::{FacetId, FacetSet, Facets, Label, TITLE};
pub(crate) use factors::Factors;
pub(crate) use layout::{Feature, Signal, layout};
pub(crate) use links::{Links, strongest};
pub(crate) use log::{Clock, Log};
use phrases::Phrases;
use rayon::prelude::*;
use reflectrec_data::{Catalog, ItemId};
use reflectrec_llm::Encoder;
use scales::{Scale, scales};
use std::sync::OnceLock;
pub(crate) use tally::Tally;
pub(crate) use trend::presence;
pub(crate) use vectors::Vectors;
use votes::Votes;

use crate::knowledge::{Knowledge, Leanings};
use crate::words::plain;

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
    pub knowledge: Knowledge,
    /// Only for a policy that reads the text of a session.
    pub encoder: OnceLock<Encoder>,
    /// The items from here on came with an update.
    trained_items: usize,
    phrases: Phrases,
    leanings: Option<Leanings>,
    layout: OnceLock<Vec<Feature>>,
}

/// The part of [`Content`] that needs no vectors.
pub(crate) struct Words(Facets, Phrases);

impl Words {
    pub fn new(catalog: &Catalog, knowledge: &Knowledge, log: &Log) -> Self {
        let titles = Vec::from_par_iter(
            (0..catalog.len() as u32).into_par_iter().map(|n| plain(&catalog.item(ItemId(n)).title)),
        );
        let (facets, phrases) = rayon::join(
            || Facets::new(catalog, &titles, &knowledge.gazetteer, log),
            || Phrases::new(&titles),
        );
        Self(facets, phrases)
    }
}

impl Content {
    pub fn new(
        catalog: Catalog,
        vectors: Vectors,
        knowledge: Knowledge,
        log: &Log,
        trained_items: usize,
    ) -> Self {
        let words = Words::new(&catalog, &knowledge, log);
        Self::from_parts(catalog, vectors, words, knowledge, trained_items)
    }

    pub fn from_parts(
        catalog: Catalog,
        vectors: Vectors,
        Words(facets, phrases): Words,
        knowledge: Knowledge,
        trained_items: usize,
    ) -> Self {
        let leanings = knowledge.affinity.as_ref().map(|affinity| affinity.spread(&catalog, &vectors));
        Self {
            scales: scales(&catalog),
            encoder: OnceLock::new(),
            layout: OnceLock::new(),
            leanings,
            phrases,
            facets,
            knowledge,
            vectors,
            catalog,
            trained_items,
        }
    }

    /// An item with no events may have been passed over, but one of these has hardly been on offer.
    pub fn arrivals(&self) -> std::ops::Range<usize> {
        self.trained_items..self.catalog.len()
    }
}

/// Content with one body of behaviour: the whole log when serving, the other folds when training.
#[derive(Clone, Copy)]
pub(crate) struct Signals<'a> {
    pub content: &'a Content,
    pub behaviour: &'a Behaviour,
}
