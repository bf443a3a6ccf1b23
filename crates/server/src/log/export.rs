//! Served logs as input to `update`, `train` and the other commands that read events.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use reflectrec_core::Model;
use reflectrec_data::{Columns, ReadOptions, Source, rfc3339};
use rusqlite::{Connection, OpenFlags};
use rustc_hash::FxHashSet;
use serde_json::json;

use super::file::{check_format, fact};
use super::{EVENTS, Event};

const MAGIC: &[u8; 16] = b"SQLite format 3\0";

fn is_database(path: &Path) -> bool {
    let mut start = [0; MAGIC.len()];
    path.is_file()
        && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *MAGIC
}

/// Where the sources are served logs: their events as one source, in the form of the model's own, and how to read
/// that. Other sources come back as they are. Only events past `cursors` are taken, and those are moved on.
pub fn read_logs(
    sources: Vec<Source>,
    model: Option<&Model>,
    cursors: &mut BTreeMap<String, i64>,
) -> Result<(Vec<Source>, Option<ReadOptions>)> {
    let logs = Vec::from_iter(sources.iter().filter_map(|source| match source {
        Source::Path(path) if is_database(path) => Some(path),
        _ => None,
    }));
    let Some(first) = logs.first() else { return Ok((sources, None)) };
    ensure!(
        logs.len() == sources.len(),
        "{} is a database. A served log is read apart from other event files: give it to an `update` of its own",
        first.display()
    );
    let mut events = Vec::new();
    for path in &logs {
        read(path, cursors, &mut events).with_context(|| format!("cannot read {}", path.display()))?;
    }
    // A client may have tried one event on two replicas.
    let mut seen = FxHashSet::default();
    events.retain(|event| seen.insert(event.id.clone()));
    events.sort_by_key(|event| event.time);

    let (own, timed) =
        (model.map(|model| model.reading.clone()).unwrap_or_default(), model.is_none_or(Model::has_times));
    // Where types have weights, an event with no type counts as the lightest.
    let lightest = own
        .events
        .iter()
        .flatten()
        .filter(|pair| *pair.1 > 0.0)
        .min_by(|a, b| a.1.total_cmp(b.1))
        .map(|pair| pair.0);
    let mut bytes = Vec::new();
    for Event { time, item, user, session, kind, .. } in &events {
        let row = json!({"item": item, "user": user, "session": session, "time": rfc3339(*time), "type": kind.as_ref().or(lightest)});
        serde_json::to_writer(&mut bytes, &row)?;
        bytes.push(b'\n');
    }
    let named = |name: &str| Some(name.to_owned());
    let [item, user, session, time, event] =
        ["item", "user", "session", if timed { "time" } else { "none" }, "type"].map(named);
    let columns = Columns {
        item,
        user,
        session,
        time,
        event,
        id: own.columns.id.clone(),
        title: own.columns.title.clone(),
        ..Columns::default()
    };
    let name = Vec::from_iter(logs.iter().map(|path| path.display().to_string())).join(", ");
    Ok((
        vec![Source::Memory { name, bytes }],
        Some(ReadOptions { columns, min_rating: None, encoding: None, ..own }),
    ))
}

fn read(path: &Path, cursors: &mut BTreeMap<String, i64>, events: &mut Vec<Event>) -> Result<()> {
    let file = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    check_format(&file)?;
    let cursor = cursors.entry(fact(&file, "id")?).or_default();
    let mut select = file.prepare(&format!("{EVENTS} WHERE number > ?1 ORDER BY number"))?;
    for row in select.query_map([*cursor], |row| Ok((Event::read(row)?, row.get("number")?)))? {
        let (event, number) = row?;
        events.push(event);
        *cursor = number;
    }
    Ok(())
}
