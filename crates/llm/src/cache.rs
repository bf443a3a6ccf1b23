//! The durable cache of LLM answers and text vectors: one SQLite file, shared between processes.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, TransactionBehavior};
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::{Error, Result};

const FORMAT: i32 = 1;
const FILE: &str = "cache.sqlite";

/// A digest of everything that affects an answer. Prompts themselves are not stored.
pub(crate) type Key = [u8; 32];

pub(crate) fn key(parts: &impl Serialize) -> Key {
    Sha256::digest(serde_json::to_vec(parts).expect("requests hold only strings and numbers")).into()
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
            if format == 0 {
                connection.execute_batch(&format!(
                    "CREATE TABLE IF NOT EXISTS answers (key BLOB PRIMARY KEY, value BLOB NOT NULL);
                     PRAGMA user_version = {FORMAT};"
                ))?;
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

    /// The value of each key. `compute` gets the positions of the keys that are not stored yet.
    pub(crate) fn get_or_compute(
        &self,
        keys: &[Key],
        compute: impl FnOnce(&[usize]) -> Result<Vec<Vec<u8>>>,
    ) -> Result<Vec<Vec<u8>>> {
        let mut values = self.read(keys).map_err(|e| self.failure(e))?;
        let missing: Vec<usize> = (0..keys.len()).filter(|&n| values[n].is_none()).collect();
        if !missing.is_empty() {
            let fresh = compute(&missing)?;
            assert_eq!(fresh.len(), missing.len(), "a model answers each request once");
            self.write(missing.iter().map(|&n| &keys[n]).zip(&fresh)).map_err(|e| self.failure(e))?;
            for (n, value) in missing.into_iter().zip(fresh) {
                values[n] = Some(value);
            }
        }
        Ok(values.into_iter().flatten().collect())
    }

    pub(crate) fn failure(&self, cause: impl Display) -> Error {
        failure(&self.path, cause)
    }

    fn read(&self, keys: &[Key]) -> rusqlite::Result<Vec<Option<Vec<u8>>>> {
        let mut connection = self.lock();
        let snapshot = connection.transaction()?;
        let mut select = snapshot.prepare_cached("SELECT value FROM answers WHERE key = ?1")?;
        keys.iter().map(|key| select.query_row([key], |row| row.get(0)).optional()).collect()
    }

    fn write<'a>(&self, rows: impl Iterator<Item = (&'a Key, &'a Vec<u8>)>) -> rusqlite::Result<()> {
        let mut connection = self.lock();
        let batch = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for row in rows {
            batch.prepare_cached("INSERT OR IGNORE INTO answers VALUES (?1, ?2)")?.execute(row)?;
        }
        batch.commit()
    }

    fn lock(&self) -> MutexGuard<'_, Connection> {
        self.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn failure(path: &Path, cause: impl Display) -> Error {
    Error::Cache { path: path.to_owned(), cause: cause.to_string() }
}
