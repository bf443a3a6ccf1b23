use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use axum::Json;
use jiff::Timestamp;
use serde_json::json;

use super::input::{Fields, needed};
use super::{Problem, Reply, State};
use crate::limits;
use crate::log::{Event, now};

const FIELDS: [&str; 7] = ["id", "item", "session", "user", "type", "time", "request_id"];

/// The time now, and a microsecond past the last that was given, so that events keep their order.
fn next_time() -> i64 {
    static LAST: AtomicI64 = AtomicI64::new(0);
    LAST.fetch_max(now(), Relaxed);
    LAST.fetch_add(1000, Relaxed)
}

fn read(mut fields: Fields) -> Result<Event, Problem> {
    fields.only(&FIELDS)?;
    let parse = |text: String| {
        text.parse::<Timestamp>().ok().and_then(|time| i64::try_from(time.as_nanosecond()).ok())
    };
    let unreadable = || Problem::field("time", "a time is as in 2026-01-31T12:00:00Z, with its offset");
    let given = fields.take("time")?.map(|text| parse(text).ok_or_else(unreadable)).transpose()?;
    let event = Event {
        id: needed("id", fields.id("id")?)?,
        // A clock that is ahead must not make its events the newest for good.
        time: next_time().min(given.unwrap_or(i64::MAX)),
        item: needed("item", fields.id("item")?)?,
        user: fields.owner("user")?,
        session: fields.owner("session")?,
        kind: fields.id("type")?,
        request_id: fields.id("request_id")?,
    };
    match (&event.session, &event.user) {
        (None, None) => Err(Problem::field("session", "an event needs a `session` or a `user`")),
        _ => Ok(event),
    }
}

/// One event, or a list of them under `events`, of which all are recorded or none.
pub async fn record(app: State, mut fields: Fields) -> Reply {
    let events = match fields.list("events", limits::EVENTS)? {
        Some(list) => {
            fields.only(&["events"])?;
            let read =
                |(n, event)| Fields::of(event).and_then(read).map_err(|problem| problem.within("events", n));
            list.into_iter().enumerate().map(read).collect::<Result<_, _>>()?
        }
        None => vec![read(fields)?],
    };
    let recorded = app.log.record(events).await?;
    for (event, is_new) in &recorded {
        app.metrics.events.add(
            if !is_new {
                "duplicate"
            } else if event.request_id.is_some() {
                "cited"
            } else {
                "uncited"
            },
            1,
        );
    }
    let new = recorded.iter().filter(|pair| pair.1).count();
    // Duplicates go to their sessions too, since the first try may not have got there.
    let (events, model) = (Vec::from_iter(recorded.into_iter().map(|pair| pair.0)), app.models.current());
    let live =
        app.sessions.add(&events, &model).await.inspect_err(|_| app.metrics.failures.add("store", 1)).is_ok();
    let unknown = events.iter().map(|event| &event.item).filter(|item| model.catalog().find(item).is_none());
    let unknown = std::collections::BTreeSet::from_iter(unknown);
    Ok(Json(
        json!({"recorded": new, "duplicates": events.len() - new, "live": live, "unknown_items": unknown}),
    ))
}
