//! A Hadamard rotation of order up to 64. Done to weights and activations alike, it only scales their product,
//! and it spreads the outliers that would use up the 8-bit range.

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};

const RADIX: usize = 8;
/// Room for the widest vector, so that none is loaded or stored in part.
const SPARE: usize = 16;

/// Buffers for rows of one width.
pub(super) struct Rotation([Vec<f32>; 2]);

impl Rotation {
    pub fn new(width: usize) -> Self {
        Self([(); 2].map(|()| vec![0.0; width + SPARE]))
    }

    /// What the rotation multiplies a product by.
    pub fn order(width: usize) -> f32 {
        strides(width).map(|_| RADIX as f32).product()
    }

    /// `(row - centre) * gains`, rotated.
    pub fn apply(&mut self, row: &[f32], centre: &[f32], gains: &[f32]) -> &[f32] {
        Rotate { buffers: &mut self.0, row, centre, gains }.dispatch();
        &self.0[0][..row.len()]
    }
}

/// Of each pass, which mixes eight values that lie so far apart.
fn strides(width: usize) -> impl Iterator<Item = usize> {
    [RADIX, RADIX * RADIX]
        .into_iter()
        .filter(move |&order| width.is_multiple_of(order))
        .map(move |order| width / order)
}

struct Rotate<'a> {
    buffers: &'a mut [Vec<f32>; 2],
    row: &'a [f32],
    centre: &'a [f32],
    gains: &'a [f32],
}

impl SimdOp for Rotate<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let (ops, [from, to], width) = (isa.f32(), self.buffers, self.row.len());
        for (((out, value), centre), gain) in from.iter_mut().zip(self.row).zip(self.centre).zip(self.gains) {
            *out = (value - centre) * gain;
        }
        for stride in strides(width) {
            for group in (0..width).step_by(RADIX * stride) {
                // The vector that runs past its part goes first, so later stores mend what it spoils.
                for at in (0..stride.div_ceil(ops.len())).rev().map(|n| group + n * ops.len()) {
                    let mut parts = [ops.zero(); RADIX];
                    for (n, part) in parts.iter_mut().enumerate() {
                        *part = ops.load(&from[at + n * stride..]);
                    }
                    for span in [1, 2, 4] {
                        for pair in 0..RADIX / 2 {
                            let n = pair + pair / span * span;
                            let (low, high) = (parts[n], parts[n + span]);
                            (parts[n], parts[n + span]) = (ops.add(low, high), ops.sub(low, high));
                        }
                    }
                    for (n, &part) in parts.iter().enumerate() {
                        ops.store(part, &mut to[at + n * stride..]);
                    }
                }
            }
            std::mem::swap(from, to);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dot;

    #[test]
    fn it_only_scales_a_product_at_any_width() {
        let mut rng = fastrand::Rng::with_seed(0);
        for (width, order) in
            [(5, 1.0), (8, 8.0), (96, 8.0), (64, 64.0), (384, 64.0), (960, 64.0), (2560, 64.0)]
        {
            // Small whole numbers keep every sum exact.
            let [a, b] = [(); 2].map(|()| Vec::from_iter((0..width).map(|_| f32::from(rng.i8(-4..5)))));
            let (mut rotation, zeros, ones) = (Rotation::new(width), vec![0.0; width], vec![1.0; width]);
            let [turned_a, turned_b] = [&a, &b].map(|row| rotation.apply(row, &zeros, &ones).to_vec());
            assert_eq!((Rotation::order(width), dot(&turned_a, &turned_b)), (order, order * dot(&a, &b)));
        }
    }
}
