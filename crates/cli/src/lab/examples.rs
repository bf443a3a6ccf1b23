//! Case studies: the queries on which the first method differs most from the second, for better and for worse.

use serde::Serialize;

use super::{Bench, Row};

const SHOWN_HISTORY: usize = 5;
const SHOWN_PICKS: usize = 3;

#[derive(Serialize)]
pub struct Example {
    pub heading: String,
    /// Titles, oldest first.
    pub history: Vec<String>,
    pub target: String,
    pub answers: Vec<Outcome>,
}

#[derive(Serialize)]
pub struct Outcome {
    pub method: String,
    /// The target's, from 1.
    pub place: Option<usize>,
    pub hint: Option<String>,
    pub picks: Vec<String>,
}

pub fn examples(bench: &Bench, rows: &[Row]) -> Vec<Example> {
    let [first, second, ..] = rows else { return Vec::new() };
    let gain = |n: usize| first.figures.each[n] - second.figures.each[n];
    let mut order = Vec::from_iter(0..bench.tests.len());
    order.sort_by(|&a, &b| gain(b).total_cmp(&gain(a)));
    let wins = order.iter().take(2).filter(|&&n| gain(n) > 0.0).map(|&n| (n, "gains"));
    let loss = order.last().filter(|&&n| gain(n) < 0.0).map(|&n| (n, "loses"));

    let catalog = &bench.training.catalog;
    let title = |id: &String| catalog.find(id).map_or(id.as_str(), |item| catalog.name(item)).to_owned();
    let example = |(n, verb): (usize, &str)| {
        let (test, history) = (&bench.tests[n], bench.tests[n].query.items.as_deref().unwrap_or_default());
        let outcome = |row: &Row| Outcome {
            method: row.method.clone(),
            place: row.first.rankings[n].iter().position(|id| *id == test.target).map(|place| place + 1),
            hint: row.first.chosen.get(n).cloned().flatten(),
            picks: row.first.rankings[n].iter().take(SHOWN_PICKS).map(title).collect(),
        };
        Example {
            heading: format!("Where “{}” {verb} most against “{}”", first.method, second.method),
            history: history[history.len().saturating_sub(SHOWN_HISTORY)..].iter().map(title).collect(),
            target: title(&test.target),
            answers: rows.iter().map(outcome).collect(),
        }
    };
    wins.chain(loss).map(example).collect()
}
