//! `hints.toml`: the hints as people read and edit them. docs/hints.md describes it.
//!
//! An entry is ours to replace only while it is enabled and matches its `learned` digest. Any other
//! is a person's, and stays as they wrote it, comments included.

use std::io::ErrorKind;
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, value};

use super::rule::{Prefer, When};
use super::{Hint, Rule, Verdict};
use crate::{Error, Result};

const FORMAT: u32 = 1;
pub(super) const MAX_TEXT_BYTES: usize = 500;
const HEADER: &str = r#"# The model's hints. The next `train` or `update` into this folder measures what you change here.
# Switch a hint off with `enabled = false`, or add one:
#
#   [[hint]]
#   text = "After a tent, suggest a stove."
#   when = { last_has = { field = "title", value = "tent" } }
#   prefer = { has = { field = "title", value = "stove" } }
format = 1
"#;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HintFile {
    format: Option<u32>,
    #[serde(default)]
    hint: Vec<Entry>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Entry {
    pub text: String,
    when: Option<When>,
    prefer: Option<Prefer>,
    #[serde(default = "yes")]
    pub enabled: bool,
    measured: Option<String>,
    learned: Option<String>,
}

fn yes() -> bool {
    true
}

impl Entry {
    /// A rule that was made from the text is made again from it, and is not written out.
    fn of(hint: &Hint) -> Self {
        let rule = hint.rule.clone().filter(|rule| !matches!(rule.prefer, Prefer::CloseTo { .. }));
        let (when, prefer) = rule.map(|rule| (rule.when, rule.prefer)).unzip();
        let mut entry =
            Self { text: hint.text.clone(), when, prefer, enabled: true, measured: None, learned: None };
        entry.learned = (!hint.written).then(|| entry.digest());
        entry
    }

    fn digest(&self) -> String {
        let fields =
            serde_json::to_vec(&(&self.text, &self.when, &self.prefer)).expect("they are plain data");
        format!("{:x}", Sha256::digest(fields))[..8].to_owned()
    }

    fn is_ours(&self) -> bool {
        self.enabled && self.learned == Some(self.digest())
    }

    pub fn when(&self) -> When {
        self.when.clone().unwrap_or(When::Always)
    }

    pub fn rule(&self) -> Option<Rule> {
        Some(Rule { when: self.when(), prefer: self.prefer.clone()? })
    }

    /// Whether this is what a person made of a hint that the model learned.
    pub fn replaces(&self, hint: &Hint) -> bool {
        self.learned.is_some() && self.learned == Entry::of(hint).learned
    }
}

impl HintFile {
    pub const NAME: &str = "hints.toml";

    /// The file in a model folder. Where there is none, it is empty.
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(Self::NAME);
        let parsed = match std::fs::read_to_string(&path) {
            Err(error) if [ErrorKind::NotFound, ErrorKind::NotADirectory].contains(&error.kind()) => {
                Ok(Self::default())
            }
            text => text.map_err(|error| error.to_string()).and_then(|text| text.parse()),
        };
        parsed
            .map_err(|cause| Error::Settings(format!("cannot use the hints in {}: {cause}", path.display())))
    }

    /// What people added, edited or switched off.
    pub(super) fn theirs(&self) -> impl Iterator<Item = &Entry> {
        self.hint.iter().filter(|entry| !entry.is_ours())
    }

    /// The file's text with our entries replaced by `hints`. `None` where it is best left alone: there
    /// is nothing to write, or a person is in the middle of an edit.
    pub(crate) fn rewrite(text: Option<&str>, hints: &[Hint], verdicts: &[Verdict]) -> Option<String> {
        let text = text.or((!hints.is_empty()).then_some(HEADER))?;
        let (file, mut document) = (text.parse::<Self>().ok()?, text.parse::<DocumentMut>().ok()?);
        let tables =
            document.remove("hint").and_then(|tables| tables.into_array_of_tables().ok()).unwrap_or_default();
        let mut kept: Vec<(Entry, Table)> =
            file.hint.into_iter().zip(tables).filter(|pair| !pair.0.is_ours()).collect();
        for entry in hints.iter().map(Entry::of) {
            if kept.iter().all(|pair| pair.0.text != entry.text) {
                let table = toml_edit::ser::to_document(&entry).ok()?.into_table();
                kept.push((entry, table));
            }
        }
        let measured = |(entry, mut table): (Entry, Table)| {
            let in_use = hints.iter().find(|hint| hint.text == entry.text).map(Hint::standing);
            let verdict =
                verdicts.iter().find(|verdict| verdict.text == entry.text).map(|verdict| verdict.why.clone());
            table["measured"] =
                value(in_use.or(verdict).filter(|_| entry.enabled).unwrap_or("not in use".to_owned()));
            table.set_position(None);
            table
        };
        document["hint"] = Item::ArrayOfTables(ArrayOfTables::from_iter(kept.into_iter().map(measured)));
        Some(document.to_string())
    }
}

impl std::str::FromStr for HintFile {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let file: Self = toml_edit::de::from_str(text).map_err(|error| error.to_string())?;
        if let Some(format) = file.format.filter(|&format| format != FORMAT) {
            return Err(format!("it has format {format}, and this release reads format {FORMAT}"));
        }
        let is_line = |text: &str| {
            (1..=MAX_TEXT_BYTES).contains(&text.trim().len()) && !text.contains(char::is_control)
        };
        match file.hint.iter().position(|entry| !is_line(&entry.text)) {
            Some(n) => {
                Err(format!("the text of hint {} must be one line of 1 to {MAX_TEXT_BYTES} bytes", n + 1))
            }
            None => Ok(file),
        }
    }
}
