//! Loops over one row, compiled for each instruction set and chosen at run time.
//!
//! None reorders a sum, so every instruction set gives the same bits.

use multiversion::multiversion;
use rten_simd::SimdOp;
use rten_vecmath::{Sum, SumSquare};

/// Multiplies a row by a Hadamard matrix of order up to 64, and returns that order. Done to weights
/// and activations alike, it only scales their product, and it spreads the outliers that would use up
/// the 8-bit range.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn rotate(row: &mut [f32]) -> f32 {
    let stages = row.len().trailing_zeros().min(6);
    for stage in 0..stages {
        let span = row.len() >> stage;
        for block in row.chunks_exact_mut(span) {
            let (low, high) = block.split_at_mut(span / 2);
            for (low, high) in low.iter_mut().zip(high) {
                (*low, *high) = (*low + *high, *low - *high);
            }
        }
    }
    (1u32 << stages) as f32
}

/// `(row - centre) * gains`, in place.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn balance(row: &mut [f32], centre: &[f32], gains: &[f32]) {
    for ((value, centre), gain) in row.iter_mut().zip(centre).zip(gains) {
        *value = (*value - centre) * gain;
    }
}

/// Turns integer products back to floats, in place.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn dequantize(row: &mut [i32], step: f32, steps: &[f32], bias: &[f32]) {
    for ((cell, column_step), bias) in row.iter_mut().zip(steps).zip(bias) {
        *cell = (*cell as f32 * step * column_step + bias).to_bits().cast_signed();
    }
}

pub(super) fn rms_norm(row: &mut [f32], weight: &[f32], epsilon: f32) {
    let gain = (SumSquare::new(row).dispatch() / row.len() as f32 + epsilon).sqrt().recip();
    for (value, weight) in row.iter_mut().zip(weight) {
        *value *= gain * weight;
    }
}

pub(super) fn layer_norm(row: &mut [f32], weight: &[f32], bias: &[f32], epsilon: f32) {
    let mean = Sum::new(row).dispatch() / row.len() as f32;
    row.iter_mut().for_each(|value| *value -= mean);
    rms_norm(row, weight, epsilon);
    add(row, bias);
}

pub(super) fn add(row: &mut [f32], other: &[f32]) {
    for (value, other) in row.iter_mut().zip(other) {
        *value += other;
    }
}
