//! Finds a table's header among its first rows, or that it has none.

use csv::StringRecord;
use rustc_hash::FxHashMap;

use crate::ReadOptions;
use crate::columns::{self, HISTORY, ITEM, OWN_ID, fold};

/// Titles and notes may come before the header.
const MAX_PREAMBLE: usize = 30;

/// The row with the most names that we know, and how many it has.
pub(crate) fn find_header(rows: &[StringRecord], options: &ReadOptions) -> Option<(usize, usize)> {
    // A position is no name.
    let given = |name: &str| {
        options.columns.all().any(|given| fold(given) == fold(name) && given.contains(char::is_alphabetic))
    };
    let known = |row: &StringRecord| {
        let names = || row.iter().map(untyped).filter(|name| name.len() < 100);
        let count = names().filter(|name| columns::is_known(name) || given(name)).count();
        let has_id = names().any(|name| {
            [&ITEM, &OWN_ID, &HISTORY].iter().any(|role| role.rank(name).is_some()) || given(name)
        });
        // A row of data can hold a word such as `Book`, but no header opens with a number.
        let numbered = names().next().is_some_and(|name| name.parse::<f64>().is_ok());
        (!numbered && (count > 1 || has_id)).then_some(count)
    };
    let counts = rows.iter().take(MAX_PREAMBLE).enumerate().filter_map(|(n, row)| Some((n, known(row)?)));
    counts.rev().max_by_key(|pair| pair.1)
}

pub(crate) fn usual_width(rows: &[StringRecord]) -> usize {
    let mut counts: FxHashMap<usize, usize> = FxHashMap::default();
    rows.iter().for_each(|row| *counts.entry(row.len()).or_default() += 1);
    counts.into_iter().max_by_key(|&(width, count)| (count, width)).map_or(0, |pair| pair.0)
}

/// Whether a first row with no name that we know is data. A name hardly ever has a digit where the
/// values below it all do, and never comes again as a value.
pub(crate) fn is_data(first: &StringRecord, rest: &[StringRecord]) -> bool {
    let digit = |cell: &str| cell.contains(|c: char| c.is_ascii_digit());
    let below =
        |column: usize| rest.iter().filter_map(move |row| row.get(column)).filter(|cell| !cell.is_empty());
    let numeric = |cell: &str| cell.trim().parse::<f64>().is_ok();
    let columns = || first.iter().enumerate().filter(|pair| !pair.1.trim().is_empty());
    let stands_out =
        |(n, cell): (usize, &str)| below(n).count() > 1 && !numeric(cell) && below(n).all(numeric);
    !columns().any(stands_out)
        && columns()
            .any(|(n, cell)| (digit(cell) && below(n).all(digit)) || below(n).any(|other| other == cell))
}

/// RecBole writes `name:type`.
pub(crate) fn untyped(name: &str) -> &str {
    let name = name.trim();
    [":token_seq", ":float_seq", ":token", ":float"]
        .iter()
        .find_map(|kind| name.strip_suffix(kind))
        .unwrap_or(name)
}
