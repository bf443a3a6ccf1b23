//! Operations along the edges of a graph, or within groups of rows.

use std::ops::Range;

use candle_core::{Result, Tensor};
use reflectrec_llm::{add_scaled, dot};

use super::{fuse, fuse_one, values};
use crate::matrix::row;
use crate::ranker::logit::softmax;

/// From a row of the input to a row of the result.
pub(crate) type Edge = (usize, usize);

fn carry(x: &[f32], width: usize, edges: impl Iterator<Item = (Edge, f32)>, size: usize) -> Vec<f32> {
    let mut sums = vec![0.0; size];
    edges.for_each(|((from, to), gain)| {
        add_scaled(&mut sums[to * width..][..width], gain, row(x, width, from))
    });
    sums
}

fn reversed((from, to): Edge) -> Edge {
    (to, from)
}

/// So many rows, each the sum of what its edges bring.
pub(crate) fn spread(input: &Tensor, edges: Vec<(Edge, f32)>, rows: usize) -> Result<Tensor> {
    let (width, size) = (input.dim(1)?, input.elem_count());
    let result = carry(&values(input)?, width, edges.iter().copied(), rows * width);
    fuse_one(input, result, width, move |slopes| {
        carry(slopes, width, edges.iter().map(|&(edge, gain)| (reversed(edge), gain)), size)
    })
}

pub(crate) fn gather(input: &Tensor, rows: impl IntoIterator<Item = usize>) -> Result<Tensor> {
    let edges: Vec<(Edge, f32)> = rows.into_iter().zip(0..).map(|edge| (edge, 1.0)).collect();
    let rows = edges.len();
    spread(input, edges, rows)
}

/// As [`spread`], with a column of learned gains.
pub(crate) fn pool(input: &Tensor, gains: &Tensor, edges: Vec<Edge>, rows: usize) -> Result<Tensor> {
    let (width, x, g) = (input.dim(1)?, values(input)?, values(gains)?);
    let result = carry(&x, width, edges.iter().copied().zip(g.iter().copied()), rows * width);
    fuse([input, gains, gains], result, width, move |slopes| {
        let to_input =
            carry(slopes, width, edges.iter().copied().map(reversed).zip(g.iter().copied()), x.len());
        let to_gains = edges.iter().map(|&(from, to)| dot(row(&x, width, from), row(slopes, width, to)));
        [Some(to_input), Some(to_gains.collect()), None]
    })
}

/// A softmax of each column, among the edges that end at one row. Those must lie side by side.
pub(crate) fn compete(scores: &Tensor, edges: &[Edge]) -> Result<Tensor> {
    let (width, mut y, mut start) = (scores.dim(1)?, values(scores)?, 0);
    let mut lists: Vec<Range<usize>> = Vec::new();
    for group in edges.chunk_by(|a, b| a.1 == b.1) {
        lists.extend((0..width).map(|column| start + column..start + group.len() * width));
        start += group.len() * width;
    }
    for list in lists.iter().map(|list| list.clone().step_by(width)) {
        let chances = softmax(&Vec::from_iter(list.clone().map(|n| y[n])));
        list.zip(chances).for_each(|(n, chance)| y[n] = chance);
    }
    fuse_one(scores, y.clone(), width, move |slopes| {
        let mut below = vec![0.0; y.len()];
        for list in lists.iter().map(|list| list.clone().step_by(width)) {
            let mean: f32 = list.clone().map(|n| y[n] * slopes[n]).sum();
            list.for_each(|n| below[n] = y[n] * (slopes[n] - mean));
        }
        below
    })
}
