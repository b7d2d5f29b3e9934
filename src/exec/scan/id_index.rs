//! Finds the row of an id, in the cheapest way that a table's ids allow.

use arrow::array::{Int64Array, UInt32Array};

/// Stands for an id that no row has, so a table must have fewer rows than this.
pub const ABSENT: u32 = u32::MAX;

pub enum IdIndex {
    Consecutive {
        first: i64,
        count: u64,
    },
    /// The row of each id from `first` on.
    Dense {
        first: i64,
        rows: Vec<u32>,
    },
    /// Handles and hashes, in order.
    Sparse(Vec<i64>),
}

impl IdIndex {
    /// `ids` ascend.
    pub fn new(ids: Vec<i64>) -> Self {
        let first = ids.first().copied().unwrap_or(0);
        let count = ids.len() as u64;
        let span = ids
            .last()
            .map_or(0, |last| last.abs_diff(first).saturating_add(1));
        if span == count {
            return Self::Consecutive { first, count };
        }
        if span > 4 * count + 1024 {
            return Self::Sparse(ids);
        }
        let mut rows = vec![ABSENT; span as usize];
        for (id, row) in ids.iter().zip(0..) {
            rows[id.abs_diff(first) as usize] = row;
        }
        Self::Dense { first, rows }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Consecutive { .. } => 0,
            Self::Dense { rows, .. } => size_of_val(&rows[..]),
            Self::Sparse(ids) => size_of_val(&ids[..]),
        }
    }

    /// Null where a key is null or dangles.
    pub fn find(&self, keys: &Int64Array) -> UInt32Array {
        let distance = |key: i64, first: i64| key.wrapping_sub(first) as u64;
        let rows: UInt32Array = match self {
            Self::Consecutive { first, count } => keys.unary(|key| {
                if distance(key, *first) < *count {
                    distance(key, *first) as u32
                } else {
                    ABSENT
                }
            }),
            Self::Dense { first, rows } => keys.unary(|key| {
                rows.get(distance(key, *first) as usize)
                    .copied()
                    .unwrap_or(ABSENT)
            }),
            Self::Sparse(ids) => {
                keys.unary(|key| ids.binary_search(&key).map_or(ABSENT, |row| row as u32))
            }
        };
        if rows.values().contains(&ABSENT) {
            rows.iter()
                .map(|row| row.filter(|row| *row != ABSENT))
                .collect()
        } else {
            rows
        }
    }
}
