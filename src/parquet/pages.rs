//! Writes a column chunk of one dictionary page and one data page, from their plain bytes.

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
use zstd::bulk::Compressor;

pub struct Pages {
    pub rows: usize,
    /// The number of the dictionary's entries.
    pub entries: usize,
    pub dictionary: Compressed,
    pub data: Compressed,
    pub statistics: Statistics,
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

impl Pages {
    pub fn into_chunk(self, column: ColumnDescPtr) -> Result<(Bytes, ColumnCloseResult)> {
        let dictionary = Page::DictionaryPage {
            buf: self.dictionary.bytes,
            num_values: self.entries as u32,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        };
        let data = Page::DataPage {
            buf: self.data.bytes,
            num_values: self.rows as u32,
            encoding: Encoding::RLE_DICTIONARY,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        let mut out = TrackedWrite::new(Vec::new());
        let mut pages = SerializedPageWriter::new(&mut out);
        let dictionary = CompressedPage::new(dictionary, self.dictionary.plain_length);
        let dictionary = pages.write_page(dictionary)?;
        let data = pages.write_page(CompressedPage::new(data, self.data.plain_length))?;
        let bytes = Bytes::from(out.into_inner()?);

        let uncompressed_size = dictionary.uncompressed_size + data.uncompressed_size;
        let metadata = ColumnChunkMetaData::builder(column)
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_encodings(vec![
                Encoding::PLAIN,
                Encoding::RLE,
                Encoding::RLE_DICTIONARY,
            ])
            .set_num_values(self.rows as i64)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(uncompressed_size as i64)
            .set_dictionary_page_offset(Some(0))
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
