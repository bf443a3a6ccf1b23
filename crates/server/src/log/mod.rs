//! The durable log: events, what was shown, and the unavailable items, in one SQLite file.

mod export;
mod file;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, TrySendError, sync_channel};

use anyhow::{Context, Result, anyhow};
pub use export::read_logs;
use file::{checkpoint, connect, fact};
use reflectrec_core::Unavailable;
use rusqlite::{Connection, Row};
use tokio::sync::oneshot;
use writer::Job;

use crate::metrics::Metrics;
use crate::sessions::Deletion;

const BACKLOG: usize = 16_384;
const EVENTS: &str = "SELECT id, time, item, user, session, type, request_id, number FROM events";
/// The most events that a restart looks at to bring back the live sessions.
const REPLAYED: usize = 1_000_000;

#[derive(Clone)]
pub struct Event {
    pub id: String,
    /// Nanoseconds since 1970.
    pub time: i64,
    pub item: String,
    pub user: Option<String>,
    pub session: Option<String>,
    pub kind: Option<String>,
    pub request_id: Option<String>,
}

pub struct Shown {
    /// It starts with its time, so the table is in time order.
    pub request_id: String,
    pub time: i64,
    pub model_id: String,
    pub mode: &'static str,
    pub user: Option<String>,
    pub session: Option<String>,
    /// A JSON list of ids.
    pub items: String,
}

/// The log's thread has too much waiting.
#[derive(Debug)]
pub struct Behind;

impl std::fmt::Display for Behind {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("the log's disk cannot keep up")
    }
}

pub struct Log(SyncSender<Job>);

pub fn now() -> i64 {
    jiff::Timestamp::now().as_nanosecond() as i64
}

/// Beside the model's folder and not in it, so that replacing the folder loses no event.
pub fn default_log(model: &Path) -> Result<PathBuf> {
    let folder = if model.file_name().is_some() { model.to_owned() } else { model.canonicalize()? };
    Ok(folder.with_added_extension("log.sqlite"))
}

impl Event {
    fn read(row: &Row) -> rusqlite::Result<Self> {
        let (id, time, item, user, session, kind, request_id) = row.try_into()?;
        Ok(Self { id, time, item, user, session, kind, request_id })
    }
}

impl Log {
    pub fn open(path: &Path, metrics: Arc<Metrics>) -> Result<Self> {
        let file = connect(path)
            .with_context(|| format!("cannot use the log {} (--log names another)", path.display()))?;
        let (sender, jobs) = sync_channel(BACKLOG);
        std::thread::spawn(move || writer::run(file, &jobs, &metrics));
        Ok(Self(sender))
    }

    fn send(&self, job: Job) -> Result<()> {
        self.0.try_send(job).map_err(|error| match error {
            TrySendError::Full(_) => anyhow!(Behind),
            TrySendError::Disconnected(_) => anyhow!("the log has stopped"),
        })
    }

    /// It reaches the disk within a moment, and nobody waits for that.
    pub fn show(&self, shown: Shown) -> Result<()> {
        self.send(Job::Show(shown))
    }

    /// Returns once they are on the disk: each as it was first recorded, and whether that was now.
    pub async fn record(&self, events: Vec<Event>) -> Result<Vec<(Event, bool)>> {
        let (reply, outcome) = oneshot::channel();
        self.send(Job::Record(events, reply))?;
        outcome.await?.map_err(|cause| anyhow!("the log failed: {cause}"))
    }

    /// Runs after all that was sent before it.
    async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, outcome) = oneshot::channel();
        self.send(Job::Call(Box::new(move |file| drop(reply.send(work(file))))))?;
        outcome.await?.context("the log failed")
    }

    pub async fn flush(&self) -> Result<()> {
        self.call(checkpoint).await
    }

    /// All events of the sessions that have had one since then.
    pub async fn events_since(&self, time: i64) -> Result<Vec<Event>> {
        let recent = format!("number > (SELECT max(number) FROM events) - {REPLAYED}");
        let sql = format!(
            "{EVENTS} WHERE {recent} AND session IN (SELECT session FROM events WHERE {recent} AND time > ?1) ORDER BY number"
        );
        self.call(move |file| file.prepare(&sql)?.query_map([time], Event::read)?.collect()).await
    }

    pub async fn unavailable(&self) -> Result<Unavailable> {
        self.call(|file| {
            file.prepare("SELECT item FROM unavailable")?.query_map([], |row| row.get(0))?.collect()
        })
        .await
    }

    pub async fn mark(&self, add: Vec<String>, remove: Vec<String>) -> Result<()> {
        self.call(move |file| {
            let batch = file.transaction()?;
            for (sql, items) in [
                ("INSERT OR IGNORE INTO unavailable VALUES (?1)", add),
                ("DELETE FROM unavailable WHERE item = ?1", remove),
            ] {
                items.iter().try_for_each(|item| batch.prepare_cached(sql)?.execute([item]).map(drop))?;
            }
            batch.commit()
        })
        .await
    }

    pub async fn sessions_of(&self, user: String) -> Result<Vec<String>> {
        let sql = "SELECT session FROM events WHERE user = ?1 AND session IS NOT NULL
            UNION SELECT session FROM shown WHERE user = ?1 AND session IS NOT NULL";
        self.call(move |file| file.prepare(sql)?.query_map([user], |row| row.get(0))?.collect()).await
    }

    /// Removes the user's rows, and those of their sessions that have no user. Returns how many were events.
    pub async fn delete(&self, Deletion { user, sessions }: Deletion) -> Result<usize> {
        let sessions = serde_json::to_string(&sessions)?;
        self.call(move |file| {
            let batch = file.transaction()?;
            let theirs = "user = ?1 OR (user IS NULL AND session IN (SELECT value FROM json_each(?2)))";
            let [events, shown] = ["events", "shown"].map(|table| {
                batch.execute(&format!("DELETE FROM {table} WHERE {theirs}"), [&user, &sessions])
            });
            let events = shown.and(events)?;
            batch.commit()?;
            checkpoint(file).map(|()| events)
        })
        .await
    }

    pub async fn expire_shown(&self, before: i64) -> Result<()> {
        let sql = "DELETE FROM shown WHERE time < ?1 AND request_id IN (SELECT request_id FROM shown ORDER BY request_id LIMIT 5000)";
        let due = "SELECT coalesce((SELECT time < ?1 FROM shown ORDER BY request_id LIMIT 1), 0)";
        self.call(move |file| {
            if file.query_row(due, [before], |row| row.get(0))? {
                file.execute(sql, [before]).map(drop)
            } else {
                Ok(())
            }
        })
        .await
    }

    /// How far this replica has followed the others' deletions, after moving that to `to`.
    pub async fn deletion_cursor(&self, to: Option<String>) -> Result<String> {
        self.call(move |file| {
            to.iter().try_for_each(|to| {
                file.execute("UPDATE facts SET value = ?1 WHERE name = 'deletions'", [to]).map(drop)
            })?;
            fact(file, "deletions")
        })
        .await
    }
}
