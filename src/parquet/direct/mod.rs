//! Decodes the column chunks that rankfold writes, straight into Arrow arrays.
//!
//! The library's reader takes any file, and for that it zeroes, copies and sets up much. This one
//! knows flat columns of our four kinds, in zstd pages of three encodings, and leaves any other
//! chunk to the library. Where a function here gives `None`, a page is malformed.

mod bits;
mod chunk_pages;
mod constant;
mod delta;
mod hybrid;
mod reader;
mod slot;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;

use arrow::array::{ArrayRef, NullBufferBuilder};
use arrow::buffer::{Buffer, NullBuffer};
use bytes::Bytes;
use chunk_pages::{ChunkPages, CompressedPage};
use constant::{Constant, is_constant};
use delta::Deltas;
use hybrid::{Hybrid, Stretch};
use parquet::basic::{Encoding, Type};
use parquet::file::metadata::ColumnChunkMetaData;
pub use reader::ColumnReader;
use slot::{Slot, Slots};

use crate::cells::Kind;

/// Rows that are skipped within a page are decoded this many at a time.
const SKIPPED_AT_ONCE: usize = 2048;

/// `None` if the library must read the chunk, whose `bytes` hold `rows` rows of `kind`.
pub fn open(
    chunk: &ColumnChunkMetaData,
    bytes: Bytes,
    rows: usize,
    kind: Kind,
) -> Option<Box<dyn ColumnReader>> {
    let column = chunk.column_descr();
    if column.max_def_level() != 1 || column.max_rep_level() != 0 {
        return None;
    }
    let pages = ChunkPages::find(chunk, bytes)?;
    if pages.data.iter().map(|page| page.count).sum::<usize>() != rows {
        return None;
    }
    let is_constant = is_constant(chunk, &pages, rows);
    let decoder: Box<dyn ColumnReader> = match (kind, chunk.column_type()) {
        (Kind::Integer, Type::INT64) | (Kind::Real, Type::DOUBLE) => {
            Box::new(Column::<i64>::new(pages, kind)?)
        }
        (Kind::Text | Kind::Blob, Type::BYTE_ARRAY) => Box::new(Column::<u128>::new(pages, kind)?),
        _ => return None,
    };
    if is_constant {
        return Some(Box::new(Constant::new(decoder, rows)));
    }
    Some(decoder)
}

struct Column<S> {
    kind: Kind,
    dictionary: Slots<S>,
    current: Option<OpenPage>,
    later: VecDeque<CompressedPage>,
}

struct OpenPage {
    bytes: Buffer,
    remaining_rows: usize,
    /// 1 for each row that is not null.
    presence: Hybrid,
    values: Values,
}

enum Values {
    Plain { at: usize },
    Indexes(Hybrid),
    Deltas(Deltas),
}

impl OpenPage {
    fn new(page: &CompressedPage) -> Option<Self> {
        let bytes = page.decompress()?;
        let presence_length = u32::from_le_bytes(*bytes.first_chunk()?) as usize;
        let at = size_of::<u32>() + presence_length;
        let values = match page.encoding {
            Encoding::RLE_DICTIONARY => {
                Values::Indexes(Hybrid::new(usize::from(*bytes.get(at)?), at + 1)?)
            }
            Encoding::DELTA_BINARY_PACKED => Values::Deltas(Deltas::new(&bytes, at)?),
            _ => Values::Plain { at },
        };
        Some(Self {
            bytes,
            remaining_rows: page.count,
            presence: Hybrid::new(1, size_of::<u32>())?,
            values,
        })
    }

    /// Moves on by `rows`, and tells how many of them are not null.
    fn append_presence(&mut self, rows: usize, nulls: &mut NullBufferBuilder) -> Option<usize> {
        self.remaining_rows -= rows;
        let mut present = 0;
        self.presence.read(&self.bytes, rows, |stretch| {
            match stretch {
                Stretch::Repeated { value: 0, count } => nulls.append_n_nulls(count),
                Stretch::Repeated { count, .. } => {
                    nulls.append_n_non_nulls(count);
                    present += count;
                }
                Stretch::Each(flags) => {
                    for flag in flags {
                        nulls.append(*flag != 0);
                        present += usize::from(*flag != 0);
                    }
                }
            }
            Some(())
        })?;
        Some(present)
    }
}

impl<S: Slot> Column<S> {
    fn new(pages: ChunkPages, kind: Kind) -> Option<Self> {
        let mut dictionary = Slots::default();
        if let Some(page) = pages.dictionary {
            S::append_plain(
                &mut dictionary,
                &page.decompress()?,
                &mut 0,
                page.count,
                kind,
            )?;
        }
        Some(Self {
            kind,
            dictionary,
            current: None,
            later: pages.data.into(),
        })
    }

    /// Appends the values of at most `rows` rows of one page, and tells how many rows that was.
    fn append(
        &mut self,
        rows: usize,
        slots: &mut Slots<S>,
        nulls: &mut NullBufferBuilder,
    ) -> Option<usize> {
        let page = match &mut self.current {
            Some(page) if page.remaining_rows > 0 => page,
            ended => ended.insert(OpenPage::new(&self.later.pop_front()?)?),
        };
        let rows = rows.min(page.remaining_rows);
        let count = page.append_presence(rows, nulls)?;
        let bytes = &page.bytes;
        match &mut page.values {
            Values::Plain { at } => S::append_plain(slots, bytes, at, count, self.kind)?,
            Values::Deltas(deltas) => S::append_deltas(&mut slots.values, bytes, deltas, count)?,
            Values::Indexes(indexes) => indexes.read(bytes, count, |stretch| {
                append_entries(&self.dictionary.values, &stretch, &mut slots.values)
            })?,
        }
        Some(rows)
    }
}

fn append_entries<S: Slot>(
    dictionary: &[S],
    indexes: &Stretch<'_>,
    values: &mut Vec<S>,
) -> Option<()> {
    match *indexes {
        Stretch::Repeated { value, count } => {
            values.extend(std::iter::repeat_n(*dictionary.get(value as usize)?, count));
        }
        Stretch::Each(indexes) => {
            let mut is_valid = true;
            values.extend(indexes.iter().map(|index| {
                dictionary.get(*index as usize).copied().unwrap_or_else(|| {
                    is_valid = false;
                    S::default()
                })
            }));
            is_valid.then_some(())?;
        }
    }
    Some(())
}

/// Gives each null row a slot too.
fn spread<S: Slot>(present: &[S], nulls: &NullBuffer) -> Vec<S> {
    let mut all = vec![S::default(); nulls.len()];
    for (row, value) in nulls.valid_indices().zip(present) {
        all[row] = *value;
    }
    all
}

impl<S: Slot + Send> ColumnReader for Column<S> {
    fn skip(&mut self, mut rows: usize) -> Option<()> {
        while self.current.is_none()
            && let Some(page) = self.later.pop_front_if(|page| page.count <= rows)
        {
            rows -= page.count;
        }
        let mut skipped = Slots::default();
        while rows > 0 {
            let nulls = &mut NullBufferBuilder::new(0);
            rows -= self.append(rows.min(SKIPPED_AT_ONCE), &mut skipped, nulls)?;
            skipped.values.clear();
        }
        Some(())
    }

    fn read(&mut self, rows: usize) -> Option<ArrayRef> {
        let mut slots = Slots {
            values: Vec::with_capacity(rows + delta::USUAL_MINIBLOCK_VALUES),
            buffers: self.dictionary.buffers.clone(),
        };
        let mut nulls = NullBufferBuilder::new(rows);
        while nulls.len() < rows {
            self.append(rows - nulls.len(), &mut slots, &mut nulls)?;
        }
        let nulls = nulls.finish().filter(|nulls| nulls.null_count() > 0);
        if let Some(nulls) = &nulls {
            slots.values = spread(&slots.values, nulls);
        }
        S::into_array(slots, nulls, self.kind)
    }
}
