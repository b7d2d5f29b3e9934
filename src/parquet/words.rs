//! A column chunk of texts that repeat, such as the names and types of arguments.
//!
//! The general writer hashes every row's text, and compares it with the least and the greatest so
//! far. Here a row is known by its Arrow view, which equal texts mostly share, and only the
//! dictionary is compared. Without that, a merge of 1,024 simulated traces takes a fifth more CPU
//! time, and its package is a fifth larger.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringViewArray};
use parquet::data_type::ByteArray;
use parquet::errors::Result;
use parquet::file::statistics::Statistics;
use prost::encoding::encode_varint;

use super::pages::{Compressed, Pages, append_text};
use super::runs::LONGEST_TEXT;
use crate::cells::FastMap;

/// Beyond these a dictionary saves nothing, and an index no longer fits two bytes.
const MAX_DICTIONARY_BYTES: usize = 1 << 20;
const MAX_ENTRIES: usize = u16::MAX as usize;
const NULL: u16 = u16::MAX;
const RECENT: usize = 256;
/// Values are packed eight at a time, unless this many in a row are equal.
const GROUP: usize = 8;
const MIN_RUN: usize = 64;

#[derive(Default)]
pub struct Words {
    codes: FastMap<Arc<str>, u16>,
    entries: Vec<Arc<str>>,
    bytes: usize,
    rows: Vec<u16>,
}

impl Words {
    /// False, with no row added, if the column then needs the general writer.
    pub fn push(&mut self, texts: &StringViewArray) -> bool {
        let known = self.rows.len();
        self.rows.reserve(texts.len());
        // No view has all bits set, since its length would be 4 GiB.
        let mut recent = [(u128::MAX, NULL); RECENT];
        let nulls = texts.nulls().filter(|nulls| nulls.null_count() > 0);
        for (row, &view) in texts.views().iter().enumerate() {
            if nulls.is_some_and(|nulls| nulls.is_null(row)) {
                self.rows.push(NULL);
                continue;
            }
            let folded = (view >> 64) as u64 ^ view as u64;
            let slot = &mut recent[(folded.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize];
            if slot.0 != view {
                let Some(code) = self.code(texts.value(row)) else {
                    self.rows.truncate(known);
                    return false;
                };
                *slot = (view, code);
            }
            self.rows.push(slot.1);
        }
        true
    }

    fn code(&mut self, text: &str) -> Option<u16> {
        if let Some(code) = self.codes.get(text) {
            return Some(*code);
        }
        self.bytes += text.len();
        if self.bytes > MAX_DICTIONARY_BYTES || self.entries.len() == MAX_ENTRIES {
            return None;
        }
        let code = self.entries.len() as u16;
        let text: Arc<str> = text.into();
        self.codes.insert(Arc::clone(&text), code);
        self.entries.push(text);
        Some(code)
    }

    /// The rows as arrays again, a few at a time.
    pub fn arrays(&self) -> impl Iterator<Item = ArrayRef> {
        self.rows.chunks(1024).map(|codes| {
            let texts = codes
                .iter()
                .map(|code| self.entries.get(usize::from(*code)));
            Arc::new(StringViewArray::from_iter(texts)) as ArrayRef
        })
    }

    pub fn pages(mut self) -> Result<Pages> {
        let rows = self.rows.len();
        let mut levels = Vec::new();
        for alike in self.rows.chunk_by(|a, b| (*a == NULL) == (*b == NULL)) {
            encode_varint((alike.len() as u64) << 1, &mut levels);
            levels.push(u8::from(alike[0] != NULL));
        }
        self.rows.retain(|code| *code != NULL);
        // Whole bytes compress better than packed bits do.
        let width = if self.entries.len() > 256 { 2 } else { 1 };
        let levels_length = (levels.len() as u32).to_le_bytes();
        let mut data = [&levels_length[..], &levels, &[8 * width as u8]].concat();
        append_hybrid(&self.rows, width, &mut data);

        let mut dictionary = Vec::with_capacity(self.bytes + 4 * self.entries.len());
        for entry in &self.entries {
            append_text(entry.as_bytes(), &mut dictionary);
        }
        let bounds = [self.entries.iter().min(), self.entries.iter().max()];
        let are_short = bounds
            .iter()
            .flatten()
            .all(|text| text.len() <= LONGEST_TEXT);
        let bound = |text: Option<&Arc<str>>| Some(ByteArray::from(&**text.filter(|_| are_short)?));
        let [least, most] = bounds.map(bound);
        let nulls = (rows - self.rows.len()) as u64;
        Ok(Pages {
            rows,
            entries: self.entries.len(),
            dictionary: Compressed::of(&dictionary)?,
            data: Compressed::of(&data)?,
            statistics: Statistics::byte_array(least, most, None, Some(nulls), false),
        })
    }
}

/// Parquet's mix of runs and packed groups, for values of `width` whole bytes.
fn append_hybrid(mut codes: &[u16], width: usize, out: &mut Vec<u8>) {
    let starts_run = |codes: &[u16]| {
        let first = codes.first_chunk::<MIN_RUN>();
        first.is_some_and(|first| first.iter().all(|code| *code == first[0]))
    };
    while let Some(&first) = codes.first() {
        if starts_run(codes) {
            let length = codes.iter().take_while(|code| **code == first).count();
            encode_varint((length as u64) << 1, out);
            out.extend(&first.to_le_bytes()[..width]);
            codes = &codes[length..];
            continue;
        }
        // Some readers allocate for a whole stretch of groups, so those stay short.
        let most = codes.len().div_ceil(GROUP).min(63);
        let groups = (1..most).find(|group| starts_run(&codes[group * GROUP..]));
        let groups = groups.unwrap_or(most);
        let (packed, rest) = codes.split_at(codes.len().min(groups * GROUP));
        encode_varint((groups as u64) << 1 | 1, out);
        let end = out.len() + groups * GROUP * width;
        match width {
            1 => out.extend(packed.iter().map(|code| *code as u8)),
            _ => out.extend(packed.iter().flat_map(|code| code.to_le_bytes())),
        }
        out.resize(end, 0);
        codes = rest;
    }
}
