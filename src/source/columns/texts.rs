//! A column of texts in a block, as a dictionary and a code for each row.
//!
//! The names and types of arguments are a few dozen texts in millions of rows. Other columns hardly
//! repeat, so a text is sought only in a small table of recent ones. One that has dropped out of
//! that is entered again, which costs only space.

use std::hash::BuildHasher;
use std::ops::Range;

use arrow::array::{ArrayRef, Int64Array, StringArray, StringViewArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use foldhash::fast::FixedState;
use serde::{Deserialize, Serialize};

use super::integers::{FIRST_ROWS, PackedIntegers};
use crate::error::{ErrorContext, Result};

const RECENT: usize = 256;
/// Up to this length, a text is known by its [`edges`].
const WHOLE_BYTES: usize = 16;

pub struct Texts {
    codes: Vec<i64>,
    /// As in Arrow: an entry lies between two offsets. The first entry is the empty text.
    offsets: Vec<i64>,
    bytes: Vec<u8>,
    /// One for each hash.
    recent: Box<[Recent; RECENT]>,
}

#[derive(Clone, Copy, Default)]
struct Recent {
    edges: [u64; 2],
    start: usize,
    length: usize,
    code: i64,
}

/// A text's first and last bytes. With its length, they are all of a short one.
#[inline(always)]
fn edges(text: &[u8]) -> [u64; 2] {
    if let (Some(first), Some(last)) = (text.first_chunk(), text.last_chunk()) {
        return [*first, *last].map(u64::from_le_bytes);
    }
    if let (Some(first), Some(last)) = (text.first_chunk(), text.last_chunk()) {
        return [*first, *last].map(|bytes| u32::from_le_bytes(bytes).into());
    }
    [
        text.iter().fold(0, |all, byte| all << 8 | u64::from(*byte)),
        0,
    ]
}

impl Default for Texts {
    fn default() -> Self {
        Self {
            codes: Vec::with_capacity(FIRST_ROWS),
            offsets: vec![0, 0],
            bytes: Vec::new(),
            recent: Box::new([Recent::default(); RECENT]),
        }
    }
}

impl Texts {
    #[inline]
    pub fn push(&mut self, text: &str) {
        let text = text.as_bytes();
        let edges = edges(text);
        let mixed = (edges[0] ^ edges[1].rotate_left(29)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let hash = match text.len() {
            ..=WHOLE_BYTES => mixed >> 56,
            _ => FixedState::default().hash_one(text),
        };
        let recent = &mut self.recent[hash as usize % RECENT];
        let is_known = recent.edges == edges
            && recent.length == text.len()
            && (text.len() <= WHOLE_BYTES || self.bytes[recent.start..][..text.len()] == *text);
        if !is_known {
            *recent = Recent {
                edges,
                start: self.bytes.len(),
                length: text.len(),
                code: self.offsets.len() as i64 - 1,
            };
            self.bytes.extend_from_slice(text);
            self.offsets.push(self.bytes.len() as i64);
        }
        self.codes.push(recent.code);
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
