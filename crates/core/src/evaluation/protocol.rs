//! Which events train, and which are predicted.

use rand::seq::index::sample;
use reflectrec_data::{Dataset, ItemId, Session};
use rustc_hash::FxHashSet;

use super::Test;
use crate::{Error, Query, Result, seeds};

const TEST_SHARE: f64 = 0.2;
const RATIO_TRAINING_SHARE: f64 = 0.7;

#[derive(Clone, Debug)]
pub enum Split {
    /// The latest fifth of the events are targets, each after its session so far.
    Time,
    /// Each user's last event is a target.
    LeaveLastOut,
    /// Sessions in order, 7:1:2. The last event of each in the last part is a target.
    Ratio,
    /// The whole log trains.
    Given(Vec<Test>),
}

#[derive(Clone, Debug, Default)]
pub struct Protocol {
    /// Unset, by time where there are times.
    pub split: Option<Split>,
    /// Trains on so many sessions, drawn at random.
    pub few_shot: Option<usize>,
    /// Ranks each target among so many items in all, in place of the catalogue.
    pub candidates: Option<usize>,
    /// A sample of so many queries, or the first of given ones.
    pub limit: Option<usize>,
    pub seed: u64,
}

impl Protocol {
    /// As [`Self::apply`], for queries to tune on. No test event is among them, or left in the dataset.
    pub fn validation(mut self, dataset: &mut Dataset) -> Result<(Vec<Test>, String)> {
        if let Some(Split::Ratio) = self.split {
            let count = dataset.sessions.len();
            dataset
                .sessions
                .truncate((0..count).take_while(|&n| (n as f64 / count as f64) < 1.0 - TEST_SHARE).count());
            return self.cut(dataset, [RATIO_TRAINING_SHARE / (1.0 - TEST_SHARE); 2]);
        }
        Self { few_shot: None, ..self.clone() }.apply(dataset)?;
        if let Some(Split::Given(tests)) = &self.split {
            let listed = tests.first().and_then(|test| test.query.candidates.as_ref()).map(Vec::len);
            (self.split, self.candidates) = (None, self.candidates.or(listed));
        }
        self.apply(dataset)
    }

    /// Takes the test events out of the dataset. Returns the tests, and what was done in words.
    pub fn apply(self, dataset: &mut Dataset) -> Result<(Vec<Test>, String)> {
        self.cut(dataset, [RATIO_TRAINING_SHARE, 1.0 - TEST_SHARE])
    }

    /// Under a split by ratio, training ends at the first share of the sessions, and tests start at the second.
    fn cut(self, dataset: &mut Dataset, shares: [f64; 2]) -> Result<(Vec<Test>, String)> {
        let (timed, limit) = (
            dataset.sessions.iter().any(|session| !session.times.is_empty()),
            self.limit.unwrap_or(usize::MAX),
        );
        let (mut rng, whole) = (seeds::stream(self.seed, "protocol"), std::mem::take(&mut dataset.sessions));
        let (sessions, mut given) = (&whole[..], Vec::new());
        let last = |n: usize| sessions[n].items.len() - 1;
        // How many events of each session train, and the positions of its targets.
        let (name, cuts): (_, Vec<(usize, std::ops::Range<usize>)>) =
            match self.split.unwrap_or(if timed { Split::Time } else { Split::LeaveLastOut }) {
                Split::Time if !timed => {
                    return Err(Error::Settings("a split in time needs a time column".to_owned()));
                }
                Split::Time => {
                    let mut times: Vec<i64> =
                        sessions.iter().flat_map(|session| &session.times).copied().collect();
                    let at = (times.len() as f64 * (1.0 - TEST_SHARE)) as usize;
                    let present = *times.select_nth_unstable(at).1;
                    let past = |session: &Session| session.times.partition_point(|&time| time < present);
                    (
                        "Split in time",
                        sessions
                            .iter()
                            .map(|session| (past(session), past(session).max(1)..session.items.len()))
                            .collect(),
                    )
                }
                Split::LeaveLastOut => {
                    let mut later = FxHashSet::default();
                    let mut cut =
                        |n: usize| match sessions[n].user.as_ref().is_none_or(|user| later.insert(user))
                            && last(n) > 0
                        {
                            true => (last(n), last(n)..last(n) + 1),
                            false => (last(n) + 1, 0..0),
                        };
                    let backwards: Vec<_> = (0..sessions.len()).rev().map(&mut cut).collect();
                    ("Last event left out", backwards.into_iter().rev().collect())
                }
                Split::Ratio => {
                    let cut = |n: usize| match n as f64 / sessions.len() as f64 {
                        share if share < shares[0] => (last(n) + 1, 0..0),
                        share if share < shares[1] => (0, 0..0),
                        _ => (0, last(n).max(1)..last(n) + 1),
                    };
                    ("Sessions split 7:1:2", (0..sessions.len()).map(cut).collect())
                }
                Split::Given(tests) => {
                    given.extend(tests.into_iter().take(limit));
                    ("Given queries", (0..sessions.len()).map(|n| (last(n) + 1, 0..0)).collect())
                }
            };

        let targets: Vec<(usize, usize)> =
            cuts.iter().enumerate().flat_map(|(n, cut)| cut.1.clone().map(move |at| (n, at))).collect();
        let id = |item: &ItemId| dataset.catalog.item(*item).id.clone();
        let test = |(n, at): (usize, usize)| {
            let Session { user, items, .. } = &sessions[n];
            Test {
                query: Query { user: user.clone(), ..Query::after(items[..at].iter().map(id)) },
                target: id(&items[at]),
            }
        };
        let mut tests = given;
        tests.extend(
            sample(&mut rng, targets.len(), limit.min(targets.len())).into_iter().map(|n| test(targets[n])),
        );
        for (Test { query, target }, count) in tests.iter_mut().zip(self.candidates.into_iter().cycle()) {
            let (seen, size): (FxHashSet<&String>, _) =
                (query.items.iter().flatten().chain([&*target]).collect(), dataset.catalog.len());
            let drawn = sample(&mut rng, size, size.min(count.saturating_add(seen.len())))
                .into_iter()
                .map(|n| id(&ItemId(n as u32)));
            query.candidates = Some(
                drawn
                    .filter(|id| !seen.contains(id))
                    .take(count.saturating_sub(1))
                    .chain([target.clone()])
                    .collect(),
            );
        }

        let kept =
            whole.into_iter().zip(cuts).filter(|pair| pair.1.0 > 0).map(|(mut session, (length, _))| {
                session.items.truncate(length);
                session.times.truncate(length);
                session.weights.truncate(length);
                session
            });
        dataset.sessions = kept.collect();
        dataset.sessions.sort_by_key(|session| session.times.last().copied());
        if let Some(count) = self.few_shot {
            dataset.sessions.retain(|session| session.items.len() > 1);
            let drawn: FxHashSet<usize> =
                sample(&mut rng, dataset.sessions.len(), count.min(dataset.sessions.len()))
                    .into_iter()
                    .collect();
            let mut positions = 0..;
            dataset.sessions.retain(|_| positions.next().is_some_and(|n| drawn.contains(&n)));
        }
        if tests.is_empty() || dataset.sessions.is_empty() {
            return Err(Error::Settings(
                "the split leaves nothing to test or nothing to train on".to_owned(),
            ));
        }
        let among = match self.candidates {
            Some(count) => format!("among {count} sampled candidates"),
            None if tests.iter().any(|test| test.query.candidates.is_some()) => {
                "among their own candidates".to_owned()
            }
            None => "among the whole catalogue".to_owned(),
        };
        let about = format!(
            "{name}: {} training sessions, and {} queries ranked {among}",
            dataset.sessions.len(),
            tests.len()
        );
        Ok((tests, about))
    }
}
