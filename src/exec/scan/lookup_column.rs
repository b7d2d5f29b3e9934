//! One column of a table that is looked up.
//!
//! Most have one value in all rows, or are asked for the same row by a whole batch, as a process's
//! columns are. That value is then repeated once, and each batch gets a slice of it.

use std::sync::Mutex;

use arrow::array::{Array, ArrayRef, UInt32Array, new_null_array};
use arrow::compute::{concat, take};

use crate::cells::{ColumnCells, Kind, all_equal, is_constant};
use crate::error::{ErrorContext, Result};
use crate::runtime::lock;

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

impl LookupColumn {
    /// An empty table gets one null row, since Arrow cannot take nulls from nothing.
    pub fn new(mut parts: Vec<ArrayRef>, kind: Kind) -> Result<Self> {
        parts.retain(|part| !part.is_empty());
        let is_like_first = |part: &ArrayRef| {
            is_constant(part) && ColumnCells::new(part).get(0) == ColumnCells::new(&parts[0]).get(0)
        };
        let values = match parts.first() {
            None => new_null_array(&kind.arrow(), 1),
            Some(first) if parts.iter().all(is_like_first) => first.slice(0, 1),
            Some(_) => concat(&Vec::from_iter(parts.iter().map(AsRef::as_ref))).or_bug()?,
        };
        Ok(Self {
            values,
            repeated: Mutex::default(),
        })
    }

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
            let mut parts = Vec::new();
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
                parts.extend(Chunk::of_rows(&[kind], &rows).columns);
                cells.extend(rows);
            }
            let whole = Chunk::of_rows(&[kind], &cells).columns.remove(0);
            let column = LookupColumn::new(parts, kind).unwrap();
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
