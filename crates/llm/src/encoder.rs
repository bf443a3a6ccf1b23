//! Texts to unit vectors, each computed once.

use std::sync::Arc;

use crate::cache::{Key, key};
use crate::{Cache, Progress, Result, Unit};

/// Small enough that an interrupted run loses little.
const BATCH: usize = 512;

pub trait TextEncoder: Send + Sync {
    /// Names everything about the model that affects its vectors.
    fn id(&self) -> &str;

    /// One vector of length 1 for each text.
    fn encode(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>>;
}

/// A text encoder behind the cache.
pub struct Encoder {
    model: Arc<dyn TextEncoder>,
    cache: Arc<Cache>,
}

impl Encoder {
    pub fn new(model: Arc<dyn TextEncoder>, cache: Arc<Cache>) -> Self {
        Self { model, cache }
    }

    pub fn encode(&self, texts: &[String], progress: &dyn Progress) -> Result<Vec<Vec<f32>>> {
        progress.begin("Embedding", texts.len() as u64, Unit::Count("texts"));
        let mut vectors = Vec::with_capacity(texts.len());
        for batch in texts.chunks(BATCH) {
            let keys: Vec<Key> = batch.iter().map(|text| key(&("encode", self.model.id(), text))).collect();
            let stored = self.cache.get_or_compute(&keys, |missing| {
                let texts: Vec<&str> = missing.iter().map(|&n| batch[n].as_str()).collect();
                Ok(self
                    .model
                    .encode(&texts)?
                    .iter()
                    .map(|vector| bytemuck::cast_slice(vector).to_vec())
                    .collect())
            })?;
            vectors.extend(stored.iter().map(|bytes| bytemuck::pod_collect_to_vec(bytes)));
            progress.reach(vectors.len() as u64);
        }
        Ok(vectors)
    }
}
