//! A column chunk of values that repeat, such as the names of arguments or the ids of threads.
//!
//! The general writer hashes every row's value, and compares it with the least and the greatest so
//! far. Here a text is known by its Arrow view, which equal texts mostly share, and only the
//! dictionary is compared. Without that, a merge of 1,024 simulated traces takes a fifth more CPU
//! time, and its package is a fifth larger.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringViewArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Int64Type};
use parquet::data_type::ByteArray;
use parquet::errors::Result;
use parquet::file::statistics::Statistics;
use prost::encoding::encode_varint;

use super::pages::{Compressed, Dictionary, Pages, append_text, levels};
use super::runs::LONGEST_TEXT;
use crate::cells::FastMap;

/// Beyond these a dictionary saves nothing, and an index no longer fits two bytes.
const MAX_DICTIONARY_BYTES: usize = 1 << 20;
const MAX_TEXTS: usize = u16::MAX as usize;
const NULL: u16 = u16::MAX;
const RECENT: usize = 256;
/// Values are packed eight at a time, unless this many in a row are equal.
const GROUP: usize = 8;
const MIN_RUN: usize = 64;

#[derive(Default)]
pub struct Words {
    codes: FastMap<Box<str>, u16>,
    integer_codes: FastMap<i64, u16>,
    max_integers: usize,
    /// One of these two stays empty.
    texts: Vec<Box<str>>,
    integers: Vec<i64>,
    bytes: usize,
    rows: Vec<u16>,
}

impl Words {
    pub fn new(max_integers: u16) -> Self {
        Self {
            max_integers: max_integers.into(),
            ..Self::default()
        }
    }

    /// False, with no row added, if the column then needs another form.
    pub fn push(&mut self, array: &ArrayRef) -> bool {
        let known = self.rows.len();
        let added = match array.as_string_view_opt() {
            Some(texts) => {
                let hash = |view: u128| (view >> 64) as u64 ^ view as u64;
                let code = |words: &mut Self, row: usize| words.code_of_text(texts.value(row));
                self.push_keys(texts.views(), array.nulls(), hash, code)
            }
            None => {
                let numbers = array.as_primitive::<Int64Type>().values();
                let code = |words: &mut Self, row: usize| words.code_of_integer(numbers[row]);
                self.push_keys(numbers, array.nulls(), |number| number as u64, code)
            }
        };
        if added.is_none() {
            self.rows.truncate(known);
        }
        added.is_some()
    }

    /// Rows with equal keys have equal values.
    fn push_keys<K: Copy + PartialEq>(
        &mut self,
        keys: &[K],
        nulls: Option<&NullBuffer>,
        hash: impl Fn(K) -> u64,
        code: impl Fn(&mut Self, usize) -> Option<u16>,
    ) -> Option<()> {
        self.rows.reserve(keys.len());
        let mut recent: [Option<(K, u16)>; RECENT] = [None; RECENT];
        let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
        for (row, &key) in keys.iter().enumerate() {
            let slot = &mut recent[(hash(key).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize];
            let code = match *slot {
                _ if nulls.is_some_and(|nulls| nulls.is_null(row)) => NULL,
                Some((known, code)) if known == key => code,
                _ => slot.insert((key, code(self, row)?)).1,
            };
            self.rows.push(code);
        }
        Some(())
    }

    fn code_of_text(&mut self, text: &str) -> Option<u16> {
        if let Some(code) = self.codes.get(text) {
            return Some(*code);
        }
        self.bytes += text.len();
        if self.bytes > MAX_DICTIONARY_BYTES || self.texts.len() == MAX_TEXTS {
            return None;
        }
        let code = self.texts.len() as u16;
        self.codes.insert(text.into(), code);
        self.texts.push(text.into());
        Some(code)
    }

    fn code_of_integer(&mut self, number: i64) -> Option<u16> {
        if let Some(code) = self.integer_codes.get(&number) {
            return Some(*code);
        }
        if self.integers.len() == self.max_integers {
            return None;
        }
        let code = self.integers.len() as u16;
        self.integer_codes.insert(number, code);
        self.integers.push(number);
        Some(code)
    }

    /// The rows as arrays again, a few at a time.
    pub fn arrays(&self, data_type: &DataType) -> impl Iterator<Item = ArrayRef> {
        self.rows.chunks(1024).map(move |codes| -> ArrayRef {
            let codes = codes.iter().map(|code| usize::from(*code));
            if *data_type == DataType::Int64 {
                let numbers = codes.map(|code| self.integers.get(code).copied());
                return Arc::new(Int64Array::from_iter(numbers));
            }
            Arc::new(StringViewArray::from_iter(
                codes.map(|code| self.texts.get(code)),
            ))
        })
    }

    fn statistics(&self, data_type: &DataType, nulls: u64) -> Statistics {
        if *data_type == DataType::Int64 {
            let numbers = self.integers.iter().copied();
            return Statistics::int64(
                numbers.clone().min(),
                numbers.max(),
                None,
                Some(nulls),
                false,
            );
        }
        let texts = self.texts.iter().map(|text| &**text);
        let bounds = [texts.clone().min(), texts.max()];
        let are_short = bounds
            .iter()
            .flatten()
            .all(|text| text.len() <= LONGEST_TEXT);
        let [least, most] = bounds.map(|text| text.filter(|_| are_short).map(ByteArray::from));
        Statistics::byte_array(least, most, None, Some(nulls), false)
    }

    pub fn pages(mut self, data_type: &DataType) -> Result<Pages> {
        let rows = self.rows.len();
        let stretches = self.rows.chunk_by(|a, b| (*a == NULL) == (*b == NULL));
        let mut data = levels(stretches.map(|alike| (alike[0] != NULL, alike.len())));
        self.rows.retain(|code| *code != NULL);
        // Whole bytes compress better than packed bits do.
        let entries = self.texts.len() + self.integers.len();
        let width = if entries > 256 { 2 } else { 1 };
        data.push(8 * width as u8);
        append_hybrid(&self.rows, width, &mut data);

        let mut dictionary = Vec::with_capacity(self.bytes + 8 * entries);
        for text in &self.texts {
            append_text(text.as_bytes(), &mut dictionary);
        }
        dictionary.extend(self.integers.iter().flat_map(|number| number.to_le_bytes()));
        let nulls = (rows - self.rows.len()) as u64;
        Ok(Pages {
            rows,
            dictionary: Some(Dictionary {
                entries,
                page: Compressed::of(&dictionary)?,
            }),
            data: Compressed::of(&data)?,
            statistics: self.statistics(data_type, nulls),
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
