//! What each stage gained on held-out sessions.

use std::collections::BTreeMap;

use reflectrec_llm::Usage;
use serde::{Deserialize, Serialize};

use crate::{Intake, Reflections, Repairs, Rewrites, Study};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// What the held-out targets were ranked among.
    pub ranked_among: String,
    pub stages: Vec<Stage>,
    /// Where the report is of an update.
    pub intake: Option<Intake>,
    pub study: Option<Study>,
    pub reflections: Option<Reflections>,
    pub rewrites: Option<Rewrites>,
    pub repairs: Option<Repairs>,
    pub usage: Usage,
    /// The stages that the budget ended early.
    #[serde(default)]
    pub undone: Vec<String>,
    #[serde(default)]
    pub curves: Vec<Curve>,
}

/// How a part improved as it was trained.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Curve {
    pub name: String,
    pub axes: [String; 2],
    pub points: Vec<[f32; 2]>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    pub name: String,
    pub queries: usize,
    /// NDCG@10.
    pub ndcg: f32,
    /// Paired, over the stage before.
    pub gain: Option<Estimate>,
    /// The fall in the target's log-loss, in nats, which resolves smaller gains than NDCG does.
    pub log_loss_gain: Option<Estimate>,
    /// How much of its fitted effect the stage was given, from 0 to 1.
    pub weight: Option<f32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    pub mean: f32,
    /// Half the width of the 95% interval. One owner's queries count as one draw.
    pub margin: f32,
}

/// How a stage did on one held-out query.
#[derive(Clone, Copy)]
pub(super) struct Outcome {
    pub owner: u32,
    pub ndcg: f32,
    pub log_loss: Option<f32>,
}

impl Report {
    pub(super) fn add_curve(&mut self, name: &str, axes: [&str; 2], points: &[[f32; 2]]) {
        // JSON has no place for the loss of a run that diverged, or that had nothing held out.
        let points = Vec::from_iter(points.iter().copied().filter(|point| point[1].is_finite()));
        self.curves.extend((!points.is_empty()).then(|| Curve {
            name: name.to_owned(),
            axes: axes.map(String::from),
            points,
        }));
    }

    /// Stages that were all measured on the same queries, with one row of outcomes for each query.
    pub(super) fn add_series<const N: usize>(&mut self, names: [&str; N], rows: &[[Outcome; N]]) {
        let mut before = Vec::new();
        for (n, name) in names.into_iter().enumerate() {
            let outcomes: Vec<Outcome> = rows.iter().map(|row| row[n]).collect();
            self.add(name, &outcomes, &before, None);
            before = outcomes;
        }
    }

    /// `before` holds the same queries in the same order, and maybe more.
    pub(super) fn add(&mut self, name: &str, outcomes: &[Outcome], before: &[Outcome], weight: Option<f32>) {
        if outcomes.is_empty() {
            return;
        }
        let pairs = || outcomes.iter().zip(before);
        self.stages.push(Stage {
            name: name.to_owned(),
            queries: outcomes.len(),
            ndcg: outcomes.iter().map(|outcome| outcome.ndcg).sum::<f32>() / outcomes.len() as f32,
            gain: Estimate::of(pairs().map(|(now, then)| (now.owner, now.ndcg - then.ndcg)).collect()),
            log_loss_gain: Estimate::of(
                pairs().filter_map(|(now, then)| Some((now.owner, then.log_loss? - now.log_loss?))).collect(),
            ),
            weight,
        });
    }
}

impl Estimate {
    const ERRORS: f32 = 1.96;

    pub fn standard_error(self) -> f32 {
        self.margin / Self::ERRORS
    }

    /// `None` with fewer than two owners, who give no interval.
    pub(crate) fn of(values: Vec<(u32, f32)>) -> Option<Self> {
        let count = values.len() as f32;
        let mean = values.iter().map(|pair| pair.1).sum::<f32>() / count;
        let mut deviations: BTreeMap<u32, f32> = BTreeMap::new();
        values.iter().for_each(|(owner, value)| *deviations.entry(*owner).or_default() += value - mean);
        let owners = deviations.len() as f32;
        let squares = deviations.values().map(|deviation| deviation * deviation).sum::<f32>();
        (owners > 1.0)
            .then(|| Self { mean, margin: Self::ERRORS * (squares * owners / (owners - 1.0)).sqrt() / count })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_owner_counts_as_one_draw() {
        // Two draws, 0 and 1: the standard error is 1/2, however often each is repeated.
        let once = Estimate::of(vec![(0, 0.0), (1, 1.0)]);
        assert_eq!(once, Some(Estimate { mean: 0.5, margin: 0.98 }));
        assert_eq!(Estimate::of(vec![(0, 0.0), (0, 0.0), (1, 1.0), (1, 1.0)]), once);
        assert_eq!(Estimate::of(vec![(0, 0.0), (0, 1.0)]), None);
    }
}
