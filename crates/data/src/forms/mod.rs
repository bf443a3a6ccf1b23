//! Each form of file as rows of text.

pub(crate) mod delimited;
pub(crate) mod json;
pub(crate) mod parquet;
pub(crate) mod sheets;
pub(crate) mod text;

use csv::{Position, StringRecord};

pub(crate) const MAX_COLUMNS: usize = 5000;

pub(crate) type Outcome<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub(crate) trait Rows {
    /// False at the end.
    fn read(&mut self, row: &mut StringRecord) -> Outcome<bool>;

    /// The form, for people.
    fn form(&self) -> String;

    /// The columns' names so far, in a form that has them apart from its rows.
    fn names(&self) -> Option<&[String]> {
        None
    }

    /// Whether the form has types, and this column is of numbers.
    fn is_numeric(&self, _column: usize) -> bool {
        false
    }

    /// What parts the fields. In a form with none, a row may stop short.
    fn separator(&self) -> Option<u8> {
        None
    }
}

fn fill<'a>(row: &mut StringRecord, line: u64, cells: impl IntoIterator<Item = &'a str>) {
    let mut position = Position::new();
    position.set_line(line.max(1));
    row.clear();
    row.extend(cells);
    row.set_position(Some(position));
}

/// A number too large to have kept its digits is written so that it cannot pass for an id.
fn float_text(number: f64) -> String {
    match number {
        _ if number.is_nan() => String::new(),
        _ if number.abs() > (1u64 << 53) as f64 => format!("{number:.6e}").replace('e', "E+"),
        _ => number.to_string(),
    }
}
