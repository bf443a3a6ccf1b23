//! Rows of text under a header, whatever file they came from.

use std::sync::mpsc::{channel, sync_channel};

use csv::StringRecord;

use crate::error::{quote, unreadable};
use crate::forms::{MAX_COLUMNS, Rows};
use crate::headers::{find_header, is_data, untyped, usual_width};
use crate::{Error, ReadOptions, Result, columns};

const SAMPLED_ROWS: usize = 1000;
/// In JSON a key can first appear in any row.
const SAMPLED_OBJECTS: usize = 20_000;
const SAMPLED_BYTES: usize = 64 << 20;
const BATCH_ROWS: usize = 2048;
const VISITED_ROWS: usize = 256;
const BATCH_BYTES: usize = 4 << 20;

pub(crate) struct Table<'a> {
    pub name: String,
    /// Whether it was found in a folder, an archive or a workbook, and not named by itself.
    pub found: bool,
    pub header: Vec<String>,
    /// With no header, the columns are named by their positions.
    pub headerless: bool,
    /// The columns that hold lists with spaces between their values.
    pub spaced: Vec<usize>,
    /// The first rows.
    sample: Vec<StringRecord>,
    rows: &'a mut dyn Rows,
}

pub(crate) struct Row<'a> {
    file: &'a str,
    cells: &'a StringRecord,
}

/// What reading a table came to.
pub(crate) struct Summary {
    pub form: String,
    /// Rows that were neither data nor blank: totals, comments, rules and repeated headers.
    pub asides: u64,
}

impl Row<'_> {
    pub fn cell(&self, column: usize) -> &str {
        let cell = self.cells.get(column).unwrap_or_default();
        let bare = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_graphic);
        if bare(cell.as_bytes().first()) && bare(cell.as_bytes().last()) { cell } else { cell.trim() }
    }

    pub fn fault(&self, problem: String) -> Error {
        Error::Row {
            file: self.file.to_owned(),
            line: self.cells.position().map_or(0, csv::Position::line),
            problem,
        }
    }
}

fn is_blank(row: &StringRecord) -> bool {
    row.as_slice().trim_start().is_empty()
}

impl<'a> Table<'a> {
    pub fn new(name: &str, rows: &'a mut dyn Rows, found: bool, options: &ReadOptions) -> Result<Self> {
        let limit = if rows.names().is_some() { SAMPLED_OBJECTS } else { SAMPLED_ROWS };
        let (mut sample, mut row, mut bytes) = (Vec::new(), StringRecord::new(), 0);
        while sample.len() < limit
            && bytes < SAMPLED_BYTES
            && rows.read(&mut row).map_err(|e| unreadable(name, e))?
        {
            if row.len() > MAX_COLUMNS {
                return Err(unreadable(name, format!("it has over {MAX_COLUMNS} columns")));
            }
            if !is_blank(&row) {
                bytes += row.as_slice().len() + 8 * row.len();
                sample.push(std::mem::take(&mut row));
            }
        }
        let (mut headerless, width) = (false, usual_width(&sample));
        let typed: Vec<String> = match (rows.names(), find_header(&sample, options)) {
            (Some(names), _) => names.to_vec(),
            (None, _) if sample.is_empty() => Vec::new(),
            (None, known) => {
                let first = known.map_or_else(
                    || sample.iter().take_while(|row| row.len() == 1 && width > 1).count(),
                    |known| known.0,
                );
                sample.drain(..first);
                headerless = known.is_none() && is_data(&sample[0], &sample[1..]);
                match headerless {
                    true => (1..=width).map(|n| format!("column {n}")).collect(),
                    false => sample.remove(0).iter().map(str::to_owned).collect(),
                }
            }
        };
        let spaced = (0..typed.len()).filter(|&n| typed[n].trim().ends_with("_seq")).collect();
        let header = typed.iter().map(|name| untyped(name).replace(char::is_control, " ")).collect();
        let mut table = Self { name: name.to_owned(), found, header, headerless, spaced, sample, rows };
        // A separator at the end of each line makes no column.
        while table.header.last().is_some_and(|last| last.is_empty() || headerless)
            && table.values(table.header.len() - 1).next().is_none()
        {
            table.header.pop();
        }
        Ok(table)
    }

    /// What the first rows have in a column.
    pub fn values(&self, column: usize) -> impl Iterator<Item = &str> + Clone {
        let rows = self.sample.iter().filter(|row| !self.shape().is_aside(row));
        rows.filter_map(move |row| row.get(column))
            .map(str::trim)
            .filter(|cell| !crate::ids::is_missing(cell))
    }

    pub fn is_numeric(&self, column: Option<usize>) -> bool {
        column.is_some_and(|column| self.rows.is_numeric(column))
    }

    pub fn sampled(&self) -> usize {
        self.sample.len()
    }

    /// Parses on this thread, while `visit` takes the rows in order on another, some at a time.
    pub fn read(self, mut visit: impl FnMut(&[Row]) -> Result<()> + Send) -> Result<Summary> {
        let Self { name, header, headerless, sample, rows, .. } = self;
        let shape = Shape { header: &header, headerless, separator: rows.separator() };
        let ((to_visit, batches), (to_refill, spent)) =
            (sync_channel::<(Vec<StringRecord>, usize)>(4), channel());
        let (file, mut asides) = (name.as_str(), 0);
        std::thread::scope(|scope| {
            let visitor = scope.spawn(move || {
                for (batch, filled) in batches {
                    let rows = Vec::from_iter(batch[..filled].iter().map(|cells| Row { file, cells }));
                    rows.chunks(VISITED_ROWS).try_for_each(&mut visit)?;
                    to_refill.send(batch).ok();
                }
                Ok(())
            });
            let (mut sample, mut ended) = (sample.into_iter(), false);
            let mut parse = || -> Result<()> {
                while !ended {
                    let mut batch: Vec<StringRecord> =
                        spent.try_recv().unwrap_or_else(|_| vec![StringRecord::new(); BATCH_ROWS]);
                    let (mut filled, mut bytes) = (0, 0);
                    while filled < BATCH_ROWS && bytes < BATCH_BYTES && !ended {
                        let cells = &mut batch[filled];
                        match sample.next() {
                            Some(sampled) => *cells = sampled,
                            None => ended = !rows.read(cells).map_err(|e| unreadable(file, e))?,
                        }
                        if ended || is_blank(cells) {
                            continue;
                        }
                        if shape.is_aside(cells) {
                            asides += 1;
                            continue;
                        }
                        shape.check(cells).map_err(|problem| Row { file, cells }.fault(problem))?;
                        (filled, bytes) = (filled + 1, bytes + cells.as_slice().len());
                    }
                    ended |= to_visit.send((batch, filled)).is_err();
                }
                Ok(())
            };
            let parsed = parse();
            drop(to_visit);
            // The visitor's fault is on an earlier line.
            visitor.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(parsed)
        })?;
        let late = rows.names().unwrap_or_default().iter().skip(header.len());
        if let Some(key) = { late }.find(|key| !key.contains('.') && columns::is_vital(key)) {
            return Err(unreadable(
                file,
                format!("the key {} is missing from its first rows; give it there as null", quote(key)),
            ));
        }
        Ok(Summary { form: rows.form() + if headerless { ", no header" } else { "" }, asides })
    }

    fn shape(&self) -> Shape<'_> {
        Shape { header: &self.header, headerless: self.headerless, separator: self.rows.separator() }
    }
}

struct Shape<'a> {
    header: &'a [String],
    headerless: bool,
    separator: Option<u8>,
}

impl Shape<'_> {
    fn is_aside(&self, row: &StringRecord) -> bool {
        let text = row.as_slice().trim_start();
        let first = || row.iter().map(str::trim).find(|cell| !cell.is_empty()).unwrap_or_default();
        let is_total = || {
            let label = |word: &&str| first().trim_end_matches(':').eq_ignore_ascii_case(word);
            ["total", "totals", "grand total", "subtotal", "sum"].iter().any(label)
                && row.iter().filter(|cell| cell.contains(char::is_alphabetic)).count() == 1
        };
        match text.as_bytes().first() {
            None | Some(b'0'..=b'9') => false,
            Some(b'#') if row.len() < self.header.len() && self.separator.is_some() => true,
            Some(b'-' | b'=' | b'_')
                if text.len() > 2 && text.bytes().all(|byte| b"-=_+ ".contains(&byte)) =>
            {
                true
            }
            Some(b't' | b'T' | b'g' | b'G' | b's' | b'S') if is_total() => true,
            _ => {
                let mut cells = row.iter().zip(self.header);
                !self.headerless
                    && row.len() >= self.header.len()
                    && cells.all(|(cell, name)| {
                        (cell.len() >= name.len()) && untyped(cell.trim_start_matches('\u{feff}')) == name
                    })
            }
        }
    }

    fn check(&self, row: &StringRecord) -> Result<(), String> {
        let (Some(separator), width) = (self.separator, self.header.len()) else { return Ok(()) };
        if row.len() < width || row.iter().skip(width).any(|extra| !extra.trim().is_empty()) {
            let others = if self.headerless { "other rows have" } else { "the header has" };
            return Err(format!(
                "{} fields where {others} {width}; put quotes around text that holds the separator",
                row.len()
            ));
        }
        // A quote that is left open swallows whole rows, and the count of fields can still come out right.
        let swallows = |(column, cell): (usize, &str)| {
            let counts = Vec::from_iter(
                cell.split('\n').map(|line| line.bytes().filter(|&byte| byte == separator).count()),
            );
            let [first, middle @ .., last] = &counts[..] else { return false };
            let whole = *last == column || (*last == 0 && !middle.is_empty());
            width > 1 && first + column + 1 >= width && whole && middle.iter().all(|count| count + 1 >= width)
        };
        if row.as_slice().contains('\n') && row.iter().enumerate().any(swallows) {
            return Err(
                "a quote is opened and not closed, so the next rows would be lost; remove it or double it"
                    .to_owned(),
            );
        }
        Ok(())
    }
}
