//! A column of texts in a block, as a dictionary and a code for each row.
//!
//! The names and types of arguments are a few dozen texts in millions of rows. Other columns hardly
//! repeat, so a text is sought only in a small table of recent ones. One that has dropped out of
//! that is entered again, which costs only space.

use std::hash::{BuildHasher, Hasher};
use std::ops::Range;

use arrow::array::{ArrayRef, Int64Array, StringArray, StringViewArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use foldhash::fast::FixedState;
use serde::{Deserialize, Serialize};

use super::integers::PackedIntegers;
use crate::error::{ErrorContext, Result};

const RECENT: usize = 256;

pub struct Texts {
    codes: Vec<i64>,
    /// As in Arrow: an entry lies between two offsets. The first entry is the empty text.
    offsets: Vec<i64>,
    bytes: Vec<u8>,
    /// A code for each hash.
    recent: Box<[u32; RECENT]>,
}

impl Default for Texts {
    fn default() -> Self {
        Self {
            codes: Vec::new(),
            offsets: vec![0, 0],
            bytes: Vec::new(),
            recent: Box::new([0; RECENT]),
        }
    }
}

impl Texts {
    #[inline]
    pub fn push(&mut self, text: &str) {
        let text = text.as_bytes();
        let mut hasher = FixedState::default().build_hasher();
        hasher.write(text);
        let code = &mut self.recent[hasher.finish() as usize % RECENT];
        let start = self.offsets[*code as usize] as usize;
        let end = self.offsets[*code as usize + 1] as usize;
        if self.bytes[start..end] != *text {
            *code = self.offsets.len() as u32 - 1;
            self.bytes.extend_from_slice(text);
            self.offsets.push(self.bytes.len() as i64);
        }
        self.codes.push(i64::from(*code));
    }

    /// Those of the dictionary.
    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    /// Appends the column to `block`.
    pub fn pack(&self, block: &mut Vec<u8>) -> PackedTexts {
        let start = block.len();
        let codes = PackedIntegers::pack(&self.codes, block);
        let offsets = PackedIntegers::pack(&self.offsets, block);
        block.extend_from_slice(&self.bytes);
        PackedTexts {
            extent: start..block.len(),
            codes,
            offsets,
            entries: self.offsets.len() - 1,
        }
    }
}

/// The codes, the offsets and the bytes follow one another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PackedTexts {
    /// The bytes of the block that [`Self::unpack`] needs.
    pub extent: Range<usize>,
    codes: PackedIntegers,
    offsets: PackedIntegers,
    entries: usize,
}

impl PackedTexts {
    pub fn unpack(&self, bytes: &[u8], rows: usize) -> Result<ArrayRef> {
        let offset_count = self.entries + 1;
        let (codes, rest) = bytes.split_at(self.codes.extent(rows).len());
        let (offsets, texts) = rest.split_at(self.offsets.extent(offset_count).len());
        let codes = Int64Array::from(self.codes.unpack(codes, rows));
        let offsets = self.offsets.unpack(offsets, offset_count);
        let offsets = OffsetBuffer::new(offsets.iter().map(|offset| *offset as i32).collect());
        let dictionary = StringArray::try_new(offsets, texts.into(), None).or_bug()?;
        take(&StringViewArray::from(&dictionary), &codes, None).or_bug()
    }
}
