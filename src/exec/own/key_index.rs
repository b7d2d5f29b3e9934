//! Numbers the distinct keys of rows from 0, in the order in which they first come.
//!
//! Names reach a plan as views into a dictionary or a looked-up table, so a batch has few distinct
//! views. A text is hashed once for each of those, and a row costs only a look at its view.

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringViewArray};
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use foldhash::HashMap;

/// The id of a key that was never added.
pub const UNKNOWN: u32 = u32::MAX;
/// Marks the id of the earlier columns where this one is null. Ids stay below it.
const NULL: u32 = 1 << 31;
const CACHED_VIEWS: usize = 1 << 10;

#[derive(Default)]
pub struct KeyIndex {
    columns: Vec<Column>,
    len: usize,
}

#[derive(Default)]
struct Column {
    texts: HashMap<Box<str>, u32>,
    null_text: Option<u32>,
    text_bytes: usize,
    /// By the id of the earlier columns, and this one's number or the id of its text.
    ids: HashMap<(u32, i64), u32>,
}

impl KeyIndex {
    pub const MAX_KEYS: usize = NULL as usize - 1;

    pub fn supports(of: &DataType) -> bool {
        matches!(of, DataType::Int64 | DataType::Float64 | DataType::Utf8View)
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn bytes(&self) -> usize {
        let bytes = |column: &Column| {
            let entries = column.ids.capacity() + column.texts.capacity();
            entries * size_of::<((u32, i64), u32)>() + column.text_bytes
        };
        self.columns.iter().map(bytes).sum()
    }

    /// Each row's id. Nulls equal one another, and without columns all rows have the id 0.
    pub fn add(&mut self, keys: &[ArrayRef], rows: usize) -> Vec<u32> {
        self.columns.resize_with(keys.len(), Column::default);
        let mut ids = vec![0; rows];
        for (number, (column, key)) in self.columns.iter_mut().zip(keys).enumerate() {
            let texts = key.as_string_view_opt();
            let texts = texts.map(|texts| text_ids(texts, |text| column.add_text(text)));
            refine(&mut ids, number, key, texts, |pair| {
                let next = column.ids.len() as u32;
                *column.ids.entry(pair).or_insert(next)
            });
        }
        let most = ids.iter().max().map_or(0, |id| *id as usize + 1);
        self.len = self.len.max(most);
        ids
    }

    /// Each row's id, or [`UNKNOWN`].
    pub fn find(&self, keys: &[ArrayRef], rows: usize) -> Vec<u32> {
        if self.len == 0 {
            return vec![UNKNOWN; rows];
        }
        let mut ids = vec![0; rows];
        for (number, (column, key)) in self.columns.iter().zip(keys).enumerate() {
            let texts = key.as_string_view_opt();
            let texts = texts.map(|texts| text_ids(texts, |text| column.find_text(text)));
            refine(&mut ids, number, key, texts, |pair| {
                column.ids.get(&pair).copied().unwrap_or(UNKNOWN)
            });
        }
        ids
    }
}

impl Column {
    fn find_text(&self, text: Option<&str>) -> u32 {
        let id = text.map_or(self.null_text, |text| self.texts.get(text).copied());
        id.unwrap_or(UNKNOWN)
    }

    fn add_text(&mut self, text: Option<&str>) -> u32 {
        let known = self.find_text(text);
        if known != UNKNOWN {
            return known;
        }
        let id = self.texts.len() as u32 + u32::from(self.null_text.is_some());
        match text {
            Some(text) => {
                self.text_bytes += text.len();
                self.texts.insert(text.into(), id);
            }
            None => self.null_text = Some(id),
        }
        id
    }
}

fn text_ids(texts: &StringViewArray, mut id_of: impl FnMut(Option<&str>) -> u32) -> Vec<u32> {
    // No view has this length.
    let mut cache = [(u128::MAX, UNKNOWN); CACHED_VIEWS];
    let nulls = texts.nulls();
    let id = |(row, &view): (usize, &u128)| {
        if nulls.is_some_and(|nulls| nulls.is_null(row)) {
            return id_of(None);
        }
        let folded = (view as u64) ^ ((view >> 64) as u64).rotate_left(7);
        let slot = folded.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - CACHED_VIEWS.ilog2());
        let cached = &mut cache[slot as usize];
        if cached.0 != view {
            *cached = (view, id_of(Some(texts.value(row))));
        }
        cached.1
    };
    texts.views().iter().enumerate().map(id).collect()
}

/// Turns the ids of the first `earlier` columns into those with one more.
fn refine(
    ids: &mut Vec<u32>,
    earlier: usize,
    key: &ArrayRef,
    texts: Option<Vec<u32>>,
    mut id_of: impl FnMut((u32, i64)) -> u32,
) {
    let mut last = ((UNKNOWN, 0), UNKNOWN);
    let mut step = |id: &mut u32, pair: (u32, i64)| {
        if pair != last.0 {
            last = (pair, id_of(pair));
        }
        *id = last.1;
    };
    match texts {
        Some(texts) if earlier == 0 => *ids = texts,
        Some(texts) => {
            for (id, text) in ids.iter_mut().zip(texts) {
                step(id, (*id, text.into()));
            }
        }
        None => {
            for (id, number) in ids.iter_mut().zip(&ordered_integers(key, false)) {
                step(id, number.map_or((*id | NULL, 0), |number| (*id, number)));
            }
        }
    }
}

/// Integers or reals as integers that ascend as they do, or as they descend.
pub fn ordered_integers(numbers: &ArrayRef, descending: bool) -> Int64Array {
    let ascending: Int64Array = match numbers.as_primitive_opt::<Float64Type>() {
        Some(reals) => reals.unary(|real| {
            let bits = (real + 0.0).to_bits() as i64;
            if bits < 0 { bits ^ i64::MAX } else { bits }
        }),
        None => numbers.as_primitive::<Int64Type>().clone(),
    };
    if descending {
        ascending.unary(|number| !number)
    } else {
        ascending
    }
}
