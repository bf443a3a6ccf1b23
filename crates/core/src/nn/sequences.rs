//! A network that reads a history and scores items.
//!
//! It learns only how far an item is above or below its popularity, which is a fixed prior.

use std::sync::OnceLock;

use candle_core::{Result, Tensor};
use reflectrec_data::ItemId;
use reflectrec_llm::{dot, dots};

use super::nets::{Batch, Pass};
use super::{Architecture, SOUND, ops, random};
use crate::matrix::{multiply, row, rows};
use crate::ranker::logit::log_loss;
use crate::seeds::Rng;
use crate::settings::NeuralSettings;
use crate::signals::{Links, Vectors};

/// So many items, spread as the prior is, stand for the catalogue in a query.
const YARDSTICK: usize = 128;

#[derive(Clone)]
pub(crate) struct SequenceModel {
    pub(super) architecture: Architecture,
    pub(super) settings: NeuralSettings,
    /// The network's matrices, one after another.
    pub weights: Vec<f32>,
    /// From an item's reduced text vector to a part of its embedding. It is what a cold item inherits.
    pub text: Vec<f32>,
    /// Each item's whole embedding.
    pub items: Vec<f32>,
    /// The running sum of each item's prior weight.
    pub prior: Vec<f32>,
    /// Only GCE-GNN has one.
    pub graph: Links,
    /// Made at the first query. Whatever changes the weights or the items must empty it.
    pub(super) ready: OnceLock<Ready>,
}

#[derive(Clone)]
pub(super) struct Ready {
    matrices: Vec<Tensor>,
    /// The embeddings of [`YARDSTICK`] items.
    yardstick: Vec<f32>,
}

/// The network's opinion after one history.
pub(crate) struct Reading<'a> {
    model: &'a SequenceModel,
    state: Vec<f32>,
    usual: f32,
}

impl Reading<'_> {
    /// The log of how much likelier the item is than its popularity says.
    pub fn lift(&self, item: ItemId) -> f32 {
        dot(&self.state, self.model.embedding(item)) - self.usual
    }

    pub fn log_chance(&self, item: ItemId) -> f32 {
        self.lift(item) + self.log_prior(item)
    }

    pub fn log_prior(&self, item: ItemId) -> f32 {
        let prior = &self.model.prior;
        let before = item.index().checked_sub(1).map_or(0.0, |before| prior[before]);
        ((prior[item.index()] - before).max(1e-3) / prior[prior.len() - 1]).ln()
    }
}

impl SequenceModel {
    /// It has no items until a trainer takes it.
    pub fn new(
        architecture: Architecture,
        settings: &NeuralSettings,
        text_width: usize,
        rng: &mut Rng,
    ) -> Self {
        let matrix = |(rows, width): (usize, usize)| {
            random(rows * width, 0.5 / (width.max(settings.width) as f32).sqrt(), rng)
        };
        let weights = architecture.shapes(settings).into_iter().flat_map(matrix).collect();
        let text = random(text_width * settings.width, 0.04, rng);
        let (items, prior, graph, ready) = Default::default();
        Self { architecture, settings: settings.clone(), weights, text, items, prior, graph, ready }
    }

    /// `None` unless the parts fit the settings and each other.
    pub fn from_parts(
        architecture: Architecture,
        settings: &NeuralSettings,
        parts: [Vec<f32>; 4],
        graph: Links,
        vectors: &Vectors,
    ) -> Option<Self> {
        let [weights, text, items, prior] = parts;
        let needed: usize = architecture.shapes(settings).iter().map(|shape| shape.0 * shape.1).sum();
        let sizes = [needed, vectors.reduced_width() * settings.width, prior.len() * settings.width];
        (sizes == [&weights, &text, &items].map(Vec::len) && prior.len() == vectors.neighbours.len()).then(
            || Self {
                architecture,
                settings: settings.clone(),
                weights,
                text,
                items,
                prior,
                graph,
                ready: OnceLock::new(),
            },
        )
    }

    /// Gives each item that is new to it the embedding of its text, and the prior of an unseen item.
    pub fn grow(&mut self, vectors: &Vectors) {
        self.ready.take();
        let new = self.prior.len()..vectors.neighbours.len();
        self.items.extend(self.text_parts(vectors, new.clone().map(|n| ItemId(n as u32))));
        if !self.graph.is_empty() {
            new.clone().for_each(|_| self.graph.push([]));
        }
        new.for_each(|_| self.prior.push(self.prior.last().unwrap_or(&0.0) + prior_weight(0.0)));
    }

    pub fn read(&self, history: &[ItemId]) -> Reading<'_> {
        let (width, seen) =
            (self.settings.width, &history[history.len().saturating_sub(self.settings.length)..]);
        let Ready { matrices, yardstick } = self.ready.get_or_init(|| {
            let spread =
                (0..YARDSTICK).flat_map(|n| self.embedding(self.at((n as f32 + 0.5) / YARDSTICK as f32)));
            Ready {
                matrices: self.matrices(ops::constant).expect(SOUND),
                yardstick: spread.copied().collect(),
            }
        });
        let encode = || {
            let batch = Batch::new([seen].into_iter(), &self.graph, false);
            let items = ops::constant(
                batch.items.iter().flat_map(|&item| self.embedding(item)).copied().collect(),
                width,
            )?;
            let pass = Pass { settings: &self.settings, batch: &batch, matrices, noise: None };
            ops::values(&self.architecture.encode(pass, &items)?)
        };
        let state = if seen.is_empty() { vec![0.0; width] } else { encode().expect(SOUND) };
        let logits = dots(yardstick, &state);
        Reading { model: self, state, usual: log_loss(&logits) + logits[0] - (YARDSTICK as f32).ln() }
    }

    pub fn embedding(&self, item: ItemId) -> &[f32] {
        row(&self.items, self.settings.width, item.index())
    }

    /// The item at this quantile of the prior.
    pub(super) fn at(&self, quantile: f32) -> ItemId {
        let mark = quantile * self.prior[self.prior.len() - 1];
        ItemId(self.prior.partition_point(|&sum| sum <= mark).min(self.prior.len() - 1) as u32)
    }

    pub(super) fn text_parts(
        &self,
        vectors: &Vectors,
        items: impl ExactSizeIterator<Item = ItemId>,
    ) -> Vec<f32> {
        if self.text.is_empty() {
            return vec![0.0; items.len() * self.settings.width];
        }
        multiply(rows(&vectors.gather(items), vectors.reduced_width()), rows(&self.text, self.settings.width))
    }

    pub(super) fn matrices(&self, make: fn(Vec<f32>, usize) -> Result<Tensor>) -> Result<Vec<Tensor>> {
        let mut rest = self.weights.as_slice();
        let matrix = |(rows, width)| make(rest.split_off(..rows * width).expect(SOUND).to_vec(), width);
        self.architecture.shapes(&self.settings).into_iter().map(matrix).collect()
    }
}

pub(super) fn prior_weight(events: f32) -> f32 {
    (events + 0.5).powf(0.85)
}
