//! What a method's answers come to.

use reflectrec_data::Dataset;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::Test;
use crate::Estimate;

const LENGTHS: [(&str, std::ops::Range<usize>); 3] =
    [("history 0-2", 0..3), ("history 3-9", 3..10), ("history 10+", 10..usize::MAX)];

#[derive(Clone, Debug, Serialize)]
pub struct Figures {
    /// HR, NDCG and MRR at each k.
    pub accuracy: Vec<(String, Estimate)>,
    /// The share of the catalogue that is ever recommended.
    pub coverage: f32,
    /// The mean share of the catalogue that is less popular than a recommended item.
    pub popularity: f32,
    /// NDCG at the largest k, on the queries of each kind.
    pub slices: Vec<(&'static str, Option<f32>)>,
    /// The same for each query.
    #[serde(skip)]
    pub each: Vec<f32>,
    #[serde(skip)]
    main: Estimate,
}

/// One method's NDCG less another's, on the same queries.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Comparison {
    pub gain: Estimate,
    /// Of a two-sided paired t-test.
    pub p: f64,
}

pub struct Scorer<'a> {
    tests: &'a [Test],
    ks: Vec<usize>,
    /// One user's queries are one draw.
    owners: Vec<u32>,
    /// Each item's training events, and the share of the catalogue that has fewer.
    standing: FxHashMap<&'a str, (usize, f32)>,
}

impl Figures {
    /// At the largest k.
    pub fn ndcg(&self) -> Estimate {
        self.main
    }
}

impl<'a> Scorer<'a> {
    /// `training` is the dataset less the test events.
    pub fn new(tests: &'a [Test], training: &'a Dataset, ks: &[usize]) -> Self {
        let mut users = FxHashMap::default();
        let owners = (0..)
            .zip(tests)
            .map(|(n, test)| test.query.user.as_ref().map_or(n, |user| *users.entry(user).or_insert(n)));
        let (catalog, counts) = (&training.catalog, training.counts());
        let mut sorted = counts.clone();
        sorted.sort_unstable();
        let standing = catalog.ids().zip(counts).map(|(item, count)| {
            (
                catalog.item(item).id.as_str(),
                (count, sorted.partition_point(|&other| other < count) as f32 / sorted.len() as f32),
            )
        });
        Self { tests, ks: ks.to_vec(), owners: owners.collect(), standing: standing.collect() }
    }

    /// How many items each answer must have.
    pub fn depth(&self) -> usize {
        self.ks.iter().copied().max().unwrap_or_default()
    }

    /// Each run, as of one seed, has a list of ids for each test. A target's place is where it was served: a
    /// model never learns which candidate it is, so no tie can favour it.
    pub fn figures(&self, runs: &[&[Vec<String>]]) -> Figures {
        let per_query = |k: usize, worth: fn(f32) -> f32| {
            let of_run = |n: usize, run: &[Vec<String>]| {
                run[n].iter().take(k).position(|id| *id == self.tests[n].target)
            };
            let mean = |n| {
                runs.iter()
                    .filter_map(|run| of_run(n, run))
                    .map(|place| worth(place as f32 + 1.0))
                    .sum::<f32>()
                    / runs.len() as f32
            };
            Vec::from_iter((0..self.tests.len()).map(mean))
        };
        let discount: fn(f32) -> f32 = |rank| (rank + 1.0).log2().recip();
        let metrics = ["HR", "NDCG", "MRR"].into_iter().zip([|_| 1.0, discount, f32::recip]);
        let accuracy =
            metrics.flat_map(|(name, worth)| self.ks.iter().map(move |&k| (format!("{name}@{k}"), k, worth)));

        let ndcg = per_query(self.depth(), discount);
        let slice = |holds: &dyn Fn(&Test) -> bool| {
            mean(self.tests.iter().zip(&ndcg).filter(|pair| holds(pair.0)).map(|pair| *pair.1))
        };
        let length = |test: &Test| test.query.items.as_ref().map(Vec::len);
        let lengths = LENGTHS.map(|(name, range)| {
            (name, slice(&|test| length(test).is_some_and(|length| range.contains(&length))))
        });
        let cold = (
            "cold target",
            slice(&|test| self.standing.get(test.target.as_str()).is_none_or(|standing| standing.0 == 0)),
        );

        let shown = |run: usize| runs[run].iter().flatten().map(String::as_str);
        let coverage = (0..runs.len())
            .map(|run| shown(run).collect::<FxHashSet<_>>().len() as f32 / self.standing.len() as f32);
        Figures {
            accuracy: accuracy.map(|(name, k, worth)| (name, self.estimate(per_query(k, worth)))).collect(),
            coverage: mean(coverage).unwrap_or_default(),
            popularity: mean((0..runs.len()).flat_map(shown).filter_map(|id| Some(self.standing.get(id)?.1)))
                .unwrap_or_default(),
            slices: lengths.into_iter().chain([cold]).collect(),
            main: self.estimate(ndcg.clone()),
            each: ndcg,
        }
    }

    /// `None` with fewer than two users, or no difference at all.
    pub fn compare(&self, one: &Figures, other: &Figures) -> Option<Comparison> {
        let gain = self.estimate(one.each.iter().zip(&other.each).map(|(a, b)| a - b).collect());
        let draws = self.owners.iter().collect::<FxHashSet<_>>().len() as f64;
        let t = f64::from(gain.mean.abs() / gain.standard_error());
        let chance = StudentsT::new(0.0, 1.0, draws - 1.0).ok().filter(|_| !t.is_nan())?;
        Some(Comparison { gain, p: 2.0 * chance.sf(t) })
    }

    fn estimate(&self, values: Vec<f32>) -> Estimate {
        let alone = Estimate { mean: mean(values.iter().copied()).unwrap_or_default(), margin: f32::NAN };
        Estimate::of(self.owners.iter().copied().zip(values).collect()).unwrap_or(alone)
    }
}

fn mean(values: impl Iterator<Item = f32>) -> Option<f32> {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + f64::from(value), count + 1.0));
    (count > 0.0).then(|| (sum / count) as f32)
}
