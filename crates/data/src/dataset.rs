use std::collections::BTreeMap;
use std::path::Path;

use rustc_hash::FxHashSet;

use crate::events::EventLog;
use crate::items::CatalogBuilder;
use crate::{Catalog, Error, ItemId, Result, Table};

/// One visit, or all of a user's events where the log has no session column.
#[derive(Clone, Debug, PartialEq)]
pub struct Session {
    pub user: Option<String>,
    /// Oldest first.
    pub items: Vec<ItemId>,
    /// Nanoseconds since 1970 for each item. Empty where the log has no times.
    pub times: Vec<i64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Dataset {
    /// The items files' items, and any others that the events name.
    pub catalog: Catalog,
    /// In the order of their last events.
    pub sessions: Vec<Session>,
    /// Rows left out, by reason.
    pub dropped: BTreeMap<&'static str, u64>,
}

impl Dataset {
    pub fn read(events: &[impl AsRef<Path>], items: &[impl AsRef<Path>]) -> Result<Self> {
        let mut builder = DatasetBuilder::default();
        for path in items {
            builder.add_items(Table::open(path.as_ref())?)?;
        }
        for path in events {
            builder.add_events(Table::open(path.as_ref())?)?;
        }
        builder.finish()
    }

    /// A dataset from CSV text.
    pub fn parse(events: &str, items: &str) -> Result<Self> {
        let table = |name, text: &str| Table::from_csv(name, std::io::Cursor::new(text.to_owned()));
        let mut builder = DatasetBuilder::default();
        builder.add_items(table("items", items)?)?;
        builder.add_events(table("events", events)?)?;
        builder.finish()
    }

    pub fn events(&self) -> usize {
        self.sessions.iter().map(|session| session.items.len()).sum()
    }
}

#[derive(Default)]
pub struct DatasetBuilder {
    catalog: CatalogBuilder,
    listed: Vec<ItemId>,
    log: EventLog,
    event_files: Vec<String>,
}

impl DatasetBuilder {
    pub fn add_items(&mut self, table: Table) -> Result<()> {
        self.listed.extend(self.catalog.read(table)?);
        Ok(())
    }

    pub fn add_events(&mut self, table: Table) -> Result<()> {
        self.event_files.push(table.name().to_owned());
        self.log.read(table, &mut self.catalog)
    }

    pub fn finish(self) -> Result<Dataset> {
        if self.log.items().next().is_none() {
            let dropped = self
                .log
                .dropped
                .iter()
                .map(|(reason, rows)| format!("; {rows} rows have {reason}"))
                .collect();
            return Err(Error::NoEvents { file: self.event_files.join(", "), dropped });
        }
        self.check_ids()?;
        Ok(Dataset {
            catalog: self.catalog.finish(),
            dropped: self.log.dropped.clone(),
            sessions: self.log.finish(),
        })
    }

    /// Ids that mostly differ between the two kinds of file were mangled by an export, and would
    /// silently give a model that knows no titles.
    fn check_ids(&self) -> Result<()> {
        let listed: FxHashSet<ItemId> = self.listed.iter().copied().collect();
        let seen: FxHashSet<ItemId> = self.log.items().collect();
        let matched = seen.intersection(&listed).count();
        let id = |item: &ItemId| self.catalog.items()[item.index()].id.clone();
        match (seen.difference(&listed).min(), listed.difference(&seen).min()) {
            (Some(event), Some(item)) if matched * 10 < seen.len().min(listed.len()) => {
                Err(Error::IdsDisagree { matched, total: seen.len(), event_id: id(event), item_id: id(item) })
            }
            _ => Ok(()),
        }
    }
}
