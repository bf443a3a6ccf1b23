//! Searches the learning rate, weight decay and batch size with a tree-structured Parzen estimator.

use rand::RngExt;
use serde::Serialize;
use tpe::TpeOptimizer;

use crate::{Method, Settings, seeds};

/// The estimator has nothing to go by until so many trials have been drawn at random.
const RANDOM_TRIALS: usize = 5;

#[derive(Clone, Debug, Serialize)]
pub struct Tuned {
    #[serde(skip)]
    pub settings: Settings,
    /// The settings that were searched, by their keys.
    pub values: Vec<(&'static str, f32)>,
    /// Each trial's figure. The first is of the settings as they were given.
    pub trials: Vec<f32>,
}

enum Slot<'a> {
    Rate(&'a mut f32),
    Count(&'a mut usize),
}

/// Each key, its range, which is searched on a log scale, and its place in the settings.
fn space(method: Method, settings: &mut Settings) -> Vec<(&'static str, [f64; 2], Slot<'_>)> {
    let Settings { neural, factors, policy, .. } = settings;
    match method {
        Method::Auto | Method::Re2llm => vec![
            ("policy.learning_rate", [1e-4, 0.1], Slot::Rate(&mut policy.learning_rate)),
            ("policy.weight_decay", [1e-5, 0.1], Slot::Rate(&mut policy.weight_decay)),
            ("policy.batch", [4.0, 128.0], Slot::Count(&mut policy.batch)),
        ],
        Method::Bpr | Method::Fpmc => vec![
            ("factors.learning_rate", [0.003, 0.3], Slot::Rate(&mut factors.learning_rate)),
            ("factors.weight_decay", [1e-4, 0.3], Slot::Rate(&mut factors.weight_decay)),
        ],
        _ if method.architecture().is_some() => vec![
            ("neural.learning_rate", [3e-4, 0.03], Slot::Rate(&mut neural.learning_rate)),
            ("neural.weight_decay", [0.005, 5.0], Slot::Rate(&mut neural.weight_decay)),
            ("neural.batch", [64.0, 4096.0], Slot::Count(&mut neural.batch)),
        ],
        _ => Vec::new(),
    }
}

/// The settings of the trial with the highest `figure`. `None` where there is nothing to search.
pub fn tune<E>(
    method: Method,
    given: &Settings,
    trials: usize,
    seed: u64,
    mut figure: impl FnMut(&Settings) -> Result<f32, E>,
) -> Result<Option<Tuned>, E> {
    const SOUND: &str = "the ranges are fixed, and figures are numbers";
    let (mut settings, mut rng) = (given.clone(), seeds::stream(seed, "tuning"));
    let optimiser = |[low, high]: [f64; 2]| {
        TpeOptimizer::new(tpe::parzen_estimator(), tpe::range(low.ln(), high.ln()).expect(SOUND))
    };
    let mut optimisers = Vec::from_iter(space(method, &mut settings).iter().map(|key| optimiser(key.1)));
    let (mut best, mut figures) = (None, Vec::new());
    for trial in 0..if optimisers.is_empty() { 0 } else { trials } {
        let (mut drawn, mut values) = (Vec::new(), Vec::new());
        for ((key, [low, high], slot), optimiser) in
            space(method, &mut settings).into_iter().zip(&mut optimisers)
        {
            let point = match trial {
                0 => None,
                1..RANDOM_TRIALS => Some(rng.random_range(low.ln()..high.ln())),
                _ => Some(optimiser.ask(&mut rng).expect(SOUND)),
            };
            drawn.extend(point);
            values.push((
                key,
                match slot {
                    Slot::Rate(rate) => {
                        *rate = point.map_or(*rate, |point| point.exp() as f32);
                        *rate
                    }
                    Slot::Count(count) => {
                        *count = point.map_or(*count, |point| point.exp().round() as usize);
                        *count as f32
                    }
                },
            ));
        }
        let found = figure(&settings)?;
        for (optimiser, point) in optimisers.iter_mut().zip(drawn) {
            optimiser.tell(point, -f64::from(found)).expect(SOUND);
        }
        if figures.iter().all(|&earlier| found > earlier) {
            best = Some((settings.clone(), values));
        }
        figures.push(found);
    }
    Ok(best.map(|(settings, values)| Tuned { settings, values, trials: figures }))
}
