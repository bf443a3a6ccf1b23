//! The model folder. docs/model-folder.md describes the format.
//!
//! `model.json` names a data folder beside it. A save writes a new data folder, then renames a new
//! `model.json` into place, so a crash at any moment leaves the old model or the new one whole.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use reflectrec_data::{Catalog, ReadOptions};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::owners::Key;
use super::tensors::Reader;
use super::{Model, Owners, Pipeline};
use crate::knowledge::Knowledge;
use crate::re2llm::{HintBase, Network};
use crate::signals::{Behaviour, Content, Words, layout};
use crate::{Error, Hint, HintFile, Report, Result};

const FORMAT: u32 = 1;
const MANIFEST: &str = "model.json";
const DRAFT: &str = ".model.json.new";
/// Writers hold it alone and readers together, so that no data folder goes while it is being read.
const LOCK: &str = ".lock";
const TURN: &str = ".update.lock";
const DATA_PREFIX: &str = "data-";
const DIGEST_DIGITS: usize = 16;
const CATALOG: &str = "catalog.json";
const SESSIONS: &str = "sessions.json";
const HINTS: &str = "hints.json";
const MEMORY: &str = "memory.json";
const KNOWLEDGE: &str = "knowledge.json";
const ARRAYS: &str = "arrays.safetensors";
const DATA_FILES: [&str; 6] = [CATALOG, SESSIONS, HINTS, MEMORY, KNOWLEDGE, ARRAYS];

pub(super) type Outcome<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Serialize, Deserialize)]
struct Manifest<P, R> {
    reflectrec_format: u32,
    data: String,
    llm: Option<String>,
    encoder: Option<String>,
    #[serde(default)]
    reading: ReadOptions,
    #[serde(default)]
    logs: BTreeMap<String, i64>,
    pipeline: P,
    report: R,
}

#[derive(Deserialize)]
struct Stamp {
    reflectrec_format: u32,
}

impl Model {
    /// Fails unless a model can be saved at `folder` without touching anything that is not a model.
    /// It lets a caller find out before it trains.
    pub fn check_destination(folder: &Path) -> Result<()> {
        check_destination(folder)
            .map_err(|cause| Error::Save { path: folder.to_owned(), cause: cause.to_string() })
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        let saved = check_destination(folder).and_then(|()| self.write(folder));
        saved.map_err(|cause| Error::Save { path: folder.to_owned(), cause: cause.to_string() })
    }

    /// Waits for other updates of the folder, and keeps them waiting while the result is held.
    /// Without it, of two updates at once the later save would lose the other's events.
    pub fn reserve(folder: &Path) -> Result<Option<File>> {
        let turn = || File::create(folder.join(TURN)).and_then(|file| file.lock().map(|()| file));
        let turn = folder.join(MANIFEST).is_file().then(turn).transpose();
        turn.map_err(|cause| Error::Save { path: folder.to_owned(), cause: cause.to_string() })
    }

    pub fn load(folder: &Path) -> Result<Self> {
        Self::open(folder, false)
    }

    /// Also checks every byte of the data against its digest.
    pub fn load_checked(folder: &Path) -> Result<Self> {
        Self::open(folder, true)
    }

    fn open(folder: &Path, checked: bool) -> Result<Self> {
        Self::read(folder, checked)
            .map_err(|cause| Error::Open { path: folder.to_owned(), cause: cause.to_string() })
    }

    /// The id that a model would have if it were loaded from the folder now.
    pub fn id_in(folder: &Path) -> Option<String> {
        Some(digest([fs::read(folder.join(MANIFEST)).ok()?]))
    }

    fn write(&self, folder: &Path) -> Outcome<()> {
        let files = [
            serde_json::to_vec(self.catalog())?,
            serde_json::to_vec(&self.owners.keys)?,
            serde_json::to_vec_pretty(self.hints())?,
            serde_json::to_vec_pretty(&self.pipeline.memory)?,
            serde_json::to_vec(&self.content.knowledge)?,
            self.arrays()?,
        ];
        let data = format!("{DATA_PREFIX}{}", digest(&files));
        let (llm, encoder) = (self.llm.clone(), self.encoder.clone());
        let manifest = Manifest {
            reflectrec_format: FORMAT,
            data,
            llm,
            encoder,
            reading: self.reading.clone(),
            logs: self.logs.clone(),
            pipeline: &self.pipeline,
            report: &self.report,
        };

        let data = folder.join(&manifest.data);
        fs::create_dir_all(folder)?;
        let lock = File::create(folder.join(LOCK))?;
        lock.lock()?;
        fs::create_dir_all(&data)?;
        for (name, bytes) in DATA_FILES.iter().zip(&files) {
            replace(folder, &data.join(name), bytes)?;
        }
        replace(folder, &folder.join(MANIFEST), &serde_json::to_vec_pretty(&manifest)?)?;
        self.write_hints(folder)?;
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            if is_data(&entry.file_name().to_string_lossy()) && entry.path() != data {
                fs::remove_dir_all(entry.path())?;
            }
        }
        Ok(())
    }

    /// The file is read again here, so that an edit made during training is kept.
    fn write_hints(&self, folder: &Path) -> Outcome<()> {
        let path = folder.join(HintFile::NAME);
        let Ok(text) = path.exists().then(|| fs::read_to_string(&path)).transpose() else { return Ok(()) };
        let verdicts = self.report.reflections.as_ref().map_or(&[][..], |tally| &tally.verdicts);
        let text = HintFile::rewrite(text.as_deref(), self.hints(), verdicts);
        text.map_or(Ok(()), |text| replace(folder, &path, text.as_bytes()))
    }

    fn read(folder: &Path, checked: bool) -> Outcome<Self> {
        // A copied or read-only folder may have no lock, and then has no writer either.
        let _lock = File::open(folder.join(LOCK)).inspect(|lock| drop(lock.lock_shared()));
        if !folder.join(MANIFEST).is_file() {
            return Err(format!("it has no {MANIFEST}. Make a model with `reflectrec train`").into());
        }
        let (path, manifest) = (folder.join(MANIFEST), read(&folder.join(MANIFEST))?);
        let format = parse::<Stamp>(&path, &manifest)?.reflectrec_format;
        if format != FORMAT {
            return Err(format!(
                "it has format {format}, and this release reads format {FORMAT}. Upgrade reflectrec"
            )
            .into());
        }
        let Manifest { data, llm, encoder, reading, logs, mut pipeline, report, .. } =
            parse::<Manifest<Pipeline, Report>>(&path, &manifest)?;
        pipeline.settings.check()?;
        ensure(is_data(&data), "the name of the data folder")?;
        let (name, data) = (data[DATA_PREFIX.len()..].to_owned(), folder.join(data));
        if checked {
            let files = DATA_FILES.iter().map(|name| read(&data.join(name))).collect::<Outcome<Vec<_>>>()?;
            ensure(digest(files) == name, "the digest of its data")?;
        }
        let (catalog, keys) =
            rayon::join(|| json::<Catalog>(&data.join(CATALOG)), || json::<Vec<Key>>(&data.join(SESSIONS)));
        let (catalog, keys) = (catalog?, keys?);
        let arrays = Reader::open(data.join(ARRAYS), catalog.len())
            .map_err(|cause| format!("{ARRAYS} is damaged: {cause}"))?;
        let log = arrays.log()?;
        ensure(keys.len() == log.sessions.len(), SESSIONS)?;

        let mut knowledge: Knowledge = json(&data.join(KNOWLEDGE))?;
        let (words, (vectors, counted)) = rayon::join(
            || Words::new(&catalog, &knowledge, &log),
            || rayon::join(|| arrays.vectors(), || arrays.counted()),
        );
        let vectors = vectors?;
        if let Some(affinity) = &mut knowledge.affinity {
            affinity.values = arrays.values("affinity")?;
            ensure(affinity.fits(catalog.len(), &vectors), KNOWLEDGE)?;
        }
        let content = Content::from_parts(catalog, vectors, words, knowledge, pipeline.trained_items);
        let learned = arrays.complete(counted?, &pipeline, &content.vectors)?;
        ensure(pipeline.ranker.as_ref().is_none_or(|ranker| ranker.fits(layout(&content))), "the ranker")?;
        read_lessons(&data, &arrays, &content, &mut pipeline)?;
        let (behaviour, owners) =
            rayon::join(|| Behaviour::new(log, &content, learned), || Owners::new(keys));
        let id = digest([manifest]);
        Ok(Self {
            llm,
            encoder,
            reading,
            logs,
            id,
            ..Self::new(content, behaviour, owners, pipeline, report)
        })
    }
}

fn read_lessons(data: &Path, arrays: &Reader, content: &Content, pipeline: &mut Pipeline) -> Outcome<()> {
    let (hints, width) = (json::<Vec<Hint>>(&data.join(HINTS))?, content.vectors.width);
    if !hints.is_empty() {
        let widths = HintBase::widths(width, hints.len(), &pipeline.settings.policy);
        let policy = Network::from_parts(widths, arrays.values("policy")?);
        ensure(policy.is_some(), HINTS)?;
        pipeline.hints = HintBase { hints, policy, curve: Vec::new() };
    }
    pipeline.memory = json(&data.join(MEMORY))?;
    ensure(pipeline.memory.descriptions.keys().all(|&item| (item as usize) < content.catalog.len()), MEMORY)?;
    let vectors = arrays.values::<f32>("memory.vectors")?;
    pipeline.memory.set_vectors(vectors.chunks(width.max(1)).map(<[f32]>::to_vec));
    Ok(())
}

fn check_destination(folder: &Path) -> Outcome<()> {
    let nearest = std::path::absolute(folder)?
        .ancestors()
        .find(|path| path.exists())
        .ok_or("no part of the path exists")?
        .to_owned();
    if !nearest.is_dir() {
        return Err(format!("{} is a file, and a model is a folder", nearest.display()).into());
    }
    tempfile::tempfile_in(&nearest)?;
    if !folder.exists() || json::<Stamp>(&folder.join(MANIFEST)).is_ok() {
        return Ok(());
    }
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if !is_data(&name) && ![LOCK, DRAFT, HintFile::NAME].contains(&name.as_str()) {
            return Err(
                format!("it holds {name} and is not a model folder. Name a new or empty folder").into()
            );
        }
    }
    Ok(())
}

fn digest(files: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    format!("{:x}", files.into_iter().fold(Sha256::new(), Sha256::chain_update).finalize())[..DIGEST_DIGITS]
        .to_owned()
}

fn is_data(name: &str) -> bool {
    name.strip_prefix(DATA_PREFIX)
        .is_some_and(|digest| digest.len() == DIGEST_DIGITS && digest.bytes().all(|b| b.is_ascii_hexdigit()))
}

/// Puts `bytes` at `path` in one step, durably.
fn replace(folder: &Path, path: &Path, bytes: &[u8]) -> Outcome<()> {
    let mut draft = File::create(folder.join(DRAFT))?;
    draft.write_all(bytes)?;
    draft.sync_all()?;
    fs::rename(folder.join(DRAFT), path)?;
    #[cfg(unix)]
    File::open(path.parent().unwrap_or(folder))?.sync_all()?;
    Ok(())
}

pub(super) fn ensure(fits: bool, what: &str) -> Outcome<()> {
    if fits { Ok(()) } else { Err(format!("it is damaged: {what} does not fit the rest").into()) }
}

fn read(path: &Path) -> Outcome<Vec<u8>> {
    Ok(fs::read(path).map_err(|cause| format!("{}: {cause}", path.display()))?)
}

fn json<T: DeserializeOwned>(path: &Path) -> Outcome<T> {
    parse(path, &read(path)?)
}

fn parse<T: DeserializeOwned>(path: &Path, bytes: &[u8]) -> Outcome<T> {
    Ok(serde_json::from_slice(bytes).map_err(|cause| format!("{} is damaged: {cause}", path.display()))?)
}
