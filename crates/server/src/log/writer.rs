//! The one thread that writes the log. Whatever arrives during one sync shares the next.

use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::oneshot;

use super::{BACKLOG, EVENTS, Event, Shown};
use crate::metrics::Metrics;

/// How long what was shown may wait for company.
const GATHERING: Duration = Duration::from_millis(100);

type Recorded = Vec<(Event, bool)>;

pub enum Job {
    Show(Shown),
    Record(Vec<Event>, oneshot::Sender<Result<Recorded, String>>),
    Call(Box<dyn FnOnce(&mut Connection) + Send>),
}

pub fn run(mut file: Connection, jobs: &Receiver<Job>, metrics: &Metrics) {
    let mut failing = false;
    while let Ok(first) = jobs.recv() {
        let (mut batch, until) = (vec![first], Instant::now() + GATHERING);
        while let Some(Job::Show(_)) = batch.last()
            && let Some(left) = until.checked_duration_since(Instant::now())
        {
            batch.extend(jobs.recv_timeout(left));
        }
        batch.extend(jobs.try_iter().take(BACKLOG));

        let writes = batch.iter().any(|job| !matches!(job, Job::Call(_)));
        let mut written =
            if writes { write(&mut file, &batch).map(Vec::into_iter) } else { Ok(Default::default()) };
        if let Err(error) = &written {
            metrics.failures.add("log", 1);
            if !failing {
                eprintln!("The log failed: {error}");
            }
        }
        failing = if writes { written.is_err() } else { failing };
        for job in batch {
            match job {
                Job::Show(_) => {}
                Job::Record(_, reply) => {
                    let outcome = written.as_mut().map(|recorded| recorded.next().unwrap_or_default());
                    drop(reply.send(outcome.map_err(|error| error.to_string())));
                }
                Job::Call(work) => work(&mut file),
            }
        }
    }
}

fn write(file: &mut Connection, jobs: &[Job]) -> rusqlite::Result<Vec<Recorded>> {
    let (batch, mut recorded) = (file.transaction_with_behavior(TransactionBehavior::Immediate)?, Vec::new());
    for job in jobs {
        match job {
            Job::Show(Shown { request_id, time, model_id, mode, user, session, items }) => {
                let mut insert = batch.prepare_cached("INSERT INTO shown VALUES (?, ?, ?, ?, ?, ?, ?)")?;
                insert.execute((request_id, time, model_id, mode, user, session, items))?;
            }
            Job::Record(events, _) => {
                recorded.push(events.iter().map(|event| record(&batch, event)).collect::<Result<_, _>>()?)
            }
            Job::Call(_) => {}
        }
    }
    batch.commit().map(|()| recorded)
}

fn record(file: &Connection, event: &Event) -> rusqlite::Result<(Event, bool)> {
    let Event { id, time, item, user, session, kind, request_id } = event;
    let mut insert = file.prepare_cached(
        "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO NOTHING",
    )?;
    if insert.execute((id, time, item, user, session, kind, request_id))? == 1 {
        return Ok((event.clone(), true));
    }
    Ok((file.prepare_cached(&format!("{EVENTS} WHERE id = ?1"))?.query_row([id], Event::read)?, false))
}
