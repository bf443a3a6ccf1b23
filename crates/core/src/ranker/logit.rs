//! Conditional logit: weights under which each list's chosen row is likeliest. It fits the base ranker,
//! the judge's scale and the weight of every later stage.

use rayon::prelude::*;
use reflectrec_llm::{add_scaled, dots};

use crate::matrix::{multiply, rows};

const MAX_STEPS: usize = 30;

/// Rows of features, of which the first was chosen.
#[derive(Clone)]
pub(crate) struct Choice {
    pub features: Vec<f32>,
    /// Added to each row's score and not fitted: earlier stages, and the weight of a sampled row.
    pub offsets: Vec<f32>,
}

impl Choice {
    /// A plain logistic outcome, whose one weight is added to the log-odds of yes.
    pub fn yes_or_no(yes: bool, log_odds: f32) -> Self {
        let (features, offsets) =
            if yes { ([1.0, 0.0], [log_odds, 0.0]) } else { ([0.0, 1.0], [0.0, log_odds]) };
        Self { features: features.to_vec(), offsets: offsets.to_vec() }
    }

    pub fn rows(&self) -> std::slice::ChunksExact<'_, f32> {
        self.features.chunks_exact(self.features.len() / self.offsets.len())
    }

    pub fn scores(&self, weights: &[f32]) -> Vec<f32> {
        let mut scores = dots(&self.features, weights);
        add_scaled(&mut scores, 1.0, &self.offsets);
        scores
    }

    pub fn loss(&self, weights: &[f32]) -> f32 {
        log_loss(&self.scores(weights))
    }
}

/// Minus the log-probability of the first score, under a softmax of all.
pub(crate) fn log_loss(scores: &[f32]) -> f32 {
    let top = scores.iter().copied().fold(f32::MIN, f32::max);
    scores.iter().map(|score| (score - top).exp()).sum::<f32>().ln() + top - scores[0]
}

pub(crate) fn sigmoid(logit: f32) -> f32 {
    1.0 / (1.0 + (-logit).exp())
}

pub(crate) fn softmax(scores: &[f32]) -> Vec<f32> {
    let log_total = log_loss(scores) + scores[0];
    scores.iter().map(|score| (score - log_total).exp()).collect()
}

/// Newton's method. `ridge` is the precision of a zero-mean prior on each weight, for features scaled
/// to unit spread. Sums run in a fixed order, so the thread count never changes the result.
pub(crate) fn fit(choices: &[&Choice], width: usize, ridge: f32) -> Vec<f32> {
    refit(choices, vec![0.0; width], &vec![true; width], ridge)
}

/// The same from a start. The weights of features that are not `used` stay as they are.
pub(crate) fn refit(choices: &[&Choice], mut weights: Vec<f32>, used: &[bool], ridge: f32) -> Vec<f32> {
    let width = weights.len();
    let ridges: Vec<f64> =
        spreads(choices, width).iter().map(|spread| f64::from(ridge) * spread + 1e-6).collect();
    // A feature that is the same in all rows of a list has only rounding errors to fit.
    let varies =
        |n: usize| choices.iter().any(|choice| choice.rows().any(|row| row[n] != choice.features[n]));
    let fixed: Vec<usize> = (0..width).filter(|&n| !used[n] || !varies(n)).collect();
    let objective = |weights: &[f32]| {
        let losses: Vec<f32> =
            choices.par_iter().with_min_len(32).map(|choice| choice.loss(weights)).collect();
        let prior =
            weights.iter().zip(&ridges).map(|(&weight, ridge)| ridge * f64::from(weight * weight) / 2.0);
        losses.into_iter().map(f64::from).chain(prior).sum::<f64>()
    };
    let mut loss = objective(&weights);
    for _ in 0..MAX_STEPS {
        let mut system = vec![0.0f64; width * (width + 1)];
        let parts: Vec<Vec<f32>> = choices.par_chunks(64).map(|chunk| derivatives(chunk, &weights)).collect();
        parts.iter().for_each(|part| system.iter_mut().zip(part).for_each(|(sum, &x)| *sum += f64::from(x)));
        for (n, row) in system.chunks_mut(width + 1).enumerate() {
            row[n] += ridges[n];
            row[width] += ridges[n] * f64::from(weights[n]);
        }
        for &n in &fixed {
            system.chunks_mut(width + 1).for_each(|row| row[n] = 0.0);
            system[n * (width + 1)..][..width + 1].fill(0.0);
            system[n * (width + 2)] = 1.0;
        }
        let step = solve(system, width);
        let trials = (0..12).map(|halvings| {
            let trial: Vec<f32> = weights
                .iter()
                .zip(&step)
                .map(|(weight, step)| weight - step / (1 << halvings) as f32)
                .collect();
            (objective(&trial), trial)
        });
        let Some((lower, trial)) = { trials }.find(|trial| trial.0 < loss) else { break };
        let settled = loss - lower < 1e-5 * choices.len() as f64;
        (loss, weights) = (lower, trial);
        if settled {
            break;
        }
    }
    weights
}

/// Each feature's mean squared distance from the chosen row, halved: its variance within a list.
fn spreads(choices: &[&Choice], width: usize) -> Vec<f64> {
    let (mut sums, mut rows) = (vec![0.0; width], 1.0);
    for choice in choices.iter().step_by(choices.len().div_ceil(1000).max(1)) {
        for row in choice.rows() {
            sums.iter_mut()
                .zip(row)
                .zip(&choice.features)
                .for_each(|((sum, x), chosen)| *sum += f64::from(x - chosen).powi(2));
            rows += 1.0;
        }
    }
    sums.into_iter().map(|sum| sum / rows / 2.0).collect()
}

/// The Hessian of the loss, with the gradient as one more column.
fn derivatives(choices: &[&Choice], weights: &[f32]) -> Vec<f32> {
    let width = weights.len();
    let (mut gradient, mut mean, mut deviations) = (vec![0.0; width], vec![0.0; width], Vec::new());
    for choice in choices {
        let chances = softmax(&choice.scores(weights));
        mean.fill(0.0);
        choice.rows().zip(&chances).for_each(|(row, &chance)| add_scaled(&mut mean, chance, row));
        add_scaled(&mut gradient, 1.0, &mean);
        add_scaled(&mut gradient, -1.0, &choice.features[..width]);
        for (row, chance) in choice.rows().zip(&chances).filter(|pair| *pair.1 > 1e-6) {
            let root = chance.sqrt();
            deviations.extend(row.iter().zip(&mean).map(|(x, mean)| root * (x - mean)));
        }
    }
    let hessian = multiply(rows(&deviations, width).transposed(), rows(&deviations, width));
    hessian.chunks(width).zip(gradient).flat_map(|(row, slope)| row.iter().copied().chain([slope])).collect()
}

/// Gauss-Jordan elimination, which needs no pivoting on a positive definite matrix.
fn solve(mut system: Vec<f64>, width: usize) -> Vec<f32> {
    for n in 0..width {
        let pivot = system[n * (width + 1)..][..width + 1].to_vec();
        for (other, row) in system.chunks_mut(width + 1).enumerate() {
            let factor = (row[n] - f64::from(other == n)) / pivot[n];
            row.iter_mut().zip(&pivot).for_each(|(x, pivot)| *x -= factor * pivot);
        }
    }
    system.chunks(width + 1).map(|row| row[width] as f32).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_chosen_three_times_in_four_gets_odds_of_three() {
        let choice = |features: [f32; 2]| Choice { features: features.to_vec(), offsets: vec![0.0; 2] };
        let (with, without) = (choice([1.0, 0.0]), choice([0.0, 1.0]));
        let weights = fit(&[&with, &with, &with, &without], 1, 0.0);
        assert!((weights[0] - 3f32.ln()).abs() < 1e-3, "{weights:?}");
    }

    #[test]
    fn an_offset_that_explains_the_choices_leaves_nothing_to_fit() {
        let with = Choice { features: vec![1.0, 0.0], offsets: vec![3f32.ln(), 0.0] };
        let without = Choice { features: vec![0.0, 1.0], offsets: vec![0.0, 3f32.ln()] };
        assert!(fit(&[&with, &with, &with, &without], 1, 0.0)[0].abs() < 1e-3);
    }
}
