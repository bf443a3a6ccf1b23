//! Bytes as UTF-8, piece by piece.

use std::cell::Cell;
use std::io::{BufRead, Error, Read, Result};
use std::rc::Rc;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

use crate::error::quote;

const PIECE: usize = 128 << 10;
const MAX_ROW_MIB: usize = 16;

/// What a parser and the text beneath it tell each other.
#[derive(Default)]
pub(crate) struct Gauge {
    since_row: Cell<usize>,
    encoding: Cell<Option<&'static Encoding>>,
}

impl Gauge {
    pub fn row_ended(&self) {
        self.since_row.set(0);
    }

    /// Nothing for UTF-8.
    pub fn encoding(&self) -> String {
        let other = self.encoding.get().filter(|&encoding| encoding != UTF_8);
        other.map(|encoding| format!(", {}", encoding.name())).unwrap_or_default()
    }
}

pub(crate) struct Text<'a> {
    pub gauge: Rc<Gauge>,
    bytes: Box<dyn Read + 'a>,
    /// ASCII reads the same in every encoding, so there is none until other bytes come.
    decoder: Option<Decoder>,
    piece: Vec<u8>,
    at: usize,
    ended: bool,
}

impl<'a> Text<'a> {
    pub fn new(bytes: Box<dyn Read + 'a>, encoding: Option<&str>) -> Result<Self> {
        let known = |label: &str| {
            let encoding = Encoding::for_label(label.replace("latin-", "latin").as_bytes());
            encoding.ok_or_else(|| Error::other(format!("--encoding {label} is no encoding")))
        };
        let decoder = encoding.map(known).transpose()?.map(Encoding::new_decoder);
        Ok(Self { gauge: Rc::default(), bytes, decoder, piece: Vec::new(), at: 0, ended: false })
    }

    fn next_piece(&mut self) -> Result<Vec<u8>> {
        let mut raw = Vec::with_capacity(PIECE);
        self.ended = self.bytes.by_ref().take(PIECE as u64).read_to_end(&mut raw)? < PIECE;
        if self.gauge.since_row.replace(self.gauge.since_row.get() + raw.len()) > MAX_ROW_MIB << 20 {
            return Err(Error::other(format!(
                "a row is past the limit of {MAX_ROW_MIB} MiB; is a quote left open?"
            )));
        }
        if self.decoder.is_none() && raw.is_ascii() {
            return Ok(raw);
        }
        let decoder = self.decoder.get_or_insert_with(|| {
            let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
            detector.feed(&raw, self.ended);
            detector.guess(None, Utf8Detection::Allow).new_decoder()
        });
        let mut text = String::with_capacity(3 * raw.len() + 16);
        let (outcome, _) = decoder.decode_to_string_without_replacement(&raw, &mut text, self.ended);
        self.gauge.encoding.set(Some(decoder.encoding()));
        if outcome != DecoderResult::InputEmpty {
            let (name, before) =
                (decoder.encoding().name(), quote(text.lines().next_back().unwrap_or_default()));
            return Err(Error::other(format!(
                "it stops being {name} in the row {before}; name its encoding with --encoding"
            )));
        }
        Ok(text.into_bytes())
    }
}

impl BufRead for Text<'_> {
    fn fill_buf(&mut self) -> Result<&[u8]> {
        while self.at == self.piece.len() && !self.ended {
            (self.piece, self.at) = (self.next_piece()?, 0);
        }
        Ok(&self.piece[self.at..])
    }

    fn consume(&mut self, bytes: usize) {
        self.at += bytes;
    }
}

impl Read for Text<'_> {
    fn read(&mut self, out: &mut [u8]) -> Result<usize> {
        self.fill_buf()?.read(out).inspect(|&bytes| self.consume(bytes))
    }
}
