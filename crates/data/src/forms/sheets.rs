//! The sheets of an xlsx workbook. Cells are streamed, so a stray one far away costs nothing.

use std::io::{Read, Seek};

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};
use csv::StringRecord;

use super::{MAX_COLUMNS, Outcome, Rows, fill, float_text};

type Cell = ((u32, u32), String);

struct Sheet<F> {
    next_cell: F,
    ahead: Option<Cell>,
}

/// Calls `visit` with the name and the rows of each visible sheet.
pub(crate) fn read(
    file: impl Read + Seek,
    mut visit: impl FnMut(&str, &mut dyn Rows) -> Outcome<()>,
) -> Outcome<()> {
    let mut book = Xlsx::new(file)?;
    let shown = book
        .sheets_metadata()
        .iter()
        .filter(|sheet| sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible);
    for name in Vec::from_iter(shown.map(|sheet| sheet.name.clone())) {
        let mut cells = book.worksheet_cells_reader(&name)?;
        let mut next_cell =
            || Ok(cells.next_cell()?.map(|cell| (cell.get_position(), text(cell.get_value()))));
        visit(&name, &mut Sheet { ahead: next_cell()?, next_cell })?;
    }
    Ok(())
}

fn text(value: &DataRef) -> String {
    match value {
        DataRef::Empty => String::new(),
        DataRef::Error(error) => error.to_string(),
        DataRef::Int(number) => number.to_string(),
        DataRef::Float(number) => float_text(*number),
        DataRef::Bool(truth) => truth.to_string(),
        DataRef::SharedString(text) => (*text).to_owned(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text.clone(),
        DataRef::DateTime(time) => {
            let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
            let date =
                if time.as_f64() < 1.0 { String::new() } else { format!("{year:04}-{month:02}-{day:02} ") };
            let clock = format!("{date}{hour:02}:{minute:02}:{second:02}.{milli:03}");
            clock.trim_end_matches(".000").trim_end_matches(" 00:00:00").to_owned()
        }
    }
}

impl<F: FnMut() -> Outcome<Option<Cell>>> Rows for Sheet<F> {
    fn read(&mut self, row: &mut StringRecord) -> Outcome<bool> {
        let Some(((line, _), _)) = self.ahead else { return Ok(false) };
        let mut cells = Vec::new();
        while let Some(((_, column), text)) = self.ahead.take_if(|cell| cell.0.0 == line) {
            if !text.is_empty() {
                if column as usize >= MAX_COLUMNS {
                    return Err(format!("row {} has over {MAX_COLUMNS} columns", line + 1).into());
                }
                cells.resize(cells.len().max(column as usize + 1), String::new());
                cells[column as usize] = text;
            }
            self.ahead = (self.next_cell)()?;
        }
        fill(row, u64::from(line) + 1, cells.iter().map(String::as_str));
        Ok(true)
    }

    fn form(&self) -> String {
        "xlsx".to_owned()
    }
}
