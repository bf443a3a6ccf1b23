//! Attention in which each token names the slots that it may see.
//!
//! That one mask serves a causal prompt, a tree of candidates and a batch of encoder texts.

use std::ops::Range;

use multiversion::multiversion;
use rten_simd::SimdOp;
use rten_vecmath::Softmax;

/// Slots per block, and floats per accumulator. A head's width must be a multiple of it.
pub(super) const LANES: usize = 32;
type Lanes = [f32; LANES];

#[derive(Clone, Copy)]
pub(super) struct Heads {
    pub queries: usize,
    pub keys: usize,
    pub width: usize,
}

impl Heads {
    /// The heads of a model, or why they cannot be run.
    pub fn new(queries: usize, keys: usize, width: usize) -> Result<Self, String> {
        if width == 0 || !width.is_multiple_of(LANES) || keys == 0 || !queries.is_multiple_of(keys) {
            return Err(format!(
                "its attention heads are {width} wide, not a multiple of {LANES}, or unevenly grouped"
            ));
        }
        Ok(Self { queries, keys, width })
    }

    pub fn query_len(self) -> usize {
        self.queries * self.width
    }

    pub fn key_len(self) -> usize {
        self.keys * self.width
    }
}

/// One layer's keys and values. Both layouts make their product a weighted sum of `Lanes`.
#[derive(Clone)]
pub(super) struct KeyValues {
    heads: Heads,
    /// `[block][key head][dimension]`, a lane for each slot of the block.
    keys: Vec<Lanes>,
    /// `[key head and part of its width][slot]`, a lane for each dimension.
    values: Vec<Vec<Lanes>>,
}

impl KeyValues {
    pub fn new(heads: Heads) -> Self {
        Self { heads, keys: Vec::new(), values: vec![Vec::new(); heads.key_len() / LANES] }
    }

    /// Stores rows of `[query, key, value]` from slot `first` on, and drops any later slots.
    pub fn store(&mut self, first: usize, rows: &[f32]) {
        let (query_len, key_len) = (self.heads.query_len(), self.heads.key_len());
        let rows = rows.chunks(query_len + 2 * key_len);
        self.keys.resize((first + rows.len()).div_ceil(LANES) * key_len, [0.0; LANES]);
        self.values.iter_mut().for_each(|part| part.truncate(first));
        for (slot, row) in (first..).zip(rows) {
            let (key, value) = row[query_len..].split_at(key_len);
            for (lanes, &x) in self.keys[slot / LANES * key_len..].iter_mut().zip(key) {
                lanes[slot % LANES] = x;
            }
            for (part, lanes) in self.values.iter_mut().zip(value.as_chunks().0) {
                part.push(*lanes);
            }
        }
    }

    /// Writes the attention output of one token that sees the slots in `seen`.
    pub fn attend(&self, query: &[f32], seen: &[Range<usize>], out: &mut [f32]) {
        let group = self.heads.queries / self.heads.keys;
        let mut weights = vec![0.0; group.min(3) * seen.iter().map(Range::len).sum::<usize>()];
        let mut head = 0;
        while head < self.heads.queries {
            // Up to three heads share each load of their keys, which fills AVX2's registers.
            let together = (group - head % group).min(3);
            let span = head * self.heads.width..(head + together) * self.heads.width;
            let attend = [attend_heads::<1>, attend_heads::<2>, attend_heads::<3>][together - 1];
            attend(self, head / group, &query[span.clone()], seen, &mut weights, &mut out[span]);
            head += together;
        }
    }
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn attend_heads<const N: usize>(
    memory: &KeyValues,
    key_head: usize,
    query: &[f32],
    seen: &[Range<usize>],
    weights: &mut [f32],
    out: &mut [f32],
) {
    let (width, count) = (memory.heads.width, seen.iter().map(Range::len).sum::<usize>());
    let queries: [&[f32]; N] = std::array::from_fn(|head| &query[head * width..][..width]);
    let scale = (width as f32).sqrt().recip();

    let (mut block, mut dots, mut done) = (usize::MAX, [[0.0; LANES]; N], 0);
    for range in seen {
        let mut slot = range.start;
        while slot < range.end {
            if slot / LANES != block {
                block = slot / LANES;
                let keys = &memory.keys[block * memory.heads.key_len() + key_head * width..][..width];
                dots = weighted_sum([[0.0; LANES]; N], queries, keys);
            }
            let run = (range.end - slot).min(LANES - slot % LANES);
            for (head, dots) in dots.iter().enumerate() {
                for (weight, dot) in
                    weights[head * count + done..][..run].iter_mut().zip(&dots[slot % LANES..])
                {
                    *weight = dot * scale;
                }
            }
            (slot, done) = (slot + run, done + run);
        }
    }
    for head in weights.chunks_mut(count).take(N) {
        Softmax::new_mut(head).dispatch();
    }

    for part in 0..width / LANES {
        let values = &memory.values[key_head * width / LANES + part];
        let (mut sums, mut done) = ([[0.0; LANES]; N], 0);
        for range in seen {
            let weights = std::array::from_fn(|head| &weights[head * count + done..]);
            sums = weighted_sum(sums, weights, &values[range.clone()]);
            done += range.len();
        }
        for (head, sum) in sums.iter().enumerate() {
            out[head * width + part * LANES..][..LANES].copy_from_slice(sum);
        }
    }
}

#[inline(always)]
fn weighted_sum<const N: usize>(mut sums: [Lanes; N], weights: [&[f32]; N], rows: &[Lanes]) -> [Lanes; N] {
    let weights = weights.map(|weights| &weights[..rows.len()]);
    for (n, row) in rows.iter().enumerate() {
        for head in 0..N {
            let weight = weights[head][n];
            for lane in 0..LANES {
                sums[head][lane] += weight * row[lane];
            }
        }
    }
    sums
}
