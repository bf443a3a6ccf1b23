//! The base ranker: a learned sum of the signals' features.

mod baselines;
pub(crate) mod logit;
mod reasons;

pub(crate) use baselines::baseline;
use logit::Choice;
pub(crate) use reasons::NO_REASON;
use reflectrec_data::ItemId;
use reflectrec_llm::{add_scaled, dot};
use serde::{Deserialize, Serialize};

use crate::signals::{Content, Evidence, Feature, layout};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Ranker {
    /// Stored so that a reader can tell the weights apart, and a loader that they fit.
    features: Vec<String>,
    weights: Vec<f32>,
    /// The features of an item picked at random. Reasons measure from here.
    typical: Vec<f32>,
}

impl Ranker {
    /// Each choice's last row must be an item picked at random.
    pub fn fit(content: &Content, choices: &[&Choice], ridge: f32) -> Self {
        let features: Vec<String> = layout(content).into_iter().map(|feature| feature.name).collect();
        let mut typical = vec![0.0; features.len()];
        for row in choices.iter().filter_map(|choice| choice.rows().next_back()) {
            add_scaled(&mut typical, (choices.len() as f32).recip(), row);
        }
        Self { weights: logit::fit(choices, features.len(), ridge), features, typical }
    }

    pub fn fits(&self, layout: &[Feature]) -> bool {
        layout.iter().map(|feature| &feature.name).eq(&self.features)
            && [self.weights.len(), self.typical.len()] == [layout.len(); 2]
    }

    pub fn weights(&self) -> &[f32] {
        &self.weights
    }

    pub fn score(&self, evidence: &Evidence, items: &[ItemId]) -> Vec<f32> {
        let mut row = Vec::new();
        let score = |&item: &ItemId| {
            row.clear();
            evidence.features(item, &mut row);
            dot(&row, &self.weights)
        };
        items.iter().map(score).collect()
    }
}
