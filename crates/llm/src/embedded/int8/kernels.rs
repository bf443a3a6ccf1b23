//! Loops over one row, compiled for each instruction set and chosen at run time.

use multiversion::multiversion;
use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, Simd, SimdIterable, SimdOp, SimdUnaryOp};
use rten_vecmath::Exp;

use crate::dot;
use crate::embedded::stack::Norm;

/// Turns integer products back to floats, in place.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
pub(super) fn dequantize(row: &mut [i32], step: f32, steps: &[f32], bias: &[f32]) {
    for ((cell, column_step), bias) in row.iter_mut().zip(steps).zip(bias) {
        *cell = (*cell as f32 * step * column_step + bias).to_bits().cast_signed();
    }
}

#[multiversion(targets("x86_64+avx2"))]
pub fn norm(row: &mut [f32], norm: &Norm, epsilon: f32) {
    if norm.bias.is_some() {
        let mean = Total(row).dispatch() / row.len() as f32;
        row.iter_mut().for_each(|value| *value -= mean);
    }
    let gain = (dot(row, row) / row.len() as f32 + epsilon).sqrt().recip();
    for (value, weight) in row.iter_mut().zip(&norm.weight) {
        *value *= gain * weight;
    }
    norm.bias.iter().for_each(|bias| add(row, bias));
}

pub fn add(row: &mut [f32], other: &[f32]) {
    crate::add_scaled(row, 1.0, other);
}

/// Writes `exp(value - top)` in place, where `top` is the largest. Returns that and their sum.
pub fn exponentiate(row: &mut [f32]) -> (f32, f32) {
    Exponentials(row).dispatch()
}

// rten-vecmath has both of these, but its unrolled folds are not inlined and so lose their instruction set.
struct Total<'a>(&'a [f32]);
pub(super) struct Exponentials<'a>(pub &'a mut [f32]);

impl SimdOp for Total<'_> {
    type Output = f32;

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) -> f32 {
        let ops = isa.f32();
        let mut sums = ops.zero();
        for values in self.0.simd_iter_pad(ops) {
            sums = ops.add(sums, values);
        }
        ops.sum(sums)
    }
}

impl SimdOp for Exponentials<'_> {
    type Output = (f32, f32);

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) -> (f32, f32) {
        let ops = isa.f32();
        let (whole, rest) = self.0.split_at_mut(self.0.len() - self.0.len() % ops.len());
        let (mut tops, mut sums) = (ops.splat(f32::MIN), ops.zero());
        for values in whole.chunks_exact(ops.len()) {
            tops = ops.max(tops, ops.load(values));
        }
        let larger = |a: f32, b: f32| if b > a { b } else { a };
        let top = tops.to_array().into_iter().chain(rest.iter().copied()).fold(f32::MIN, larger);
        for values in whole.chunks_exact_mut(ops.len()) {
            let powers = Exp::apply(isa, ops.sub(ops.load(values), ops.splat(top)));
            ops.store(powers, values);
            sums = ops.add(sums, powers);
        }
        rest.iter_mut().for_each(|value| *value = (*value - top).exp());
        (top, ops.sum(sums) + rest.iter().sum::<f32>())
    }
}
