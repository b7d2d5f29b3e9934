//! Reads a SQLite table once for a statement that scans it several times.
//!
//! `WHERE duration > (SELECT avg(duration) …)` is such a statement, and most of its time goes to
//! walking the table's pages. The first scan to reach a piece decodes the columns of all, and keeps
//! them for the others while there is room. Parquet is as quick to read again.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, UInt32Array};
use arrow::datatypes::{Int64Type, UInt32Type};

use crate::cells::{Chunk, Chunks, ColumnRequest, Kind};
use crate::error::Result;
use crate::exec::Split;
use crate::runtime::lock;
use crate::source::Table;

/// With more, one scan would decode much that only another needs.
const MAX_COLUMNS: usize = 6;

pub struct RepeatedReads {
    /// Those of all scans.
    columns: Vec<ColumnRequest>,
    scans: usize,
    kept: Mutex<Kept>,
}

/// A piece, by its process's guid and its rowids.
type Key = (String, RangeInclusive<i64>);

struct Kept {
    pieces: HashMap<Key, KeptPiece>,
    /// In bytes.
    room: usize,
}

struct KeptPiece {
    chunks: Arc<[Packed]>,
    bytes: usize,
    readers_left: usize,
}

/// A chunk without odd cells, and so without a need for rowids.
struct Packed {
    rows: usize,
    columns: Vec<PackedColumn>,
}

enum PackedColumn {
    Plain(ArrayRef),
    /// In half the memory, as distances from the least that the column could have.
    Near(i64, UInt32Array),
}

impl PackedColumn {
    fn of(column: &ArrayRef) -> Self {
        let near = column.as_primitive_opt::<Int64Type>().and_then(|integers| {
            let least = integers.values().first()?.wrapping_sub(1 << 31);
            let distance = |number: i64| number.wrapping_sub(least) as u64;
            let all_bits = integers
                .values()
                .iter()
                .fold(0, |bits, each| bits | distance(*each));
            let distances = || integers.unary::<_, UInt32Type>(|number| distance(number) as u32);
            u32::try_from(all_bits)
                .ok()
                .map(|_| Self::Near(least, distances()))
        });
        near.unwrap_or_else(|| Self::Plain(Arc::clone(column)))
    }

    fn unpacked(&self) -> ArrayRef {
        match self {
            Self::Plain(column) => Arc::clone(column),
            Self::Near(least, distances) => {
                let integers: Int64Array = distances.unary(|each| least.wrapping_add(each.into()));
                Arc::new(integers)
            }
        }
    }

    fn bytes(&self) -> usize {
        match self {
            // The one text is the guid, of which all chunks share a column.
            Self::Plain(column) if column.as_string_view_opt().is_some() => 0,
            Self::Plain(column) => column.get_buffer_memory_size(),
            Self::Near(_, distances) => distances.get_buffer_memory_size(),
        }
    }
}

impl RepeatedReads {
    /// `scans` has the columns that each reads. `None` if they do better alone.
    pub fn new(scans: &[Vec<ColumnRequest>], room: usize) -> Option<Self> {
        let mut columns: Vec<ColumnRequest> = Vec::new();
        for column in scans.iter().flatten() {
            match columns.iter().find(|known| known.name == column.name) {
                // The table of one process may give a column another type than that of all does.
                Some(known) if known.kind != column.kind => return None,
                Some(_) => {}
                None => columns.push(column.clone()),
            }
        }
        let is_small = |column: &ColumnRequest| column.kind < Kind::Text || column.name == "guid";
        let is_suited =
            scans.len() > 1 && columns.len() <= MAX_COLUMNS && columns.iter().all(is_small);
        is_suited.then(|| Self {
            columns,
            scans: scans.len(),
            kept: Mutex::new(Kept {
                pieces: HashMap::new(),
                room,
            }),
        })
    }

    /// `None` if the scan must read the piece itself.
    pub(super) fn read(
        &self,
        split: &Split,
        table: &Table,
        wanted: &[ColumnRequest],
    ) -> Result<Option<Chunks>> {
        let position =
            |own: &ColumnRequest| self.columns.iter().position(|any| any.name == own.name);
        let positions: Option<Vec<usize>> = wanted.iter().map(position).collect();
        let Some(positions) = positions.filter(|_| table.has_own_pages()) else {
            return Ok(None);
        };
        let key = (split.partition.guid().to_owned(), split.piece.range.clone());
        let mut known = lock(&self.kept).take(&key);
        if known.is_none() {
            known = self.read_and_keep(split, table, key)?;
        }
        let Some(chunks) = known else {
            return Ok(None);
        };
        let count = chunks.len();
        let chunk = move |number: usize| {
            let Packed { rows, columns } = &chunks[number];
            let columns = positions
                .iter()
                .map(|position| columns[*position].unpacked());
            Ok(Chunk::of_columns(columns.collect(), *rows))
        };
        Ok(Some(Box::new((0..count).map(chunk))))
    }

    /// `None` without room, or at an odd cell, which only the scans that read it may count.
    fn read_and_keep(
        &self,
        split: &Split,
        table: &Table,
        key: Key,
    ) -> Result<Option<Arc<[Packed]>>> {
        let most_bytes =
            split.piece.estimated_rows as usize * self.columns.len() * size_of::<i64>();
        if most_bytes > lock(&self.kept).room {
            return Ok(None);
        }
        let mut chunks = Vec::new();
        for chunk in split
            .partition
            .read(table, &split.piece, &self.columns, &[])?
        {
            let chunk = chunk?;
            if !chunk.odd.is_empty() {
                return Ok(None);
            }
            chunks.push(Packed {
                rows: chunk.rows(),
                columns: chunk.columns.iter().map(PackedColumn::of).collect(),
            });
        }
        let columns = chunks.iter().flat_map(|chunk| &chunk.columns);
        let piece = KeptPiece {
            bytes: columns.map(PackedColumn::bytes).sum(),
            chunks: chunks.into(),
            readers_left: self.scans - 1,
        };
        let chunks = Arc::clone(&piece.chunks);
        lock(&self.kept).put(key, piece);
        Ok(Some(chunks))
    }
}

impl Kept {
    /// The last reader takes it for good.
    fn take(&mut self, key: &Key) -> Option<Arc<[Packed]>> {
        let piece = self.pieces.get_mut(key)?;
        let chunks = Arc::clone(&piece.chunks);
        piece.readers_left -= 1;
        if piece.readers_left == 0 {
            self.room += piece.bytes;
            self.pieces.remove(key);
        }
        Some(chunks)
    }

    fn put(&mut self, key: Key, piece: KeptPiece) {
        // Another scan may have read it meanwhile.
        if self.take(&key).is_none() && piece.bytes <= self.room {
            self.room -= piece.bytes;
            self.pieces.insert(key, piece);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packed_column_comes_back_as_it_was() {
        let mut random = fastrand::Rng::with_seed(17);
        let mut near = 0;
        for _ in 0..5_000 {
            let middle = [0, i64::MIN, i64::MAX, random.i64(..)][random.usize(..4)];
            let reach = 1 << random.u8(..40);
            let null_rate = random.u8(..4);
            let value = |_| {
                let number = middle.wrapping_add(random.i64(-reach..reach));
                (random.u8(..30) >= null_rate).then_some(number)
            };
            let column: ArrayRef = Arc::new((0..9).map(value).collect::<Int64Array>());
            let packed = PackedColumn::of(&column);
            near += usize::from(matches!(packed, PackedColumn::Near(..)));
            assert_eq!(&packed.unpacked(), &column);
        }
        assert!((1_000..4_500).contains(&near), "{near}");
    }
}
