//! The residual network on a query's rows. A general product spends most of its time on packing so small a
//! matrix, and on features that the network does not use.

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};

pub(super) const UNITS: usize = 48;
/// A tile of sums: it fills AVX2's registers, and its vectors divide the units for every instruction set.
const ROWS: usize = 4;
const VECTORS: usize = 3;

pub(super) struct Forward<'a> {
    pub features: &'a [f32],
    pub weights: &'a [[f32; UNITS]],
    pub biases: &'a [f32],
    pub output: &'a [f32],
    /// Gets each row's sums before the ReLU.
    pub sums: Option<&'a mut Vec<f32>>,
}

impl SimdOp for Forward<'_> {
    /// Each row's score.
    type Output = Vec<f32>;

    #[inline(always)]
    fn eval<I: Isa>(mut self, isa: I) -> Self::Output {
        let (ops, width) = (isa.f32(), self.weights.len());
        let used = Vec::from_iter(self.weights.iter().enumerate().filter(|pair| *pair.1 != [0.0; UNITS]));
        let (mut scores, mut out) = (Vec::with_capacity(self.features.len() / width), [[0.0; UNITS]; ROWS]);
        for tile in self.features.chunks(ROWS * width) {
            let rows = tile.len() / width;
            // A short tile repeats its last row.
            let tile: [&[f32]; ROWS] =
                std::array::from_fn(|n| &tile[(n * width).min(tile.len() - width)..][..width]);
            for first in (0..UNITS).step_by(VECTORS * ops.len()) {
                let mut sums = [ops.load_many::<VECTORS>(&self.biases[first..]); ROWS];
                for &(feature, weights) in &used {
                    let weights = ops.load_many::<VECTORS>(&weights[first..]);
                    for (sums, row) in sums.iter_mut().zip(tile) {
                        for (sum, weights) in sums.iter_mut().zip(weights) {
                            *sum = ops.mul_add(ops.splat(row[feature]), weights, *sum);
                        }
                    }
                }
                for (out, sums) in out.iter_mut().zip(sums) {
                    for (n, sum) in sums.into_iter().enumerate() {
                        ops.store(sum, &mut out[first + n * ops.len()..]);
                    }
                }
            }
            for sums in &out[..rows] {
                let mut score = ops.zero();
                for at in (0..UNITS).step_by(ops.len()) {
                    score = ops.mul_add(
                        ops.max(ops.load(&sums[at..]), ops.zero()),
                        ops.load(&self.output[at..]),
                        score,
                    );
                }
                scores.push(ops.sum(score));
            }
            self.sums.iter_mut().for_each(|sums| sums.extend(out[..rows].as_flattened()));
        }
        scores
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::nn::random;

    #[test]
    fn it_agrees_with_plain_loops_for_any_number_of_rows() {
        let mut rng = crate::seeds::stream(0, "test");
        let [mut weights, biases, output] = [7, 1, 1].map(|rows| random(rows * UNITS, 1.0, &mut rng));
        weights[2 * UNITS..3 * UNITS].fill(0.0);
        let weights = weights.as_chunks().0;
        for rows in [0, 1, 4, 7] {
            let features = random(rows * 7, 1.0, &mut rng);
            let scores =
                Forward { features: &features, weights, biases: &biases, output: &output, sums: None }
                    .dispatch();
            assert_eq!(scores.len(), rows);
            for (row, score) in features.chunks(7).zip(scores) {
                let sum = |unit: usize| {
                    biases[unit] + row.iter().zip(weights).map(|(x, w)| x * w[unit]).sum::<f32>()
                };
                let plain: f32 = (0..UNITS).map(|unit| sum(unit).max(0.0) * output[unit]).sum();
                assert!((score - plain).abs() < 1e-3, "{score} against {plain}");
            }
        }
    }
}
