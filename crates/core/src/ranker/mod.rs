//! The base ranker: a learned sum of the signals' features, and a small network for what a sum misses.

mod baselines;
mod forward;
pub(crate) mod logit;
mod reasons;
mod residual;

pub(crate) use baselines::baseline;
use logit::Choice;
pub(crate) use reasons::NO_REASON;
use reflectrec_llm::{add_scaled, dots};
pub(crate) use residual::Residual;
use serde::{Deserialize, Serialize};

use crate::signals::Feature;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Ranker {
    /// Stored so that a reader can tell the weights apart, and a loader that they fit.
    features: Vec<String>,
    pub weights: Vec<f32>,
    /// The features of an item picked at random. Reasons measure from here.
    typical: Vec<f32>,
    pub residual: Option<Residual>,
}

impl Ranker {
    /// With no weights yet. Each choice's last row must be an item picked at random.
    pub fn new(layout: &[Feature], choices: &[Choice]) -> Self {
        let mut typical = vec![0.0; layout.len()];
        for row in choices.iter().filter_map(|choice| choice.rows().next_back()) {
            add_scaled(&mut typical, (choices.len() as f32).recip(), row);
        }
        let features = layout.iter().map(|feature| feature.name.clone()).collect();
        Self { features, weights: vec![0.0; layout.len()], typical, residual: None }
    }

    pub fn fits(&self, layout: &[Feature]) -> bool {
        layout.iter().map(|feature| &feature.name).eq(&self.features)
            && [self.weights.len(), self.typical.len()] == [layout.len(); 2]
            && self.residual.as_ref().is_none_or(|residual| residual.fits(layout.len()))
    }

    /// The same ranker for a catalogue whose columns have changed. A new feature has no weight.
    pub fn aligned(&self, layout: &[Feature]) -> Self {
        let sources: Vec<Option<usize>> = layout
            .iter()
            .map(|feature| self.features.iter().position(|name| *name == feature.name))
            .collect();
        let pick = |values: &[f32]| sources.iter().map(|source| source.map_or(0.0, |n| values[n])).collect();
        Self {
            features: layout.iter().map(|feature| feature.name.clone()).collect(),
            weights: pick(&self.weights),
            typical: pick(&self.typical),
            residual: self.residual.as_ref().map(|residual| residual.aligned(&sources)),
        }
    }

    pub fn score_choice(&self, choice: &Choice) -> Vec<f32> {
        let mut scores = self.score_rows(&choice.features);
        add_scaled(&mut scores, 1.0, &choice.offsets);
        scores
    }

    pub fn score_rows(&self, rows: &[f32]) -> Vec<f32> {
        let mut scores = dots(rows, &self.weights);
        if let Some(residual) = &self.residual {
            add_scaled(&mut scores, 1.0, &residual.scores(rows));
        }
        scores
    }
}
