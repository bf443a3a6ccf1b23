//! Ids are strings. These are the few things that exports do to them.

use rustc_hash::FxHashMap;

use crate::error::quote;

const MAX_BYTES: usize = 2048;
const INLINE_BYTES: usize = 15;

/// What exports write for no value.
pub fn is_missing(cell: &str) -> bool {
    matches!(
        cell,
        "" | "NA"
            | "N/A"
            | "n/a"
            | "NaN"
            | "nan"
            | "null"
            | "NULL"
            | "None"
            | "<NA>"
            | "NaT"
            | "\\N"
            | "#N/A"
            | "#REF!"
            | "#VALUE!"
            | "#DIV/0!"
    )
}

/// A data frame writes the whole numbers of a column with gaps as `17.0`.
pub fn plain_id(id: &str) -> &str {
    id.strip_suffix(".0")
        .filter(|whole| !whole.is_empty() && whole.bytes().all(|byte| byte.is_ascii_digit()))
        .unwrap_or(id)
}

/// Refuses an id that is too long, or that a spreadsheet has rounded.
pub fn check(id: &str) -> Result<(), String> {
    if id.len() > MAX_BYTES {
        return Err(format!("the id {} is past the limit of {MAX_BYTES} bytes", quote(id)));
    }
    if id.contains('+')
        && id.contains(['.', ','])
        && id.replace(',', ".").parse::<f64>().is_ok_and(|number| number > 1e10)
    {
        return Err(format!(
            "the id {} has lost its digits to rounding; export the column as text",
            quote(id)
        ));
    }
    Ok(())
}

/// Numbers by id. A short id is its own key, so that finding it touches memory once.
#[derive(Default)]
pub(crate) struct Numbering {
    short: FxHashMap<(u64, u64), u32>,
    long: FxHashMap<Box<str>, u32>,
}

fn inline(id: &str) -> Option<(u64, u64)> {
    let key = (id.len() <= INLINE_BYTES)
        .then(|| id.bytes().fold(1u128, |key, byte| key << 8 | u128::from(byte)))?;
    Some(((key >> 64) as u64, key as u64))
}

impl Numbering {
    pub fn get(&self, id: &str) -> Option<u32> {
        inline(id).map_or_else(|| self.long.get(id), |key| self.short.get(&key)).copied()
    }

    /// Brings these ids' entries into the processor's cache. A large table is all waiting for memory, and
    /// lookups that come back to back wait together.
    pub fn warm<'a>(&self, ids: impl Iterator<Item = &'a str>) {
        let keys: Vec<(u64, u64)> = ids.filter_map(inline).collect();
        std::hint::black_box(
            keys.iter().filter_map(|key| self.short.get(key)).fold(0, |all, number| all ^ number),
        );
    }

    pub fn insert(&mut self, id: &str, number: u32) {
        match inline(id) {
            Some(key) => self.short.insert(key, number),
            None => self.long.insert(id.into(), number),
        };
    }
}
