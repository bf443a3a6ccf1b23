//! Parquet, through its column readers: its row reader is many times slower, and Arrow slow to build.

use std::fmt::Write;

use csv::StringRecord;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::file::reader::{ChunkReader, FileReader, SerializedFileReader};
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};

use super::{MAX_COLUMNS, Outcome, Rows, fill, float_text};
use crate::rfc3339;

const BATCH: usize = 4096;

pub(crate) struct Parquet {
    file: Box<dyn FileReader>,
    names: Vec<String>,
    columns: Vec<ColumnDescPtr>,
    next_group: usize,
    readers: Vec<ColumnReader>,
    /// Each column's cells in the batch at hand, and the next of its rows.
    batch: Vec<StringRecord>,
    at: usize,
    line: u64,
}

impl Parquet {
    pub fn new(file: impl ChunkReader + 'static) -> Outcome<Self> {
        let file = SerializedFileReader::new(file)?;
        let columns = file.metadata().file_metadata().schema_descr().columns().to_vec();
        if columns.len() > MAX_COLUMNS {
            return Err(format!("it has over {MAX_COLUMNS} columns").into());
        }
        let name = |column: &ColumnDescPtr| {
            let path = column.path().string();
            [".list.element", ".list.item", ".bag.array", ".array"]
                .iter()
                .fold(path, |path, part| path.replace(part, ""))
        };
        let (names, batch) = (columns.iter().map(name).collect(), vec![StringRecord::new(); columns.len()]);
        Ok(Self {
            file: Box::new(file),
            names,
            columns,
            next_group: 0,
            readers: Vec::new(),
            batch,
            at: 0,
            line: 0,
        })
    }

    /// False at the end.
    fn next_batch(&mut self) -> Outcome<bool> {
        loop {
            for ((reader, column), cells) in self.readers.iter_mut().zip(&self.columns).zip(&mut self.batch) {
                read_column(reader, column, cells)?;
            }
            if self.batch.iter().any(|cells| cells.len() != self.batch[0].len()) {
                return Err("its columns differ in length".into());
            }
            let filled = self.batch.first().is_some_and(|cells| !cells.is_empty());
            if filled || self.next_group == self.file.num_row_groups() {
                self.at = 0;
                return Ok(filled);
            }
            let group = self.file.get_row_group(self.next_group)?;
            self.readers =
                (0..self.columns.len()).map(|n| group.get_column_reader(n)).collect::<Result<_, _>>()?;
            self.next_group += 1;
        }
    }
}

impl Rows for Parquet {
    fn read(&mut self, row: &mut StringRecord) -> Outcome<bool> {
        if self.batch.first().is_none_or(|cells| self.at >= cells.len()) && !self.next_batch()? {
            return Ok(false);
        }
        self.line += 1;
        fill(row, self.line, self.batch.iter().map(|cells| &cells[self.at]));
        self.at += 1;
        Ok(true)
    }

    fn is_numeric(&self, column: usize) -> bool {
        matches!(self.columns[column].physical_type(), Type::INT32 | Type::INT64 | Type::FLOAT | Type::DOUBLE)
    }

    fn form(&self) -> String {
        "Parquet".to_owned()
    }

    fn names(&self) -> Option<&[String]> {
        Some(&self.names)
    }
}

fn read_column(
    reader: &mut ColumnReader,
    column: &ColumnDescriptor,
    cells: &mut StringRecord,
) -> Outcome<()> {
    let bytes = |bytes: &[u8], out: &mut String| match (column.converted_type(), str::from_utf8(bytes)) {
        (ConvertedType::DECIMAL, _) => {
            let sign = if bytes.first().is_some_and(|&first| first >= 0x80) { -1 } else { 0 };
            whole(bytes.iter().fold(sign, |sum, &byte| sum << 8 | i128::from(byte)), column, out);
        }
        (_, Ok(text)) if column.logical_type_ref() != Some(&LogicalType::Uuid) => out.push_str(text),
        _ => {
            let dashed = |n: usize| if bytes.len() == 16 && [4, 6, 8, 10].contains(&n) { "-" } else { "" };
            out.extend(bytes.iter().enumerate().map(|(n, byte)| format!("{}{byte:02x}", dashed(n))));
        }
    };
    let unsigned = [ConvertedType::UINT_32, ConvertedType::UINT_64].contains(&column.converted_type());
    let integer = |value: i64, bits: u32, out: &mut String| {
        whole(i128::from(value) + (i128::from(unsigned && value < 0) << bits), column, out);
    };
    match reader {
        ColumnReader::BoolColumnReader(it) => {
            read(it, column, cells, |value, out| *out += &value.to_string())
        }
        ColumnReader::Int32ColumnReader(it) => {
            read(it, column, cells, |&value, out| integer(value.into(), 32, out))
        }
        ColumnReader::Int64ColumnReader(it) => read(it, column, cells, |&value, out| integer(value, 64, out)),
        ColumnReader::Int96ColumnReader(it) => {
            read(it, column, cells, |value, out| *out += &rfc3339(value.to_nanos()))
        }
        ColumnReader::FloatColumnReader(it) => {
            read(it, column, cells, |value, out| *out += &value.to_string())
        }
        ColumnReader::DoubleColumnReader(it) => {
            read(it, column, cells, |&value, out| *out += &float_text(value))
        }
        ColumnReader::ByteArrayColumnReader(it) => {
            read(it, column, cells, |value, out| bytes(value.data(), out))
        }
        ColumnReader::FixedLenByteArrayColumnReader(it) => {
            read(it, column, cells, |value, out| bytes(value.data(), out))
        }
    }
}

/// A whole number, as what it stands for.
fn whole(value: i128, column: &ColumnDescriptor, out: &mut String) {
    let nanos = |unit: &TimeUnit| match unit {
        TimeUnit::MILLIS => 1_000_000,
        TimeUnit::MICROS => 1000,
        TimeUnit::NANOS => 1,
    };
    let moment = |unit: i128| rfc3339((value * unit).clamp(i64::MIN.into(), i64::MAX.into()) as i64);
    match (column.logical_type_ref(), column.converted_type()) {
        (Some(LogicalType::Timestamp(time)), _) => *out += &moment(nanos(&time.unit)),
        (Some(LogicalType::Time(time)), _) => *out += moment(nanos(&time.unit))[11..].trim_end_matches('Z'),
        (_, ConvertedType::DATE) => *out += &moment(86_400_000_000_000)[..10],
        (_, ConvertedType::DECIMAL) if column.type_scale() > 0 => {
            *out += &float_text(value as f64 / 10f64.powi(column.type_scale()))
        }
        _ => write!(out, "{value}").expect("a string takes all"),
    }
}

/// A batch of one column. A list is its values joined by `|`.
fn read<T: DataType>(
    reader: &mut ColumnReaderImpl<T>,
    column: &ColumnDescriptor,
    cells: &mut StringRecord,
    write: impl Fn(&T::T, &mut String),
) -> Outcome<()> {
    let (mut depths, mut repeats, mut values) = (Vec::new(), Vec::new(), Vec::new());
    let (_, _, levels) = reader.read_records(BATCH, Some(&mut depths), Some(&mut repeats), &mut values)?;
    let (mut values, mut cell) = (values.iter(), String::new());
    cells.clear();
    for level in 0..levels {
        if depths.get(level).is_none_or(|&depth| depth == column.max_def_level()) {
            write(values.next().ok_or("a column lacks values")?, &mut cell);
        }
        if repeats.get(level + 1).is_some_and(|&repeat| repeat > 0) {
            cell.push('|');
        } else {
            cells.push_field(&cell);
            cell.clear();
        }
    }
    Ok(())
}
