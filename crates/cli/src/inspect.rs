use std::io::Write;

use anyhow::Result;
use reflectrec_data::{Dataset, Session, Source, rfc3339};
use rustc_hash::FxHashSet;
use serde_json::{Value, json};

use crate::args::InspectArgs;
use crate::reading::describe;

const SHOWN_SESSIONS: usize = 3;
const SHOWN_ITEMS: usize = 6;

pub fn run(args: &InspectArgs, out: &mut impl Write) -> Result<()> {
    let dataset = args.reading.read(Source::paths(&args.events))?;
    let Dataset { catalog, sessions, .. } = &dataset;
    let counts = dataset.counts();
    let seen: Vec<_> = catalog.ids().filter(|item| counts[item.index()] > 0).collect();
    let titled = seen.iter().filter(|&&item| !catalog.item(item).title.is_empty()).count();
    let users = sessions.iter().filter_map(|session| session.user.as_deref());
    // With no session ids, each user has one session.
    let users = if sessions.iter().all(|session| session.id.is_none()) {
        users.count()
    } else {
        users.collect::<FxHashSet<_>>().len()
    };
    let first = sessions.iter().filter_map(|session| session.times.first()).min().map(|&time| rfc3339(time));
    let last = sessions.last().and_then(|session| session.times.last()).map(|&time| rfc3339(time));
    let shown = sessions.iter().rev().filter(|session| session.items.len() > 1).take(SHOWN_SESSIONS);
    let latest =
        |session: &Session| session.items[session.items.len().saturating_sub(SHOWN_ITEMS)..].to_vec();

    if args.json {
        let example = |session: &Session| {
            let item = |item| json!({"id": catalog.item(item).id, "title": catalog.item(item).title, "attributes": catalog.facts(item)});
            json!({"user": session.user, "session": session.id, "items": Value::from_iter(latest(session).into_iter().map(item))})
        };
        let counts = json!({
            "rows": dataset.rows,
            "events": dataset.events(),
            "dropped": dataset.dropped,
            "users": users,
            "sessions": sessions.len(),
            "items": seen.len(),
            "titled_items": titled,
            "first_time": first,
            "last_time": last,
            "examples": Value::from_iter(shown.map(example)),
        });
        describe(&dataset, &mut std::io::stderr())?;
        writeln!(out, "{counts}")?;
    } else {
        describe(&dataset, out)?;
        writeln!(
            out,
            "The events have {users} users and {} items, of which {titled} have a title",
            seen.len()
        )?;
        if let Some((first, last)) = first.zip(last) {
            writeln!(out, "They run from {first} to {last}")?;
        }
        for session in shown {
            let owner = [("user", &session.user), ("session", &session.id)].into_iter();
            let owner =
                owner.filter_map(|(what, id)| Some(format!("{what} {}, ", id.as_ref()?.escape_debug())));
            writeln!(out, "\n{}{} events, ending with:", owner.collect::<String>(), session.items.len())?;
            for item in latest(session).into_iter().map(|item| catalog.item(item)) {
                writeln!(out, "{}", format!("  [{}] {}", item.id.escape_debug(), item.title).trim_end())?;
            }
        }
    }
    // Freeing millions of sessions one by one would only delay the exit.
    std::mem::forget(dataset);
    Ok(())
}
