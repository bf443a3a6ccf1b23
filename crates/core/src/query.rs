//! The one query and the one answer of every interface.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use reflectrec_data::{Attribute, Catalog, ItemId};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::{Error, Result};

/// Every field is optional. Ids are strings; a whole number stands for its digits.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Query {
    /// The history, oldest first.
    #[serde(deserialize_with = "ids")]
    pub items: Option<Vec<String>>,
    /// Stands for the user's stored history where `items` is absent.
    #[serde(deserialize_with = "id")]
    pub user: Option<String>,
    /// Ranks these in place of the catalogue.
    #[serde(deserialize_with = "ids")]
    pub candidates: Option<Vec<String>>,
    #[serde(deserialize_with = "ids")]
    pub exclude: Option<Vec<String>>,
    pub filter: Option<Filter>,
    /// Attributes, each with the most results that may share one of its values.
    pub cap: Option<BTreeMap<String, NonZeroUsize>>,
    /// How many items to return; 10 if unset.
    pub k: Option<usize>,
}

impl Query {
    pub fn after(items: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { items: Some(items.into_iter().map(Into::into).collect()), ..Self::default() }
    }
}

/// Attributes and their allowed values. All attributes must match, each by any of its values.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "BTreeMap<String, Value>")]
pub struct Filter(pub BTreeMap<String, Vec<String>>);

impl TryFrom<BTreeMap<String, Value>> for Filter {
    type Error = String;

    fn try_from(fields: BTreeMap<String, Value>) -> Result<Self, String> {
        let text = |value: Value| match value {
            Value::String(text) => Ok(text),
            Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
            other => Err(format!("a filter takes a value or a list of values, not {other}")),
        };
        let listed = |value| match value {
            Value::Array(values) => values.into_iter().map(text).collect(),
            one => text(one).map(|text| vec![text]),
        };
        fields.into_iter().map(|(name, value)| Ok((name, listed(value)?))).collect::<Result<_, _>>().map(Self)
    }
}

/// The attribute that a field of the query names.
pub(crate) fn attribute<'a>(catalog: &'a Catalog, field: &'static str, name: &str) -> Result<&'a Attribute> {
    catalog.attribute_named(name).map(|n| &catalog.attributes()[n]).ok_or_else(|| {
        let known: Vec<&str> = catalog.attributes().iter().map(|attribute| attribute.name.as_str()).collect();
        let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
        Error::Field {
            field,
            problem: format!(
                "the {field} names `{name}`, which is not an attribute. The items have: {known}"
            ),
        }
    })
}

impl Filter {
    pub(crate) fn compile<'a>(&'a self, catalog: &'a Catalog) -> Result<impl Fn(ItemId) -> bool + 'a> {
        let mut tests = Vec::new();
        for (name, values) in &self.0 {
            let attribute = attribute(catalog, "filter", name)?;
            let number = |value: &String| {
                value.parse().map_err(|_| Error::Field {
                    field: "filter",
                    problem: format!("`{name}` holds numbers, and the filter has `{value}`"),
                })
            };
            let numbers: Vec<f64> =
                values.iter().filter(|_| attribute.is_numeric()).map(number).collect::<Result<_>>()?;
            tests.push((attribute, values, numbers));
        }
        Ok(move |item| {
            tests.iter().all(|(attribute, labels, numbers)| {
                attribute.number(item).is_some_and(|number| numbers.contains(&number))
                    || attribute
                        .labels(item)
                        .any(|label| labels.iter().any(|wanted| wanted.eq_ignore_ascii_case(label)))
            })
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// No LLM call.
    Fast,
    /// The judge reranks the top candidates.
    Deep,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub items: Vec<Recommendation>,
    pub mode: Mode,
    /// The hint that this query got.
    pub hint: Option<String>,
    /// History items that the model does not know, and skipped.
    pub unknown_items: Vec<String>,
    /// Why fast mode answered a query for deep mode.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fallback: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recommendation {
    pub id: String,
    pub title: String,
    /// Comparable within one answer only.
    pub score: f32,
    pub reason: String,
}

fn id_text<E: serde::de::Error>(value: Value) -> Result<String, E> {
    match value {
        Value::String(id) => Ok(id),
        Value::Number(number) if !number.is_f64() => Ok(number.to_string()),
        other => Err(E::custom(format!("an id is a string or a whole number, not {other}"))),
    }
}

/// Reads an id as a query does.
pub fn id<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    Option::<Value>::deserialize(input)?.map(id_text).transpose()
}

fn ids<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Vec<String>>, D::Error> {
    match Value::deserialize(input)? {
        Value::Null => Ok(None),
        Value::Array(values) => values.into_iter().map(id_text).collect::<Result<_, _>>().map(Some),
        other => {
            Err(D::Error::custom(format!("items, candidates and exclude are lists of ids, not {other}")))
        }
    }
}
