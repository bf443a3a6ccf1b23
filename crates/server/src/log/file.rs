//! The log's format, which docs/model-folder.md describes.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use rusqlite::{Connection, TransactionBehavior};
use uuid::Uuid;

use super::now;

const FORMAT: i32 = 1;
/// Marks the file as ours, in SQLite's header.
const APPLICATION: i32 = i32::from_be_bytes(*b"rrlg");
const SCHEMA: &str = "
    CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE events (number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, time INTEGER NOT NULL,
        item TEXT NOT NULL, user TEXT, session TEXT, type TEXT, request_id TEXT);
    CREATE INDEX events_by_user ON events (user) WHERE user IS NOT NULL;
    CREATE INDEX events_by_session ON events (session) WHERE session IS NOT NULL;
    CREATE TABLE shown (request_id TEXT PRIMARY KEY, time INTEGER NOT NULL, model_id TEXT NOT NULL, mode TEXT NOT NULL,
        user TEXT, session TEXT, items TEXT NOT NULL) WITHOUT ROWID;
    CREATE INDEX shown_by_user ON shown (user) WHERE user IS NOT NULL;
    CREATE INDEX shown_by_session ON shown (session) WHERE session IS NOT NULL;
    CREATE TABLE unavailable (item TEXT PRIMARY KEY) WITHOUT ROWID;";

pub fn check_format(file: &Connection) -> Result<()> {
    let [application, format] = ["application_id", "user_version"]
        .map(|name| file.pragma_query_value(None, name, |row| row.get::<_, i32>(0)));
    ensure!(application? == APPLICATION, "it is a database, but not a log that `serve` wrote");
    ensure!(format? <= FORMAT, "a later release wrote it. Upgrade reflectrec");
    Ok(())
}

pub fn connect(path: &Path) -> Result<Connection> {
    let mut file = Connection::open(path)?;
    file.busy_timeout(Duration::from_secs(10))?;
    let first = file.transaction_with_behavior(TransactionBehavior::Immediate)?;
    if first.query_row("SELECT count(*) = 0 FROM sqlite_schema", [], |row| row.get(0))? {
        first.execute_batch(&format!(
            "{SCHEMA} PRAGMA application_id = {APPLICATION}; PRAGMA user_version = {FORMAT};"
        ))?;
        let facts = [Uuid::now_v7().to_string(), format!("{}-0", now() / 1_000_000)];
        first.execute("INSERT INTO facts VALUES ('id', ?1), ('deletions', ?2)", facts)?;
    }
    first.commit()?;
    check_format(&file)?;
    file.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;")?;
    Ok(file)
}

pub fn fact(file: &Connection, name: &str) -> rusqlite::Result<String> {
    file.query_row("SELECT value FROM facts WHERE name = ?1", [name], |row| row.get(0))
}

/// Empties the journal into the file, so that deleted rows are in neither and a copy of the file is whole.
pub fn checkpoint(file: &mut Connection) -> rusqlite::Result<()> {
    file.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
}
