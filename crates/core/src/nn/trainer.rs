//! Trains a sequence model to predict every next item, by sampled softmax.
//!
//! Rivals are drawn from the prior, so the sampling correction and the prior cancel. A step touches
//! only the rows of the items in it.

use candle_core::Result;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;
use reflectrec_data::ItemId;
use reflectrec_llm::{Progress, Unit, add_scaled};
use rustc_hash::FxHashMap;

use super::nets::{Batch, Pass, global_graph};
use super::sequences::prior_weight;
use super::{Adam, Architecture, SOUND, SequenceModel, ops, random};
use crate::matrix::{multiply, row, rows};
use crate::ranker::logit::log_loss;
use crate::seeds::Rng;
use crate::signals::{Log, Vectors};

/// A batch is split this many ways whatever the thread count, so that its sums are always the same.
const SHARDS: usize = 4;
/// A small log gets smaller batches, for at least this many steps an epoch.
const MIN_STEPS: usize = 40;
/// Training stops when an epoch gains fewer nats than this.
const MIN_GAIN: f32 = 0.008;
const CHECKED_QUERIES: usize = 2000;
const CHECKED_RIVALS: usize = 1000;
const CLOSING_SHARES: [f32; 3] = [1.0, 0.25, 0.06];
/// The closing epoch takes events in time order, give or take this share of the log.
const TIME_BLUR: f32 = 0.3;

/// Consecutive items of a session. Each but the last is an input, and each but the first a target.
type Window<'a> = &'a [ItemId];

pub(crate) struct Trainer<'a> {
    model: SequenceModel,
    vectors: &'a Vectors,
    /// Each item's embedding less the part from its text.
    own: Vec<f32>,
    /// For the weights, the text map and `own`.
    optimisers: [Adam; 3],
    rng: Rng,
    progress: &'a dyn Progress,
}

impl<'a> Trainer<'a> {
    /// The prior comes from `log`.
    pub fn new(
        mut model: SequenceModel,
        log: &Log,
        vectors: &'a Vectors,
        mut rng: Rng,
        progress: &'a dyn Progress,
    ) -> Self {
        let fresh = model.items.is_empty();
        model.grow(vectors);
        if model.architecture == Architecture::Gcegnn {
            model.graph = global_graph(log, model.prior.len());
        }
        let (counts, mut sum) = (log.counts(model.prior.len()), 0.0);
        for (prior, count) in model.prior.iter_mut().zip(counts) {
            sum += f64::from(prior_weight(count));
            *prior = sum as f32;
        }
        let mut own =
            if fresh { random(model.items.len(), 0.02, &mut rng) } else { vec![0.0; model.items.len()] };
        add_scaled(&mut own, 1.0, &model.items);
        add_scaled(&mut own, -1.0, &model.text_parts(vectors, all(&model)));
        let optimisers = [&model.weights, &model.text, &own].map(|part| Adam::new(part.len(), 0.98));
        Self { model, vectors, own, optimisers, rng, progress }
    }

    /// Trains until held-out queries stop gaining, then closes. Also returns their loss after each epoch.
    pub fn converge(mut self, log: &Log, held_out: &[(&[ItemId], ItemId)]) -> (SequenceModel, Vec<[f32; 2]>) {
        let (held_out, mut best) = (&held_out[..held_out.len().min(CHECKED_QUERIES)], f32::MAX);
        let (rate, mut losses) = (self.model.settings.learning_rate, Vec::new());
        for epoch in 1..self.model.settings.epochs {
            let windows = self.windows(log, 0..log.sessions.len(), None);
            self.epoch(&format!("epoch {epoch}"), &windows, |_| rate);
            let loss = self.loss(held_out);
            losses.push([epoch as f32, loss]);
            if !held_out.is_empty() && loss > best - MIN_GAIN {
                break;
            }
            best = loss;
        }
        (self.close(log, 0..log.sessions.len()), losses)
    }

    /// One epoch on these sessions at a falling rate, the latest events last. In a log with times, ever
    /// later parts of it follow, since what is taken next is most like what was taken last.
    pub fn close(mut self, log: &Log, sessions: impl Iterator<Item = usize> + Clone) -> SequenceModel {
        let rate = self.model.settings.learning_rate;
        for share in
            CLOSING_SHARES.into_iter().take(if log.times.is_empty() { 1 } else { CLOSING_SHARES.len() })
        {
            let windows = self.windows(log, sessions.clone(), Some(share));
            self.epoch("closing", &windows, |done| rate * 0.6 * (1.0 - 0.9 * done));
        }
        self.model
    }

    /// With `latest`, only of that share of the log, and in time order.
    fn windows<'l>(
        &mut self,
        log: &'l Log,
        sessions: impl Iterator<Item = usize>,
        latest: Option<f32>,
    ) -> Vec<Window<'l>> {
        let (length, clock, mut windows) = (self.model.settings.length, log.clock(), Vec::new());
        for session in sessions {
            let old = log
                .times(session)
                .partition_point(|&time| latest.is_some_and(|share| clock.age(time) > share));
            let first = old.saturating_sub(1);
            let (items, times) = (&log.sessions.get(session)[first..], &log.times(session)[first..]);
            // A long session is cut at other places in each epoch.
            let mut end = if items.len() > length + 1 { self.rng.random_range(1..=length) } else { length };
            let mut start = 0;
            while start + 1 < items.len() {
                end = end.min(items.len() - 1);
                let age = times.get(end).filter(|_| latest.is_some()).map_or(0.0, |&time| clock.age(time));
                windows.push((TIME_BLUR * self.rng.random::<f32>() - age, &items[start..=end]));
                (start, end) = (end, end + length);
            }
        }
        windows.shuffle(&mut self.rng);
        windows.sort_by(|a, b| a.0.total_cmp(&b.0));
        windows.into_iter().map(|pair| pair.1).collect()
    }

    fn epoch(&mut self, label: &str, windows: &[Window], rate: impl Fn(f32) -> f32) {
        let total: usize = windows.iter().map(|window| window.len() - 1).sum();
        let size = self.model.settings.batch.min(total / MIN_STEPS).div_ceil(SHARDS).max(1);
        let (mut shards, mut start, mut seen) = (Vec::new(), 0, 0);
        for (n, window) in windows.iter().enumerate() {
            seen += window.len() - 1;
            if seen >= size * (shards.len() + 1) || n + 1 == windows.len() {
                shards.push(&windows[std::mem::replace(&mut start, n + 1)..=n]);
            }
        }
        let steps = shards.len().div_ceil(SHARDS);
        self.progress.begin(
            &format!("Training {}, {label}", self.model.architecture.name()),
            steps as u64,
            Unit::Count("steps"),
        );
        for (step, batch) in shards.chunks(SHARDS).enumerate() {
            self.step(batch, rate(step as f32 / steps as f32));
            self.progress.reach(step as u64 + 1);
        }
        self.model.ready.take();
        self.model.items = self.model.text_parts(self.vectors, all(&self.model));
        add_scaled(&mut self.model.items, 1.0, &self.own);
    }

    fn step(&mut self, shards: &[&[Window]], rate: f32) {
        let (width, count) = (self.model.settings.width, self.model.settings.negatives);
        let shift: f32 = self.rng.random();
        let rivals: Vec<ItemId> =
            (0..=count).map(|n| self.model.at((n.max(1) as f32 - shift) / count as f32)).collect();
        let batch = |windows: &&[Window]| {
            Batch::new(windows.iter().map(|window| &window[..window.len() - 1]), &self.model.graph, true)
        };
        let batches: Vec<Batch> = shards.iter().map(batch).collect();
        let inputs = batches.iter().flat_map(|batch| &batch.items);
        let (mut slots, mut touched) = (FxHashMap::default(), Vec::new());
        for &item in rivals.iter().chain(shards.iter().copied().flatten().copied().flatten()).chain(inputs) {
            slots.entry(item).or_insert_with(|| (touched.len(), touched.push(item)).0);
        }
        let mut table = self.model.text_parts(self.vectors, touched.iter().copied());
        for (embedding, item) in table.chunks_mut(width).zip(&touched) {
            add_scaled(embedding, 1.0, row(&self.own, width, item.index()));
        }

        let (model, seed) = (&self.model, self.rng.random::<u64>());
        let parts: Vec<_> = (shards.par_iter().enumerate())
            .map(|(n, windows)| {
                let slots_of =
                    |items: &mut dyn Iterator<Item = &ItemId>| Vec::from_iter(items.map(|item| slots[item]));
                let inputs = slots_of(&mut batches[n].items.iter());
                let targets = slots_of(&mut windows.iter().flat_map(|window| &window[1..]));
                let slots = [inputs, targets, slots_of(&mut rivals.iter())];
                let mut noise = Rng::seed_from_u64(seed.wrapping_add(n as u64));
                (gradients(model, &batches[n], &table, &slots, &mut noise).expect(SOUND), slots)
            })
            .collect();

        let (mut to_weights, mut to_table) = (vec![0.0; model.weights.len()], vec![0.0; table.len()]);
        for ((weights, embeddings), slots) in &parts {
            add_scaled(&mut to_weights, 1.0, weights);
            for (slopes, slot) in embeddings.chunks(width).zip(slots.iter().flatten()) {
                add_scaled(&mut to_table[slot * width..][..width], 1.0, slopes);
            }
        }
        let texts = self.vectors.gather(touched.iter().copied());
        let to_text =
            multiply(rows(&texts, self.vectors.reduced_width()).transposed(), rows(&to_table, width));
        let [weights, text, own] = &mut self.optimisers;
        [&mut *weights, text, own].into_iter().for_each(|optimiser| optimiser.begin_step(rate));
        weights.descend(&mut self.model.weights, 0, &to_weights);
        text.descend(&mut self.model.text, 0, &to_text);
        let kept = 1.0 - rate * self.model.settings.weight_decay;
        for (slopes, item) in to_table.chunks(width).zip(touched) {
            self.own[item.index() * width..][..width].iter_mut().for_each(|value| *value *= kept);
            own.descend(&mut self.own, item.index() * width, slopes);
        }
    }

    /// The mean log-loss among rivals that are spread as the prior is.
    fn loss(&self, queries: &[(&[ItemId], ItemId)]) -> f32 {
        let rivals = (0..CHECKED_RIVALS).map(|n| self.model.at((n as f32 + 0.5) / CHECKED_RIVALS as f32));
        let rivals: Vec<ItemId> = rivals.collect();
        let loss = |(history, target): &(&[ItemId], ItemId)| {
            let reading = self.model.read(history);
            log_loss(&Vec::from_iter([target].into_iter().chain(&rivals).map(|&item| reading.lift(item))))
        };
        queries.par_iter().map(loss).collect::<Vec<_>>().iter().sum::<f32>() / queries.len() as f32
    }
}

fn all(model: &SequenceModel) -> impl ExactSizeIterator<Item = ItemId> + use<> {
    (0..model.prior.len() as u32).map(ItemId)
}

/// One shard's gradients: of the weights, and of the rows of `table` that its inputs, targets and rivals use.
fn gradients(
    model: &SequenceModel,
    batch: &Batch,
    table: &[f32],
    slots: &[Vec<usize>; 3],
    noise: &mut Rng,
) -> Result<(Vec<f32>, Vec<f32>)> {
    let width = model.settings.width;
    let gather = |slots: &Vec<usize>| {
        ops::variable(Vec::from_iter(slots.iter().map(|&slot| row(table, width, slot))).concat(), width)
    };
    let embeddings = slots.iter().map(gather).collect::<Result<Vec<_>>>()?;
    let matrices = model.matrices(ops::variable)?;
    let pass = Pass { settings: &model.settings, batch, matrices: &matrices, noise: Some(noise) };
    let states = model.architecture.encode(pass, &embeddings[0])?;
    let found = ops::sampled_softmax(&states, &embeddings[1], &embeddings[2])?.backward()?;
    let of = |variables: &[_]| variables.iter().map(|x| ops::gradient(&found, x)).collect::<Result<Vec<_>>>();
    Ok((of(&matrices)?.concat(), of(&embeddings)?.concat()))
}
