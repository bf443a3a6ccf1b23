//! Finds a model's files, in a folder or through the standard Hugging Face cache.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClient, HFError};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Processor;
use crate::{Error, Progress, Result, Unit};

const SHARD_INDEX: &str = "model.safetensors.index.json";

#[derive(Clone)]
pub(super) struct ModelFiles {
    name: String,
    progress: Arc<dyn Progress>,
}

impl ModelFiles {
    pub fn new(name: &str, progress: Arc<dyn Progress>) -> Self {
        Self { name: name.to_owned(), progress }
    }

    pub fn fault(&self, cause: impl Display) -> Error {
        Error::Model { name: self.name.clone(), cause: cause.to_string() }
    }

    pub fn get(&self, file: &str) -> Result<PathBuf> {
        self.find(file)?.ok_or_else(|| match file {
            "config.json" if !Path::new(&self.name).is_dir() => self.unknown(),
            _ => self.fault(format!("it has no {file}")),
        })
    }

    pub fn read(&self, path: &Path) -> Result<String> {
        std::fs::read_to_string(path).map_err(|e| self.fault(format!("{}: {e}", path.display())))
    }

    pub fn json<T: DeserializeOwned>(&self, file: &str) -> Result<T> {
        serde_json::from_str(&self.read(&self.get(file)?)?).map_err(|e| self.fault(format!("{file}: {e}")))
    }

    /// config.json, if its `model_type` is one of `families`.
    pub fn config<T: DeserializeOwned>(&self, families: &[&str]) -> Result<T> {
        let config: serde_json::Value = self.json("config.json")?;
        let family = config["model_type"].as_str().unwrap_or("unknown");
        if !families.contains(&family) {
            return Err(
                self.fault(format!("its type is {family}, and this job takes {}", families.join(", ")))
            );
        }
        serde_json::from_value(config).map_err(|e| self.fault(format!("config.json: {e}")))
    }

    pub fn tokenizer(&self) -> Result<tokenizers::Tokenizer> {
        let mut tokenizer = tokenizers::Tokenizer::from_file(self.get("tokenizer.json")?)
            .map_err(|e| self.fault(format!("tokenizer.json: {e}")))?;
        tokenizer.with_padding(None).with_truncation(None).map_err(|e| self.fault(e))?;
        Ok(tokenizer)
    }

    pub fn weights(&self) -> Result<Vec<PathBuf>> {
        #[derive(Deserialize)]
        struct Index {
            weight_map: BTreeMap<String, String>,
        }
        if let Some(path) = self.find("model.safetensors")? {
            return Ok(vec![path]);
        }
        self.find(SHARD_INDEX)?.ok_or_else(|| self.fault("it has no safetensors weights"))?;
        let shards: BTreeSet<String> = self.json::<Index>(SHARD_INDEX)?.weight_map.into_values().collect();
        shards.iter().map(|shard| self.get(shard)).collect()
    }

    /// Changes whenever one of the files does, without reading gigabytes.
    pub fn fingerprint(&self, weights: &[PathBuf], processor: &Processor) -> Result<String> {
        let mut stamps = Vec::new();
        for path in [self.get("config.json")?, self.get("tokenizer.json")?].iter().chain(weights) {
            let stamp = std::fs::metadata(path).and_then(|file| Ok((file.len(), file.modified()?)));
            stamps.push(stamp.map_err(|e| self.fault(e))?);
        }
        Ok(format!("{} {} {stamps:?}", processor.arithmetic(), self.name))
    }

    /// The local path of `file`, or `None` where the model has no such file.
    pub fn find(&self, file: &str) -> Result<Option<PathBuf>> {
        let folder = Path::new(&self.name);
        if folder.is_dir() {
            return Ok(Some(folder.join(file)).filter(|path| path.is_file()));
        }
        let (owner, repo) = hf_hub::split_id(&self.name);
        let plain = |part: &str| {
            !part.starts_with('.') && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        if self.name.starts_with('/') || repo.is_empty() || !plain(owner) || !plain(repo) {
            return Err(self.unknown());
        }
        let client =
            HFClient::builder().retry_max_attempts(3).build_sync().map_err(|e| self.unreachable(&e))?;
        let repo = client.model(owner, repo);
        // The cache comes first, so a model that was fetched once needs no network and never drifts.
        let mut found = repo.download_file().filename(file).local_files_only(true).send();
        if matches!(found, Err(HFError::LocalEntryNotFound { .. })) {
            if std::env::var("HF_HUB_OFFLINE").is_ok_and(|flag| flag != "0" && !flag.is_empty()) {
                let cause = format!("HF_HUB_OFFLINE is set and {file} is not in the cache");
                return Err(Error::Download { name: self.name.clone(), cause });
            }
            let bar =
                Bar { label: format!("Downloading {} {file}", self.name), progress: self.progress.clone() };
            found = repo.download_file().filename(file).progress(bar).send();
        }
        match found {
            Ok(path) => Ok(Some(path)),
            Err(HFError::EntryNotFound { .. }) => Ok(None),
            Err(HFError::RepoNotFound { .. } | HFError::AuthRequired { .. } | HFError::Forbidden { .. }) => {
                Err(self.unknown())
            }
            Err(error) => Err(self.unreachable(&error)),
        }
    }

    fn unknown(&self) -> Error {
        Error::UnknownModel { name: self.name.clone() }
    }

    fn unreachable(&self, error: &dyn std::error::Error) -> Error {
        let root = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
        Error::Download { name: self.name.clone(), cause: root.to_string() }
    }
}

struct Bar {
    label: String,
    progress: Arc<dyn Progress>,
}

impl ProgressHandler for Bar {
    fn on_progress(&self, event: &ProgressEvent) {
        match event {
            ProgressEvent::Download(DownloadEvent::Start { total_bytes, .. }) => {
                self.progress.begin(&self.label, *total_bytes, Unit::Bytes);
            }
            ProgressEvent::Download(DownloadEvent::Progress { files }) => {
                self.progress.reach(files.iter().map(|file| file.bytes_completed).sum());
            }
            ProgressEvent::Download(DownloadEvent::AggregateProgress { bytes_completed, .. }) => {
                self.progress.reach(*bytes_completed);
            }
            _ => {}
        }
    }
}
