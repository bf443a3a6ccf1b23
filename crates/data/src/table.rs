//! Rows of text under a header. Each file form is one way to make a [`Table`].

use std::fmt::Display;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use csv::{ErrorKind, StringRecord};

use crate::{Error, Result};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

pub struct Table {
    name: String,
    header: Vec<String>,
    rows: csv::Reader<Box<dyn Read>>,
    row: StringRecord,
}

/// One row, valid until the next is read.
pub(crate) struct Row<'a> {
    table: &'a Table,
}

impl Table {
    /// Opens a CSV file, plain or gzipped.
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let mut file = BufReader::new(File::open(path).map_err(|e| unreadable(&name, e))?);
        if file.fill_buf().map_err(|e| unreadable(&name, e))?.starts_with(&GZIP_MAGIC) {
            Self::from_csv(&name, flate2::bufread::MultiGzDecoder::new(file))
        } else {
            Self::from_csv(&name, file)
        }
    }

    /// `name` stands for the source in messages.
    pub fn from_csv(name: &str, source: impl Read + 'static) -> Result<Self> {
        let mut rows =
            csv::ReaderBuilder::new().flexible(true).from_reader(Box::new(source) as Box<dyn Read>);
        let header: Vec<String> = rows
            .headers()
            .map_err(|e| explain(name, &e))?
            .iter()
            .map(|name| name.trim().to_owned())
            .collect();
        if matches!(header.as_slice(), [only] if only.contains([';', '\t', '|'])) {
            return Err(unreadable(
                name,
                "its columns are not separated by commas; save it as comma-separated CSV",
            ));
        }
        Ok(Self { name: name.to_owned(), header, rows, row: StringRecord::new() })
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn header(&self) -> &[String] {
        &self.header
    }

    pub(crate) fn next_row(&mut self) -> Result<Option<Row<'_>>> {
        while self.rows.read_record(&mut self.row).map_err(|e| explain(&self.name, &e))? {
            let (fields, expected) = (self.row.len(), self.header.len());
            if fields == expected {
                return Ok(Some(Row { table: self }));
            }
            if !self.row.as_slice().trim().is_empty() {
                let problem = format!(
                    "{fields} fields where the header has {expected}; put quotes around text that holds a comma"
                );
                return Err(Row { table: self }.fault(problem));
            }
        }
        Ok(None)
    }
}

impl Row<'_> {
    pub fn cell(&self, column: usize) -> &str {
        self.table.row[column].trim()
    }

    pub fn fault(&self, problem: String) -> Error {
        let line = self.table.row.position().map_or(0, csv::Position::line);
        Error::Row { file: self.table.name.clone(), line, problem }
    }
}

fn explain(file: &str, error: &csv::Error) -> Error {
    let ErrorKind::Utf8 { pos, .. } = error.kind() else { return unreadable(file, error) };
    let problem = "the text is not UTF-8; save the file as CSV in UTF-8".to_owned();
    Error::Row { file: file.to_owned(), line: pos.as_ref().map_or(1, csv::Position::line), problem }
}

fn unreadable(file: &str, cause: impl Display) -> Error {
    Error::Read { file: file.to_owned(), cause: cause.to_string() }
}
