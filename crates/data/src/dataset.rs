use std::collections::BTreeMap;
use std::path::Path;

use rustc_hash::FxHashSet;

use crate::events::EventLog;
use crate::items::CatalogBuilder;
use crate::{Catalog, Error, ItemId, Result, Table};

const FEW_ITEMS: usize = 20;

/// One visit, or all of a user's events where the log has no session column.
#[derive(Clone, Debug, PartialEq)]
pub struct Session {
    pub user: Option<String>,
    /// Where the log has a session column.
    pub id: Option<String>,
    /// Oldest first.
    pub items: Vec<ItemId>,
    /// Nanoseconds since 1970 for each item. Empty where the log has no times.
    pub times: Vec<i64>,
}

impl Session {
    /// Both ids, as some logs number each user's sessions from 1.
    pub(crate) fn key(&self) -> (Option<&str>, Option<&str>) {
        (self.user.as_deref(), self.id.as_deref())
    }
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
        DatasetBuilder::default().read(events, items)
    }

    /// A dataset from CSV text.
    pub fn parse(events: &str, items: &str) -> Result<Self> {
        DatasetBuilder::default().parse(events, items)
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
    updating: bool,
}

impl DatasetBuilder {
    /// For an update: the catalogue's items keep their numbers, and there need be no events.
    pub fn on_top_of(catalog: &Catalog) -> Self {
        let listed = catalog.ids().filter(|&item| !catalog.item(item).title.is_empty()).collect();
        Self { catalog: CatalogBuilder::on_top_of(catalog), listed, updating: true, ..Self::default() }
    }

    pub fn read(mut self, events: &[impl AsRef<Path>], items: &[impl AsRef<Path>]) -> Result<Dataset> {
        for path in items {
            self.add_items(Table::open(path.as_ref())?)?;
        }
        for path in events {
            self.add_events(Table::open(path.as_ref())?)?;
        }
        self.finish()
    }

    /// From CSV text.
    pub fn parse(mut self, events: &str, items: &str) -> Result<Dataset> {
        let table = |name, text: &str| Table::from_csv(name, std::io::Cursor::new(text.to_owned()));
        self.add_items(table("items", items)?)?;
        self.add_events(table("events", events)?)?;
        self.finish()
    }

    pub fn add_items(&mut self, table: Table) -> Result<()> {
        self.listed.extend(self.catalog.read(table)?);
        Ok(())
    }

    pub fn add_events(&mut self, table: Table) -> Result<()> {
        self.event_files.push(table.name().to_owned());
        self.log.read(table, &mut self.catalog)
    }

    pub fn finish(self) -> Result<Dataset> {
        if self.log.items().next().is_none() && !(self.updating && self.log.dropped.is_empty()) {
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
        // A few events may well be of new items alone.
        if self.updating && seen.len() < FEW_ITEMS {
            return Ok(());
        }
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
