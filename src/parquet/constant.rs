//! A column chunk whose rows all hold one value, as half the columns of a profile do.
//!
//! It is the usual dictionary page and data page, made without a look at each row.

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

/// Longer texts are left to the general writer, which compresses them and shortens their statistics.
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
        match (
            array.null_count(),
            array.as_primitive_opt::<Int64Type>(),
            array.as_string_view_opt(),
        ) {
            (0, Some(integers), _) => all_equal(integers.values()).map(Self::Integer),
            (0, _, Some(texts)) => all_equal(texts.views())
                .map(|_| texts.value(0))
                .filter(|text| text.len() <= LONGEST_TEXT)
                .map(|text| Self::Text(text.to_owned())),
            _ => None,
        }
    }

    pub fn repeat(&self, rows: usize) -> ArrayRef {
        match self {
            Self::Integer(number) => std::sync::Arc::new(Int64Array::from_value(*number, rows)),
            Self::Text(text) => repeat_text(text, rows),
        }
    }

    pub fn encode(&self, rows: u64, column: ColumnDescPtr) -> Result<(Bytes, ColumnCloseResult)> {
        let (plain, statistics) = match self {
            Self::Integer(number) => (
                number.to_le_bytes().to_vec(),
                Statistics::int64(Some(*number), Some(*number), None, Some(0), false),
            ),
            Self::Text(text) => {
                let bound = Some(ByteArray::from(text.as_str()));
                (
                    [&(text.len() as u32).to_le_bytes(), text.as_bytes()].concat(),
                    Statistics::byte_array(bound.clone(), bound, None, Some(0), false),
                )
            }
        };
        // One run of "present", and after the width of an index, one run of index 0.
        let mut run = Vec::new();
        prost::encoding::encode_varint(rows << 1, &mut run);
        let data = [
            &(run.len() as u32 + 1).to_le_bytes()[..],
            &run,
            &[1],
            &[1],
            &run,
            &[0],
        ]
        .concat();
        let (mut out, lengths) = (TrackedWrite::new(Vec::new()), [plain.len(), data.len()]);
        let mut pages = SerializedPageWriter::new(&mut out);
        let dictionary = Page::DictionaryPage {
            buf: as_zstd(&plain),
            num_values: 1,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        };
        let dictionary = pages.write_page(CompressedPage::new(dictionary, lengths[0]))?;
        let (encoding, levels) = (Encoding::RLE_DICTIONARY, Encoding::RLE);
        let data = Page::DataPage {
            buf: as_zstd(&data),
            num_values: rows as u32,
            encoding,
            def_level_encoding: levels,
            rep_level_encoding: levels,
            statistics: None,
        };
        let data = pages.write_page(CompressedPage::new(data, lengths[1]))?;
        let bytes = Bytes::from(out.into_inner()?);
        let metadata = ColumnChunkMetaData::builder(column)
            .set_compression(Compression::ZSTD(Default::default()))
            .set_encodings(vec![Encoding::PLAIN, levels, encoding])
            .set_num_values(rows as i64)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(
                (dictionary.uncompressed_size + data.uncompressed_size) as i64,
            )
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

/// A zstd frame (RFC 8878) of one raw block, for under 256 bytes.
fn as_zstd(bytes: &[u8]) -> Bytes {
    let (magic_and_single_segment, last_raw_block) = (
        [0x28, 0xb5, 0x2f, 0xfd, 0x20],
        (bytes.len() as u32) << 3 | 1,
    );
    [
        &magic_and_single_segment[..],
        &[bytes.len() as u8],
        &last_raw_block.to_le_bytes()[..3],
        bytes,
    ]
    .concat()
    .into()
}
