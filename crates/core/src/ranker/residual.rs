//! The non-linear part of the ranker: one hidden layer, fitted to what the weighted sum leaves.

use candle_core::Result;
use rand::seq::SliceRandom;
use rayon::prelude::*;
use reflectrec_llm::{Progress, Unit, add_scaled, dots};
use rten_simd::SimdOp;
use serde::{Deserialize, Serialize};

use super::forward::{Forward, UNITS};
use super::logit::{Choice, log_loss};
use crate::matrix::row;
use crate::nn::{Adam, SOUND, ops, random};
use crate::seeds::Rng;

const EPOCHS: usize = 6;
const RATE: f32 = 0.006;
const DECAY: f32 = 0.15;
/// Lists in each of a batch's shards, whose number is fixed so that its sums are.
const SHARD: usize = 16;
const SHARDS: usize = 4;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Residual {
    /// A row of the units' weights for each feature, then a row of their biases.
    hidden: Vec<f32>,
    output: Vec<f32>,
}

impl Residual {
    /// `linear` holds the weights of the sum. Only the features that are `used` reach the network.
    pub fn fit(
        choices: &[&Choice],
        linear: &[f32],
        used: &[bool],
        rng: &mut Rng,
        progress: &dyn Progress,
    ) -> Self {
        let (means, gains) = standard(choices, used);
        let split = (used.len() + 1) * UNITS;
        let mut parameters = [random(split, 0.1, rng), random(UNITS, 0.01, rng)].concat();
        let (mut adam, mut order) = (Adam::new(parameters.len(), 0.99), choices.to_vec());
        let (steps, mut step) = (EPOCHS * order.len().div_ceil(SHARD * SHARDS), 0);
        progress.begin("Fitting the ranker's network", steps as u64, Unit::Count("steps"));
        for _ in 0..EPOCHS {
            order.shuffle(rng);
            for batch in order.chunks(SHARD * SHARDS) {
                let shard = |shard| {
                    gradient(shard, linear, (&means, &gains), parameters.split_at(split)).expect(SOUND)
                };
                let mut sum = vec![0.0; parameters.len()];
                for part in batch.par_chunks(SHARD).map(shard).collect::<Vec<_>>() {
                    add_scaled(&mut sum, 1.0, &part);
                }
                let rate = RATE * (1.0 - step as f32 / steps as f32);
                parameters.iter_mut().for_each(|parameter| *parameter *= 1.0 - rate * DECAY);
                adam.begin_step(rate);
                adam.descend(&mut parameters, 0, &sum);
                step += 1;
                progress.reach(step as u64);
            }
        }

        // The scaling moves into the weights, so that a query's rows go in as they are.
        let output = parameters.split_off(split);
        let (weights, biases) = parameters.split_at_mut(split - UNITS);
        for ((weights, mean), gain) in weights.chunks_mut(UNITS).zip(means).zip(gains) {
            weights.iter_mut().for_each(|weight| *weight *= gain);
            add_scaled(biases, -mean, weights);
        }
        Self { hidden: parameters, output }
    }

    pub fn fits(&self, width: usize) -> bool {
        (self.hidden.len(), self.output.len()) == ((width + 1) * UNITS, UNITS)
    }

    /// `sources` has each feature's earlier position.
    pub fn aligned(&self, sources: &[Option<usize>]) -> Self {
        let weights =
            sources.iter().map(|source| source.map_or(&[0.0; UNITS][..], |n| row(&self.hidden, UNITS, n)));
        Self {
            hidden: weights.chain([self.parts().1]).flatten().copied().collect(),
            output: self.output.clone(),
        }
    }

    pub fn scores(&self, features: &[f32]) -> Vec<f32> {
        self.forward(features, None)
    }

    /// For each row, each feature's mean slope on the straight way to it from another. Times the differences,
    /// these add up to the difference in score.
    pub fn slopes(&self, from: &[f32], to: &[&[f32]]) -> Vec<f32> {
        let mut sums = Vec::new();
        self.forward(&[&[from], to].concat().concat(), Some(&mut sums));
        let (start, ends) = sums.split_at(UNITS);
        let pulls = ends.chunks(UNITS).flat_map(|end| start.iter().zip(end).zip(&self.output)).map(
            |((a, b), weight)| {
                weight * if a == b { f32::from(*a > 0.0) } else { (b.max(0.0) - a.max(0.0)) / (b - a) }
            },
        );
        Vec::from_iter(Vec::from_iter(pulls).chunks(UNITS).map(|pulls| dots(self.parts().0, pulls))).concat()
    }

    /// What it takes off the log-loss of a choice.
    pub fn gain(&self, choice: &Choice, linear: &[f32]) -> f32 {
        let mut scores = choice.scores(linear);
        let before = log_loss(&scores);
        add_scaled(&mut scores, 1.0, &self.scores(&choice.features));
        before - log_loss(&scores)
    }

    fn parts(&self) -> (&[f32], &[f32]) {
        self.hidden.split_at(self.hidden.len() - UNITS)
    }

    fn forward(&self, features: &[f32], sums: Option<&mut Vec<f32>>) -> Vec<f32> {
        let (weights, biases) = self.parts();
        Forward { features, weights: weights.as_chunks().0, biases, output: &self.output, sums }.dispatch()
    }
}

/// Each feature's mean, and the gain that gives it unit spread: 0 for one that is constant or not used.
fn standard(choices: &[&Choice], used: &[bool]) -> (Vec<f32>, Vec<f32>) {
    let sample: Vec<&[f32]> =
        choices.iter().step_by(1 + choices.len() / 1000).flat_map(|choice| choice.rows()).collect();
    let of = |(n, &used): (usize, &bool)| {
        let mean = sample.iter().map(|row| f64::from(row[n])).sum::<f64>() / sample.len() as f64;
        let variance =
            sample.iter().map(|row| (f64::from(row[n]) - mean).powi(2)).sum::<f64>() / sample.len() as f64;
        (mean as f32, if used && variance > 1e-6 { variance.sqrt().recip() as f32 } else { 0.0 })
    };
    used.iter().enumerate().map(of).unzip()
}

fn gradient(
    choices: &[&Choice],
    linear: &[f32],
    (means, gains): (&[f32], &[f32]),
    (hidden, output): (&[f32], &[f32]),
) -> Result<Vec<f32>> {
    let (mut inputs, mut earlier, mut lists) = (Vec::new(), Vec::new(), Vec::new());
    for choice in choices {
        lists.push(earlier.len()..earlier.len() + choice.offsets.len());
        earlier.extend(choice.scores(linear));
        for row in choice.rows() {
            inputs.extend(row.iter().zip(means).zip(gains).map(|((x, mean), gain)| (x - mean) * gain));
            inputs.push(1.0);
        }
    }
    let (hidden, output) = (ops::variable(hidden.to_vec(), UNITS)?, ops::variable(output.to_vec(), 1)?);
    let units = ops::relu(&ops::linear(&ops::constant(inputs, means.len() + 1)?, &hidden)?)?;
    let scores = (ops::linear(&units, &output)? + ops::constant(earlier, 1)?)?;
    let found = ops::list_loss(&scores, lists.into_iter())?.backward()?;
    Ok([ops::gradient(&found, &hidden)?, ops::gradient(&found, &output)?].concat())
}
