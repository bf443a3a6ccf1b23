//! The items that can be recommended.

use bytemuck::{Pod, Zeroable};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// An item's position in its catalogue. The user's own ids stay at the edges.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct ItemId(pub u32);

impl ItemId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    pub id: String,
    /// Empty where the item has none.
    pub title: String,
}

/// One column of the items file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attribute {
    pub name: String,
    #[serde(flatten)]
    pub values: Values,
}

/// One entry for each item.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Values {
    Numbers(Vec<Option<f64>>),
    /// Each item's labels, joined by `|`.
    Labels(Vec<String>),
}

impl Attribute {
    pub fn number(&self, item: ItemId) -> Option<f64> {
        match &self.values {
            Values::Numbers(numbers) => numbers[item.index()],
            Values::Labels(_) => None,
        }
    }

    pub fn labels(&self, item: ItemId) -> impl Iterator<Item = &str> {
        let joined = match &self.values {
            Values::Labels(labels) => labels[item.index()].as_str(),
            Values::Numbers(_) => "",
        };
        joined.split_terminator('|')
    }

    pub fn is_numeric(&self) -> bool {
        matches!(self.values, Values::Numbers(_))
    }

    /// The item's value as a person would write it; empty where it has none.
    pub fn text(&self, item: ItemId) -> String {
        self.number(item)
            .map_or_else(|| self.labels(item).collect::<Vec<_>>().join(", "), |number| number.to_string())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Columns")]
pub struct Catalog {
    items: Vec<Item>,
    attributes: Vec<Attribute>,
    #[serde(skip)]
    positions: FxHashMap<String, ItemId>,
}

#[derive(Deserialize)]
struct Columns {
    items: Vec<Item>,
    attributes: Vec<Attribute>,
}

impl TryFrom<Columns> for Catalog {
    type Error = &'static str;

    fn try_from(Columns { items, attributes }: Columns) -> Result<Self, Self::Error> {
        let whole = attributes.iter().all(|attribute| match &attribute.values {
            Values::Numbers(numbers) => numbers.len() == items.len(),
            Values::Labels(labels) => labels.len() == items.len(),
        });
        whole.then(|| Self::new(items, attributes)).ok_or("an attribute lacks entries for some items")
    }
}

impl Catalog {
    pub(crate) fn new(items: Vec<Item>, attributes: Vec<Attribute>) -> Self {
        let positions = items.iter().zip(0..).map(|(item, n)| (item.id.clone(), ItemId(n))).collect();
        Self { items, attributes, positions }
    }

    pub(crate) fn subset(&self, kept: &[ItemId]) -> Self {
        fn pick<T: Clone>(all: &[T], kept: &[ItemId]) -> Vec<T> {
            kept.iter().map(|item| all[item.index()].clone()).collect()
        }
        let attributes = self.attributes.iter().map(|Attribute { name, values }| Attribute {
            name: name.clone(),
            values: match values {
                Values::Numbers(numbers) => Values::Numbers(pick(numbers, kept)),
                Values::Labels(labels) => Values::Labels(pick(labels, kept)),
            },
        });
        Self::new(pick(&self.items, kept), attributes.collect())
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub fn ids(&self) -> impl ExactSizeIterator<Item = ItemId> + Clone + use<> {
        (0..self.items.len() as u32).map(ItemId)
    }

    pub fn find(&self, id: &str) -> Option<ItemId> {
        self.positions.get(id).copied()
    }

    pub fn item(&self, item: ItemId) -> &Item {
        &self.items[item.index()]
    }

    /// The title, or the id where there is none.
    pub fn name(&self, item: ItemId) -> &str {
        let Item { id, title } = self.item(item);
        if title.is_empty() { id } else { title }
    }

    pub fn attributes(&self) -> &[Attribute] {
        &self.attributes
    }

    /// The attribute's position, by its name in any letter case.
    pub fn attribute_named(&self, name: &str) -> Option<usize> {
        self.attributes.iter().position(|attribute| attribute.name.to_lowercase() == name.to_lowercase())
    }

    /// The item's attribute values on one line.
    pub fn facts(&self, item: ItemId) -> String {
        let values = self.attributes.iter().map(|attribute| attribute.text(item));
        values.filter(|value| !value.is_empty()).collect::<Vec<_>>().join("; ")
    }
}
