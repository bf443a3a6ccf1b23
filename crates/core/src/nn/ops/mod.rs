//! Fused operations on matrices, each with its gradient.
//!
//! Candle composes these from many passes over memory, has no attention over packed sequences, and
//! its own fused versions cut the gradient.

mod gates;
mod sparse;

use std::ops::Range;
use std::sync::Mutex;

use candle_core::backprop::GradStore;
use candle_core::{CpuStorage, CustomOp3, Device, Layout, Result, Shape, Tensor, Var};
pub(crate) use gates::{additive, gru, leaky_relu, tanh};
use rand::Rng as _;
use reflectrec_llm::lock;
use reflectrec_llm::{add_scaled, dot};
use rten_simd::SimdOp;
use rten_vecmath::Softmax;
pub(crate) use sparse::{Edge, compete, gather, pool, spread};

use crate::matrix::{multiply, row, rows};
use crate::seeds::Rng;

pub(crate) fn constant(values: Vec<f32>, width: usize) -> Result<Tensor> {
    let shape = (values.len() / width, width);
    Tensor::from_vec(values, shape, &Device::Cpu)
}

pub(crate) fn variable(values: Vec<f32>, width: usize) -> Result<Tensor> {
    let shape = (values.len() / width, width);
    Ok(Var::from_vec(values, shape, &Device::Cpu)?.into_inner())
}

pub(crate) fn values(tensor: &Tensor) -> Result<Vec<f32>> {
    tensor.detach().flatten_all()?.to_vec1()
}

/// Fails for a variable that the loss does not reach, so that none can silently stop learning.
pub(crate) fn gradient(gradients: &GradStore, variable: &Tensor) -> Result<Vec<f32>> {
    values(gradients.get(variable).ok_or_else(|| candle_core::Error::msg("a variable has no gradient"))?)
}

/// A result that is already computed, and the way from its gradient to those of its inputs.
struct Fused<F> {
    result: Mutex<Vec<f32>>,
    width: usize,
    backward: F,
}

impl<F: Fn(&[f32]) -> [Option<Vec<f32>>; 3]> CustomOp3 for Fused<F> {
    fn name(&self) -> &'static str {
        "fused"
    }

    fn cpu_fwd(
        &self,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        let result = std::mem::take(&mut *lock(&self.result));
        let shape = (result.len() / self.width, self.width).into();
        Ok((CpuStorage::F32(result), shape))
    }

    fn bwd(
        &self,
        a: &Tensor,
        b: &Tensor,
        c: &Tensor,
        _: &Tensor,
        slopes: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>, Option<Tensor>)> {
        let shaped = |values: Option<Vec<f32>>, like: &Tensor| {
            values.map(|values| Tensor::from_vec(values, like.shape(), &Device::Cpu)).transpose()
        };
        let [to_a, to_b, to_c] = (self.backward)(&values(slopes)?);
        Ok((shaped(to_a, a)?, shaped(to_b, b)?, shaped(to_c, c)?))
    }
}

fn fuse(
    [a, b, c]: [&Tensor; 3],
    result: Vec<f32>,
    width: usize,
    backward: impl Fn(&[f32]) -> [Option<Vec<f32>>; 3] + Send + Sync + 'static,
) -> Result<Tensor> {
    a.apply_op3(b, c, Fused { result: Mutex::new(result), width, backward })
}

fn fuse_one(
    input: &Tensor,
    result: Vec<f32>,
    width: usize,
    backward: impl Fn(&[f32]) -> Vec<f32> + Send + Sync + 'static,
) -> Result<Tensor> {
    fuse([input; 3], result, width, move |slopes| [Some(backward(slopes)), None, None])
}

/// `input × weights`. A constant input costs no gradient.
pub(crate) fn linear(input: &Tensor, weights: &Tensor) -> Result<Tensor> {
    let ((from, to), x, w, tracked) = (weights.dims2()?, values(input)?, values(weights)?, input.track_op());
    fuse([input, weights, weights], multiply(rows(&x, from), rows(&w, to)), to, move |slopes| {
        let to_input = tracked.then(|| multiply(rows(slopes, to), rows(&w, to).transposed()));
        [to_input, Some(multiply(rows(&x, from).transposed(), rows(slopes, to))), None]
    })
}

fn scale(input: &Tensor, x: &[f32], gains: Vec<f32>) -> Result<Tensor> {
    let scaled = |x: &[f32], gains: &[f32]| x.iter().zip(gains).map(|(x, gain)| x * gain).collect();
    fuse_one(input, scaled(x, &gains), input.dim(1)?, move |slopes| scaled(slopes, &gains))
}

pub(crate) fn relu(input: &Tensor) -> Result<Tensor> {
    let x = values(input)?;
    scale(input, &x, x.iter().map(|&x| f32::from(x > 0.0)).collect())
}

pub(crate) fn dropout(input: &Tensor, rate: f32, rng: &mut Rng) -> Result<Tensor> {
    let (mut draws, bar) = (vec![0u8; input.elem_count()], (rate * 256.0) as u8);
    rng.fill_bytes(&mut draws);
    let gain = 256.0 / (256.0 - f32::from(bar));
    scale(input, &values(input)?, draws.iter().map(|&draw| gain * f32::from(draw >= bar)).collect())
}

/// Scales each row to a mean square of 1. The weights that follow do the work of a learned gain.
pub(crate) fn normalize(input: &Tensor) -> Result<Tensor> {
    let (width, mut y) = (input.dim(1)?, values(input)?);
    let gains: Vec<f32> = y.chunks(width).map(|x| (dot(x, x) / width as f32 + 1e-6).sqrt().recip()).collect();
    y.chunks_mut(width).zip(&gains).for_each(|(y, gain)| y.iter_mut().for_each(|y| *y *= gain));
    fuse_one(input, y.clone(), width, move |slopes| {
        let mut below = Vec::with_capacity(slopes.len());
        for ((slopes, y), gain) in slopes.chunks(width).zip(y.chunks(width)).zip(&gains) {
            let along = dot(slopes, y) / width as f32;
            below.extend(slopes.iter().zip(y).map(|(slope, y)| gain * (slope - along * y)));
        }
        below
    })
}

/// Causal attention over sequences laid end to end, so that no work goes to padding. A row holds a
/// query, a key and a value, and `places` has its position in its sequence. Each head leans to
/// near items, half as much as the one before.
pub(crate) fn attend(input: &Tensor, places: &[u32], heads: usize) -> Result<Tensor> {
    const NEARNESS: f32 = 0.15;
    let (width, x, places) = (input.dim(1)? / 3, values(input)?, places.to_vec());
    let (size, gain) = (width / heads, ((width / heads) as f32).sqrt().recip());
    let part = move |token: usize, kind: usize, head: usize| {
        let start = (3 * token + kind) * width + head * size;
        start..start + size
    };
    let (mut result, mut weights) = (vec![0.0; places.len() * width], Vec::new());
    for (n, out) in result.chunks_mut(size).enumerate() {
        let (token, head, start) = (n / heads, n % heads, weights.len());
        let seen = token - places[token] as usize..token + 1;
        weights.extend(seen.clone().map(|other| {
            let lean = NEARNESS * (token - other) as f32 / (1 << head) as f32;
            gain * dot(&x[part(token, 0, head)], &x[part(other, 1, head)]) - lean
        }));
        Softmax::new_mut(&mut weights[start..]).dispatch();
        seen.zip(&weights[start..]).for_each(|(other, &w)| add_scaled(out, w, &x[part(other, 2, head)]));
    }
    fuse_one(input, result, width, move |slopes| {
        let (mut below, mut rest, mut pulls) = (vec![0.0; x.len()], weights.as_slice(), Vec::new());
        for (n, slopes) in slopes.chunks(size).enumerate() {
            let (token, head) = (n / heads, n % heads);
            let seen = token - places[token] as usize..token + 1;
            let weights = rest.split_off(..seen.len()).expect("one was kept for each pair");
            pulls.clear();
            pulls.extend(seen.clone().map(|other| dot(slopes, &x[part(other, 2, head)])));
            let mean: f32 = weights.iter().zip(&pulls).map(|(weight, pull)| weight * pull).sum();
            for ((other, &weight), pull) in seen.zip(weights).zip(&pulls) {
                let slope = gain * weight * (pull - mean);
                add_scaled(&mut below[part(token, 0, head)], slope, &x[part(other, 1, head)]);
                add_scaled(&mut below[part(other, 1, head)], slope, &x[part(token, 0, head)]);
                add_scaled(&mut below[part(other, 2, head)], weight, slopes);
            }
        }
        below
    })
}

/// Turns a list's logits into the gradient of its log-loss, and returns the loss.
fn log_loss_slopes(logits: &mut [f32], chosen: usize) -> f32 {
    Softmax::new_mut(logits).dispatch();
    let loss = -logits[chosen].max(1e-30).ln();
    logits[chosen] -= 1.0;
    loss
}

fn times(mut values: Vec<f32>, gain: f32) -> Vec<f32> {
    values.iter_mut().for_each(|value| *value *= gain);
    values
}

/// The summed log-loss of each state's own target among rivals that all states share. The first row
/// of `rivals` is a placeholder, whose logit the target's replaces.
pub(crate) fn sampled_softmax(states: &Tensor, targets: &Tensor, rivals: &Tensor) -> Result<Tensor> {
    let ((count, width), h, t, r) = (rivals.dims2()?, values(states)?, values(targets)?, values(rivals)?);
    let (mut logits, mut pulls, mut loss) =
        (multiply(rows(&h, width), rows(&r, width).transposed()), vec![], 0.0);
    for (n, logits) in logits.chunks_mut(count).enumerate() {
        logits[0] = dot(row(&h, width, n), row(&t, width, n));
        loss += log_loss_slopes(logits, 0);
        pulls.push(std::mem::take(&mut logits[0]));
    }
    fuse([states, targets, rivals], vec![loss], 1, move |slope| {
        let (mut to_states, mut to_targets) =
            (multiply(rows(&logits, count), rows(&r, width)), vec![0.0; t.len()]);
        for (n, (state, target)) in to_states.chunks_mut(width).zip(to_targets.chunks_mut(width)).enumerate()
        {
            add_scaled(state, pulls[n], row(&t, width, n));
            add_scaled(target, pulls[n], row(&h, width, n));
        }
        let to_rivals = multiply(rows(&logits, count).transposed(), rows(&h, width));
        [to_states, to_targets, to_rivals].map(|slopes| Some(times(slopes, slope[0])))
    })
}

/// The summed log-loss of the first row of each list, in a column of logits.
pub(crate) fn list_loss(logits: &Tensor, lists: impl Iterator<Item = Range<usize>>) -> Result<Tensor> {
    let mut slopes = values(logits)?;
    let loss = lists.map(|list| log_loss_slopes(&mut slopes[list], 0)).sum();
    fuse_one(logits, vec![loss], 1, move |slope| times(slopes.clone(), slope[0]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_gradient_matches_a_finite_difference() {
        let rng = || crate::seeds::stream(0, "test");
        let shapes = [(5, 4), (4, 12), (5, 4), (3, 4), (4, 1)];
        let (mut draws, count) = (rng(), shapes.iter().map(|shape| shape.0 * shape.1).sum());
        let start = super::super::random(count, 0.7, &mut draws);
        let run = |mut rest: &[f32]| {
            let inputs = shapes
                .map(|(n, width)| variable(rest.split_off(..n * width).unwrap().to_vec(), width).unwrap());
            let [x, mix, targets, rivals, last] = &inputs;
            let mixed = attend(&linear(&normalize(x)?, mix)?, &[0, 1, 2, 0, 1], 2)?;
            let states = (dropout(&relu(&mixed)?, 0.3, &mut rng())? + mixed)?;
            let lists = list_loss(&linear(&states, last)?, [0..2, 2..5].into_iter())?;
            let loss = ((sampled_softmax(&states, targets, rivals)? + lists)? * 0.5)?;
            let gradients = loss.backward()?;
            let slopes: Vec<f32> =
                inputs.iter().flat_map(|input| gradient(&gradients, input).unwrap()).collect();
            Result::Ok((values(&loss)?[0], slopes))
        };
        for (n, slope) in run(&start).unwrap().1.into_iter().enumerate() {
            let loss_at = |shift: f32| {
                let mut shifted = start.clone();
                shifted[n] += shift;
                run(&shifted).unwrap().0
            };
            let expected = (loss_at(0.002) - loss_at(-0.002)) / 0.004;
            assert!((expected - slope).abs() < 5e-3, "value {n}: {slope} against {expected}");
        }
    }
}
