//! A column chunk with one value, or NULL, in every row, as half the columns of a profile have.
//!
//! Its first batch serves as all later ones, so nothing more is decoded or filled.

use arrow::array::{Array, ArrayRef};
use parquet::basic::Encoding;
use parquet::file::metadata::ColumnChunkMetaData;

use super::chunk_pages::ChunkPages;
use super::reader::ColumnReader;

pub fn is_constant(chunk: &ColumnChunkMetaData, pages: &ChunkPages, rows: usize) -> bool {
    let nulls = chunk.statistics().and_then(|found| found.null_count_opt());
    let entries = pages.dictionary.as_ref().map(|page| page.count);
    let mut data = pages.data.iter();
    let are_indexes = data.all(|page| page.encoding == Encoding::RLE_DICTIONARY);
    nulls == Some(rows as u64) || nulls == Some(0) && entries == Some(1) && are_indexes
}

pub struct Constant {
    /// It is never told to skip, since any of its rows are as good as any others.
    decoder: Box<dyn ColumnReader>,
    longest: Option<ArrayRef>,
    remaining_rows: usize,
}

impl Constant {
    pub fn new(decoder: Box<dyn ColumnReader>, rows: usize) -> Self {
        Self {
            decoder,
            longest: None,
            remaining_rows: rows,
        }
    }
}

impl ColumnReader for Constant {
    fn skip(&mut self, rows: usize) -> Option<()> {
        self.remaining_rows = self.remaining_rows.checked_sub(rows)?;
        Some(())
    }

    fn read(&mut self, rows: usize) -> Option<ArrayRef> {
        self.skip(rows)?;
        let longest = match &mut self.longest {
            Some(longest) if longest.len() >= rows => longest,
            shorter => shorter.insert(self.decoder.read(rows)?),
        };
        Some(longest.slice(0, rows))
    }
}
