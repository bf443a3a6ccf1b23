//! BPR (Rendle et al., 2009) and FPMC (Rendle et al., 2010): factors fitted to prefer a taken item to a random one.
//!
//! No user's factors are kept. A query's are fitted to its history by the same steps, so a new session works too.

use rand::RngExt;
use rand::seq::SliceRandom;
use reflectrec_data::ItemId;
use reflectrec_llm::{add_scaled, dot};

use super::Log;
use crate::matrix::row;
use crate::nn::random;
use crate::ranker::logit::sigmoid;
use crate::seeds::{self, Rng};
use crate::settings::FactorSettings;

/// A query's factors are fitted to at most so many of its last items.
const FOLDED_ITEMS: usize = 200;

#[derive(Clone)]
pub(crate) struct Factors {
    settings: FactorSettings,
    /// A row for each item: its factors against a user's, and for FPMC then against the last item's, and as the last item.
    pub values: Vec<f32>,
    parts: usize,
}

impl Factors {
    fn parts(chained: bool) -> usize {
        if chained { 3 } else { 1 }
    }

    /// `None` unless the values fit so many items.
    pub fn from_parts(
        settings: &FactorSettings,
        chained: bool,
        values: Vec<f32>,
        items: usize,
    ) -> Option<Self> {
        let parts = Self::parts(chained);
        (values.len() == items * parts * settings.width).then(|| Self {
            settings: settings.clone(),
            values,
            parts,
        })
    }

    /// `chained` adds FPMC's Markov chain.
    pub fn fit(log: &Log, items: usize, settings: &FactorSettings, chained: bool, seed: u64) -> Self {
        let (mut rng, width, parts) = (seeds::stream(seed, "factors"), settings.width, Self::parts(chained));
        let mut factors =
            Self { settings: settings.clone(), values: random(items * parts * width, 0.05, &mut rng), parts };
        let mut users = random(log.sessions.len() * width, 0.05, &mut rng);
        let events = log
            .sessions
            .iter()
            .enumerate()
            .flat_map(|(user, items)| (0..items.len()).map(move |n| (user, n)));
        let (mut events, kept): (Vec<_>, f32) =
            (events.collect(), 1.0 - settings.learning_rate * settings.weight_decay);
        for _ in 0..settings.epochs {
            events.shuffle(&mut rng);
            for &(user, n) in &events {
                let (history, user) = (&log.sessions.get(user)[..=n], &mut users[user * width..][..width]);
                let context = factors.context(user, &history[..n]);
                let (rival, pull, gap) = factors.contest(&context, history[n], &mut rng);
                let mut step = |item: ItemId, part: usize, gain: f32, towards: &[f32]| {
                    let own = &mut factors.values[(item.index() * parts + part) * width..][..towards.len()];
                    own.iter_mut()
                        .zip(towards)
                        .for_each(|(own, towards)| *own = kept * *own + gain * towards);
                };
                step(history[n], 0, pull, &context);
                step(rival, 0, -pull, &context);
                if context.len() > width {
                    step(history[n - 1], 2, pull, &gap[width..]);
                }
                user.iter_mut().zip(&gap).for_each(|(own, gap)| *own = kept * *own + pull * gap);
            }
        }
        factors
    }

    /// New items have no factors, and so a score of 0.
    pub fn grow(&mut self, items: usize) {
        self.values.resize(items * self.parts * self.settings.width, 0.0);
    }

    /// What [`Self::score`] needs of a history.
    pub fn read(&self, history: &[ItemId], seed: u64) -> Vec<f32> {
        let (mut user, mut rng) = (vec![0.0; self.settings.width], seeds::for_items(seed, history));
        let kept = 1.0 - self.settings.learning_rate * self.settings.weight_decay;
        for n in
            (0..self.settings.epochs).flat_map(|_| history.len().saturating_sub(FOLDED_ITEMS)..history.len())
        {
            let (_, pull, gap) = self.contest(&self.context(&user, &history[..n]), history[n], &mut rng);
            user.iter_mut().zip(&gap).for_each(|(own, gap)| *own = kept * *own + pull * gap);
        }
        self.context(&user, history)
    }

    pub fn score(&self, context: &[f32], item: ItemId) -> f32 {
        dot(context, &self.of(item)[..context.len()])
    }

    fn of(&self, item: ItemId) -> &[f32] {
        row(&self.values, self.parts * self.settings.width, item.index())
    }

    /// The user's factors, and for FPMC then the last item's.
    fn context(&self, user: &[f32], history: &[ItemId]) -> Vec<f32> {
        let last = history.last().and_then(|&last| self.of(last).get(2 * self.settings.width..));
        [user, last.unwrap_or_default()].concat()
    }

    /// Draws a rival. Returns it, the size of the step towards preferring the item, and the difference of their factors.
    fn contest(&self, context: &[f32], item: ItemId, rng: &mut Rng) -> (ItemId, f32, Vec<f32>) {
        let rival = ItemId(rng.random_range(0..(self.values.len() / self.of(item).len()) as u32));
        let mut gap = self.of(item)[..context.len()].to_vec();
        add_scaled(&mut gap, -1.0, &self.of(rival)[..context.len()]);
        (rival, self.settings.learning_rate * sigmoid(-dot(context, &gap)), gap)
    }
}
