//! One column of a table that is looked up.
//!
//! Most have one value in all rows, or are asked for the same row by a whole batch, as a process's
//! columns are. That value is then repeated once, and each batch gets a slice of it.

use std::sync::{Arc, Mutex};

use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::{BatchCoalescer, concat, take};
use arrow::datatypes::{Field, Schema};

use crate::cells::{ColumnCells, Kind, all_equal, is_constant};
use crate::error::{ErrorContext, Result};
use crate::runtime::lock;

/// An estimate of rows may be far off, in a damaged file by any amount.
const MIN_RESERVED_ROWS: u64 = if cfg!(test) { 1 } else { 1 << 13 };
const MAX_RESERVED_ROWS: u64 = 1 << 20;

pub struct LookupColumn {
    /// A single row stands for all.
    values: ArrayRef,
    /// The row that was last repeated.
    repeated: Mutex<Option<(u32, ArrayRef)>>,
}

/// The rows that a batch's keys point to. Null where a key has none.
pub struct FoundRows {
    rows: UInt32Array,
    common: Option<u32>,
}

impl FoundRows {
    pub fn new(rows: UInt32Array) -> Self {
        let common = all_equal(rows.values()).filter(|_| rows.null_count() == 0);
        Self { rows, common }
    }
}

/// Copies each part as it comes, so that a column is never in memory twice.
pub struct LookupColumnBuilder {
    kind: Kind,
    expected_rows: usize,
    /// Until there is a need to copy them: one part, or several of one value.
    parts: Vec<ArrayRef>,
    is_constant: bool,
    copies: Option<BatchCoalescer>,
}

impl LookupColumnBuilder {
    pub fn new(kind: Kind, expected_rows: u64) -> Self {
        Self {
            kind,
            expected_rows: expected_rows.clamp(MIN_RESERVED_ROWS, MAX_RESERVED_ROWS) as usize,
            parts: Vec::new(),
            is_constant: true,
            copies: None,
        }
    }

    /// `part` is not empty.
    pub fn push(&mut self, mut part: ArrayRef) -> Result<()> {
        let first = self.parts.first().unwrap_or(&part);
        self.is_constant = self.is_constant
            && is_constant(&part)
            && ColumnCells::new(&part).get(0) == ColumnCells::new(first).get(0);
        if self.is_constant && part.len() <= first.len() {
            part = first.slice(0, part.len());
        }
        self.parts.push(part);
        if self.is_constant || self.parts.len() == 1 && self.copies.is_none() {
            return Ok(());
        }
        let copies = self.copies.get_or_insert_with(|| {
            let schema = Schema::new(vec![Field::new("", self.kind.arrow(), true)]);
            BatchCoalescer::new(Arc::new(schema), self.expected_rows)
        });
        for part in self.parts.drain(..) {
            let batch = RecordBatch::try_new(copies.schema(), vec![part]).or_bug()?;
            copies.push_batch(batch).or_bug()?;
        }
        Ok(())
    }

    /// An empty table gets one null row, since Arrow cannot take nulls from nothing.
    pub fn finish(mut self) -> Result<LookupColumn> {
        if let Some(mut copies) = self.copies {
            copies.finish_buffered_batch().or_bug()?;
            let batches = std::iter::from_fn(|| copies.next_completed_batch());
            self.parts = batches.map(|batch| Arc::clone(batch.column(0))).collect();
        }
        let values = match &self.parts[..] {
            [] => new_null_array(&self.kind.arrow(), 1),
            [first, ..] if self.is_constant => first.slice(0, 1),
            parts => concat(&Vec::from_iter(parts.iter().map(AsRef::as_ref))).or_bug()?,
        };
        Ok(LookupColumn {
            values,
            repeated: Mutex::default(),
        })
    }
}

impl LookupColumn {
    pub fn at(&self, found: &FoundRows) -> Result<ArrayRef> {
        let FoundRows { rows, common } = found;
        let has_one_value = self.values.len() == 1;
        match common {
            _ if has_one_value && rows.null_count() == 0 => self.repeat(0, rows.len()),
            _ if has_one_value => self.take(&rows.unary(|_| 0)),
            Some(row) => self.repeat(*row, rows.len()),
            None => self.take(rows),
        }
    }

    fn take(&self, rows: &UInt32Array) -> Result<ArrayRef> {
        take(&self.values, rows, None).or_bug()
    }

    fn repeat(&self, row: u32, count: usize) -> Result<ArrayRef> {
        let mut repeated = lock(&self.repeated);
        let (_, values) = match &mut *repeated {
            Some(last) if last.0 == row && last.1.len() >= count => last,
            other => other.insert((row, self.take(&UInt32Array::from_value(row, count))?)),
        };
        Ok(values.slice(0, count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cells::{Chunk, Value};

    #[test]
    fn it_gives_what_taking_from_the_whole_column_does() {
        let mut random = fastrand::Rng::with_seed(18);
        for round in 0..600 {
            let kind = [Kind::Integer, Kind::Real, Kind::Text][round % 3];
            let mut cells = Vec::new();
            let mut builder = LookupColumnBuilder::new(kind, random.u64(..12));
            for _ in 0..random.usize(1..4) {
                let least = random.i64(0..3);
                let most = least + random.i64(0..4) / 3;
                let value = |_| match (random.i64(least..=most), kind) {
                    (0, _) => vec![Value::Null],
                    (number, Kind::Integer) => vec![number.into()],
                    (number, Kind::Real) => vec![(number as f64).into()],
                    (number, _) => vec![number.to_string().into()],
                };
                let rows: Vec<_> = (0..3).map(value).collect();
                let part = Chunk::of_rows(&[kind], &rows).columns.remove(0);
                builder.push(part).unwrap();
                cells.extend(rows);
            }
            let whole = Chunk::of_rows(&[kind], &cells).columns.remove(0);
            let column = builder.finish().unwrap();
            for _ in 0..20 {
                let least = random.u32(..cells.len() as u32 - 1);
                let most = least + random.u32(..2);
                let count = random.usize(..6);
                let row = |_| (random.u8(..8) > 0).then(|| random.u32(least..=most));
                let rows: UInt32Array = (0..count).map(row).collect();
                let expected = take(&whole, &rows, None).unwrap();
                assert_eq!(&column.at(&FoundRows::new(rows)).unwrap(), &expected);
            }
        }
    }
}
