//! Makes the batches of a join, from the rows of its two sides that belong together.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use datafusion::common::{Column, DFSchema, Result as EngineResult};

use super::streaming::batch_of;

/// In place of a held row, for a probing row without a match.
pub const UNMATCHED: u32 = u32::MAX;

/// Rows of the two sides that belong together, in the order of the probing side.
#[derive(Default)]
pub struct Pairs {
    pub probing: Vec<u32>,
    pub held: Vec<u32>,
}

/// Some columns of pairs of rows.
pub struct Columns {
    schema: SchemaRef,
    sources: Vec<Source>,
}

enum Source {
    Probing(usize),
    Held(usize),
}

impl Pairs {
    fn push(&mut self, probing: u32, held: u32) {
        self.probing.push(probing);
        self.held.push(held);
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, u32)> {
        self.probing.iter().copied().zip(self.held.iter().copied())
    }

    /// Adds those of the probing `rows` that have no match.
    pub fn with_unmatched(&self, rows: Range<u32>, keeps_matches: bool) -> Self {
        let mut all = Self::default();
        let mut matches = self.iter().peekable();
        for row in rows {
            if matches.peek().is_none_or(|(probing, _)| *probing != row) {
                all.push(row, UNMATCHED);
            }
            while let Some((_, held)) = matches.next_if(|(probing, _)| *probing == row) {
                if keeps_matches {
                    all.push(row, held);
                }
            }
        }
        all
    }
}

impl Columns {
    pub fn new(wanted: &DFSchema, probing: &DFSchema, held: &DFSchema) -> EngineResult<Self> {
        let source = |column: &Column| match probing.maybe_index_of_column(column) {
            Some(position) => Ok(Source::Probing(position)),
            None => held.index_of_column(column).map(Source::Held),
        };
        Ok(Self {
            schema: Arc::clone(wanted.inner()),
            sources: (wanted.columns().iter().map(source)).collect::<EngineResult<_>>()?,
        })
    }

    pub fn of_pairs(
        &self,
        pairs: &Pairs,
        probing: &RecordBatch,
        held: Option<&RecordBatch>,
    ) -> EngineResult<RecordBatch> {
        let probing_rows = UInt32Array::from(pairs.probing.clone());
        self.of_rows(Some(&probing_rows), probing, pairs.held.clone(), held)
    }

    /// For each probing row once, with the held row beside it.
    pub fn of_each(
        &self,
        probing: &RecordBatch,
        held_rows: Vec<u32>,
        held: Option<&RecordBatch>,
    ) -> EngineResult<RecordBatch> {
        self.of_rows(None, probing, held_rows, held)
    }

    fn of_rows(
        &self,
        probing_rows: Option<&UInt32Array>,
        probing: &RecordBatch,
        held_rows: Vec<u32>,
        held: Option<&RecordBatch>,
    ) -> EngineResult<RecordBatch> {
        let count = held_rows.len();
        let held = held.filter(|held| held.num_rows() > 0);
        let held = held.map(|held| (held, null_if_unmatched(held_rows)));
        let mut columns = Vec::new();
        for (source, field) in self.sources.iter().zip(self.schema.fields()) {
            columns.push(match (source, probing_rows, &held) {
                (Source::Probing(column), None, _) => Arc::clone(probing.column(*column)),
                (Source::Probing(column), Some(rows), _) => {
                    take(probing.column(*column), rows, None)?
                }
                (Source::Held(column), _, Some((held, rows))) => {
                    take(held.column(*column), rows, None)?
                }
                (Source::Held(_), _, None) => new_null_array(field.data_type(), count),
            });
        }
        batch_of(&self.schema, columns, count)
    }
}

pub fn are_matched(held_rows: &[u32]) -> BooleanBuffer {
    BooleanBuffer::collect_bool(held_rows.len(), |row| held_rows[row] != UNMATCHED)
}

fn null_if_unmatched(mut rows: Vec<u32>) -> UInt32Array {
    if !rows.contains(&UNMATCHED) {
        return rows.into();
    }
    let nulls = NullBuffer::new(are_matched(&rows));
    for row in &mut rows {
        *row = if *row == UNMATCHED { 0 } else { *row };
    }
    UInt32Array::new(rows.into(), Some(nulls))
}
