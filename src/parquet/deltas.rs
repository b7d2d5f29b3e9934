//! A column chunk of integers that lie near their neighbours, such as ids and times.
//!
//! It is the page that the general writer makes with DELTA_BINARY_PACKED. That one goes through
//! levels, statistics and bits one value at a time, and this packs a whole miniblock at once.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::Int64Type;
use parquet::errors::Result;
use parquet::file::statistics::Statistics;
use prost::encoding::encode_varint;

use super::pages::{Compressed, Pages, levels};

/// The deltas of a block share a least value, and those of a miniblock a width.
const BLOCK: usize = 256;
const MINIBLOCK: usize = 64;

#[derive(Default)]
pub struct Deltas {
    /// Without the NULLs.
    values: Vec<i64>,
    /// Whether each stretch of rows has values, and its length.
    stretches: Vec<(bool, usize)>,
}

impl Deltas {
    pub fn push(&mut self, array: &ArrayRef) {
        let numbers = array.as_primitive::<Int64Type>();
        if numbers.null_count() == 0 {
            self.values.extend_from_slice(numbers.values());
            return self.add_rows(true, numbers.len());
        }
        for number in numbers {
            self.values.extend(number);
            self.add_rows(number.is_some(), 1);
        }
    }

    fn add_rows(&mut self, are_present: bool, rows: usize) {
        match self.stretches.last_mut() {
            Some((last, length)) if *last == are_present => *length += rows,
            _ if rows > 0 => self.stretches.push((are_present, rows)),
            _ => {}
        }
    }

    pub fn pages(&self) -> Result<Pages> {
        let values = &self.values;
        let mut data = levels(self.stretches.iter().copied());
        for number in [BLOCK, BLOCK / MINIBLOCK, values.len()] {
            encode_varint(number as u64, &mut data);
        }
        append_signed(values.first().copied().unwrap_or(0), &mut data);
        for first in (1..values.len()).step_by(BLOCK) {
            let end = values.len().min(first + BLOCK);
            append_block(&values[first - 1..end], &mut data);
        }

        let rows: usize = self.stretches.iter().map(|(_, length)| length).sum();
        let nulls = (rows - values.len()) as u64;
        let least = values.iter().copied().min();
        let most = values.iter().copied().max();
        Ok(Pages {
            rows,
            dictionary: None,
            data: Compressed::of(&data)?,
            statistics: Statistics::int64(least, most, None, Some(nulls), false),
        })
    }
}

/// In zigzag form.
fn append_signed(number: i64, out: &mut Vec<u8>) {
    encode_varint((number << 1 ^ number >> 63) as u64, out);
}

/// `values` begins with the last one of the block before.
fn append_block(values: &[i64], out: &mut Vec<u8>) {
    let count = values.len() - 1;
    let mut deltas = [0; BLOCK];
    for (delta, (earlier, later)) in deltas.iter_mut().zip(values.iter().zip(&values[1..])) {
        *delta = later.wrapping_sub(*earlier);
    }
    let least = deltas[..count].iter().copied().min().unwrap_or(0);
    for delta in &mut deltas[..count] {
        *delta = delta.wrapping_sub(least);
    }
    append_signed(least, out);
    let (miniblocks, _) = deltas.as_chunks::<MINIBLOCK>();
    out.extend(miniblocks.iter().map(|miniblock| width(miniblock) as u8));
    for miniblock in miniblocks {
        append_packed(miniblock, out);
    }
}

/// In bits. It is 0 for a miniblock past the last value, which therefore takes no room.
fn width(miniblock: &[i64; MINIBLOCK]) -> u32 {
    let all_bits = miniblock.iter().fold(0, |bits, delta| bits | delta);
    i64::BITS - all_bits.leading_zeros()
}

/// 64 values of any width fill whole words.
fn append_packed(miniblock: &[i64; MINIBLOCK], out: &mut Vec<u8>) {
    let width = width(miniblock);
    if width == 0 {
        return;
    }
    let mut word = 0;
    let mut filled = 0;
    for &delta in miniblock {
        let bits = delta as u64;
        word |= bits << filled;
        filled += width;
        if filled >= u64::BITS {
            out.extend_from_slice(&word.to_le_bytes());
            filled -= u64::BITS;
            word = bits.unbounded_shr(width - filled);
        }
    }
}
