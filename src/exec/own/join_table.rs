//! The held side of a join, in which a row's matches are found by key and by interval.
//!
//! The rows of one key are sorted by where they begin. A search starts at the last that begins
//! early enough, and sweeps backwards. From a row that ends too early it jumps to the nearest one
//! before that ends later, so it passes over no more rows than intervals are nested.

use arrow::array::{Array, Int64Array};

use super::pair_ids::UNKNOWN;

const NO_ROW: u32 = super::join_output::UNMATCHED;

pub struct JoinTable {
    /// Where each key's rows begin in `rows`, and where the last one's end.
    starts: Vec<u32>,
    rows: Vec<u32>,
    /// Beside `rows`, or empty.
    intervals: Vec<Interval>,
    /// Where no key has several rows: each key's row, and last `NO_ROW` for unknown keys.
    only_rows: Option<Vec<u32>>,
}

struct Interval {
    low: i64,
    high: i64,
    /// The nearest place before, of the same key, whose `high` is greater.
    higher: u32,
}

impl JoinTable {
    /// For the table itself, and for what it is built from.
    pub const BYTES_PER_ROW: usize = 4 * size_of::<u32>();
    pub const BYTES_PER_INTERVAL: usize = size_of::<Interval>();

    /// `ids` has each row's key, or `UNKNOWN` where it can match nothing.
    pub fn new(mut ids: Vec<u32>, keys: usize, bounds: Option<&[Int64Array; 2]>) -> Self {
        for bound in bounds.into_iter().flatten() {
            exclude_nulls(&mut ids, bound);
        }
        let matching = || (0..).zip(&ids).filter(|(_, id)| **id != UNKNOWN);
        let mut starts = vec![0; keys + 1];
        for (_, id) in matching() {
            starts[*id as usize + 1] += 1;
        }
        let has_unique_keys = starts.iter().all(|count| *count <= 1);
        for key in 0..keys {
            starts[key + 1] += starts[key];
        }
        let mut rows = vec![0; starts[keys] as usize];
        let mut next = starts.clone();
        for (row, id) in matching() {
            rows[next[*id as usize] as usize] = row;
            next[*id as usize] += 1;
        }
        let mut table = Self {
            starts,
            rows,
            intervals: Vec::new(),
            only_rows: None,
        };
        if has_unique_keys && bounds.is_none() {
            let only_row = |key| table.rows_of(key).first().copied().unwrap_or(NO_ROW);
            let rows = (0..keys as u32).map(only_row).chain([NO_ROW]);
            table.only_rows = Some(rows.collect());
        }
        if let Some([lows, highs]) = bounds {
            table.sort_intervals(lows.values(), highs.values());
        }
        table
    }

    fn sort_intervals(&mut self, lows: &[i64], highs: &[i64]) {
        self.intervals.reserve_exact(self.rows.len());
        for &[start, end] in self.starts.array_windows() {
            let rows = &mut self.rows[start as usize..end as usize];
            rows.sort_by_key(|row| lows[*row as usize]);
            let mut before = NO_ROW;
            for (place, &row) in (start..).zip(&*rows) {
                let high = highs[row as usize];
                let mut higher = before;
                while higher != NO_ROW && self.intervals[higher as usize].high <= high {
                    higher = self.intervals[higher as usize].higher;
                }
                let low = lows[row as usize];
                self.intervals.push(Interval { low, high, higher });
                before = place;
            }
        }
    }

    pub fn has_unique_keys(&self) -> bool {
        self.only_rows.is_some()
    }

    /// Turns each key into its row or `UNMATCHED`, given that keys are unique.
    pub fn to_only_rows(&self, keys: &mut [u32]) {
        if let Some(rows @ [.., _]) = self.only_rows.as_deref() {
            for key in keys {
                *key = rows[(*key as usize).min(rows.len() - 1)];
            }
        }
    }

    pub fn rows_of(&self, key: u32) -> &[u32] {
        &self.rows[self.starts[key as usize] as usize..self.starts[key as usize + 1] as usize]
    }

    /// The rows of a key with `low <= most` and `high >= least`, from the latest to the earliest.
    /// `cursor` is where the last search began, which is mostly right for the next event too.
    #[inline(always)]
    pub fn overlapping(
        &self,
        key: u32,
        most: i64,
        least: i64,
        cursor: &mut usize,
    ) -> impl Iterator<Item = u32> + use<'_> {
        let start = self.starts[key as usize] as usize;
        let of_key = &self.intervals[start..self.starts[key as usize + 1] as usize];
        let is_right = of_key
            .split_at_checked(*cursor)
            .is_some_and(|(early, late)| {
                early.last().is_none_or(|interval| interval.low <= most)
                    && late.first().is_none_or(|interval| interval.low > most)
            });
        if !is_right {
            *cursor = of_key.partition_point(|interval| interval.low <= most);
        }
        let mut end = start + *cursor;
        std::iter::from_fn(move || {
            while end > start {
                let interval = &self.intervals[end - 1];
                if interval.high >= least {
                    end -= 1;
                    return Some(self.rows[end]);
                }
                end = interval.higher.wrapping_add(1) as usize;
            }
            None
        })
    }
}

/// Marks the rows where `values` is null as matching nothing.
pub fn exclude_nulls(ids: &mut [u32], values: &dyn Array) {
    for (id, is_valid) in ids.iter_mut().zip(values.nulls().into_iter().flatten()) {
        if !is_valid {
            *id = UNKNOWN;
        }
    }
}
