//! A column of integers in a block, without the high bytes that all its rows share.
//!
//! A block's ids and times lie close together, and half of its columns are constant. So this leaves
//! about a fifth of the bytes, whose way through the page cache costs more than the packing.

use serde::{Deserialize, Serialize};

/// A column starts with room for this many, which spares small traces most of the growing.
pub const FIRST_ROWS: usize = 1024;

/// Where a column lies in its block, and what its rows have in common.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct PackedIntegers {
    start: usize,
    /// How many low bytes each row has of its own: 0, 1, 2, 4 or 8.
    width: usize,
    /// Any of the values, for its high bytes.
    first: i64,
}

impl PackedIntegers {
    /// Appends the values to `block`.
    pub fn pack(values: &[i64], block: &mut Vec<u8>) -> Self {
        let start = block.len();
        let first = values.first().copied().unwrap_or(0);
        let differing_bits = values.iter().fold(0, |bits, value| bits | (value ^ first));
        let width = match (i64::BITS - differing_bits.leading_zeros()).div_ceil(8) {
            0 => 0,
            1 => append_low_bytes::<1>(values, block),
            2 => append_low_bytes::<2>(values, block),
            3 | 4 => append_low_bytes::<4>(values, block),
            _ => append_low_bytes::<8>(values, block),
        };
        Self {
            start,
            width,
            first,
        }
    }

    /// The bytes of the block that [`Self::unpack`] needs.
    pub fn extent(&self, rows: usize) -> std::ops::Range<usize> {
        self.start..self.start + rows * self.width
    }

    pub fn unpack(&self, bytes: &[u8], rows: usize) -> Vec<i64> {
        match self.width {
            0 => vec![self.first; rows],
            1 => with_high_bytes::<1>(bytes, self.first),
            2 => with_high_bytes::<2>(bytes, self.first),
            4 => with_high_bytes::<4>(bytes, self.first),
            _ => with_high_bytes::<8>(bytes, self.first),
        }
    }
}

/// Returns the width.
fn append_low_bytes<const WIDTH: usize>(values: &[i64], block: &mut Vec<u8>) -> usize {
    let start = block.len();
    block.resize(start + values.len() * WIDTH, 0);
    let (rows, _) = block[start..].as_chunks_mut::<WIDTH>();
    for (row, value) in rows.iter_mut().zip(values) {
        row.copy_from_slice(&value.to_le_bytes()[..WIDTH]);
    }
    WIDTH
}

fn with_high_bytes<const WIDTH: usize>(bytes: &[u8], first: i64) -> Vec<i64> {
    let whole = |low: &[u8; WIDTH]| {
        let mut value = first.to_le_bytes();
        value[..WIDTH].copy_from_slice(low);
        i64::from_le_bytes(value)
    };
    bytes.as_chunks().0.iter().map(whole).collect()
}
