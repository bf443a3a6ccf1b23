//! The durable cache of LLM answers and text vectors: one SQLite file, shared between processes.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, TransactionBehavior};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::subject::{subject, subjects};
use crate::threads::lock;
use crate::{Error, Result};

const FORMAT: i32 = 1;
const FILE: &str = "cache.sqlite";

/// A digest of everything that affects an answer. Prompts themselves are not stored.
pub(crate) type Key = [u8; 32];

pub(crate) fn key(parts: &impl Serialize) -> Key {
    Sha256::digest(serde_json::to_vec(parts).expect("requests hold only strings and numbers")).into()
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Contents {
    pub path: PathBuf,
    pub bytes: u64,
    /// Answers and text vectors.
    pub entries: u64,
    /// Of those, the answers that an LLM server gave.
    pub paid: u64,
}

pub struct Cache {
    path: PathBuf,
    connection: Mutex<Connection>,
}

impl Cache {
    /// Opens the cache in `dir`, creating both if need be.
    pub fn open(dir: &Path) -> Result<Self> {
        let path = dir.join(FILE);
        std::fs::create_dir_all(dir).map_err(|e| failure(&path, e))?;
        let connection = Connection::open(&path).map_err(|e| failure(&path, e))?;
        Self::prepare(path, connection)
    }

    pub fn exists(dir: &Path) -> bool {
        dir.join(FILE).exists()
    }

    /// A cache that ends with the process.
    pub fn in_memory() -> Result<Self> {
        let path = PathBuf::from(":memory:");
        let connection = Connection::open_in_memory().map_err(|e| failure(&path, e))?;
        Self::prepare(path, connection)
    }

    fn prepare(path: PathBuf, connection: Connection) -> Result<Self> {
        let set_up = || {
            connection.busy_timeout(Duration::from_secs(60))?;
            let format: i32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
            if format <= FORMAT {
                connection.execute_batch(
                    "CREATE TABLE IF NOT EXISTS answers (key BLOB PRIMARY KEY, value BLOB NOT NULL);
                     CREATE TABLE IF NOT EXISTS sends (key BLOB PRIMARY KEY, count INTEGER NOT NULL) WITHOUT ROWID;
                     CREATE TABLE IF NOT EXISTS subjects (subject BLOB, key BLOB, PRIMARY KEY (subject, key)) WITHOUT ROWID;
                     PRAGMA secure_delete = ON;",
                )?;
            }
            if format == 0 {
                connection.pragma_update(None, "user_version", FORMAT)?;
            }
            // Two processes that switch at once can refuse each other. Either journal is correct.
            connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;").ok();
            Ok::<_, rusqlite::Error>(format)
        };
        let format = set_up().map_err(|e| failure(&path, e))?;
        if format > FORMAT {
            return Err(failure(&path, format!("a later release wrote it (format {format})")));
        }
        Ok(Self { path, connection: Mutex::new(connection) })
    }

    pub fn contents(&self) -> Result<Contents> {
        let sql = "SELECT (SELECT page_count * page_size FROM pragma_page_count, pragma_page_size),
                          (SELECT count(*) FROM answers), (SELECT count(*) FROM sends JOIN answers USING (key))";
        let counts: (i64, i64, i64) = self.with(|file| file.query_row(sql, [], |row| row.try_into()))?;
        let [bytes, entries, paid] = <[i64; 3]>::from(counts).map(i64::unsigned_abs);
        Ok(Contents { path: self.path.clone(), bytes, entries, paid })
    }

    /// Empties the file in place, so that other processes can go on using it.
    pub fn clear(&self) -> Result<()> {
        self.with(|file| {
            file.execute_batch(
                "DELETE FROM answers; DELETE FROM sends; DELETE FROM subjects; VACUUM; PRAGMA wal_checkpoint(TRUNCATE);",
            )
        })
    }

    /// Removes the answers to all prompts about a user, and returns how many there were.
    pub fn forget_user(&self, user: &str) -> Result<usize> {
        self.with(|file| {
            let (batch, subject) =
                (file.transaction_with_behavior(TransactionBehavior::Immediate)?, [subject(user)]);
            let removed = batch.execute(
                "DELETE FROM answers WHERE key IN (SELECT key FROM subjects WHERE subject = ?1)",
                subject,
            )?;
            batch.execute("DELETE FROM subjects WHERE subject = ?1", subject)?;
            batch.commit()?;
            file.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").map(|()| removed)
        })
    }

    fn note_subjects(&self, keys: &[Key]) -> Result<()> {
        subjects().iter().try_for_each(|subject| {
            self.with(|file| {
                let (batch, insert) = (
                    file.transaction_with_behavior(TransactionBehavior::Immediate)?,
                    "INSERT OR IGNORE INTO subjects VALUES (?1, ?2)",
                );
                keys.iter()
                    .try_for_each(|key| batch.prepare_cached(insert)?.execute([subject, key]).map(drop))?;
                batch.commit()
            })
        })
    }

    /// The value of each key. `compute` gets the positions of the keys that are not stored yet.
    pub(crate) fn get_or_compute(
        &self,
        keys: &[Key],
        compute: impl FnOnce(&[usize]) -> Result<Vec<Vec<u8>>>,
    ) -> Result<Vec<Vec<u8>>> {
        self.note_subjects(keys)?;
        let mut values: Vec<Option<Vec<u8>>> = self.with(|file| {
            let snapshot = file.transaction()?;
            keys.iter().map(|key| stored(&snapshot, key).optional()).collect()
        })?;
        let missing: Vec<usize> = (0..keys.len()).filter(|&n| values[n].is_none()).collect();
        if !missing.is_empty() {
            let fresh = compute(&missing)?;
            assert_eq!(fresh.len(), missing.len(), "a model answers each request once");
            self.with(|file| {
                let batch = file.transaction_with_behavior(TransactionBehavior::Immediate)?;
                for (n, value) in missing.into_iter().zip(fresh) {
                    let insert = "INSERT OR IGNORE INTO answers VALUES (?1, ?2)";
                    let first = batch.prepare_cached(insert)?.execute((&keys[n], &value))? == 1;
                    // A server may have told another process otherwise. Later runs will see that, so this one must.
                    values[n] = Some(if first { value } else { stored(&batch, &keys[n])? });
                }
                batch.commit()
            })?;
        }
        Ok(values.into_iter().flatten().collect())
    }

    /// The same for values that are kept as JSON.
    pub(crate) fn answers<T: Serialize + DeserializeOwned>(
        &self,
        keys: &[Key],
        ask: impl FnOnce(&[usize]) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let failure = |cause| failure(&self.path, cause);
        let values = self.get_or_compute(keys, |missing| {
            ask(missing)?.iter().map(|answer| serde_json::to_vec(answer).map_err(failure)).collect()
        })?;
        values.iter().map(|value| serde_json::from_slice(value).map_err(failure)).collect()
    }

    pub(crate) fn forget<'a>(&self, mut keys: impl Iterator<Item = &'a Key>) -> Result<()> {
        self.with(|file| {
            keys.try_for_each(|key| file.execute("DELETE FROM answers WHERE key = ?1", [key]).map(drop))
        })
    }

    /// How often a request was sent to a server that may have charged for it.
    pub(crate) fn sends(&self, key: &Key) -> Result<u64> {
        let select = "SELECT count FROM sends WHERE key = ?1";
        let count =
            self.with(|file| file.prepare_cached(select)?.query_row([key], |row| row.get(0)).optional())?;
        Ok(count.unwrap_or(0i64).max(0).unsigned_abs())
    }

    pub(crate) fn note_send(&self, key: &Key, change: i64) -> Result<()> {
        let upsert = "INSERT INTO sends VALUES (?1, ?2) ON CONFLICT (key) DO UPDATE SET count = count + ?2";
        self.with(|file| file.prepare_cached(upsert)?.execute((key, change)).map(drop))
    }

    fn with<T>(&self, work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&mut lock(&self.connection)).map_err(|cause| failure(&self.path, cause))
    }
}

fn stored(file: &Connection, key: &Key) -> rusqlite::Result<Vec<u8>> {
    file.prepare_cached("SELECT value FROM answers WHERE key = ?1")?.query_row([key], |row| row.get(0))
}

fn failure(path: &Path, cause: impl Display) -> Error {
    Error::Cache { path: path.to_owned(), cause: cause.to_string() }
}
