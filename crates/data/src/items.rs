//! Items files to a catalogue.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::columns::{ITEM, OWN_ID, TITLE};
use crate::{Attribute, Catalog, Item, ItemId, Result, Table, Values};

/// What exports write for a missing number.
const NO_NUMBER: [&str; 11] =
    ["na", "n/a", "nan", "null", "none", "\\n", "-", "inf", "#n/a", "#div/0!", "#value!"];

#[derive(Default)]
pub(crate) struct CatalogBuilder {
    items: Vec<Item>,
    positions: FxHashMap<String, ItemId>,
    /// Each attribute's name, and each item's labels so far.
    columns: Vec<(String, Vec<Vec<String>>)>,
    /// How many items came from an earlier catalogue, and which of their cells a row has replaced.
    earlier: usize,
    replaced: FxHashSet<(ItemId, Option<usize>)>,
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
        Self {
            items: catalog.ids().map(|item| catalog.item(item).clone()).collect(),
            positions: catalog.ids().map(|item| (catalog.item(item).id.clone(), item)).collect(),
            columns: catalog.attributes().iter().map(column).collect(),
            earlier: catalog.len(),
            replaced: FxHashSet::default(),
        }
    }

    /// Whether this is the first new value for a cell of the earlier catalogue. `None` is the title.
    fn replaces(&mut self, item: ItemId, column: Option<usize>, value: &str) -> bool {
        item.index() < self.earlier && !value.is_empty() && self.replaced.insert((item, column))
    }

    pub fn items(&self) -> &[Item] {
        &self.items
    }

    pub fn intern(&mut self, id: &str) -> ItemId {
        if let Some(&item) = self.positions.get(id) {
            return item;
        }
        let item = ItemId(self.items.len() as u32);
        self.items.push(Item { id: id.to_owned(), title: String::new() });
        self.positions.insert(id.to_owned(), item);
        item
    }

    /// Rows about one item add up: it keeps its first title and all its labels. Returns the items listed.
    pub fn read(&mut self, mut table: Table) -> Result<Vec<ItemId>> {
        let id = OWN_ID
            .find(&table)
            .filter(|_| ITEM.find(&table).is_none())
            .map_or_else(|| ITEM.require(&table), Ok)?;
        let title = TITLE.find(&table);
        // A column with no name is a data frame's row index.
        let others = table
            .header()
            .iter()
            .enumerate()
            .filter(|&(n, name)| n != id && Some(n) != title && !name.is_empty());
        let attributes: Vec<(usize, usize)> = others.map(|(n, name)| (n, self.column(name))).collect();
        let mut listed = Vec::new();
        while let Some(row) = table.next_row()? {
            if row.cell(id).is_empty() {
                continue;
            }
            let item = self.intern(row.cell(id));
            listed.push(item);
            if let Some(title) = title.filter(|&title| {
                self.replaces(item, None, row.cell(title)) || self.items[item.index()].title.is_empty()
            }) {
                self.items[item.index()].title = clean(row.cell(title));
            }
            for &(cell, column) in &attributes {
                let replaces = self.replaces(item, Some(column), row.cell(cell));
                let cells = &mut self.columns[column].1;
                cells.resize(self.items.len(), Vec::new());
                let labels = &mut cells[item.index()];
                if replaces {
                    labels.clear();
                }
                for label in clean(row.cell(cell)).split('|').map(str::trim) {
                    if !label.is_empty() && !labels.iter().any(|known| known == label) {
                        labels.push(label.to_owned());
                    }
                }
            }
        }
        Ok(listed)
    }

    pub fn finish(self) -> Catalog {
        let count = self.items.len();
        let filled =
            self.columns.into_iter().filter(|(_, cells)| cells.iter().any(|labels| !labels.is_empty()));
        let attributes = filled.map(|(name, mut cells)| {
            cells.resize(count, Vec::new());
            let numbers = cells
                .iter()
                .map(|labels| number(labels))
                .collect::<Option<_>>()
                .filter(|_| !names_an_id(&name));
            let labels = || Values::Labels(cells.iter().map(|labels| labels.join("|")).collect());
            Attribute { values: numbers.map_or_else(labels, Values::Numbers), name }
        });
        Catalog::new(self.items, attributes.collect())
    }

    fn column(&mut self, name: &str) -> usize {
        self.columns.iter().position(|(known, _)| known == name).unwrap_or_else(|| {
            self.columns.push((name.to_owned(), Vec::new()));
            self.columns.len() - 1
        })
    }
}

/// `None` where the cell shows that its column is not one of numbers.
fn number(labels: &[String]) -> Option<Option<f64>> {
    match labels {
        [] => Some(None),
        [text] if NO_NUMBER.contains(&text.to_lowercase().as_str()) => Some(None),
        // A leading zero marks a code, such as a postcode.
        [text] if matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..]) => None,
        [text] => amount(text).map(Some),
        _ => None,
    }
}

/// A number, maybe as a price. Commas count as grouping only before a decimal point: `1,234` could be either.
fn amount(text: &str) -> Option<f64> {
    let text = text.trim_matches(['$', '€', '£', '¥', ' ']);
    let grouped = text.split_once('.').is_some_and(|(whole, part)| {
        !part.contains(',') && whole.split(',').skip(1).all(|group| group.len() == 3)
    });
    if grouped { text.replace(',', "").parse() } else { text.parse() }
        .ok()
        .filter(|number: &f64| number.is_finite())
}

/// Brand 17 is not close to brand 18.
fn names_an_id(name: &str) -> bool {
    ["_id", " id", "-id"].iter().any(|end| name.to_lowercase().ends_with(end))
        || name.ends_with("Id")
        || name.ends_with("ID")
}

/// Decodes HTML entities and leaves one line, so that a title cannot pose as more lines of a prompt.
fn clean(text: &str) -> String {
    let decoded = html_escape::decode_html_entities(text);
    decoded
        .split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}
