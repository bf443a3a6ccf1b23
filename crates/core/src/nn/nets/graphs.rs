//! SR-GNN (Wu et al., 2019) and GCE-GNN (Wang et al., 2020), each with one step of propagation.
//!
//! A prefix's graph differs from the one before it by one edge. So a node is computed only when its
//! edges change, twice for each token in all, and not once for each prefix that has it.

use candle_core::{Result, Tensor};
use reflectrec_data::ItemId;
use rustc_hash::FxHashMap;

use super::super::ops::{
    Edge, additive, compete, constant, gather, gru, leaky_relu, linear, pool, relu, spread, tanh,
};
use super::{Batch, Pass};
use crate::signals::{Links, Log, strongest};

/// GCE-GNN's ε, and how many neighbours an item keeps.
const REACH: usize = 3;
const NEIGHBOURS: usize = 12;

/// An item of a session, with its edges so far. Items go by their first tokens.
#[derive(Clone)]
struct Node {
    token: usize,
    /// The items before it, and those after it.
    sides: [Vec<usize>; 2],
}

struct Graphs {
    nodes: Vec<Node>,
    /// From the node of each token of each wanted prefix to that prefix, as in [`Batch::pairs`].
    pairs: Vec<Edge>,
}

impl Graphs {
    fn new(batch: &Batch) -> Self {
        let (mut nodes, mut pairs, mut firsts) = (Vec::<Node>::new(), Vec::new(), Vec::new());
        let mut current = vec![0; batch.places.len()];
        for token in 0..batch.places.len() {
            let first =
                batch.prefix(token).find(|&other| batch.items[other] == batch.items[token]).unwrap_or(token);
            firsts.push(first);
            let before = (batch.places[token] > 0).then(|| firsts[token - 1]);
            if first == token {
                current[token] = nodes.len();
                nodes.push(Node { token, sides: [Vec::from_iter(before), Vec::new()] });
            }
            for (own, side, other) in
                before.into_iter().flat_map(|before| [(first, 0, before), (before, 1, first)])
            {
                if !nodes[current[own]].sides[side].contains(&other) {
                    let mut node = nodes[current[own]].clone();
                    node.sides[side].push(other);
                    current[own] = nodes.len();
                    nodes.push(node);
                }
            }
            if let Ok(prefix) = batch.ends.binary_search(&token) {
                pairs.extend(batch.prefix(token).map(|token| (current[firsts[token]], prefix)));
            }
        }
        Self { nodes, pairs }
    }
}

pub(super) fn srgnn(pass: &mut Pass, items: Tensor) -> Result<Tensor> {
    let (x, Graphs { nodes, mut pairs }) = (pass.thin(items)?, Graphs::new(pass.batch));
    let ([of_in, of_out, gates_in, gates_out, of_state], own) =
        (pass.take(), || nodes.iter().map(|node| node.token));
    let message = |side: usize, weights, gates| {
        let edges = nodes.iter().enumerate().flat_map(|(n, node)| {
            node.sides[side].iter().map(move |&other| ((other, n), (node.sides[side].len() as f32).recip()))
        });
        spread(&linear(&linear(&x, weights)?, gates)?, edges.collect(), nodes.len())
    };
    let input = (message(0, of_in, gates_in)? + message(1, of_out, gates_out)?)?;
    let states = gru(&input, &gather(&linear(&x, of_state)?, own())?, &gather(&x, own())?)?;
    let lasts: Vec<usize> =
        pairs.chunk_by(|a, b| a.1 == b.1).map(|prefix| prefix[prefix.len() - 1].0).collect();
    // An item that comes twice is one node.
    pairs.chunk_by_mut(|a, b| a.1 == b.1).for_each(<[Edge]>::sort_unstable);
    pairs.dedup();
    pass.read_out(&states, &lasts, pairs)
}

pub(super) fn gcegnn(pass: &mut Pass, x: &Tensor) -> Result<Tensor> {
    let (batch, graphs) = (pass.batch, Graphs::new(pass.batch));
    let (pairs, prefixes) = (batch.pairs(), batch.ends.len());
    let share = |prefix: usize| (batch.prefix(batch.ends[prefix]).len() as f32).recip();
    let local = gather(&within_session(pass, x, &graphs.nodes)?, graphs.pairs.iter().map(|pair| pair.0))?;
    let session = spread(x, pairs.iter().map(|&pair| (pair, share(pair.1))).collect(), prefixes)?;
    let global = across_sessions(pass, x, &session, &pairs)?;
    let states = (pass.thin(global)? + local)?;

    let [of_state, positions, of_key, of_query, weights] = pass.take();
    let from_end = gather(positions, pairs.iter().map(|&(token, prefix)| batch.ends[prefix] - token))?;
    let keys = linear(&tanh(&(linear(&states, of_state)? + from_end)?)?, of_key)?;
    let edges: Vec<Edge> = pairs.iter().enumerate().map(|(n, pair)| (n, pair.1)).collect();
    let mean = spread(&states, edges.iter().map(|&edge| (edge, share(edge.1))).collect(), prefixes)?;
    pool(&states, &additive(&keys, &linear(&mean, of_query)?, weights, &edges)?, edges, prefixes)
}

/// Attention over a node's edges, which are of four kinds: to itself, in, out, and both ways.
fn within_session(pass: &mut Pass, x: &Tensor, nodes: &[Node]) -> Result<Tensor> {
    let ([of_kind], width) = (pass.take(), pass.settings.width);
    let (mut edges, mut kinds) = (Vec::new(), Vec::new());
    for (n, Node { token, sides }) in nodes.iter().enumerate() {
        let mut others = [&sides[0][..], &sides[1], &[*token]].concat();
        others.sort_unstable();
        others.dedup();
        let kind = |other: &usize| {
            usize::from(other != token)
                * (usize::from(sides[0].contains(other)) + 2 * usize::from(sides[1].contains(other)))
        };
        kinds.extend(others.iter().map(kind));
        edges.extend(others.into_iter().map(|other| (other, n)));
    }
    let products = (gather(x, edges.iter().map(|edge| edge.0))?
        * gather(x, edges.iter().map(|edge| nodes[edge.1].token))?)?;
    let scores = linear(&(products * gather(of_kind, kinds)?)?, &constant(vec![1.0; width], 1)?)?;
    pool(x, &compete(&leaky_relu(&scores)?, &edges)?, edges, nodes.len())
}

/// For each pair, attention over the item's neighbours in all sessions, by how well they suit this one.
fn across_sessions(pass: &mut Pass, x: &Tensor, session: &Tensor, pairs: &[Edge]) -> Result<Tensor> {
    let ([of_product, of_weight, weights, of_own, of_sum], batch) = (pass.take(), pass.batch);
    let links = pairs
        .iter()
        .enumerate()
        .flat_map(|(n, pair)| batch.neighbours[pair.0].iter().map(move |link| ((link.0, n), link.1)));
    let (edges, strengths): (Vec<Edge>, Vec<f32>) = links.unzip();
    let products = (gather(x, edges.iter().map(|edge| edge.0))?
        * gather(session, edges.iter().map(|edge| pairs[edge.1].1))?)?;
    let units = (linear(&products, of_product)? + linear(&constant(strengths, 1)?, of_weight)?)?;
    let sum = pool(x, &compete(&linear(&leaky_relu(&units)?, weights)?, &edges)?, edges, pairs.len())?;
    relu(&(linear(&gather(x, pairs.iter().map(|pair| pair.0))?, of_own)? + linear(&sum, of_sum)?)?)
}

/// Each item's commonest near neighbours in the log, with the logs of their counts.
pub(in crate::nn) fn global_graph(log: &Log, items: usize) -> Links {
    let mut counts = vec![FxHashMap::<ItemId, f32>::default(); items];
    for session in log.sessions.iter() {
        for (n, &a) in session.iter().enumerate() {
            for &b in session[n..].iter().take(REACH + 1).filter(|&&b| b != a) {
                [(a, b), (b, a)]
                    .into_iter()
                    .for_each(|(own, other)| *counts[own.index()].entry(other).or_default() += 1.0);
            }
        }
    }
    counts
        .into_iter()
        .map(|counts| strongest(counts.into_iter().map(|(item, count)| (item, count.ln())), NEIGHBOURS))
        .collect()
}
