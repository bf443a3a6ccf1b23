//! A text encoder behind `/embeddings`.

use std::sync::{Arc, OnceLock};

use serde::Deserialize;
use serde_json::json;

use super::Server;
use super::fault::Fault;
use crate::meter::Meter;
use crate::{Result, TextEncoder, Tokens, normalize};

const BATCH: usize = 64;
/// It fits the smallest common window, of 512 tokens.
const TEXT_BYTES: usize = 1200;

pub struct Embeddings {
    server: Arc<Server>,
    id: String,
    meter: Meter,
    width: OnceLock<usize>,
}

#[derive(Deserialize)]
struct Row {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

fn clip(text: &str) -> &str {
    &text[..text.floor_char_boundary(TEXT_BYTES)]
}

impl Embeddings {
    pub fn new(server: Arc<Server>) -> Self {
        Self { id: server.id(), meter: server.meter(None), server, width: OnceLock::new() }
    }
}

impl TextEncoder for Embeddings {
    fn id(&self) -> &str {
        &self.id
    }

    fn batching(&self) -> (usize, usize) {
        (BATCH, self.server.settings.concurrency)
    }

    /// At a token a byte, which is more than any server bills and leaves room for lost calls.
    fn charge(&self, texts: &[String]) -> Result<()> {
        self.meter.reserve(1, Tokens::read(texts.iter().map(|text| clip(text).len() as u64).sum()))
    }

    fn encode(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        let body = json!({"input": Vec::from_iter(texts.iter().map(|text| clip(text)))});
        self.server.call(|| {
            let reply = self.server.post("embeddings", body.clone())?.0;
            let mut rows = Vec::<Row>::deserialize(&reply["data"]).unwrap_or_default();
            let sound = |Row { embedding, .. }: &Row| {
                !embedding.is_empty()
                    && embedding.iter().all(|value| value.is_finite())
                    && embedding.len() == *self.width.get_or_init(|| embedding.len())
            };
            if rows.len() != texts.len() || !rows.iter().all(sound) {
                return Err(Fault::garbled("a vector for each text"));
            }
            rows.sort_by_key(|row| row.index);
            rows.iter_mut().for_each(|row| normalize(&mut row.embedding));
            Ok(rows.into_iter().map(|row| row.embedding).collect())
        })
    }
}
