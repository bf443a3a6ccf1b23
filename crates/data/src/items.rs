//! Items files to a catalogue.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::columns::{OWN_ID, TITLE, fold, named};
use crate::error::quote;
use crate::ids::{self, Numbering, is_missing, plain_id};
use crate::markup::clean;
use crate::table::{Row, Table};
use crate::{Attribute, Catalog, Error, Item, ItemId, ReadOptions, Result, attributes};

const MAX_ATTRIBUTES: usize = 200;
/// Past these, text is cut and labels are passed over.
const TEXT_BYTES: usize = 1000;
const DESCRIPTION_BYTES: usize = 300;
const LABELS_PER_CELL: usize = 200;
/// MovieLens 100K has no header, and ends with a flag for each of these.
const GENRES: &str = "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy Film-Noir \
                      Horror Musical Mystery Romance Sci-Fi Thriller War Western";

#[derive(Default)]
pub(crate) struct CatalogBuilder {
    items: Vec<Item>,
    numbering: Numbering,
    /// Whether an items file has each item.
    listed: Vec<bool>,
    /// Titles out of event files, for the items that get no other.
    suggested: FxHashMap<ItemId, String>,
    /// Each attribute's name, and each item's labels so far.
    columns: Vec<(String, Vec<Vec<String>>)>,
    /// How many items came from an earlier catalogue, and which of their cells a row has replaced.
    earlier: usize,
    replaced: FxHashSet<(ItemId, Option<usize>)>,
}

/// A column of a file, and the attribute that it fills.
struct Feed {
    cell: usize,
    column: usize,
    /// `None` for prose, which is one label.
    separator: Option<char>,
    /// The label that a `1` stands for.
    flag: Option<&'static str>,
}

fn text(cell: &str, bytes: usize) -> String {
    let mut text = clean(&cell[..cell.floor_char_boundary(16 * TEXT_BYTES)]);
    text.truncate(text.floor_char_boundary(bytes));
    text
}

impl CatalogBuilder {
    pub fn on_top_of(catalog: &Catalog) -> Self {
        let cell = |attribute: &Attribute, item| match attribute.number(item) {
            Some(number) => vec![number.to_string()],
            None => attribute.labels(item).map(str::to_owned).collect(),
        };
        let column = |column: &Attribute| {
            (column.name.clone(), catalog.ids().map(|item| cell(column, item)).collect())
        };
        let items: Vec<Item> = catalog.ids().map(|item| catalog.item(item).clone()).collect();
        let mut numbering = Numbering::default();
        items.iter().zip(0..).for_each(|(item, n)| numbering.insert(&item.id, n));
        Self {
            listed: items.iter().map(|item| !item.title.is_empty()).collect(),
            columns: catalog.attributes().iter().map(column).collect(),
            earlier: catalog.len(),
            items,
            numbering,
            ..Self::default()
        }
    }

    pub fn items(&self) -> &[Item] {
        &self.items
    }

    pub fn numbering(&self) -> &Numbering {
        &self.numbering
    }

    pub fn listed(&self) -> &[bool] {
        &self.listed
    }

    pub fn is_listed(&self, id: &str) -> bool {
        self.numbering.get(id).is_some_and(|n| self.listed[n as usize])
    }

    /// `7.0` is a listed item `7`, and the other way round.
    pub fn intern(&mut self, id: &str) -> Result<ItemId, String> {
        if let Some(item) = self.numbering.get(id) {
            return Ok(ItemId(item));
        }
        ids::check(id)?;
        let (plain, dotted) = (plain_id(id), format!("{id}.0"));
        let twin =
            [plain, &dotted].into_iter().find(|other| plain_id(other) == plain && self.is_listed(other));
        let item = twin.and_then(|twin| self.numbering.get(twin)).unwrap_or_else(|| {
            self.items.push(Item { id: id.to_owned(), title: String::new() });
            self.listed.push(false);
            self.items.len() as u32 - 1
        });
        self.numbering.insert(id, item);
        Ok(ItemId(item))
    }

    pub fn suggest_title(&mut self, item: ItemId, title: &str) {
        self.suggested.entry(item).or_insert_with(|| text(title, TEXT_BYTES));
    }

    /// Rows about one item add up: it keeps its first title and all its labels. Returns how the table
    /// was understood.
    pub fn read(&mut self, table: Table, options: &ReadOptions) -> Result<String> {
        let given = &options.columns;
        let as_in_events = given
            .item
            .as_deref()
            .filter(|name| name.contains(char::is_alphabetic) && named(&table, name).is_some());
        let id = OWN_ID.find(&table, given.id.as_deref().or(as_in_events))?.or(table.headerless.then_some(0));
        let id = id.ok_or_else(|| OWN_ID.missing(&table))?;
        let title = match given.title.as_deref() {
            // It may be meant for another of the files.
            Some(name) => named(&table, name),
            None if table.headerless => (0..table.header.len())
                .find(|&n| n != id && table.values(n).any(|cell| cell.contains(char::is_alphabetic))),
            None => TITLE.find_among(&table, None, |column| column != id)?,
        };
        let (feeds, ignored) = self.feeds(&table, [Some(id), title], options)?;
        let mut roles = vec![format!("id = {}", table.header[id])];
        roles.extend(title.map(|title| format!("title = {}", table.header[title])));
        roles.extend((!ignored.is_empty()).then(|| format!("ignoring {:.200}", ignored.join(", "))));

        let mut idless = 0;
        let mut take = |row: &Row| {
            if is_missing(row.cell(id)) {
                idless += 1;
                return Ok(());
            }
            let item = self.intern(row.cell(id)).map_err(|problem| row.fault(problem))?;
            self.listed[item.index()] = true;
            if let Some(title) = title.map(|title| row.cell(title))
                && (self.replaces(item, None, title) || self.items[item.index()].title.is_empty())
            {
                self.items[item.index()].title = text(title, TEXT_BYTES);
            }
            feeds.iter().for_each(|feed| self.feed(item, feed, row.cell(feed.cell)));
            Ok(())
        };
        let summary = table.read(|rows| rows.iter().try_for_each(&mut take))?;
        roles.extend(
            (idless + summary.asides > 0)
                .then(|| format!("{} rows with no item left out", idless + summary.asides)),
        );
        Ok(format!("({}): {}", summary.form, roles.join(", ")))
    }

    /// The table's attributes, and the names of the columns that are ignored.
    fn feeds(
        &mut self,
        table: &Table,
        taken: [Option<usize>; 2],
        options: &ReadOptions,
    ) -> Result<(Vec<Feed>, Vec<String>)> {
        let (mut feeds, mut ignored, width) = (Vec::new(), Vec::new(), table.header.len());
        for cell in (0..width).filter(|&cell| !taken.contains(&Some(cell))) {
            let (name, flag) = match (table.headerless, width, cell) {
                (true, 3, 2) if table.values(cell).any(|cell| cell.contains('|')) => ("genres", None),
                (true, 24, 2) => ("release date", None),
                (true, 24, 5..) if table.values(cell).all(|cell| ["0", "1"].contains(&cell)) => {
                    ("genres", GENRES.split(' ').nth(cell - 5))
                }
                _ => (table.header[cell].as_str(), None),
            };
            let kept = match &options.attributes {
                Some(wanted) => wanted.iter().any(|wanted| fold(wanted) == fold(name)),
                None => !attributes::is_noise(table, cell),
            };
            if kept {
                let separator = (!attributes::describes(name)).then_some(if table.spaced.contains(&cell) {
                    ' '
                } else {
                    '|'
                });
                feeds.push(Feed { cell, column: self.column(name), separator, flag });
            } else if !name.is_empty() {
                ignored.push(name.to_owned());
            }
        }
        if self.columns.len() > MAX_ATTRIBUTES {
            return Err(Error::Options(format!(
                "{} has over {MAX_ATTRIBUTES} attributes; choose among them with --attributes",
                table.name
            )));
        }
        Ok((feeds, ignored))
    }

    fn feed(&mut self, item: ItemId, feed: &Feed, cell: &str) {
        let replaces = self.replaces(item, Some(feed.column), cell);
        let cells = &mut self.columns[feed.column].1;
        cells.resize(self.items.len(), Vec::new());
        let labels = &mut cells[item.index()];
        if replaces {
            labels.clear();
        }
        let cell = feed.flag.map_or(cell, |label| if cell == "1" { label } else { "" });
        let bytes = if feed.separator.is_some() { TEXT_BYTES } else { DESCRIPTION_BYTES };
        for label in cell.split(|c| Some(c) == feed.separator).take(LABELS_PER_CELL) {
            let label = text(label, bytes).replace('|', " ").trim().to_owned();
            if !is_missing(&label) && labels.len() < LABELS_PER_CELL && !labels.contains(&label) {
                labels.push(label);
            }
        }
    }

    /// Whether this is the first new value for a cell of the earlier catalogue. `None` is the title.
    fn replaces(&mut self, item: ItemId, column: Option<usize>, value: &str) -> bool {
        item.index() < self.earlier && !value.is_empty() && self.replaced.insert((item, column))
    }

    fn column(&mut self, name: &str) -> usize {
        self.columns.iter().position(|(known, _)| fold(known) == fold(name)).unwrap_or_else(|| {
            self.columns.push((name.to_owned(), Vec::new()));
            self.columns.len() - 1
        })
    }

    pub fn finish(mut self, options: &ReadOptions) -> Result<Catalog> {
        for (item, title) in self.suggested {
            if self.items[item.index()].title.is_empty() {
                self.items[item.index()].title = title;
            }
        }
        let (wanted, count) = (options.attributes.as_deref().unwrap_or_default(), self.items.len());
        let place = |name: &str| wanted.iter().position(|wanted| fold(wanted) == fold(name));
        if self.earlier == 0 {
            if let Some(absent) = wanted.iter().find(|&name| {
                name != "none" && self.columns.iter().all(|column| fold(&column.0) != fold(name))
            }) {
                return Err(Error::Options(format!(
                    "--attributes names {}, and no items file has it",
                    quote(absent)
                )));
            }
            if let Some(name) = options
                .columns
                .title
                .as_deref()
                .filter(|&name| name != "none" && self.items.iter().all(|item| item.title.is_empty()))
            {
                return Err(Error::Options(format!(
                    "--title-column names {}, and no file has titles under it",
                    quote(name)
                )));
            }
        }
        let filled =
            self.columns.into_iter().filter(|(_, cells)| cells.iter().any(|labels| !labels.is_empty()));
        let attribute = |(name, mut cells): (String, Vec<Vec<String>>)| {
            cells.resize(count, Vec::new());
            Attribute { values: attributes::values(&name, &cells), name }
        };
        let mut columns: Vec<Attribute> = filled.map(attribute).collect();
        // A trained model knows its attributes by their positions.
        if self.earlier == 0 {
            columns.sort_by_cached_key(|column| (place(&column.name), attributes::says_little(column)));
        }
        Ok(Catalog::new(self.items, columns))
    }
}
