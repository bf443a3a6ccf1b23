//! Answers requests with the embedded models, and times each one.
//!
//! `cargo run --release --example ask -- MODEL` reads one JSON request a line: a `Scoring`, a list of
//! `Generation`s, or for an encoder a list of texts. benches/engine.py drives it.

use std::sync::Arc;
use std::time::Instant;

use reflectrec_llm::embedded::{Bert, Engine};
use reflectrec_llm::{Cache, Encoder, Generation, LanguageModel, Scoring, Silent};
use serde_json::json;

#[derive(serde::Deserialize)]
#[serde(untagged)]
enum Request {
    Write(Vec<Generation>),
    Embed(Vec<String>),
    Score(Scoring),
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let name = std::env::args().nth(1).ok_or("name a model")?;
    let (engine, bert) = (Engine::open(&name, Arc::new(Silent)), Bert::open(&name, Arc::new(Silent)));
    let (engine, bert) = (engine.map_err(|e| e.to_string()), bert.map(Arc::new).map_err(|e| e.to_string()));
    for line in std::io::stdin().lines() {
        let (request, folder) = (serde_json::from_str(&line?)?, tempfile::tempdir()?);
        let (start, engine) = (Instant::now(), engine.as_ref().map_err(String::clone));
        let (tokens, answers) = match request {
            Request::Write(asked) => (engine.clone()?.prompt_cost(&asked)?, json!(engine?.generate(&asked)?)),
            Request::Score(asked) => (engine.clone()?.scoring_cost(&asked)?, json!(engine?.score(&asked)?)),
            Request::Embed(texts) => {
                // As in a first training, every vector is also stored.
                let encoder = Encoder::new(bert.clone()?, Arc::new(Cache::open(folder.path())?));
                (0, json!(Vec::from_iter(encoder.encode(&texts, &Silent)?.into_iter().take(200))))
            }
        };
        let seconds = start.elapsed().as_secs_f64();
        println!("{}", json!({ "tokens": tokens, "seconds": seconds, "answers": answers }));
    }
    Ok(())
}
