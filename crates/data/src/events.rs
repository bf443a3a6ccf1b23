//! The rows of event files, filtered and numbered.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::columns::fold;
use crate::error::quote;
use crate::ids::{self, Numbering, is_missing, plain_id};
use crate::items::CatalogBuilder;
use crate::mapping::Mapping;
use crate::table::{Row, Table};
use crate::when::Calendar;
use crate::{Error, ItemId, ReadOptions, Result, Sessions, numbers};

const MAX_TYPES: usize = 1000;

#[derive(Clone, Copy, Default)]
pub(crate) struct Event {
    pub owner: u32,
    pub item: ItemId,
    /// Its position, in a log with no times.
    pub time: i64,
}

#[derive(Default)]
pub(crate) struct EventLog {
    pub events: Vec<Event>,
    /// One for each event, or none at all.
    pub weights: Vec<f32>,
    /// A user and a session id together, as some logs number each user's sessions from 1.
    pub owners: Vec<[Option<String>; 2]>,
    pub calendar: Calendar,
    pub rows: u64,
    pub numeric_ids: [bool; 2],
    pub dropped: BTreeMap<&'static str, u64>,
    /// Whether the files have a user, a session and a time column.
    layout: Option<[bool; 3]>,
    numbering: Numbering,
    /// The key and the number of the last row's owner, who most often has the next row too.
    last: (String, u32),
    /// What history lists have given each owner so far.
    listed: FxHashMap<u32, Vec<ItemId>>,
    /// Each event type's weight, or `None` if it is left out.
    types: FxHashMap<String, Option<f32>>,
}

impl EventLog {
    /// Returns how the table was understood.
    pub fn read(
        &mut self,
        table: Table,
        options: &ReadOptions,
        catalog: &mut CatalogBuilder,
    ) -> Result<String> {
        let mapping = Mapping::new(&table, options, catalog)?;
        let layout = [mapping.user.is_some(), mapping.session.is_some(), mapping.when.is_some()];
        if *self.layout.get_or_insert(layout) != layout {
            return Err(Error::MixedLayouts { file: table.name });
        }
        if options.sessions.is_some_and(|sessions| sessions != Sessions::User) && mapping.when.is_none() {
            return Err(Error::Options(format!(
                "--sessions needs times, and {} has none. Name them with --time-column",
                table.name
            )));
        }
        self.numeric_ids =
            [mapping.item.or(mapping.history), mapping.user].map(|column| table.is_numeric(column));
        let (described, mut key) = (mapping.describe(&table), String::new());
        let summary = table.read(|rows| {
            if let [Some(user), None] = [mapping.user, mapping.session] {
                self.numbering.warm(rows.iter().map(|row| row.cell(user)));
            }
            mapping.item.inspect(|&item| catalog.numbering().warm(rows.iter().map(|row| row.cell(item))));
            for row in rows {
                self.rows += 1;
                let taken = self
                    .take(row, &mapping, options, catalog, &mut key)
                    .map_err(|problem| row.fault(problem))?;
                taken.into_iter().for_each(|reason| self.drop_rows(reason, 1));
            }
            Ok(())
        })?;
        self.rows += summary.asides;
        self.drop_rows("a total, a comment or a repeated header", summary.asides);
        Ok(format!("({}): {described}", summary.form))
    }

    pub fn drop_rows(&mut self, reason: &'static str, rows: u64) {
        if rows > 0 {
            *self.dropped.entry(reason).or_default() += rows;
        }
    }

    pub fn has_times(&self) -> bool {
        self.layout.is_some_and(|[.., time]| time)
    }

    /// A type that is asked for and never occurs is most likely misspelt.
    pub fn check_types(&self, options: &ReadOptions) -> Result<()> {
        let seen: BTreeSet<String> = self.types.keys().map(|name| fold(name)).collect();
        let Some(absent) =
            options.events.iter().flat_map(BTreeMap::keys).find(|name| !seen.contains(&fold(name)))
        else {
            return Ok(());
        };
        let types = Vec::from_iter(self.types.keys().map(String::as_str).collect::<BTreeSet<_>>()).join(", ");
        Err(Error::Options(format!(
            "--events names {}, and the types in the log are: {types:.300}",
            quote(absent)
        )))
    }

    /// Returns the reason if the row is left out.
    fn take(
        &mut self,
        row: &Row,
        mapping: &Mapping,
        options: &ReadOptions,
        catalog: &mut CatalogBuilder,
        key: &mut String,
    ) -> Result<Option<&'static str>, String> {
        let cell =
            |column: Option<usize>| column.map(|column| row.cell(column)).filter(|cell| !is_missing(cell));
        let (item, history, user) =
            (cell(mapping.item), cell(mapping.history), cell(mapping.user).map(plain_id));
        let session =
            cell(mapping.session).map(plain_id).filter(|_| options.sessions.is_none() || user.is_none());
        if item.or(history).is_none() {
            return Ok(Some("no item"));
        }
        if user.or(session).is_none() && mapping.user.or(mapping.session).is_some() {
            return Ok(Some("no user or session"));
        }
        let (time, other_time) = match mapping.when.as_ref().map(|when| (when, when.read(row))) {
            Some((when, Some(readings))) => self.calendar.take(readings, options.dates, || when.text(row))?,
            Some((_, None)) => return Ok(Some("no time")),
            None => (self.rows as i64, None),
        };
        let number = |column, what| {
            let read = |text| {
                numbers::either(text).ok_or_else(|| format!("the {what} {} is not a number", quote(text)))
            };
            cell(column).map(read).transpose()
        };
        if number(mapping.quantity, "quantity")?.is_some_and(|quantity| quantity <= 0.0) {
            return Ok(Some("a quantity of zero or less"));
        }
        if let Some(least) = options.min_rating {
            match number(mapping.rating, "rating")? {
                None => return Ok(Some("no rating")),
                Some(rating) if rating < least => return Ok(Some("a rating under the minimum")),
                Some(_) => {}
            }
        }
        let Some(weight) = mapping.event.map_or(Some(1.0), |column| self.weight(row.cell(column), options))
        else {
            return Ok(Some("an event type that is left out"));
        };

        let owner = self.owner([user, session], key)?;
        let item = item.map(|id| catalog.intern(id)).transpose()?;
        if let (Some(item), Some(title)) = (item, cell(mapping.title)) {
            catalog.suggest_title(item, title);
        }
        let earlier = if mapping.history.is_some() {
            self.news(owner, history.unwrap_or_default(), item, catalog)?
        } else {
            Vec::new()
        };
        for item in earlier.into_iter().chain(item.filter(|_| mapping.history.is_none())) {
            self.calendar.doubtful.extend(other_time.map(|time| (self.events.len() as u32, time)));
            self.weights.extend(options.events.is_some().then_some(weight));
            self.events.push(Event { owner, item, time });
        }
        Ok(None)
    }

    fn weight(&mut self, kind: &str, options: &ReadOptions) -> Option<f32> {
        if let Some(&weight) = self.types.get(kind) {
            return weight;
        }
        let weight = options.weight(kind);
        if self.types.len() < MAX_TYPES {
            self.types.insert(kind.to_owned(), weight);
        }
        weight
    }

    /// A history list with neither a user nor a session is a session by itself.
    fn owner(&mut self, names: [Option<&str>; 2], key: &mut String) -> Result<u32, String> {
        key.clear();
        key.push_str(names[0].unwrap_or_default());
        key.extend(names[1].into_iter().flat_map(|session| ["\0", session]));
        if *key == self.last.0 && !key.is_empty() {
            return Ok(self.last.1);
        }
        let owner = match self.numbering.get(key).filter(|_| !key.is_empty()) {
            Some(owner) => owner,
            None => {
                names.iter().flatten().try_for_each(|id| ids::check(id))?;
                self.numbering.insert(key, self.owners.len() as u32);
                self.owners.push(names.map(|name| name.map(str::to_owned)));
                self.owners.len() as u32 - 1
            }
        };
        std::mem::swap(key, &mut self.last.0);
        self.last.1 = owner;
        Ok(owner)
    }

    /// What a history and its item add to the owner's earlier rows, which it may repeat.
    fn news(
        &mut self,
        owner: u32,
        history: &str,
        item: Option<ItemId>,
        catalog: &mut CatalogBuilder,
    ) -> Result<Vec<ItemId>, String> {
        let marks: &[char] = if history.contains(['|', ',', ';']) { &['|', ',', ';'] } else { &[' '] };
        let ids = history
            .split(marks)
            .map(|id| id.trim_matches([' ', '[', ']', '\'', '"']))
            .filter(|id| !id.is_empty());
        let mut items = ids.map(|id| catalog.intern(id)).collect::<Result<Vec<_>, _>>()?;
        let (known, before) = (self.listed.entry(owner).or_default(), items.len());
        items.extend(item);
        let repeated = match () {
            () if items.starts_with(known) => known.len(),
            () if known.starts_with(&items) && before > 0 => items.len(),
            () if item.is_some() && known.ends_with(&items[..before]) => before,
            () => 0,
        };
        known.extend(&items[repeated..]);
        Ok(items.split_off(repeated))
    }
}
