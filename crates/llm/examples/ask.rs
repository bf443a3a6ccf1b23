//! Answers requests with the embedded engine, past the cache, and times each one.
//!
//! `cargo run --release --example ask -- MODEL` reads one JSON request a line: a `Scoring`, or a list
//! of `Generation`s. benches/engine.py drives it.

use std::sync::Arc;
use std::time::Instant;

use reflectrec_llm::embedded::Engine;
use reflectrec_llm::{Generation, LanguageModel, Scoring, Silent};
use serde_json::json;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let name = std::env::args().nth(1).ok_or("name a model")?;
    let engine = Engine::open(&name, Arc::new(Silent))?;
    for line in std::io::stdin().lines() {
        let line = line?;
        let start = Instant::now();
        let (tokens, answers) = if line.starts_with('[') {
            let requests: Vec<Generation> = serde_json::from_str(&line)?;
            (engine.prompt_cost(&requests)?, json!(engine.generate(&requests)?))
        } else {
            let request: Scoring = serde_json::from_str(&line)?;
            (engine.scoring_cost(&request)?, json!(engine.score(&request)?))
        };
        println!(
            "{}",
            json!({ "tokens": tokens, "seconds": start.elapsed().as_secs_f64(), "answers": answers })
        );
    }
    Ok(())
}
