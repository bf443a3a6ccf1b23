//! Prints the mean microseconds of a query, for the benchmarks.
//!
//!     cargo run --release --example latency -- MODEL QUERIES.jsonl

use std::time::Instant;

use anyhow::Context;
use reflectrec::{Model, Query, Result};

/// The command and the Python module use it too.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [model, queries] = arguments.first_chunk().context("give MODEL QUERIES.jsonl")?;
    let model = Model::load(model.as_ref())?;
    let queries: Vec<Query> =
        std::fs::read_to_string(queries)?.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    let start = Instant::now();
    queries.iter().try_for_each(|query| model.recommend(query).map(drop))?;
    println!("{}", 1e6 * start.elapsed().as_secs_f64() / queries.len() as f64);
    Ok(())
}
