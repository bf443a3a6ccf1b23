//! Plugs in a new method, a Markov chain, and evaluates it against the built-in ones.
//!
//!     cargo run --release --example own_method -- events.csv

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use reflectrec::{Bench, Dataset, Method, Protocol, Query, Result, Trainer};

/// Learns how often each item follows each other, and answers with the followers of a history's last.
fn markov(training: &Dataset) -> impl Fn(&Query) -> Vec<String> + use<> {
    let mut followers = HashMap::<String, BTreeMap<String, usize>>::new();
    for pair in training.sessions.iter().flat_map(|session| session.items.windows(2)) {
        let [before, after] = [pair[0], pair[1]].map(|item| training.catalog.item(item).id.clone());
        *followers.entry(before).or_default().entry(after).or_default() += 1;
    }
    move |query| {
        let history = query.items.as_deref().unwrap_or_default();
        let mut counts =
            Vec::from_iter(history.last().and_then(|last| followers.get(last)).into_iter().flatten());
        counts.sort_by_key(|pair| Reverse(pair.1));
        counts.into_iter().map(|pair| pair.0.clone()).filter(|id| !history.contains(id)).collect()
    }
}

fn main() -> Result<()> {
    let events = Vec::from_iter(std::env::args().skip(1));
    anyhow::ensure!(!events.is_empty(), "give one or more event files");
    let bench = Bench::new(Dataset::read(&events, &[""; 0])?, Protocol::default(), &[10], false)?;
    let mut rows = vec![bench.measure("markov", markov)?];
    for method in [Method::Sknn, Method::Fpmc, Method::Popular] {
        rows.push(Trainer::new().measure(method, &bench)?);
    }
    print!("{}", bench.compare(rows));
    Ok(())
}
