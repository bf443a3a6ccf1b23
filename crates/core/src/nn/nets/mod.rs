//! The architectures. Each turns sequences that lie end to end into a state after each wanted item, so
//! one pass over a session trains on all its prefixes.

mod graphs;
mod mixer;
mod recurrent;
mod sasrec;

use candle_core::{Result, Tensor};
pub(super) use graphs::global_graph;
use reflectrec_data::ItemId;

use super::ops::{Edge, additive, dropout, gather, linear, normalize, pool};
use crate::seeds::Rng;
use crate::settings::NeuralSettings;
use crate::signals::Links;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Architecture {
    Sasrec,
    Gru4rec,
    Narm,
    Srgnn,
    Gcegnn,
    AttenMixer,
}

/// Sequences laid end to end. A token is a position in them.
pub(super) struct Batch {
    /// The tokens' items, and then their neighbours in the global graph, if there is one.
    pub items: Vec<ItemId>,
    /// Each token's position in its sequence.
    places: Vec<u32>,
    /// The tokens after which a state is wanted, in order.
    ends: Vec<usize>,
    /// For each token, its neighbours' positions in `items` and the weights of their edges.
    neighbours: Vec<Vec<(usize, f32)>>,
}

impl Batch {
    /// With `every`, a state is wanted after every item, and otherwise after the very last.
    pub fn new<'a>(sequences: impl Iterator<Item = &'a [ItemId]>, graph: &Links, every: bool) -> Self {
        let (mut items, places): (Vec<ItemId>, Vec<u32>) =
            sequences.flat_map(|items| items.iter().copied().zip(0..)).unzip();
        let mut neighbours = vec![Vec::new(); if graph.is_empty() { 0 } else { places.len() }];
        for (token, own) in neighbours.iter_mut().enumerate() {
            for &(other, weight) in graph.get(items[token].index()) {
                own.push((items.len(), weight));
                items.push(other);
            }
            // An item with no neighbours attends to itself.
            own.extend(own.is_empty().then_some((token, 0.0)));
        }
        let ends = (if every { 0 } else { places.len() - 1 }..places.len()).collect();
        Self { items, places, ends, neighbours }
    }

    fn prefix(&self, end: usize) -> std::ops::Range<usize> {
        end - self.places[end] as usize..end + 1
    }

    /// From each token of each wanted prefix to that prefix.
    fn pairs(&self) -> Vec<Edge> {
        self.ends
            .iter()
            .enumerate()
            .flat_map(|(n, &end)| self.prefix(end).map(move |token| (token, n)))
            .collect()
    }
}

/// One run of a network.
pub(super) struct Pass<'a> {
    pub settings: &'a NeuralSettings,
    pub batch: &'a Batch,
    pub matrices: &'a [Tensor],
    /// Only in training.
    pub noise: Option<&'a mut Rng>,
}

impl Architecture {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sasrec => "SASRec",
            Self::Gru4rec => "GRU4Rec",
            Self::Narm => "NARM",
            Self::Srgnn => "SR-GNN",
            Self::Gcegnn => "GCE-GNN",
            Self::AttenMixer => "Atten-Mixer",
        }
    }

    /// The rows and columns of each matrix, in the order that the network takes them.
    pub(super) fn shapes(self, settings: &NeuralSettings) -> Vec<(usize, usize)> {
        let w = settings.width;
        let (square, gates, column) = ((w, w), (w, 3 * w), (w, 1));
        let readout = [square, square, column, square, square];
        match self {
            Self::Sasrec => {
                [vec![(settings.length, w)], [gates, square, square, square].repeat(settings.blocks)].concat()
            }
            Self::Gru4rec => vec![gates, gates, square],
            Self::Narm => [&[gates; 2][..], &readout].concat(),
            Self::Srgnn => [&[square, square, gates, gates, gates][..], &readout].concat(),
            Self::Gcegnn => vec![
                (4, w),
                square,
                (1, w),
                column,
                square,
                square,
                square,
                (settings.length, w),
                square,
                square,
                column,
            ],
            Self::AttenMixer => vec![square; mixer::LEVELS + 3],
        }
    }

    /// `embeddings` has a row for each of the batch's items.
    pub(super) fn encode(self, mut pass: Pass, embeddings: &Tensor) -> Result<Tensor> {
        let x = normalize(embeddings)?;
        match self {
            Self::Sasrec => sasrec::encode(&mut pass, &x),
            Self::Gru4rec => recurrent::gru4rec(&mut pass, x),
            Self::Narm => recurrent::narm(&mut pass, x),
            Self::Srgnn => graphs::srgnn(&mut pass, x),
            Self::Gcegnn => graphs::gcegnn(&mut pass, &x),
            Self::AttenMixer => mixer::encode(&mut pass, x),
        }
    }
}

impl<'a> Pass<'a> {
    fn take<const N: usize>(&mut self) -> &'a [Tensor; N] {
        let (taken, rest) = self.matrices.split_first_chunk().expect(super::SOUND);
        self.matrices = rest;
        taken
    }

    fn thin(&mut self, x: Tensor) -> Result<Tensor> {
        match &mut self.noise {
            Some(rng) => dropout(&x, self.settings.dropout, rng),
            None => Ok(x),
        }
    }

    /// NARM's and SR-GNN's: the last state, beside a sum of all under its attention.
    fn read_out(&mut self, states: &Tensor, lasts: &[usize], pairs: Vec<Edge>) -> Result<Tensor> {
        let [key, query, weights, of_last, of_sum] = self.take();
        let last = gather(states, lasts.iter().copied())?;
        let attention = additive(&linear(states, key)?, &linear(&last, query)?, weights, &pairs)?;
        let sum = pool(states, &attention, pairs, lasts.len())?;
        linear(&self.thin(last)?, of_last)? + linear(&self.thin(sum)?, of_sum)?
    }
}

#[cfg(test)]
mod tests {
    use super::super::{ops, random};
    use super::*;

    const ALL: [Architecture; 6] = {
        use Architecture::*;
        [Sasrec, Gru4rec, Narm, Srgnn, Gcegnn, AttenMixer]
    };

    /// The states' values, and their weighted sum's gradient in all of `parameters`.
    fn run(
        net: Architecture,
        sequences: &[&[u32]],
        every: bool,
        mut parameters: &[f32],
    ) -> (Vec<f32>, Vec<f32>) {
        let settings = NeuralSettings { width: 4, length: 6, ..NeuralSettings::default() };
        let sequences: Vec<Vec<ItemId>> =
            sequences.iter().map(|ids| ids.iter().copied().map(ItemId).collect()).collect();
        let linked = (0..5)
            .map(|n| [(ItemId((n + 2) % 5), 1.0), (ItemId((n + 3) % 5), 0.5)].into_iter().take(n as usize));
        let graph = if net == Architecture::Gcegnn { linked.collect() } else { Links::default() };
        let batch = Batch::new(sequences.iter().map(Vec::as_slice), &graph, every);
        let variable = |(rows, width)| {
            ops::variable(parameters.split_off(..rows * width).unwrap().to_vec(), width).unwrap()
        };
        let all: Vec<Tensor> = [(5, 4)].into_iter().chain(net.shapes(&settings)).map(variable).collect();
        let embeddings = gather(&all[0], batch.items.iter().map(|item| item.index())).unwrap();
        let states = net
            .encode(
                Pass { settings: &settings, batch: &batch, matrices: &all[1..], noise: None },
                &embeddings,
            )
            .unwrap();
        let gains = ops::constant((0..states.elem_count()).map(|n| (n as f32).cos()).collect(), 4).unwrap();
        let found = (&states * gains).unwrap().sum_all().unwrap().backward().unwrap();
        (
            ops::values(&states).unwrap(),
            all.iter().flat_map(|matrix| ops::gradient(&found, matrix).unwrap()).collect(),
        )
    }

    fn start() -> Vec<f32> {
        random(400, 0.5, &mut crate::seeds::stream(0, "test"))
    }

    #[test]
    fn a_state_in_a_batch_is_that_of_its_prefix_alone() {
        let sequences: [&[u32]; 2] = [&[4, 0], &[1, 2, 1, 1, 3, 2]];
        for net in ALL {
            let prefixes = sequences.iter().flat_map(|items| (1..=items.len()).map(|end| &items[..end]));
            let alone = prefixes.flat_map(|prefix| run(net, &[prefix], false, &start()).0);
            let together = run(net, &sequences, true, &start()).0;
            assert!(
                together.len() == 32 && together.iter().zip(alone).all(|(a, b)| (a - b).abs() < 1e-4),
                "{net:?}"
            );
        }
    }

    #[test]
    fn every_gradient_matches_a_finite_difference() {
        for net in ALL {
            let outcome = |parameters: &[f32]| run(net, &[&[4, 0], &[1, 2, 1, 3]], true, parameters);
            let slopes = outcome(&start()).1;
            let is_off = |&(n, slope): &(usize, &f32)| {
                let at = |shift: f32| {
                    let mut shifted = start();
                    shifted[n] += shift;
                    outcome(&shifted)
                        .0
                        .iter()
                        .zip(0..)
                        .map(|(value, n)| value * (n as f32).cos())
                        .sum::<f32>()
                };
                ((at(0.001) - at(-0.001)) / 0.002 - slope).abs() > 0.01 + 0.02 * slope.abs()
            };
            assert_eq!(Vec::from_iter(slopes.iter().enumerate().filter(is_off)), [], "{net:?}");
        }
    }
}
