//! Writes a column chunk of one data page, with or without a dictionary, from their plain bytes.

use std::cell::RefCell;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use prost::encoding::encode_varint;
use zstd::bulk::Compressor;

pub struct Pages {
    pub rows: usize,
    /// Without one, the data are DELTA_BINARY_PACKED.
    pub dictionary: Option<Dictionary>,
    pub data: Compressed,
    pub statistics: Statistics,
}

pub struct Dictionary {
    pub entries: usize,
    pub page: Compressed,
}

pub struct Compressed {
    bytes: Bytes,
    plain_length: usize,
}

impl Compressed {
    pub fn of(plain: &[u8]) -> Result<Self> {
        // Setting a compressor up costs more than a small page does.
        thread_local! {
            static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
        }
        let bytes = COMPRESSOR.with_borrow_mut(|compressor| {
            compressor.set_compression_level(ZstdLevel::default().compression_level())?;
            compressor.compress(plain)
        })?;
        Ok(Self {
            bytes: bytes.into(),
            plain_length: plain.len(),
        })
    }
}

/// Appends a text to a dictionary page.
pub fn append_text(text: &[u8], page: &mut Vec<u8>) {
    page.extend((text.len() as u32).to_le_bytes());
    page.extend(text);
}

/// The start of a data page. Each stretch of rows comes with whether it has values, and its length.
pub fn levels(stretches: impl Iterator<Item = (bool, usize)>) -> Vec<u8> {
    let mut runs = Vec::new();
    for (is_present, rows) in stretches {
        encode_varint((rows as u64) << 1, &mut runs);
        runs.push(is_present.into());
    }
    [&(runs.len() as u32).to_le_bytes()[..], &runs].concat()
}

impl Pages {
    pub fn into_chunk(self, column: ColumnDescPtr) -> Result<(Bytes, ColumnCloseResult)> {
        let mut out = TrackedWrite::new(Vec::new());
        let mut pages = SerializedPageWriter::new(&mut out);
        let mut encodings = vec![Encoding::RLE];
        let mut encoding = Encoding::DELTA_BINARY_PACKED;
        let mut dictionary_offset = None;
        let mut uncompressed_size = 0;
        if let Some(Dictionary { entries, page }) = self.dictionary {
            let dictionary = Page::DictionaryPage {
                buf: page.bytes,
                num_values: entries as u32,
                encoding: Encoding::PLAIN,
                is_sorted: false,
            };
            let written = pages.write_page(CompressedPage::new(dictionary, page.plain_length))?;
            uncompressed_size += written.uncompressed_size;
            dictionary_offset = Some(0);
            encodings.push(Encoding::PLAIN);
            encoding = Encoding::RLE_DICTIONARY;
        }
        encodings.push(encoding);
        let data = Page::DataPage {
            buf: self.data.bytes,
            num_values: self.rows as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        let data = pages.write_page(CompressedPage::new(data, self.data.plain_length))?;
        uncompressed_size += data.uncompressed_size;
        let bytes = Bytes::from(out.into_inner()?);

        let metadata = ColumnChunkMetaData::builder(column)
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_encodings(encodings)
            .set_num_values(self.rows as i64)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(uncompressed_size as i64)
            .set_dictionary_page_offset(dictionary_offset)
            .set_data_page_offset(data.offset as i64)
            .set_statistics(self.statistics)
            .build()?;
        let closed = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: self.rows as u64,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        Ok((bytes, closed))
    }
}
