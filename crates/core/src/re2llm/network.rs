//! A small perceptron with tanh between its layers and a gradient by hand. With no hidden layer it is Eq. 4.

use rand::RngExt;
use reflectrec_llm::{add_scaled, dot};

use crate::nn::Adam;
use crate::seeds::Rng;

#[derive(Clone)]
pub(crate) struct Network {
    /// The widths of the input, the hidden layers and the output.
    pub widths: Vec<usize>,
    /// Layer by layer; each unit's weights, then its bias.
    pub parameters: Vec<f32>,
}

impl Network {
    /// The last layer starts at zero, so a new policy is uniform.
    pub fn new(widths: Vec<usize>, rng: &mut Rng) -> Self {
        let mut parameters = Vec::new();
        for (depth, pair) in widths.windows(2).enumerate() {
            // The input is a unit vector; later layers see about one unit from each of theirs.
            let spread = if depth + 2 == widths.len() {
                0.0
            } else if depth == 0 {
                1.0
            } else {
                (3.0 / pair[0] as f32).sqrt()
            };
            for _ in 0..pair[1] {
                parameters.extend((0..pair[0]).map(|_| spread * rng.random_range(-1.0..1.0)).chain([0.0]));
            }
        }
        Self { widths, parameters }
    }

    /// `None` unless the parameters are as many as the widths need.
    pub fn from_parts(widths: Vec<usize>, parameters: Vec<f32>) -> Option<Self> {
        let needed: usize = widths.windows(2).map(|pair| (pair[0] + 1) * pair[1]).sum();
        (parameters.len() == needed).then_some(Self { widths, parameters })
    }

    /// The same network with other outputs. `sources` has each one's earlier position. A new one
    /// starts as high as the highest, so that it gets tried.
    pub fn with_outputs(&self, sources: &[Option<usize>]) -> Self {
        let (mut widths, last) = (self.widths.clone(), self.widths.len() - 1);
        let (size, outputs) = (widths[last - 1] + 1, std::mem::replace(&mut widths[last], sources.len()));
        let (earlier, units) = self.parameters.split_at(self.parameters.len() - size * outputs);
        let mut fresh = vec![0.0; size];
        fresh[size - 1] = units.chunks(size).map(|unit| unit[size - 1]).fold(0.0, f32::max);
        let units =
            sources.iter().flat_map(|source| source.map_or(&fresh[..], |n| &units[n * size..][..size]));
        Self { widths, parameters: earlier.iter().chain(units).copied().collect() }
    }

    pub fn output(&self, input: &[f32]) -> Vec<f32> {
        self.forward(input).pop().unwrap_or_default()
    }

    /// The input and each layer's values.
    pub fn forward(&self, input: &[f32]) -> Vec<Vec<f32>> {
        let (mut values, mut rest) = (vec![input.to_vec()], self.parameters.as_slice());
        for (depth, pair) in self.widths.windows(2).enumerate() {
            let (layer, later) = rest.split_at((pair[0] + 1) * pair[1]);
            let sums =
                layer.chunks(pair[0] + 1).map(|unit| dot(&unit[..pair[0]], &values[depth]) + unit[pair[0]]);
            values.push(if later.is_empty() { sums.collect() } else { sums.map(f32::tanh).collect() });
            rest = later;
        }
        values
    }

    /// Adds to `gradient`, given `forward`'s values and the loss's gradient at the output.
    pub fn backward(&self, values: &[Vec<f32>], mut slopes: Vec<f32>, gradient: &mut [f32]) {
        let mut end = self.parameters.len();
        for (depth, pair) in self.widths.windows(2).enumerate().rev() {
            let (inputs, start) = (pair[0], end - (pair[0] + 1) * pair[1]);
            let mut below = vec![0.0; if depth == 0 { 0 } else { inputs }];
            let units = self.parameters[start..end]
                .chunks(inputs + 1)
                .zip(gradient[start..end].chunks_mut(inputs + 1));
            for ((unit, gradient), slope) in units.zip(slopes) {
                add_scaled(&mut gradient[..inputs], slope, &values[depth]);
                gradient[inputs] += slope;
                add_scaled(&mut below, slope, unit);
            }
            slopes = below
                .iter()
                .zip(&values[depth])
                .map(|(slope, value)| slope * (1.0 - value * value))
                .collect();
            end = start;
        }
    }

    fn is_weight(&self) -> impl Iterator<Item = bool> {
        self.widths
            .windows(2)
            .flat_map(|pair| (0..pair[1]).flat_map(|_| std::iter::repeat_n(true, pair[0]).chain([false])))
    }
}

/// Adam with an L2 penalty on weights. Biases go free, as they hold what is true of all sessions.
pub(super) struct Optimiser {
    adam: Adam,
    rate: f32,
    pub decay: f32,
}

impl Optimiser {
    pub fn new(network: &Network, rate: f32, decay: f32) -> Self {
        Self { adam: Adam::new(network.parameters.len(), 0.999), rate, decay }
    }

    pub fn step(&mut self, network: &mut Network, mut gradient: Vec<f32>) {
        for ((slope, parameter), is_weight) in
            gradient.iter_mut().zip(&network.parameters).zip(network.is_weight())
        {
            *slope += self.decay * f32::from(is_weight) * parameter;
        }
        self.adam.begin_step(self.rate);
        self.adam.descend(&mut network.parameters, 0, &gradient);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_gradient_matches_a_finite_difference() {
        let mut rng = crate::seeds::stream(0, "test");
        let mut network = Network::new(vec![3, 4, 3, 2], &mut rng);
        network.parameters.iter_mut().for_each(|parameter| *parameter = rng.random_range(-1.0..1.0));
        let (input, slopes) = ([0.3, -0.8, 0.5], vec![1.0, -2.0]);
        let mut gradient = vec![0.0; network.parameters.len()];
        network.backward(&network.forward(&input), slopes.clone(), &mut gradient);
        for (n, gradient) in gradient.into_iter().enumerate() {
            let loss_at = |shift: f32| {
                let mut shifted = network.clone();
                shifted.parameters[n] += shift;
                dot(&shifted.output(&input), &slopes)
            };
            assert!(((loss_at(0.01) - loss_at(-0.01)) / 0.02 - gradient).abs() < 2e-3, "parameter {n}");
        }
    }
}
