//! Opens the LLM and the encoder that the flags name, behind one cache.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use reflectrec_llm::embedded::{Bert, Engine};
use reflectrec_llm::{Cache, Encoder, Llm};

use crate::bars::Bars;

pub struct Models {
    pub bars: Arc<Bars>,
    cache_dir: Option<PathBuf>,
    /// Opened on first use: fast mode needs none.
    cache: OnceCell<Arc<Cache>>,
}

/// A model's name as it can be opened again from any folder, or `None` for `none`.
pub fn locate(name: &str) -> Result<Option<String>> {
    Ok(match name {
        "none" => None,
        _ if Path::new(name).is_dir() => Some(std::path::absolute(name)?.display().to_string()),
        _ => Some(name.to_owned()),
    })
}

impl Models {
    pub fn new(cache_dir: Option<PathBuf>) -> Self {
        Self { bars: Arc::default(), cache_dir, cache: OnceCell::new() }
    }

    pub fn llm(&self, name: &str, max_tokens: Option<u64>) -> Result<Llm> {
        Ok(Llm::new(Arc::new(Engine::open(name, self.bars.clone())?), self.cache()?, max_tokens))
    }

    pub fn encoder(&self, name: &str) -> Result<Encoder> {
        Ok(Encoder::new(Arc::new(Bert::open(name, self.bars.clone())?), self.cache()?))
    }

    fn cache(&self) -> Result<Arc<Cache>> {
        if let Some(cache) = self.cache.get() {
            return Ok(cache.clone());
        }
        let dir = self.cache_dir.clone().or_else(|| Some(dirs::cache_dir()?.join("reflectrec")));
        let cache = Cache::open(&dir.context("this user has no cache folder; name one with --cache-dir")?)?;
        Ok(self.cache.get_or_init(|| Arc::new(cache)).clone())
    }
}
