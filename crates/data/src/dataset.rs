use std::collections::BTreeMap;
use std::path::Path;

use crate::columns::{HISTORY, ITEM, OWN_ID, OWNER, SESSION, TIME, TITLE, USER, named};
use crate::error::unreadable;
use crate::events::EventLog;
use crate::items::CatalogBuilder;
use crate::source::{Source, Walker};
use crate::table::Table;
use crate::{Catalog, DateOrder, Error, ItemId, ReadOptions, Result};

const FEW_ITEMS: usize = 20;

/// One visit, or all of a user's events where the log is not split into visits.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Session {
    pub user: Option<String>,
    /// From the session column, or else the day or the time at which it starts.
    pub id: Option<String>,
    /// Oldest first.
    pub items: Vec<ItemId>,
    /// Nanoseconds since 1970 for each item. Empty where the log has no times.
    pub times: Vec<i64>,
    /// How much each event counts. Empty where all count as 1.
    pub weights: Vec<f32>,
}

impl Session {
    /// Keeps the events whose items pass.
    pub fn retain(&mut self, keep: impl Fn(ItemId) -> bool) {
        let marks = || self.items.iter().map(|&item| keep(item));
        let (mut for_times, mut for_weights) = (marks(), marks());
        self.times.retain(|_| for_times.next() == Some(true));
        self.weights.retain(|_| for_weights.next() == Some(true));
        self.items.retain(|&item| keep(item));
    }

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
    /// The rows of the event files, less headers and blank ones.
    pub rows: u64,
    /// Rows left out, by reason.
    pub dropped: BTreeMap<&'static str, u64>,
    /// Each table's name, and how it was understood.
    pub files: Vec<(String, String)>,
    /// As given, with the order of dates where the files settled it. An update reads its files so.
    pub options: ReadOptions,
}

impl Dataset {
    pub fn read(events: &[impl AsRef<Path>], items: &[impl AsRef<Path>]) -> Result<Self> {
        DatasetBuilder::default().read(events, items)
    }

    /// A dataset from CSV or JSON text.
    pub fn parse(events: &str, items: &str) -> Result<Self> {
        DatasetBuilder::default().parse(events, items)
    }

    /// How many events each item of the catalogue has.
    pub fn counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.catalog.len()];
        self.sessions.iter().flat_map(|session| &session.items).for_each(|item| counts[item.index()] += 1);
        counts
    }

    /// Drops the items that have no event.
    pub fn trim_catalog(&mut self) {
        let counts = self.counts();
        let kept: Vec<ItemId> = self.catalog.ids().filter(|item| counts[item.index()] > 0).collect();
        for item in self.sessions.iter_mut().flat_map(|session| &mut session.items) {
            *item = ItemId(kept.partition_point(|other| other < item) as u32);
        }
        self.catalog = self.catalog.subset(&kept);
    }

    pub fn events(&self) -> usize {
        self.sessions.iter().map(|session| session.items.len()).sum()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Events,
    Items,
}

#[derive(Default)]
pub struct DatasetBuilder {
    options: ReadOptions,
    catalog: CatalogBuilder,
    log: EventLog,
    files: Vec<(String, String)>,
    sources: Vec<String>,
    updating: bool,
}

impl DatasetBuilder {
    /// For an update: the catalogue's items keep their numbers, and there need be no events.
    pub fn on_top_of(catalog: &Catalog) -> Self {
        Self { catalog: CatalogBuilder::on_top_of(catalog), updating: true, ..Self::default() }
    }

    pub fn with(self, options: ReadOptions) -> Self {
        Self { options, ..self }
    }

    pub fn read(self, events: &[impl AsRef<Path>], items: &[impl AsRef<Path>]) -> Result<Dataset> {
        self.read_sources(&Source::paths(events), &Source::paths(items))
    }

    pub fn read_sources(mut self, events: &[Source], items: &[Source]) -> Result<Dataset> {
        let sources = items.iter().map(|source| (source, Kind::Items));
        for (source, kind) in sources.chain(events.iter().map(|source| (source, Kind::Events))) {
            self.add(&source.name(), kind, |walker| walker.walk(source))?;
            if kind == Kind::Items && !self.updating && !self.catalog.listed().contains(&true) {
                return Err(unreadable(&source.name(), "it holds no items"));
            }
        }
        self.finish()
    }

    /// From CSV or JSON text.
    pub fn parse(mut self, events: &str, items: &str) -> Result<Dataset> {
        for (name, kind, text) in [("items", Kind::Items, items), ("events", Kind::Events, events)] {
            self.add(name, kind, |walker| walker.reader(name, text.as_bytes()))?;
        }
        self.finish()
    }

    fn add(&mut self, name: &str, wanted: Kind, walk: impl FnOnce(&mut Walker) -> Result<()>) -> Result<()> {
        let Self { options, catalog, log, files, .. } = self;
        let (mut used, mut complaint) = (false, None);
        let mut visit = |table: Table| {
            if table.header.is_empty() {
                return Ok(());
            }
            let (name, kind) =
                (table.name.clone(), if table.found { kind(&table, options) } else { Some(wanted) });
            used |= kind == Some(wanted);
            let understood = match kind {
                Some(Kind::Items) if wanted == Kind::Items => catalog.read(table, options)?,
                Some(Kind::Events) if wanted == Kind::Events => log.read(table, options, catalog)?,
                _ => {
                    let role = if wanted == Kind::Items {
                        &OWN_ID
                    } else if kind.is_some() {
                        &OWNER
                    } else {
                        &ITEM
                    };
                    complaint.get_or_insert_with(|| role.missing(&table));
                    if kind == Some(Kind::Items) {
                        catalog.read(table, options)?
                    } else {
                        "is left out".to_owned()
                    }
                }
            };
            files.push((name, understood));
            Ok(())
        };
        walk(&mut Walker { options, visit: &mut visit })?;
        self.sources.extend((wanted == Kind::Events).then(|| name.to_owned()));
        complaint.filter(|_| !used).map_or(Ok(()), Err)
    }

    fn finish(self) -> Result<Dataset> {
        let Self { mut options, catalog, mut log, files, sources, updating } = self;
        if log.calendar.order()? == Some(DateOrder::MonthFirst) {
            log.calendar.doubtful.iter().for_each(|&(event, time)| log.events[event as usize].time = time);
        }
        options.dates = options.dates.or(log.calendar.order()?);
        options.numeric_ids = log.numeric_ids;
        log.join_sessions();
        // A day's events need not have every type, nor be a core by themselves.
        if !updating {
            log.check_types(&options)?;
            options.core.into_iter().for_each(|k| log.keep_core(k, catalog.items().len()));
        }
        if log.events.is_empty() && !updating {
            let dropped =
                log.dropped.iter().map(|(reason, rows)| format!("; {rows} rows have {reason}")).collect();
            return Err(Error::NoEvents { file: sources.join(", "), dropped });
        }
        check_ids(&catalog, &log, updating)?;
        let (rows, dropped, catalog) = (log.rows, log.dropped.clone(), catalog.finish(&options)?);
        Ok(Dataset { catalog, sessions: log.into_sessions(options.sessions), rows, dropped, files, options })
    }
}

/// What a table that was found among others holds, if anything of ours.
fn kind(table: &Table, options: &ReadOptions) -> Option<Kind> {
    if table.headerless {
        let prose = |column| {
            table.values(column).any(|cell| cell.contains(' ') && cell.contains(char::is_alphabetic))
        };
        return (table.header.len() > 1).then(|| if prose(1) { Kind::Items } else { Kind::Events });
    }
    let given = &options.columns;
    let is_named = |name: &Option<String>| name.as_deref().is_some_and(|name| named(table, name).is_some());
    let owner =
        USER.is_in(table) || SESSION.is_in(table) || is_named(&given.user) || is_named(&given.session);
    let item = ITEM.is_in(table) || HISTORY.is_in(table) || is_named(&given.item);
    // A file of events with one column misnamed must fail, and not pass for something else.
    match (owner, item, TIME.is_in(table)) {
        (true, true, _) | (true, _, true) => Some(Kind::Events),
        (false, true, true) if table.header.len() <= 4 && !TITLE.is_in(table) => Some(Kind::Events),
        (false, true, _) => Some(Kind::Items),
        (false, ..) if (OWN_ID.is_in(table) && TITLE.is_in(table)) || is_named(&given.id) => {
            Some(Kind::Items)
        }
        _ => None,
    }
}

/// Ids that mostly differ between the two kinds of file were mangled by an export, and would
/// silently give a model that knows no titles.
fn check_ids(catalog: &CatalogBuilder, log: &EventLog, updating: bool) -> Result<()> {
    let mut seen = vec![false; catalog.items().len()];
    log.events.iter().for_each(|event| seen[event.item.index()] = true);
    let items = |test: fn(bool, bool) -> bool| {
        let states = seen.iter().zip(catalog.listed());
        catalog
            .items()
            .iter()
            .zip(states)
            .filter(move |(_, (seen, listed))| test(**seen, **listed))
            .map(|pair| &pair.0.id)
    };
    let [matched, total, listed] =
        [|seen, listed| seen && listed, |seen, _| seen, |_, listed| listed].map(|test| items(test).count());
    match (items(|seen, listed| seen && !listed).next(), items(|seen, listed| listed && !seen).next()) {
        // A few events may well be of new items alone.
        (Some(event), Some(item)) if matched * 10 < total.min(listed) && !(updating && total < FEW_ITEMS) => {
            Err(Error::IdsDisagree { matched, total, event_id: event.clone(), item_id: item.clone() })
        }
        _ => Ok(()),
    }
}
