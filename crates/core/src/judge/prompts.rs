//! How items and histories appear in prompts. Each item is one bounded line, whatever its text holds.

use reflectrec_data::{Catalog, ItemId};

use super::Brief;
use crate::cases::TOP;

const TITLE_BYTES: usize = 70;
const VALUE_BYTES: usize = 24;

#[derive(Clone, Copy)]
pub(crate) struct Prompts<'a> {
    pub catalog: &'a Catalog,
    /// How many of the last items to show.
    pub history: usize,
}

/// At most `bytes` of a text, ending at a word where it can.
pub(crate) fn clip(text: &str, bytes: usize) -> &str {
    if text.len() <= bytes {
        return text;
    }
    let cut = &text[..text.floor_char_boundary(bytes + 1)];
    cut.rsplit_once(' ').map_or(cut, |(words, _)| words).trim_end_matches([',', ';', ' '])
}

pub(crate) fn title(catalog: &Catalog, item: ItemId) -> &str {
    // An id stands in for a missing title, and unlike a title it may hold a line break.
    clip(catalog.name(item).lines().next().unwrap_or_default(), TITLE_BYTES)
}

impl Prompts<'_> {
    pub fn value(&self, item: ItemId, column: usize) -> String {
        let text = self.catalog.attributes()[column].text(item);
        if text.is_empty() { "unknown".to_owned() } else { clip(&text, VALUE_BYTES).to_owned() }
    }

    /// A dashed list, each entry on a new line.
    pub fn list(&self, items: &[ItemId], column: Option<usize>) -> String {
        let line = |&item: &ItemId| match column {
            Some(column) => format!("\n- {} ({})", title(self.catalog, item), self.value(item, column)),
            None => format!("\n- {}", title(self.catalog, item)),
        };
        items.iter().map(line).collect()
    }

    pub fn history(&self, history: &[ItemId], column: Option<usize>) -> String {
        let shown = &history[history.len().saturating_sub(self.history)..];
        format!("Items that one person chose, in order:{}", self.list(shown, column))
    }

    /// The paper's basic prompt, or with a hint its hint-enhanced prompt, as a list to be continued.
    pub fn open_list(&self, brief: Brief) -> String {
        let hint = brief.hint.map(|hint| format!("Hint: {hint}\n")).unwrap_or_default();
        format!("{hint}{}\n-", self.history(brief.history, brief.column))
    }

    /// The same two prompts as a question. The hint comes last, so that the rest is a shared prefix.
    pub fn ranking_question(&self, brief: Brief, candidates: &[ItemId]) -> String {
        format!(
            "{}\n\nCandidates:{}\n\nWhich {} candidates is this person most likely to choose next? Answer with \
             a numbered list of their titles, the likeliest first, and nothing else.{}",
            self.history(brief.history, brief.column),
            self.list(candidates, brief.column),
            TOP.min(candidates.len()),
            brief.hint.map(|hint| format!("\nHint: {hint}")).unwrap_or_default(),
        )
    }
}
