//! Event files to sessions.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::columns::{ITEM, SESSION, TIME, USER, missing_owner};
use crate::items::CatalogBuilder;
use crate::{Error, ItemId, Lists, Result, Session, Table, time};

#[derive(Default)]
pub(crate) struct EventLog {
    /// Whether the files have a user, a session and a time column.
    layout: Option<[bool; 3]>,
    /// By user and session id together, as some logs number each user's sessions from 1.
    positions: FxHashMap<String, u32>,
    /// Each session's user and id.
    names: Vec<[Option<String>; 2]>,
    events: Vec<Event>,
    pub dropped: BTreeMap<&'static str, u64>,
}

#[derive(Clone, Copy, Default)]
struct Event {
    session: u32,
    item: ItemId,
    time: i64,
}

impl EventLog {
    pub fn read(&mut self, mut table: Table, catalog: &mut CatalogBuilder) -> Result<()> {
        if table.header().is_empty() {
            return Ok(());
        }
        let item = ITEM.require(&table)?;
        let columns @ [user, session, time] = [USER, SESSION, TIME].map(|role| role.find(&table));
        if user.is_none() && session.is_none() {
            return Err(missing_owner(&table));
        }
        let layout = columns.map(|column| column.is_some());
        if *self.layout.get_or_insert(layout) != layout {
            return Err(Error::MixedLayouts { file: table.name().to_owned() });
        }

        let mut key = String::new();
        while let Some(row) = table.next_row()? {
            let [user, session, when] = columns.map(|column| column.map_or("", |column| row.cell(column)));
            let gaps = [
                (row.cell(item).is_empty(), "no item"),
                (user.is_empty() && session.is_empty(), "no user or session"),
                (time.is_some() && when.is_empty(), "no time"),
            ];
            if let Some((_, reason)) = gaps.into_iter().find(|gap| gap.0) {
                *self.dropped.entry(reason).or_default() += 1;
                continue;
            }
            let unreadable = || {
                row.fault(format!(
                    "`{when}` is not a time; write epoch seconds or ISO 8601 (2024-05-31 14:30:00)"
                ))
            };
            let time = if time.is_some() {
                time::parse(when).ok_or_else(unreadable)?
            } else {
                self.events.len() as i64
            };
            key.clear();
            key.extend([user, "\0", session]);
            let session = self.session(&key, [user, session]);
            self.events.push(Event { session, item: catalog.intern(row.cell(item)), time });
        }
        Ok(())
    }

    pub fn items(&self) -> impl Iterator<Item = ItemId> {
        self.events.iter().map(|event| event.item)
    }

    /// Sessions in the order of their last events. Ties keep the order of the files.
    pub fn finish(self) -> Vec<Session> {
        let timed = self.layout.is_some_and(|[_, _, time]| time);
        let groups =
            Lists::group(self.names.len(), self.events.iter().map(|&event| (event.session as usize, event)));
        let mut sessions: Vec<(i64, Session)> = (groups.iter().zip(self.names))
            .map(|(events, [user, id])| {
                let mut events = events.to_vec();
                events.sort_by_key(|event| event.time);
                let times = events.iter().filter(|_| timed).map(|event| event.time).collect();
                (
                    events[events.len() - 1].time,
                    Session { user, id, items: events.iter().map(|event| event.item).collect(), times },
                )
            })
            .collect();
        sessions.sort_by_key(|(end, _)| *end);
        sessions.into_iter().map(|(_, session)| session).collect()
    }

    fn session(&mut self, key: &str, names: [&str; 2]) -> u32 {
        if let Some(&session) = self.positions.get(key) {
            return session;
        }
        let session = self.names.len() as u32;
        self.names.push(names.map(|name| (!name.is_empty()).then(|| name.to_owned())));
        self.positions.insert(key.to_owned(), session);
        session
    }
}
