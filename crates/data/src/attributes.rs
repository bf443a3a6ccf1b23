//! Which columns of an items file describe items, and whether by numbers or by labels.

use rustc_hash::FxHashSet;

use crate::columns::fold;
use crate::ids::is_missing;
use crate::table::Table;
use crate::{Attribute, Values, numbers};

/// A shorter column is too small to tell by its values what it is.
const ENOUGH_ROWS: usize = 50;
const PROSE_WORDS: usize = 12;
/// Prose under these names helps the encoder.
const DESCRIPTIONS: [&str; 6] = ["description", "overview", "summary", "plot", "abstract", "synopsis"];
/// Lists of other items come from behaviour, some of it later than any log.
const RELATED: [&str; 6] = ["alsobuy", "alsobought", "alsoview", "boughttogether", "similaritem", "related"];

/// Brand 17 is not close to brand 18.
fn names_an_id(name: &str) -> bool {
    ["_id", " id", "-id"].iter().any(|end| name.to_lowercase().ends_with(end))
        || name.ends_with("Id")
        || name.ends_with("ID")
}

fn is_unique<'a>(values: impl Iterator<Item = &'a str> + Clone) -> bool {
    let count = values.clone().count();
    count >= ENOUGH_ROWS && 10 * values.collect::<FxHashSet<_>>().len() > 9 * count
}

pub(crate) fn describes(name: &str) -> bool {
    DESCRIPTIONS.iter().any(|end| fold(name).ends_with(end))
}

/// Whether a column would only be noise in prompts and vectors.
pub(crate) fn is_noise(table: &Table, column: usize) -> bool {
    let (name, values) = (&table.header[column], table.values(column));
    let (count, folded) = (values.clone().count(), fold(name));
    let most = |test: &dyn Fn(&str) -> bool| 2 * values.clone().filter(|cell| test(cell)).count() > count;
    // A column with no name is a data frame's row index.
    name.is_empty()
        || ["unnamed", "indexlevel"].iter().chain(&RELATED).any(|start| folded.starts_with(start))
        || (name.contains('.') && table.sampled() >= ENOUGH_ROWS && 4 * count < 3 * table.sampled())
        || most(&|cell| cell.contains("://"))
        || (!describes(name)
            && most(&|cell| cell.split('|').any(|label| label.split(' ').count() > PROSE_WORDS)))
        || (names_an_id(name) && is_unique(values))
}

/// `cells` has each item's labels.
pub(crate) fn values(name: &str, cells: &[Vec<String>]) -> Values {
    let no_number = |text: &str| {
        is_missing(text)
            || ["na", "n/a", "none", "-", "inf", "-inf", "infinity"].contains(&text.to_lowercase().as_str())
    };
    // A leading zero marks a code, such as a postcode.
    let is_code = |labels: &Vec<String>| {
        labels.len() > 1 || labels.iter().any(|text| matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..]))
    };
    let texts: Vec<Option<&str>> = cells
        .iter()
        .map(|labels| labels.first().map(String::as_str).filter(|text| !no_number(text)))
        .collect();
    let numbers =
        (!names_an_id(name) && !cells.iter().any(is_code)).then(|| numbers::column(&texts)).flatten();
    numbers.map_or_else(
        || Values::Labels(cells.iter().map(|labels| labels.join("|")).collect()),
        Values::Numbers,
    )
}

/// Prose, and labels that hardly any two items share, go last.
pub(crate) fn says_little(Attribute { name, values }: &Attribute) -> bool {
    describes(name)
        || matches!(values, Values::Labels(labels) if is_unique(labels.iter().flat_map(|joined| joined.split_terminator('|'))))
}
