//! A paper's experiments and published figures, as the TOML files beside this one give them.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use anyhow::Result;
use reflectrec_core::Method;
use serde::Deserialize;

use crate::args::{Paper, Setting};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    pub name: String,
    pub k: Vec<usize>,
    pub candidates: usize,
    pub few_shot: Option<usize>,
    pub columns: Vec<Column>,
    pub settings: BTreeMap<Setting, Sizes>,
    pub tables: Vec<Table>,
}

/// One of the paper's data sets.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Column {
    pub name: String,
    /// As `data get` names it.
    pub source: String,
    /// How many users are sampled, and whether they are to share many items.
    pub users: Option<usize>,
    #[serde(default)]
    pub dense: bool,
    /// Its published sessions, items and mean length.
    #[serde(default)]
    pub statistics: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sizes {
    pub queries: Option<usize>,
    pub seeds: NonZeroU64,
    pub trials: usize,
    pub encoder: Option<String>,
    /// For each training, with an embedded LLM.
    pub tokens: u64,
    pub config: toml::Table,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    pub id: String,
    pub title: String,
    /// With none, the table is of the data's statistics.
    #[serde(default)]
    pub metrics: Vec<String>,
    /// The one data set that the paper has it for.
    pub only: Option<String>,
    /// Whether the first rows are compared on single sessions.
    #[serde(default)]
    pub case_studies: bool,
    /// A key of the settings, which the first row takes through these values.
    pub sweep: Option<String>,
    #[serde(default)]
    pub values: BTreeMap<Setting, Vec<i64>>,
    #[serde(default)]
    pub rows: Vec<Entry>,
}

#[derive(Clone, Deserialize)]
pub struct Entry {
    pub label: String,
    pub method: Method,
    /// Whether it trains on the whole log, where the others have a few sessions.
    #[serde(default)]
    pub full: bool,
    #[serde(default)]
    pub config: toml::Table,
    #[serde(skip)]
    pub x: Option<i64>,
    /// By data set, in the order of the table's metrics.
    #[serde(flatten)]
    pub published: BTreeMap<String, Vec<f64>>,
}

impl Plan {
    pub fn of(paper: Paper) -> Result<Self> {
        Ok(toml::from_str(match paper {
            Paper::Re2llm => include_str!("re2llm.toml"),
            Paper::Srlf => include_str!("srlf.toml"),
        })?)
    }
}

impl Table {
    /// Its rows, with a sweep written out and the plain methods added.
    pub fn entries(&self, setting: Setting) -> Result<Vec<Entry>> {
        let mut entries = self.rows.clone();
        if let Some(key) = &self.sweep {
            let first = entries.remove(0);
            for &x in &self.values[&setting] {
                let (label, config) = (format!("at most {x}"), format!("{key} = {x}").parse()?);
                entries.insert(0, Entry { label, config, x: Some(x), ..first.clone() });
            }
        }
        entries.extend(crate::lab::ALWAYS.map(|method| {
            let (config, x, published) = Default::default();
            Entry { label: method.name().to_owned(), method, full: false, config, x, published }
        }));
        Ok(entries)
    }
}
