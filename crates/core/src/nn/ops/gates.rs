//! Squashing functions, and the gates that are made of them.

use candle_core::{Result, Tensor};
use reflectrec_llm::{add_scaled, dot};
use rten_simd::SimdUnaryOp;
use rten_vecmath::{Sigmoid, Tanh};

use super::{Edge, fuse, fuse_one, scale, values};
use crate::matrix::row;

pub(crate) fn tanh(input: &Tensor) -> Result<Tensor> {
    let mut y = values(input)?;
    Tanh {}.map_mut(&mut y);
    fuse_one(input, y.clone(), input.dim(1)?, move |slopes| {
        slopes.iter().zip(&y).map(|(slope, y)| slope * (1.0 - y * y)).collect()
    })
}

pub(crate) fn leaky_relu(input: &Tensor) -> Result<Tensor> {
    let x = values(input)?;
    scale(input, &x, x.iter().map(|&x| if x > 0.0 { 1.0 } else { 0.2 }).collect())
}

/// Additive attention: for each edge, `weights · sigmoid(keys[from] + queries[to])`.
pub(crate) fn additive(keys: &Tensor, queries: &Tensor, weights: &Tensor, edges: &[Edge]) -> Result<Tensor> {
    let (width, k, q, w, edges) =
        (keys.dim(1)?, values(keys)?, values(queries)?, values(weights)?, edges.to_vec());
    let mut units = Vec::with_capacity(edges.len() * width);
    for &(from, to) in &edges {
        units.extend(row(&k, width, from).iter().zip(row(&q, width, to)).map(|(key, query)| key + query));
    }
    Sigmoid {}.map_mut(&mut units);
    let result = units.chunks(width).map(|units| dot(units, &w)).collect();
    fuse([keys, queries, weights], result, 1, move |slopes| {
        let [mut to_keys, mut to_queries, mut to_weights, mut inner] =
            [k.len(), q.len(), width, width].map(|size| vec![0.0; size]);
        for ((&(from, to), units), &slope) in edges.iter().zip(units.chunks(width)).zip(slopes) {
            inner
                .iter_mut()
                .zip(units)
                .zip(&w)
                .for_each(|((inner, unit), weight)| *inner = weight * unit * (1.0 - unit));
            add_scaled(&mut to_keys[from * width..][..width], slope, &inner);
            add_scaled(&mut to_queries[to * width..][..width], slope, &inner);
            add_scaled(&mut to_weights, slope, units);
        }
        [to_keys, to_queries, to_weights].map(Some)
    })
}

/// One step of a GRU. `input` and `memory` each hold their parts of the reset gate, the update gate
/// and the new content, and `memory` is made from `state`.
pub(crate) fn gru(input: &Tensor, memory: &Tensor, state: &Tensor) -> Result<Tensor> {
    let (w, mut gates, m, h) = (state.dim(1)?, values(input)?, values(memory)?, values(state)?);
    let mut result = Vec::with_capacity(h.len());
    for ((gates, m), h) in gates.chunks_mut(3 * w).zip(m.chunks(3 * w)).zip(h.chunks(w)) {
        let (open, content) = gates.split_at_mut(2 * w);
        add_scaled(open, 1.0, &m[..2 * w]);
        Sigmoid {}.map_mut(open);
        content
            .iter_mut()
            .zip(&*open)
            .zip(&m[2 * w..])
            .for_each(|((content, reset), m)| *content += reset * m);
        Tanh {}.map_mut(content);
        result.extend(
            h.iter().zip(&open[w..]).zip(&*content).map(|((h, update), content)| h + update * (content - h)),
        );
    }
    fuse([input, memory, state], result, w, move |slopes| {
        let [mut to_input, mut to_memory, mut to_state] = [3, 3, 1].map(|parts| vec![0.0; parts * h.len()]);
        for (n, (at, slope)) in (0..h.len() / w)
            .flat_map(|row| (0..w).map(move |unit| 3 * w * row + unit))
            .zip(slopes)
            .enumerate()
        {
            let (reset, update, content) = (gates[at], gates[at + w], gates[at + 2 * w]);
            let inner = slope * update * (1.0 - content * content);
            let to_gates = [
                inner * m[at + 2 * w] * reset * (1.0 - reset),
                slope * (content - h[n]) * update * (1.0 - update),
            ];
            (to_input[at], to_input[at + w], to_input[at + 2 * w]) = (to_gates[0], to_gates[1], inner);
            (to_memory[at], to_memory[at + w], to_memory[at + 2 * w]) =
                (to_gates[0], to_gates[1], inner * reset);
            to_state[n] = slope * (1.0 - update);
        }
        [to_input, to_memory, to_state].map(Some)
    })
}
