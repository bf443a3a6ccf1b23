//! Texts to unit vectors, each computed once.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::cache::{Key, key};
use crate::threads::fan_out;
use crate::{Cache, Error, Progress, Result, Unit};

/// Small enough that an interrupted run loses little.
const BATCH: usize = 512;

pub trait TextEncoder: Send + Sync {
    /// Names everything about the model that affects its vectors.
    fn id(&self) -> &str;

    /// One vector of length 1 for each text.
    fn encode(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>>;

    /// The most texts in a call, and the most calls at once.
    fn batching(&self) -> (usize, usize) {
        (BATCH, 1)
    }

    /// Counts texts against a budget, whether or not they are cached.
    fn charge(&self, _texts: &[String]) -> Result<()> {
        Ok(())
    }
}

/// A text encoder behind the cache.
#[derive(Clone)]
pub struct Encoder {
    model: Arc<dyn TextEncoder>,
    cache: Arc<Cache>,
}

impl Encoder {
    pub fn new(model: Arc<dyn TextEncoder>, cache: Arc<Cache>) -> Self {
        Self { model, cache }
    }

    /// How many calls so many new texts take.
    pub fn calls(&self, texts: usize) -> u64 {
        texts.div_ceil(self.model.batching().0) as u64
    }

    pub fn encode(&self, texts: &[String], progress: &dyn Progress) -> Result<Vec<Vec<f32>>> {
        progress.begin("Embedding", texts.len() as u64, Unit::Count("texts"));
        self.model.charge(texts)?;
        let ((size, threads), done) = (self.model.batching(), AtomicU64::new(0));
        let batches = fan_out(threads, texts.chunks(size).collect(), |batch| {
            let keys: Vec<Key> = batch.iter().map(|text| key(&("encode", self.model.id(), text))).collect();
            let stored = self.cache.get_or_compute(&keys, |missing| {
                let vectors =
                    self.model.encode(&Vec::from_iter(missing.iter().map(|&n| batch[n].as_str())))?;
                Ok(vectors.iter().map(|vector| bytemuck::cast_slice(vector).to_vec()).collect())
            })?;
            progress.reach(done.fetch_add(batch.len() as u64, Relaxed) + batch.len() as u64);
            Ok(Vec::from_iter(stored.iter().map(|bytes| bytemuck::pod_collect_to_vec(bytes))))
        });
        let vectors: Vec<Vec<f32>> =
            batches.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        if vectors.iter().any(|vector| vector.len() != vectors[0].len()) {
            let cause =
                "it gave vectors of another width before; empty the cache with `reflectrec cache clear`";
            return Err(Error::Model { name: self.model.id().to_owned(), cause: cause.to_owned() });
        }
        Ok(vectors)
    }
}
