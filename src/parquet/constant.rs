//! A column chunk whose rows all hold one value, as half the columns of a profile do.
//!
//! The general writer would hash every row to find a dictionary of one entry. Here the usual
//! dictionary page and data page are made without a look at each row. docs/architecture.md says
//! what that saves.

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::datatypes::Int64Type;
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

use crate::cells::repeat_text;

/// Longer texts are left to the general writer, which compresses them and shortens their
/// statistics.
const LONGEST_TEXT: usize = 64;

#[derive(Clone, PartialEq)]
pub enum Constant {
    Integer(i64),
    Text(String),
}

fn all_equal<T: PartialEq + Copy>(values: &[T]) -> Option<T> {
    let first = *values.first()?;
    values
        .chunks(256)
        .all(|part| part.iter().fold(true, |all, value| all & (*value == first)))
        .then_some(first)
}

impl Constant {
    /// Equal texts at different places of an array go unnoticed, which costs only time.
    pub fn of(array: &ArrayRef) -> Option<Self> {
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

    pub fn repeat(&self, rows: usize) -> ArrayRef {
        match self {
            Self::Integer(number) => std::sync::Arc::new(Int64Array::from_value(*number, rows)),
            Self::Text(text) => repeat_text(text, rows),
        }
    }

    /// The value in the plain encoding, and the statistics of a column of it.
    fn plain(&self) -> (Vec<u8>, Statistics) {
        match self {
            Self::Integer(number) => {
                let bound = Some(*number);
                (
                    number.to_le_bytes().to_vec(),
                    Statistics::int64(bound, bound, None, Some(0), false),
                )
            }
            Self::Text(text) => {
                let bound = Some(ByteArray::from(text.as_str()));
                let plain = [&(text.len() as u32).to_le_bytes(), text.as_bytes()].concat();
                (
                    plain,
                    Statistics::byte_array(bound.clone(), bound, None, Some(0), false),
                )
            }
        }
    }

    pub fn encode(&self, rows: u64, column: ColumnDescPtr) -> Result<(Bytes, ColumnCloseResult)> {
        let (plain, statistics) = self.plain();
        let dictionary = Page::DictionaryPage {
            buf: as_zstd(&plain),
            num_values: 1,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        };
        let indexes = first_entry_in_every_row(rows);
        let data = Page::DataPage {
            buf: as_zstd(&indexes),
            num_values: rows as u32,
            encoding: Encoding::RLE_DICTIONARY,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        let mut out = TrackedWrite::new(Vec::new());
        let mut pages = SerializedPageWriter::new(&mut out);
        let dictionary = pages.write_page(CompressedPage::new(dictionary, plain.len()))?;
        let data = pages.write_page(CompressedPage::new(data, indexes.len()))?;
        let bytes = Bytes::from(out.into_inner()?);

        let uncompressed_size = dictionary.uncompressed_size + data.uncompressed_size;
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
            rows_written: rows,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        Ok((bytes, closed))
    }
}

/// A data page's body: one run of "present", and then one run of the dictionary's index 0.
fn first_entry_in_every_row(rows: u64) -> Vec<u8> {
    const PRESENT: u8 = 1;
    const INDEX_BITS: u8 = 1;
    let mut run = Vec::new();
    prost::encoding::encode_varint(rows << 1, &mut run);
    let levels = [&run[..], &[PRESENT]].concat();
    let levels_length = (levels.len() as u32).to_le_bytes();
    [&levels_length[..], &levels, &[INDEX_BITS], &run, &[0]].concat()
}

/// A zstd frame (RFC 8878) of one raw block, for under 256 bytes.
fn as_zstd(bytes: &[u8]) -> Bytes {
    const MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
    const SINGLE_SEGMENT: u8 = 0x20;
    let frame_header = [SINGLE_SEGMENT, bytes.len() as u8];
    let last_raw_block = ((bytes.len() as u32) << 3 | 1).to_le_bytes();
    [&MAGIC[..], &frame_header, &last_raw_block[..3], bytes]
        .concat()
        .into()
}
