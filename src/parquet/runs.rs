//! A column chunk of a few long runs of one value each, as half the columns of a profile are.
//!
//! Such a column is constant or NULL within each process. The general writer would hash every row
//! to find a dictionary of a few entries. Here the usual dictionary page and data page are made
//! from the runs alone. Without that, a merge of simulated databases to Parquet takes 65% more CPU
//! time, and one of 1,024 simulated traces 20% more, for files of the same size.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, new_null_array};
use arrow::datatypes::{DataType, Int64Type};
use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::data_type::ByteArray;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use prost::encoding::encode_varint;

use crate::cells::repeat_text;

/// Longer texts are left to the general writer, which compresses them and shortens their
/// statistics.
const LONGEST_TEXT: usize = 64;
/// An index into the dictionary then fits one byte.
const MAX_RUNS: usize = 256;
/// These pages are not compressed, so shorter runs would make a file larger.
const MIN_MEAN_ROWS: usize = 256;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Constant {
    Integer(i64),
    Text(String),
}

struct Run {
    value: Option<Constant>,
    rows: usize,
}

#[derive(Default)]
pub struct Runs(Vec<Run>);

fn all_equal<T: PartialEq + Copy>(values: &[T]) -> Option<T> {
    let first = *values.first()?;
    values
        .chunks(256)
        .all(|part| part.iter().fold(true, |all, value| all & (*value == first)))
        .then_some(first)
}

impl Constant {
    /// Equal texts at different places of an array go unnoticed, which costs only time.
    fn of(array: &ArrayRef) -> Option<Self> {
        if array.null_count() > 0 {
            return None;
        }
        if let Some(integers) = array.as_primitive_opt::<Int64Type>() {
            return all_equal(integers.values()).map(Self::Integer);
        }
        let texts = array.as_string_view_opt()?;
        all_equal(texts.views())?;
        let text = texts.value(0);
        (text.len() <= LONGEST_TEXT).then(|| Self::Text(text.to_owned()))
    }

    fn append_plain(&self, page: &mut Vec<u8>) {
        match self {
            Self::Integer(number) => page.extend(number.to_le_bytes()),
            Self::Text(text) => {
                page.extend((text.len() as u32).to_le_bytes());
                page.extend(text.as_bytes());
            }
        }
    }
}

impl Runs {
    /// False, with nothing added, if the column then needs the general writer.
    pub fn push(&mut self, array: &ArrayRef) -> bool {
        let rows = array.len();
        if rows == 0 {
            return true;
        }
        let value = Constant::of(array);
        let is_integer_or_text = matches!(array.data_type(), DataType::Int64 | DataType::Utf8View);
        let is_null = is_integer_or_text && array.null_count() == rows;
        if value.is_none() && !is_null {
            return false;
        }
        let has_room = self.0.len() < MAX_RUNS && self.0.len() * MIN_MEAN_ROWS <= self.rows();
        match self.0.last_mut() {
            Some(last) if last.value == value => last.rows += rows,
            _ if has_room => self.0.push(Run { value, rows }),
            _ => return false,
        }
        true
    }

    fn rows(&self) -> usize {
        self.0.iter().map(|run| run.rows).sum()
    }

    /// The rows as arrays again.
    pub fn arrays(&self, data_type: &DataType) -> impl Iterator<Item = ArrayRef> {
        self.0.iter().map(|Run { value, rows }| match value {
            None => new_null_array(data_type, *rows),
            Some(Constant::Integer(number)) => Arc::new(Int64Array::from_value(*number, *rows)),
            Some(Constant::Text(text)) => repeat_text(text, *rows),
        })
    }

    /// The distinct values, in order.
    fn dictionary(&self) -> Vec<&Constant> {
        let mut values: Vec<&Constant> = self.0.iter().flat_map(|run| &run.value).collect();
        values.sort();
        values.dedup();
        values
    }

    /// Which rows are present, and then the index of each that is; both as runs.
    fn data_page_body(&self, dictionary: &[&Constant]) -> Vec<u8> {
        let largest_index = dictionary.len().max(2) - 1;
        let index_bits = largest_index.ilog2() as u8 + 1;
        let append_run = |out: &mut Vec<u8>, rows: usize, value: u8| {
            encode_varint((rows as u64) << 1, out);
            out.push(value);
        };
        let mut levels = Vec::new();
        for alike in self
            .0
            .chunk_by(|a, b| a.value.is_some() == b.value.is_some())
        {
            let rows = alike.iter().map(|run| run.rows).sum();
            append_run(&mut levels, rows, alike[0].value.is_some().into());
        }
        let levels_length = (levels.len() as u32).to_le_bytes();
        let mut body = [&levels_length[..], &levels, &[index_bits]].concat();
        for Run { value, rows } in &self.0 {
            if let Some(value) = value {
                let index = dictionary.partition_point(|entry| *entry < value);
                append_run(&mut body, *rows, index as u8);
            }
        }
        body
    }

    fn statistics(&self, dictionary: &[&Constant], column: &ColumnDescPtr) -> Statistics {
        let nulls = self.0.iter().filter(|run| run.value.is_none());
        let nulls = Some(nulls.map(|run| run.rows as u64).sum());
        let bounds = [dictionary.first(), dictionary.last()];
        if column.physical_type() == parquet::basic::Type::INT64 {
            let [least, most] = bounds.map(|bound| match bound {
                Some(Constant::Integer(number)) => Some(*number),
                _ => None,
            });
            return Statistics::int64(least, most, None, nulls, false);
        }
        let [least, most] = bounds.map(|bound| match bound {
            Some(Constant::Text(text)) => Some(ByteArray::from(text.as_str())),
            _ => None,
        });
        Statistics::byte_array(least, most, None, nulls, false)
    }

    pub fn encode(&self, column: ColumnDescPtr) -> Result<(Bytes, ColumnCloseResult)> {
        let rows = self.rows();
        let values = self.dictionary();
        let mut plain = Vec::new();
        for value in &values {
            value.append_plain(&mut plain);
        }
        let dictionary = Page::DictionaryPage {
            buf: as_zstd(&plain),
            num_values: values.len() as u32,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        };
        let body = self.data_page_body(&values);
        let data = Page::DataPage {
            buf: as_zstd(&body),
            num_values: rows as u32,
            encoding: Encoding::RLE_DICTIONARY,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        let mut out = TrackedWrite::new(Vec::new());
        let mut pages = SerializedPageWriter::new(&mut out);
        let dictionary = pages.write_page(CompressedPage::new(dictionary, plain.len()))?;
        let data = pages.write_page(CompressedPage::new(data, body.len()))?;
        let bytes = Bytes::from(out.into_inner()?);

        let uncompressed_size = dictionary.uncompressed_size + data.uncompressed_size;
        let statistics = self.statistics(&values, &column);
        let metadata = ColumnChunkMetaData::builder(column)
            .set_compression(Compression::ZSTD(Default::default()))
            .set_encodings(vec![
                Encoding::PLAIN,
                Encoding::RLE,
                Encoding::RLE_DICTIONARY,
            ])
            .set_num_values(rows as i64)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(uncompressed_size as i64)
            .set_dictionary_page_offset(Some(0))
            .set_data_page_offset(data.offset as i64)
            .set_statistics(statistics)
            .build()?;
        let closed = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: rows as u64,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        Ok((bytes, closed))
    }
}

/// A zstd frame (RFC 8878) of one raw block, for under 64 KiB.
fn as_zstd(bytes: &[u8]) -> Bytes {
    const MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
    const SINGLE_SEGMENT: u8 = 0x20;
    /// Such a size counts from 256.
    const TWO_BYTE_SIZE: u8 = 0x40;
    let mut frame = MAGIC.to_vec();
    match bytes.len().checked_sub(256) {
        None => frame.extend([SINGLE_SEGMENT, bytes.len() as u8]),
        Some(excess) => {
            frame.push(SINGLE_SEGMENT | TWO_BYTE_SIZE);
            frame.extend((excess as u16).to_le_bytes());
        }
    }
    let last_raw_block = ((bytes.len() as u32) << 3 | 1).to_le_bytes();
    frame.extend(&last_raw_block[..3]);
    frame.extend(bytes);
    frame.into()
}
