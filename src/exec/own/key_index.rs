//! Numbers the distinct keys of rows from 0, in the order in which they first come.
//!
//! Names reach a plan as views into a dictionary or a looked-up table, so a batch has few distinct
//! views. A text is hashed once for each of those, and a row costs only a look at its view.

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringViewArray};
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use foldhash::HashMap;

use super::pair_ids::{Pair, PairIds, UNKNOWN};
use crate::cells::{all_equal, is_repeated};

/// Marks the id of the earlier columns where this one is null. Ids stay below it.
const NULL: u32 = 1 << 31;
const CACHED_VIEWS: usize = 1 << 10;
const CACHED_PAIRS: usize = 1 << 8;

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
    ids: PairIds,
}

/// The ids of a batch's rows. A guid gives them all the same.
enum Ids {
    Same(u32),
    Each(Vec<u32>),
}

impl Ids {
    fn of_rows(self, rows: usize) -> Vec<u32> {
        match self {
            Self::Same(id) => vec![id; rows],
            Self::Each(ids) => ids,
        }
    }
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
            let entries = column.texts.capacity() * size_of::<(Box<str>, u32)>();
            entries + column.text_bytes + column.ids.bytes()
        };
        self.columns.iter().map(bytes).sum()
    }

    /// Each row's id. Nulls equal one another, and without columns all rows have the id 0.
    pub fn add(&mut self, keys: &[ArrayRef], rows: usize) -> Vec<u32> {
        if rows == 0 {
            return Vec::new();
        }
        self.columns.resize_with(keys.len(), Column::default);
        let mut ids = Ids::Same(0);
        for (number, (column, key)) in self.columns.iter_mut().zip(keys).enumerate() {
            let texts = key.as_string_view_opt();
            let texts = texts.map(|texts| text_ids(texts, |text| column.add_text(text)));
            column.ids.coming = rows;
            ids = match lone_integers(&ids, key) {
                Some(numbers) => Ids::Each(column.ids.add_all(numbers)),
                None => refine(ids, number, key, texts, |pair| column.ids.add(pair)),
            };
        }
        let numbered = match (keys, self.columns.last()) {
            ([only], Some(column)) if only.as_string_view_opt().is_some() => column.text_count(),
            (_, Some(column)) => column.ids.len(),
            (_, None) => 1,
        };
        self.len = numbered as usize;
        ids.of_rows(rows)
    }

    /// Each row's id, or [`UNKNOWN`].
    pub fn find(&self, keys: &[ArrayRef], rows: usize) -> Vec<u32> {
        if self.len == 0 || rows == 0 {
            return vec![UNKNOWN; rows];
        }
        let mut ids = Ids::Same(0);
        for (number, (column, key)) in self.columns.iter().zip(keys).enumerate() {
            let texts = key.as_string_view_opt();
            let texts = texts.map(|texts| text_ids(texts, |text| column.find_text(text)));
            ids = match lone_integers(&ids, key) {
                Some(numbers) => Ids::Each(column.ids.find_all(numbers)),
                None => refine(ids, number, key, texts, |pair| column.ids.find(pair)),
            };
        }
        ids.of_rows(rows)
    }
}

impl Column {
    fn text_count(&self) -> u32 {
        self.texts.len() as u32 + u32::from(self.null_text.is_some())
    }

    fn find_text(&self, text: Option<&str>) -> u32 {
        let id = text.map_or(self.null_text, |text| self.texts.get(text).copied());
        id.unwrap_or(UNKNOWN)
    }

    fn add_text(&mut self, text: Option<&str>) -> u32 {
        let known = self.find_text(text);
        if known != UNKNOWN {
            return known;
        }
        let id = self.text_count();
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

fn slot_of(hash: u64, slots: usize) -> usize {
    (hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - slots.ilog2())) as usize
}

/// There is at least one text.
fn text_ids(texts: &StringViewArray, mut id_of: impl FnMut(Option<&str>) -> u32) -> Ids {
    if is_repeated(texts) {
        return Ids::Same(id_of(Some(texts.value(0))));
    }
    let nulls = texts.nulls().filter(|nulls| nulls.null_count() > 0);
    // No view has this length.
    let mut cached_views = [u128::MAX; CACHED_VIEWS];
    let mut cached_ids = [UNKNOWN; CACHED_VIEWS];
    let mut ids = vec![0; texts.len()];
    for (row, (id, &view)) in ids.iter_mut().zip(texts.views()).enumerate() {
        if nulls.is_some_and(|nulls| nulls.is_null(row)) {
            *id = id_of(None);
            continue;
        }
        let folded = (view as u64) ^ ((view >> 64) as u64).rotate_left(7);
        let slot = slot_of(folded, CACHED_VIEWS);
        if cached_views[slot] != view {
            cached_views[slot] = view;
            cached_ids[slot] = id_of(Some(texts.value(row)));
        }
        *id = cached_ids[slot];
    }
    all_equal(&ids).map_or(Ids::Each(ids), Ids::Same)
}

/// The column's values, if they are integers and no earlier column tells the rows apart.
fn lone_integers<'k>(earlier: &Ids, key: &'k ArrayRef) -> Option<&'k [i64]> {
    let numbers = key.as_primitive_opt::<Int64Type>()?;
    (matches!(earlier, Ids::Same(0)) && numbers.null_count() == 0).then(|| &numbers.values()[..])
}

/// Turns the ids of the first `earlier` columns into those with one more.
fn refine(
    ids: Ids,
    earlier: usize,
    key: &ArrayRef,
    texts: Option<Ids>,
    mut id_of: impl FnMut(Pair) -> u32,
) -> Ids {
    let rows = key.len();
    match (ids, texts) {
        (_, Some(texts)) if earlier == 0 => texts,
        (Ids::Same(id), Some(Ids::Same(text))) => Ids::Same(id_of((id, text.into()))),
        (ids, Some(texts)) => {
            let pairs = ids.of_rows(rows).into_iter().zip(texts.of_rows(rows));
            through_cache(pairs.map(|(id, text)| (id, text.into())), id_of)
        }
        (ids, None) => {
            let numbers = ordered_integers(key, false);
            let values = numbers.values().iter().copied();
            match ids {
                _ if numbers.null_count() > 0 => {
                    let pair = |(id, number): (u32, Option<i64>)| {
                        number.map_or((id | NULL, 0), |number| (id, number))
                    };
                    through_cache(ids.of_rows(rows).into_iter().zip(&numbers).map(pair), id_of)
                }
                Ids::Same(id) => through_cache(values.map(|number| (id, number)), id_of),
                Ids::Each(ids) => through_cache(ids.into_iter().zip(values), id_of),
            }
        }
    }
}

/// A batch has few distinct pairs as a rule, and then few rows need the hash table.
fn through_cache(
    pairs: impl ExactSizeIterator<Item = Pair>,
    mut id_of: impl FnMut(Pair) -> u32,
) -> Ids {
    let mut cache = [((UNKNOWN, 0), UNKNOWN); CACHED_PAIRS];
    let mut ids = vec![0; pairs.len()];
    for (id, pair) in ids.iter_mut().zip(pairs) {
        let cached = &mut cache[slot_of(u64::from(pair.0) << 24 ^ pair.1 as u64, CACHED_PAIRS)];
        if cached.0 != pair {
            *cached = (pair, id_of(pair));
        }
        *id = cached.1;
    }
    Ids::Each(ids)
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
