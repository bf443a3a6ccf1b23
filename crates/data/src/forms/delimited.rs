//! CSV and its kin.

use std::collections::VecDeque;
use std::io::{BufRead, Read};
use std::rc::Rc;

use csv::{Reader, ReaderBuilder, StringRecord};

use super::text::{Gauge, Text};
use super::{Outcome, Rows};
use crate::ReadOptions;
use crate::headers::{find_header, usual_width};

const COLONS: &str = "::";
/// The parser splits at one byte, so this stands in for two colons.
const UNIT: u8 = 0x1f;
/// Of two that fit equally well, the earlier is less likely to be part of the text.
const SEPARATORS: [&str; 5] = [COLONS, "\t", ";", "|", ","];
const SAMPLED_ROWS: usize = 200;

pub(crate) struct Delimited<'a> {
    reader: Reader<Box<dyn Read + 'a>>,
    separator: String,
    gauge: Rc<Gauge>,
}

fn byte(separator: &str) -> u8 {
    if separator == COLONS { UNIT } else { separator.as_bytes()[0] }
}

fn reader<'a>(text: impl BufRead + 'a, separator: &str) -> Reader<Box<dyn Read + 'a>> {
    let colons = separator == COLONS;
    let text: Box<dyn Read> = if colons { Box::new(Colons(text, VecDeque::new())) } else { Box::new(text) };
    let mut builder = ReaderBuilder::new();
    builder.delimiter(byte(separator)).quoting(!colons).has_headers(false).flexible(true).from_reader(text)
}

fn sniff<'a>(sample: &'a str, options: &ReadOptions) -> &'a str {
    if let Some(declared) = sample.trim_start_matches('"').strip_prefix("sep=").and_then(|rest| rest.get(..1))
    {
        return declared;
    }
    let fit = |separator: &'static str| {
        let mut rows =
            Vec::from_iter(reader(sample.as_bytes(), separator).into_records().take(SAMPLED_ROWS).flatten());
        let header = find_header(&rows, options).filter(|header| header.1 > 1);
        rows.drain(..header.map_or(0, |header| header.0));
        let width = usual_width(&rows);
        let even = 1000 * rows.iter().filter(|row| row.len() == width).count() / rows.len().max(1);
        (width > 1 || header.is_some()).then_some(((header.map_or(0, |header| header.1), even), separator))
    };
    let best = SEPARATORS.into_iter().rev().filter_map(fit).max_by_key(|fit| fit.0);
    // Spaces are inside too many fields to compete.
    let ragged =
        !SEPARATORS.iter().any(|separator| sample.lines().next().unwrap_or_default().contains(separator));
    best.or_else(|| fit(" ").filter(|_| ragged)).map_or(",", |fit| fit.1)
}

impl<'a> Delimited<'a> {
    pub fn new(mut text: Text<'a>, options: &ReadOptions) -> Outcome<Self> {
        let sample = String::from_utf8_lossy(text.fill_buf()?);
        if 50 * sample.matches('\0').count() > sample.len() + 100 {
            return Err(
                "it is not CSV, JSON, Parquet or xlsx. If it is text, name its encoding with --encoding"
                    .into(),
            );
        }
        let separator = match options.separator.as_deref() {
            None => sniff(&sample, options),
            Some("tab" | "\\t") => "\t",
            Some(given) if given.len() == 1 || given == COLONS => given,
            Some(_) => return Err("--separator is one ASCII character, tab or ::".into()),
        };
        let (separator, gauge) = (separator.to_owned(), text.gauge.clone());
        Ok(Self { reader: reader(text, &separator), separator, gauge })
    }
}

impl Rows for Delimited<'_> {
    fn read(&mut self, row: &mut StringRecord) -> Outcome<bool> {
        self.gauge.row_ended();
        Ok(self.reader.read_record(row)?)
    }

    fn form(&self) -> String {
        format!("separated by {:?}{}", self.separator, self.gauge.encoding())
    }

    fn separator(&self) -> Option<u8> {
        Some(byte(&self.separator))
    }
}

struct Colons<R>(R, VecDeque<u8>);

impl<R: BufRead> Read for Colons<R> {
    fn read(&mut self, out: &mut [u8]) -> std::io::Result<usize> {
        let mut lines = String::new();
        while self.1.is_empty() && lines.len() < out.len() && self.0.read_line(&mut lines)? > 0 {}
        self.1.extend(lines.replace(COLONS, char::from(UNIT).encode_utf8(&mut [0])).as_bytes());
        self.1.read(out)
    }
}
