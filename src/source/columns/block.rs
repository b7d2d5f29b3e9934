//! Some rows of one table: while they are gathered, and once they are in the scratch file.
//!
//! A block is its integer columns, and then the offsets and bytes of each text column.

use arrow::array::{StringArray, StringViewArray};
use arrow::buffer::{Buffer, MutableBuffer, OffsetBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, ToByteSlice};
use serde::{Deserialize, Serialize};

use super::scratch::Scratch;
use crate::error::{ErrorContext, Result};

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

/// As in Arrow: a row's text lies between two offsets.
struct Texts {
    offsets: Vec<i32>,
    bytes: Vec<u8>,
}

impl<const INTEGERS: usize, const TEXTS: usize> Default for Rows<INTEGERS, TEXTS> {
    fn default() -> Self {
        Self {
            integers: std::array::from_fn(|_| Vec::new()),
            texts: std::array::from_fn(|_| Texts {
                offsets: vec![0],
                bytes: Vec::new(),
            }),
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
            column.bytes.extend_from_slice(text.as_bytes());
            column.offsets.push(column.bytes.len() as i32);
        }
        self.count += 1;
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn text_bytes(&self) -> usize {
        self.texts.iter().map(|column| column.bytes.len()).sum()
    }

    /// `None` for no rows.
    pub fn store(self, scratch: &Scratch) -> Result<Option<Block>> {
        if self.count == 0 {
            return Ok(None);
        }
        let mut parts: Vec<&[u8]> = self
            .integers
            .iter()
            .map(|column| column.to_byte_slice())
            .collect();
        for column in &self.texts {
            parts.extend([column.offsets.to_byte_slice(), &column.bytes]);
        }
        Ok(Some(Block {
            offset: scratch.append(&parts.concat())?,
            rows: self.count,
            integer_columns: INTEGERS,
            text_bytes: self.texts.iter().map(|column| column.bytes.len()).collect(),
        }))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Block {
    offset: u64,
    pub rows: usize,
    integer_columns: usize,
    text_bytes: Vec<usize>,
}

impl Block {
    pub fn integers(&self, column: usize, scratch: &Scratch) -> Result<ScalarBuffer<i64>> {
        self.read(column * self.rows * size_of::<i64>(), self.rows, scratch)
    }

    pub fn texts(&self, column: usize, scratch: &Scratch) -> Result<StringViewArray> {
        let offset_bytes = (self.rows + 1) * size_of::<i32>();
        let earlier_text: usize = self.text_bytes[..column].iter().sum();
        let start = self.integer_columns * self.rows * size_of::<i64>()
            + column * offset_bytes
            + earlier_text;
        let offsets = OffsetBuffer::new(self.read(start, self.rows + 1, scratch)?);
        let bytes = self.read::<u8>(start + offset_bytes, self.text_bytes[column], scratch)?;
        let texts = StringArray::try_new(offsets, bytes.into_inner(), None).or_bug()?;
        Ok(StringViewArray::from(&texts))
    }

    fn read<T: ArrowNativeType>(
        &self,
        start: usize,
        count: usize,
        scratch: &Scratch,
    ) -> Result<ScalarBuffer<T>> {
        let mut buffer = MutableBuffer::from_len_zeroed(count * size_of::<T>());
        scratch.read(self.offset + start as u64, buffer.as_slice_mut())?;
        Ok(Buffer::from(buffer).into())
    }
}
