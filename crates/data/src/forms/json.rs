//! JSON Lines, and JSON arrays, read one object at a time.

use std::fmt;
use std::io::{BufRead, Read};

use csv::StringRecord;
use rustc_hash::FxHashMap;
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

use super::text::Text;
use super::{MAX_COLUMNS, Outcome, Rows, fill, float_text};

/// An object that opens with a list of objects under one of these is only a wrapper.
const WRAPPERS: [&str; 8] =
    ["data", "events", "items", "products", "records", "results", "rows", "interactions"];
/// Between objects, a line that starts with one of these is passed over.
const COMMENTS: &[u8] = b"#/`";
/// Free-form objects can have a new key in every row. Past so many columns, nested ones are passed over.
const NESTED_COLUMNS: usize = 200;

pub(crate) struct Json<'a> {
    text: Text<'a>,
    buffer: Vec<u8>,
    at: usize,
    line: u64,
    in_list: bool,
    wrapped: bool,
    names: Vec<String>,
    positions: FxHashMap<String, usize>,
    cells: Vec<String>,
}

pub(crate) fn is_json(start: &[u8]) -> bool {
    let lines = start
        .split(|&byte| byte == b'\n')
        .skip_while(|line| line.first().is_some_and(|byte| COMMENTS.contains(byte)));
    let mut marks = lines.flatten().filter(|byte| !byte.is_ascii_whitespace());
    matches!(
        (marks.next(), marks.next()),
        (Some(b'{'), Some(b'"' | b'\'' | b'}')) | (Some(b'['), Some(b'{' | b'[' | b']'))
    )
}

impl<'a> Json<'a> {
    pub fn new(mut text: Text<'a>) -> Outcome<Self> {
        let start = text.fill_buf()?;
        let marks: Vec<u8> =
            start.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).take(24).collect();
        let wrapped = WRAPPERS.iter().any(|key| marks.starts_with(format!("{{\"{key}\":[{{").as_bytes()));
        let opening = if wrapped { start.iter().take_while(|&&byte| byte != b'[').count() } else { 0 };
        let line = 1 + newlines(&start[..opening]);
        text.consume(opening);
        let (buffer, names, positions, cells) = Default::default();
        Ok(Self { text, buffer, at: 0, line, in_list: false, wrapped, names, positions, cells })
    }

    /// At least doubles what is at hand, so that a long object is not parsed over and over.
    fn read_more(&mut self) -> Outcome<bool> {
        self.buffer.drain(..std::mem::take(&mut self.at));
        let wanted = self.buffer.len().max(64 << 10);
        Ok(self.text.by_ref().take(wanted as u64).read_to_end(&mut self.buffer)? > 0)
    }

    /// Moves to the next object. False at the end.
    fn seek(&mut self) -> Outcome<bool> {
        let mut comment = false;
        while self.at < self.buffer.len() || self.read_more()? {
            match self.buffer[self.at] {
                b'\n' => (self.line, comment) = (self.line + 1, false),
                byte if comment || COMMENTS.contains(&byte) => comment = true,
                b'{' => return Ok(true),
                b'[' if !self.in_list => self.in_list = true,
                b']' if self.in_list => self.in_list = false,
                b'}' if self.wrapped && !self.in_list => self.wrapped = false,
                b',' | b' ' | b'\t' | b'\r' => {}
                _ => {
                    return Err(format!(
                        "line {}: JSON must be objects, one to a line or in one list",
                        self.line
                    )
                    .into());
                }
            }
            self.at += 1;
        }
        if self.in_list {
            Err("its list is never closed, so the file is cut short".into())
        } else {
            Ok(false)
        }
    }

    /// Python writes `NaN` and `Infinity`, which JSON lacks. True if the error was at one, which is now empty.
    fn blank_non_number(&mut self, error: &serde_json::Error) -> Outcome<bool> {
        let lines = self.buffer[self.at..].split_inclusive(|&byte| byte == b'\n').take(error.line() - 1);
        let offset = lines.map(<[u8]>::len).sum::<usize>() + error.column().saturating_sub(1);
        while self.buffer.len() < self.at + offset + "Infinity".len() && self.read_more()? {}
        for (word, before) in [("-Infinity", 1), ("Infinity", 0), ("NaN", 0)] {
            let rest = &mut self.buffer[(self.at + offset).saturating_sub(before)..];
            if rest.starts_with(word.as_bytes()) {
                rest[..word.len()].copy_from_slice(format!("{:1$}", "\"\"", word.len()).as_bytes());
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn place(&mut self, name: String, field: Field, nested: bool) -> Outcome<()> {
        match field {
            Field::Object(fields) => {
                let full = |key: String| if name.is_empty() { key } else { format!("{name}.{key}") };
                fields
                    .into_iter()
                    .try_for_each(|(key, field)| self.place(full(key), field, !name.is_empty()))?;
            }
            Field::Text(text) => match self.positions.get(&name) {
                Some(&column) => self.cells[column] = text,
                None if nested && self.names.len() >= NESTED_COLUMNS => {}
                None if self.names.len() >= MAX_COLUMNS => {
                    return Err(format!("it has over {MAX_COLUMNS} keys").into());
                }
                None => {
                    self.positions.insert(name.clone(), self.names.len());
                    self.names.push(name);
                    self.cells.push(text);
                }
            },
        }
        Ok(())
    }
}

impl Rows for Json<'_> {
    fn read(&mut self, row: &mut StringRecord) -> Outcome<bool> {
        self.text.gauge.row_ended();
        if !self.seek()? {
            return Ok(false);
        }
        let mut blanks = 0..MAX_COLUMNS;
        let (object, length) = loop {
            let mut objects =
                serde_json::Deserializer::from_slice(&self.buffer[self.at..]).into_iter::<Field>();
            match (objects.next().expect("an object starts here"), objects.byte_offset()) {
                (Ok(object), length) => break (object, length),
                (Err(error), _) if error.is_eof() && self.read_more()? => {}
                (Err(error), _) if blanks.next().is_some() && self.blank_non_number(&error)? => {}
                (Err(error), _) => {
                    let (line, cause) = (self.line + error.line() as u64 - 1, error.to_string());
                    let cause = cause
                        .split(" at line")
                        .next()
                        .unwrap_or_default()
                        .replace("recursion limit", "the nesting limit of 128");
                    return Err(format!("line {line} is not valid JSON: {cause}").into());
                }
            }
        };
        self.cells.iter_mut().for_each(String::clear);
        self.place(String::new(), object, false)?;
        fill(row, self.line, self.cells.iter().map(String::as_str));
        self.line += newlines(&self.buffer[self.at..][..length]);
        self.at += length;
        Ok(true)
    }

    fn form(&self) -> String {
        format!("JSON{}", self.text.gauge.encoding())
    }

    fn names(&self) -> Option<&[String]> {
        Some(&self.names)
    }
}

fn newlines(bytes: &[u8]) -> u64 {
    bytes.iter().filter(|&&byte| byte == b'\n').count() as u64
}

/// Unlike a `Value`, it keeps keys in the file's order. A list is its texts joined by `|`.
enum Field {
    Text(String),
    Object(Vec<(String, Field)>),
}

impl<'de> Deserialize<'de> for Field {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Fields)
    }
}

struct Fields;

macro_rules! as_text {
    ($($method:ident($kind:ty) => $text:expr),*) => {$(
        fn $method<E>(self, value: $kind) -> Result<Field, E> {
            Ok(Field::Text($text(value)))
        }
    )*};
}

impl<'de> Visitor<'de> for Fields {
    type Value = Field;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    as_text! {
        visit_str(&str) => str::to_owned,
        visit_f64(f64) => float_text,
        visit_u64(u64) => |value: u64| value.to_string(),
        visit_i64(i64) => |value: i64| value.to_string(),
        visit_bool(bool) => |value: bool| value.to_string()
    }

    fn visit_unit<E>(self) -> Result<Field, E> {
        Ok(Field::Text(String::new()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Field, A::Error> {
        let mut texts = Vec::new();
        while let Some(field) = list.next_element()? {
            if let Field::Text(text) = field {
                texts.push(text);
            }
        }
        Ok(Field::Text(texts.join("|")))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Field, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Field::Object)
    }
}
