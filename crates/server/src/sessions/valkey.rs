//! What replicas share: sessions, the unavailable items, and word of deleted users.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, anyhow};
use redis::aio::{ConnectionManager, ConnectionManagerConfig};
use redis::streams::StreamRangeReply;
use redis::{Client, FromRedisValue, Pipeline, pipe};
use reflectrec_core::Unavailable;
use uuid::Uuid;

use super::{Deletion, LENGTH, Step};

/// The 1 is the format's version.
const SESSION: &str = "reflectrec:1:session:";
const MARKS: &str = "reflectrec:1:unavailable";
const MARKS_VERSION: &str = "reflectrec:1:unavailable-version";
const DELETIONS: &str = "reflectrec:1:deletions";
const KEPT_DELETIONS: usize = 100_000;
const PATIENCE: Option<Duration> = Some(Duration::from_secs(1));

pub struct Valkey {
    connection: ConnectionManager,
    ttl: Duration,
    /// Tells this replica's announcements from the others'.
    replica: String,
}

impl Valkey {
    /// It connects at its first use, so a replica starts even while the store is down.
    pub fn new(url: &str, ttl: Duration) -> Result<Self> {
        // The URL may hold a password, so no message repeats it.
        let unusable = |error| anyhow!("--session-store takes a URL such as redis://127.0.0.1:6379: {error}");
        let config = ConnectionManagerConfig::new()
            .set_number_of_retries(0)
            .set_connection_timeout(PATIENCE)
            .set_response_timeout(PATIENCE);
        let connection = Client::open(url)
            .and_then(|client| ConnectionManager::new_lazy_with_config(client, config))
            .map_err(unusable)?;
        Ok(Self { connection, ttl, replica: Uuid::now_v7().to_string() })
    }

    async fn run<T: FromRedisValue>(&self, commands: &mut Pipeline) -> Result<T> {
        commands
            .atomic()
            .query_async(&mut self.connection.clone())
            .await
            .map_err(|error| anyhow!("the session store failed: {error}"))
    }

    pub async fn add(&self, steps: Vec<(&str, i64, Step)>) -> Result<()> {
        let mut commands = pipe();
        for (session, time, step) in &steps {
            let key = format!("{SESSION}{session}");
            // A score is a double, which holds microseconds exactly.
            commands.cmd("ZADD").arg(&key).arg("NX").arg(time / 1000).arg(serde_json::to_string(step)?);
            commands
                .zremrangebyrank(&key, 0, -1 - LENGTH as isize)
                .pexpire(&key, self.ttl.as_millis() as i64);
        }
        if steps.is_empty() { Ok(()) } else { self.run(&mut commands).await }
    }

    pub async fn get(&self, session: &str) -> Result<Vec<Step>> {
        let [steps]: [Vec<String>; 1] = self.run(pipe().zrange(format!("{SESSION}{session}"), 0, -1)).await?;
        Ok(steps.iter().map(|step| serde_json::from_str(step)).collect::<Result<_, _>>()?)
    }

    pub async fn remove(&self, sessions: &BTreeSet<String>) -> Result<()> {
        let keys = Vec::from_iter(sessions.iter().map(|session| format!("{SESSION}{session}")));
        if keys.is_empty() { Ok(()) } else { self.run(pipe().del(keys)).await }
    }

    pub async fn mark(&self, add: &[String], remove: &[String]) -> Result<()> {
        let mut commands = pipe();
        add.iter().for_each(|item| _ = commands.sadd(MARKS, item));
        remove.iter().for_each(|item| _ = commands.srem(MARKS, item));
        self.run(commands.set(MARKS_VERSION, Uuid::now_v7().to_string())).await
    }

    /// The unavailable items and their version, unless that is still `seen`. An empty store is given `own`.
    pub async fn marks(&self, seen: &str, own: &Unavailable) -> Result<Option<(String, Unavailable)>> {
        match self.run::<[Option<String>; 1]>(pipe().get(MARKS_VERSION)).await? {
            [Some(version)] if version == seen => return Ok(None),
            [Some(_)] => {}
            [None] if own.is_empty() => return Ok(None),
            [None] => self.mark(&Vec::from_iter(own.iter().cloned()), &[]).await?,
        }
        let (version, items): (String, Vec<String>) =
            self.run(pipe().get(MARKS_VERSION).smembers(MARKS)).await?;
        Ok(Some((version, items.into_iter().collect())))
    }

    pub async fn announce(&self, deletion: &Deletion) -> Result<()> {
        let fields = ["replica", &self.replica, "deletion", &serde_json::to_string(deletion)?];
        self.run(
            pipe().cmd("XADD").arg(DELETIONS).arg(&["MAXLEN", "~"]).arg(KEPT_DELETIONS).arg("*").arg(&fields),
        )
        .await
    }

    /// The announcements after a cursor, each with its own. This replica's are `None`.
    pub async fn deletions(&self, after: &str) -> Result<Vec<(String, Option<Deletion>)>> {
        let [found]: [StreamRangeReply; 1] =
            self.run(pipe().xrange_count(DELETIONS, format!("({after}"), "+", 100)).await?;
        let read = found.ids.into_iter().map(|entry| {
            let text = entry
                .get::<String>("deletion")
                .filter(|_| entry.get("replica") != Some(self.replica.clone()));
            Ok((entry.id, text.map(|text| serde_json::from_str(&text)).transpose()?))
        });
        read.collect()
    }
}
