//! Attention over the slots that each token names.

use std::ops::Range;

use rayon::prelude::*;
use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};

use super::kernels::Exponentials;
use crate::embedded::stack::{Heads, Place};

/// Slots per block, and floats per accumulator. A head's width must be a multiple of it.
pub const LANES: usize = 32;
/// So many queries share each load of a key, which fills AVX2's registers.
const TOGETHER: usize = 3;
const ROWS_PER_TASK: usize = 48;

/// Aligned, since a load across two cache lines costs double.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Lanes([f32; LANES]);

/// One layer's keys and values. Both layouts make their product a weighted sum of `Lanes`.
#[derive(Clone)]
pub(super) struct KeyValues {
    heads: Heads,
    /// `[key head][block][dimension]`, a lane for each slot of the block.
    keys: Vec<Vec<Lanes>>,
    /// `[key head and part of its width][slot]`, a lane for each dimension.
    values: Vec<Vec<Lanes>>,
}

impl KeyValues {
    pub fn new(heads: Heads) -> Self {
        Self { heads, keys: vec![Vec::new(); heads.keys], values: vec![Vec::new(); heads.key_len() / LANES] }
    }

    /// Stores rows of `[query, key, value]` from slot `first` on, and drops any later slots.
    pub fn store(&mut self, first: usize, rows: &[f32]) {
        let heads @ Heads { width, .. } = self.heads;
        let rows = rows.chunks(heads.row_len());
        for (head, keys) in self.keys.iter_mut().enumerate() {
            keys.resize((first + rows.len()).div_ceil(LANES) * width, Lanes::default());
            for (slot, row) in (first..).zip(rows.clone()) {
                let key = &row[heads.query_len() + head * width..][..width];
                keys[slot / LANES * width..].iter_mut().zip(key).for_each(|(to, &x)| to.0[slot % LANES] = x);
            }
        }
        for (part, values) in (heads.query_len() + heads.key_len()..).step_by(LANES).zip(&mut self.values) {
            values.truncate(first);
            values.extend(rows.clone().map(|row| Lanes(row[part..].as_chunks().0[0])));
        }
    }

    /// Writes the attention output of each of `rows`, which index `qkv` and `places`.
    pub fn attend(&self, qkv: &[f32], places: &[Place], rows: &[usize], out: &mut [f32]) {
        let heads @ Heads { width, .. } = self.heads;
        // When writing there are few rows, and each one is dear.
        let (group, size) = (heads.queries / heads.keys, ROWS_PER_TASK.min(rows.len().div_ceil(4)));
        out.par_chunks_mut(size * heads.query_len()).zip(rows.par_chunks(size)).for_each(|(out, rows)| {
            let runs = Vec::from_iter(rows.chunk_by(|&a, &b| places[a].seen == places[b].seen));
            let (weights, mut starts) = (&mut Vec::new(), Vec::new());
            // A head's keys stay in cache from one row to the next.
            for key_head in 0..heads.keys {
                let mut done = 0;
                for run in &runs {
                    starts.clear();
                    for (n, row) in (done..).zip(*run) {
                        let offsets = (key_head * group..(key_head + 1) * group).map(|head| head * width);
                        starts.extend(
                            offsets.map(|at| (row * heads.row_len() + at, n * heads.query_len() + at)),
                        );
                    }
                    for starts in starts.chunks(TOGETHER) {
                        let seen = &places[run[0]].seen;
                        Attend { memory: self, key_head, seen, qkv, starts, weights, out }.dispatch();
                    }
                    done += run.len();
                }
            }
        });
    }
}

/// A few queries that see the same slots through the same key head.
struct Attend<'a> {
    memory: &'a KeyValues,
    key_head: usize,
    seen: &'a [Range<usize>],
    qkv: &'a [f32],
    /// Where each starts in `qkv`, and its result in `out`.
    starts: &'a [(usize, usize)],
    weights: &'a mut Vec<f32>,
    out: &'a mut [f32],
}

impl SimdOp for Attend<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        match self.starts.len() {
            1 => self.run::<I, 1>(isa),
            2 => self.run::<I, 2>(isa),
            _ => self.run::<I, TOGETHER>(isa),
        }
    }
}

impl Attend<'_> {
    #[inline(always)]
    fn run<I: Isa, const N: usize>(self, isa: I) {
        let Self { memory, key_head, seen, qkv, starts, weights, out } = self;
        let (width, count) = (memory.heads.width, seen.iter().map(Range::len).sum::<usize>());
        let queries: [&[f32]; N] = std::array::from_fn(|n| &qkv[starts[n].0..][..width]);
        // The spare block lets every copy be of a whole block, whose end the next one overwrites.
        let (stride, scale) = (count + LANES, (width as f32).sqrt().recip());
        weights.resize(weights.len().max(N * stride), 0.0);

        let (mut block, mut dots, mut done) = (usize::MAX, [[0.0; 2 * LANES]; N], 0);
        for range in seen {
            let mut slot = range.start;
            while slot < range.end {
                if slot / LANES != block {
                    block = slot / LANES;
                    let sums = weighted_sum(
                        isa,
                        queries,
                        &memory.keys[key_head],
                        std::iter::once(block * width..(block + 1) * width),
                    );
                    for (dots, sums) in dots.iter_mut().zip(sums) {
                        dots.iter_mut().zip(sums).for_each(|(dot, sum)| *dot = sum * scale);
                    }
                }
                for (n, dots) in dots.iter().enumerate() {
                    weights[n * stride + done..][..LANES].copy_from_slice(&dots[slot % LANES..][..LANES]);
                }
                let run = (range.end - slot).min(LANES - slot % LANES);
                (slot, done) = (slot + run, done + run);
            }
        }
        let mut shares = [0.0; N];
        for (share, weights) in shares.iter_mut().zip(weights.chunks_mut(stride)) {
            weights[count..].copy_from_slice(&[f32::NEG_INFINITY; LANES]);
            let padded = &mut weights[..count.next_multiple_of(isa.f32().len())];
            *share = Exponentials(padded).eval(isa).1.recip();
        }

        let weights: [&[f32]; N] = std::array::from_fn(|n| &weights[n * stride..]);
        for part in 0..width / LANES {
            let values = &memory.values[key_head * width / LANES + part];
            let sums = weighted_sum(isa, weights, values, seen.iter().cloned());
            for ((sums, share), start) in sums.iter().zip(shares).zip(starts) {
                let out = &mut out[start.1 + part * LANES..][..LANES];
                out.iter_mut().zip(sums).for_each(|(out, sum)| *out = sum * share);
            }
        }
    }
}

/// For each list of weights, its sum over the `rows` in `ranges`.
#[inline(always)]
fn weighted_sum<I: Isa, const N: usize>(
    isa: I,
    weights: [&[f32]; N],
    rows: &[Lanes],
    ranges: impl IntoIterator<Item = Range<usize>> + Clone,
) -> [[f32; LANES]; N] {
    const REGISTERS: usize = 4;
    let (ops, mut out) = (isa.f32(), [[0.0; LANES]; N]);
    let used = REGISTERS.min(LANES / ops.len());
    for lane in (0..LANES).step_by(used * ops.len()) {
        let (mut sums, mut done) = ([[ops.zero(); REGISTERS]; N], 0);
        for range in ranges.clone() {
            let (rows, mut weights) = (&rows[range], weights);
            weights.iter_mut().for_each(|weights| *weights = &weights[done..][..rows.len()]);
            for (at, row) in rows.iter().enumerate() {
                for (sums, weights) in sums.iter_mut().zip(weights) {
                    for (n, sum) in sums[..used].iter_mut().enumerate() {
                        *sum = ops.mul_add(
                            ops.splat(weights[at]),
                            ops.load(&row.0[lane + n * ops.len()..]),
                            *sum,
                        );
                    }
                }
            }
            done += rows.len();
        }
        for (sums, out) in sums.iter().zip(&mut out) {
            for (n, &sum) in sums[..used].iter().enumerate() {
                ops.store(sum, &mut out[lane + n * ops.len()..]);
            }
        }
    }
    out
}
