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
use crate::cells::all_equal;

/// The deltas of a block share a least value, and those of a miniblock a width.
const BLOCK: usize = 256;
const MINIBLOCK: usize = 64;

/// Blocks are packed as they fill, so a row group never holds its values whole.
#[derive(Default)]
pub struct Deltas {
    first: Option<i64>,
    /// The last value of the packed blocks, or else the first of all, and those after it.
    pending: Vec<i64>,
    blocks: Vec<u8>,
    /// The least and the greatest of the packed values.
    bounds: Option<[i64; 2]>,
    /// Whether each stretch of rows has values, and its length.
    stretches: Vec<(bool, usize)>,
}

impl Deltas {
    pub fn push(&mut self, array: &ArrayRef) {
        let numbers = array.as_primitive::<Int64Type>();
        if numbers.null_count() == 0 {
            return self.add_values(numbers.values());
        }
        for number in numbers {
            match number {
                Some(number) => self.add_values(&[number]),
                None => self.add_rows(false, 1),
            }
        }
    }

    #[inline]
    fn add_values(&mut self, mut values: &[i64]) {
        self.add_rows(true, values.len());
        self.first = self.first.or(values.first().copied());
        while let Some(filling) = values.split_off(..BLOCK + 1 - self.pending.len()) {
            self.pending.extend_from_slice(filling);
            self.pack_pending();
        }
        self.pending.extend_from_slice(values);
    }

    fn pack_pending(&mut self) {
        let Some(&last) = self.pending.last() else {
            return;
        };
        if self.pending.len() > 1 {
            append_block(&self.pending, &mut self.blocks);
        }
        let [least, most] = bounds_of(&self.pending);
        let [known_least, known_most] = self.bounds.unwrap_or([least, most]);
        self.bounds = Some([least.min(known_least), most.max(known_most)]);
        self.pending.clear();
        self.pending.push(last);
    }

    fn add_rows(&mut self, are_present: bool, rows: usize) {
        match self.stretches.last_mut() {
            Some((last, length)) if *last == are_present => *length += rows,
            _ if rows > 0 => self.stretches.push((are_present, rows)),
            _ => {}
        }
    }

    pub fn pages(mut self) -> Result<Pages> {
        self.pack_pending();
        let stretches = self.stretches.iter().copied();
        let rows: usize = stretches.clone().map(|(_, length)| length).sum();
        let absent = stretches.clone().filter(|(is_present, _)| !is_present);
        let nulls: usize = absent.map(|(_, length)| length).sum();

        let mut data = levels(stretches);
        for number in [BLOCK, BLOCK / MINIBLOCK, rows - nulls] {
            encode_varint(number as u64, &mut data);
        }
        append_signed(self.first.unwrap_or(0), &mut data);
        data.extend_from_slice(&self.blocks);

        let (least, most) = self.bounds.map(Into::into).unzip();
        Ok(Pages {
            rows,
            dictionary: None,
            data: Compressed::of(&data)?,
            statistics: Statistics::int64(least, most, None, Some(nulls as u64), false),
        })
    }
}

/// The least and the greatest of a block's values, which are not none.
fn bounds_of(values: &[i64]) -> [i64; 2] {
    // Unlike comparisons of 64 bits, these steps are vectorised on any processor.
    let steps = values.iter().zip(&values[1..]);
    let step_bits = steps.fold(0, |bits, (earlier, later)| {
        bits | later.wrapping_sub(*earlier)
    });
    let first = values[0];
    let last = values[values.len() - 1];
    // Steps this small wrap round at most once, and the last value then lies before the first.
    if (0..i64::MAX / BLOCK as i64).contains(&step_bits) && first <= last {
        return [first, last];
    }
    values.iter().fold([first; 2], |[least, most], value| {
        [least.min(*value), most.max(*value)]
    })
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
    if let Some(step) = all_equal(&deltas[..count]) {
        append_signed(step, out);
        return out.extend([0; BLOCK / MINIBLOCK]);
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
