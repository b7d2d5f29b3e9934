//! Some rows of one table: while they are gathered, and once they are in the scratch file.
//!
//! A block is its integer columns and then its text columns, each of which can be read alone.

use std::ops::Range;

use arrow::array::ArrayRef;
use serde::{Deserialize, Serialize};

use super::integers::{FIRST_ROWS, PackedIntegers};
use super::scratch::Scratch;
use super::texts::{PackedTexts, Texts};
use crate::error::Result;

/// Stands for NULL among integers. A text is never NULL.
pub const NULL: i64 = i64::MIN;

/// The columns that a reader fills. A table's others are constant.
pub struct Layout<const INTEGERS: usize, const TEXTS: usize> {
    pub integers: [&'static str; INTEGERS],
    pub texts: [&'static str; TEXTS],
}

pub struct Rows<const INTEGERS: usize, const TEXTS: usize> {
    pub integers: [Vec<i64>; INTEGERS],
    texts: [Texts; TEXTS],
    count: usize,
}

impl<const INTEGERS: usize, const TEXTS: usize> Default for Rows<INTEGERS, TEXTS> {
    fn default() -> Self {
        Self {
            integers: std::array::from_fn(|_| Vec::with_capacity(FIRST_ROWS)),
            texts: std::array::from_fn(|_| Texts::default()),
            count: 0,
        }
    }
}

impl<const INTEGERS: usize, const TEXTS: usize> Rows<INTEGERS, TEXTS> {
    /// Callers keep a block's text far below 2 GiB.
    #[inline]
    pub fn push(&mut self, integers: [i64; INTEGERS], texts: [&str; TEXTS]) {
        for (column, value) in self.integers.iter_mut().zip(integers) {
            column.push(value);
        }
        for (column, text) in self.texts.iter_mut().zip(texts) {
            column.push(text);
        }
        self.count += 1;
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn text_bytes(&self) -> usize {
        self.texts.iter().map(Texts::bytes).sum()
    }

    /// `None` for no rows.
    pub fn store(self, scratch: &Scratch) -> Result<Option<Block>> {
        if self.count == 0 {
            return Ok(None);
        }
        let usual_bytes = 2 * self.count * (INTEGERS + TEXTS) + self.text_bytes();
        let mut bytes = Vec::with_capacity(usual_bytes);
        let pack = |column: &Vec<i64>| PackedIntegers::pack(column, &mut bytes);
        let integers = self.integers.iter().map(pack).collect();
        let pack = |column: &Texts| column.pack(&mut bytes);
        let texts = self.texts.iter().map(pack).collect();
        Ok(Some(Block {
            offset: scratch.append(&bytes)?,
            rows: self.count,
            integers,
            texts,
        }))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Block {
    offset: u64,
    pub rows: usize,
    integers: Vec<PackedIntegers>,
    texts: Vec<PackedTexts>,
}

impl Block {
    pub fn integers(&self, column: usize, scratch: &Scratch) -> Result<Vec<i64>> {
        let column = &self.integers[column];
        let bytes = self.read(column.extent(self.rows), scratch)?;
        Ok(column.unpack(&bytes, self.rows))
    }

    pub fn texts(&self, column: usize, scratch: &Scratch) -> Result<ArrayRef> {
        let column = &self.texts[column];
        let bytes = self.read(column.extent.clone(), scratch)?;
        column.unpack(&bytes, self.rows)
    }

    fn read(&self, extent: Range<usize>, scratch: &Scratch) -> Result<Vec<u8>> {
        let mut bytes = vec![0; extent.len()];
        scratch.read(self.offset + extent.start as u64, &mut bytes)?;
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::AsArray;

    use super::*;

    #[test]
    fn any_rows_come_back_as_they_went_in() {
        let scratch = Scratch::current().unwrap();
        let mut random = fastrand::Rng::with_seed(14);
        for _ in 0..300 {
            let base = random.i64(..);
            let spread = random.u32(..64);
            let distinct = 1 << random.u32(..11);
            let row = |_| {
                let near = base.wrapping_add(random.i64(..) >> spread);
                let or_null = if random.u8(..) == 0 { NULL } else { 7 };
                let number = random.usize(..distinct);
                let text = format!("é{number}").repeat(number % 7);
                ([near, base, or_null], text)
            };
            let count = 1 + base.unsigned_abs() % 900;
            let expected: Vec<([i64; 3], String)> = (0..count).map(row).collect();
            let mut rows = Rows::default();
            for (integers, text) in &expected {
                rows.push(*integers, [text, "{}"]);
            }

            let block = rows.store(&scratch).unwrap().unwrap();
            let integers = [0, 1, 2].map(|column| block.integers(column, &scratch).unwrap());
            let texts = [0, 1].map(|column| block.texts(column, &scratch).unwrap());
            for (row, (numbers, text)) in expected.iter().enumerate() {
                assert_eq!(integers.each_ref().map(|column| column[row]), *numbers);
                assert_eq!(texts[0].as_string_view().value(row), text);
                assert_eq!(texts[1].as_string_view().value(row), "{}");
            }
        }
    }
}
