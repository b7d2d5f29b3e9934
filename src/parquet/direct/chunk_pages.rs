//! Finds the pages of a column chunk, and decompresses one on demand.
//!
//! The library parses the pages' headers. It is told that they are not compressed, since it would
//! set up a zstd compressor and a decompressor for each chunk, which costs more than a small chunk.

use std::cell::RefCell;
use std::sync::Arc;

use arrow::buffer::Buffer;
use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::Page;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;
use zstd::bulk::Decompressor;
use zstd::zstd_safe::get_frame_content_size;

use super::bits::PADDING;

pub struct CompressedPage {
    bytes: Bytes,
    plain_length: usize,
    /// Its rows, or the entries of a dictionary.
    pub count: usize,
    pub encoding: Encoding,
}

pub struct ChunkPages {
    pub dictionary: Option<CompressedPage>,
    pub data: Vec<CompressedPage>,
}

impl ChunkPages {
    /// `None` for any page that rankfold does not write.
    pub fn find(chunk: &ColumnChunkMetaData, bytes: Bytes) -> Option<Self> {
        if !matches!(chunk.compression(), Compression::ZSTD(_)) {
            return None;
        }
        let as_stored = ColumnChunkMetaData::builder(chunk.column_descr_ptr())
            .set_total_compressed_size(bytes.len() as i64)
            .build()
            .ok()?;
        let mut pages = Self {
            dictionary: None,
            data: Vec::new(),
        };
        for page in SerializedPageReader::new(Arc::new(bytes), &as_stored, 0, None).ok()? {
            let page = page.ok()?;
            let plain_length = get_frame_content_size(page.buffer()).ok()??;
            if plain_length > u64::try_from(chunk.uncompressed_size()).ok()? {
                return None;
            }
            let compressed = CompressedPage {
                bytes: page.buffer().clone(),
                plain_length: i32::try_from(plain_length).ok()? as usize,
                count: page.num_values() as usize,
                encoding: page.encoding(),
            };
            match page {
                Page::DictionaryPage {
                    encoding: Encoding::PLAIN,
                    ..
                } if pages.dictionary.is_none() => pages.dictionary = Some(compressed),
                Page::DataPage {
                    encoding:
                        Encoding::PLAIN | Encoding::RLE_DICTIONARY | Encoding::DELTA_BINARY_PACKED,
                    def_level_encoding: Encoding::RLE,
                    ..
                } => pages.data.push(compressed),
                _ => return None,
            }
        }
        Some(pages)
    }
}

impl CompressedPage {
    /// With [`PADDING`] zeros at its end.
    pub fn decompress(&self) -> Option<Buffer> {
        thread_local! {
            static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
        }
        let mut plain = Vec::new();
        plain.try_reserve_exact(self.plain_length + PADDING).ok()?;
        let length = DECOMPRESSOR
            .with_borrow_mut(|zstd| zstd.decompress_to_buffer(&self.bytes, &mut plain))
            .ok()?;
        plain.extend([0; PADDING]);
        (length == self.plain_length).then(|| Buffer::from_vec(plain))
    }
}
