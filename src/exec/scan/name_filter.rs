//! Rules out pieces of a table by a condition on a name that its rows look up.
//!
//! `WHERE name LIKE 'nccl%'` is first tried on each process's table of symbols. A process without
//! such a symbol is not read, nor is a row group whose keys all lie outside the ids that passed.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, new_null_array};
use arrow::datatypes::SchemaRef;
use datafusion::physical_expr::PhysicalExpr;

use crate::cells::{ColumnRequest, RangeFilter};
use crate::error::Result;
use crate::partition::Partition;
use crate::source::{Piece, Table, WHOLE};

/// With fewer rows than this for each name, reading the names twice is not worth it.
const MIN_ROWS_PER_NAME: u64 = 4;

pub struct NameFilter {
    /// The scanned table's column of keys.
    pub key: String,
    /// The table that is looked up, and what the condition reads of it.
    pub base: String,
    pub requests: Vec<ColumnRequest>,
    pub schema: SchemaRef,
    pub condition: Arc<dyn PhysicalExpr>,
}

impl NameFilter {
    /// `None` if the condition fails, which the scan then reports if it meets such a row.
    fn passing(&self, columns: Vec<ArrayRef>) -> Option<BooleanArray> {
        let batch = RecordBatch::try_new(Arc::clone(&self.schema), columns).ok()?;
        let passes = self.condition.evaluate(&batch).ok()?;
        let passes = passes.into_array(batch.num_rows()).ok()?;
        passes.as_boolean_opt().cloned()
    }

    /// A row whose key is null or dangles sees nulls. If those pass, nothing can be ruled out.
    pub fn rejects_nulls(&self) -> bool {
        let null = |request: &ColumnRequest| new_null_array(&request.kind.arrow(), 1);
        let passes = self.passing(self.requests.iter().map(null).collect());
        passes.is_some_and(|passes| passes.true_count() == 0)
    }

    /// Those `pieces` of the partition's `scanned` table that may have rows that pass.
    pub fn narrow(
        &self,
        partition: &Partition,
        scanned: &Table,
        pieces: Vec<Piece>,
    ) -> Result<Vec<Piece>> {
        let rows: u64 = pieces.iter().map(|piece| piece.estimated_rows).sum();
        let Some(names) = partition.table(&self.base) else {
            return Ok(Vec::new());
        };
        if names.estimated_rows()? * MIN_ROWS_PER_NAME > rows {
            return Ok(pieces);
        }
        let mut ids = Vec::new();
        for chunk in partition.read(names, &WHOLE, &self.requests, &[])? {
            let chunk = chunk?;
            let passes = self.passing(chunk.columns).filter(|_| chunk.odd.is_empty());
            let Some(passes) = passes else {
                return Ok(pieces);
            };
            let tested = chunk.rowids.values().iter().zip(&passes);
            ids.extend(tested.filter_map(|(id, passes)| passes?.then_some(*id)));
        }
        let (Some(&first), Some(&last)) = (ids.first(), ids.last()) else {
            return Ok(Vec::new());
        };
        let keys = RangeFilter {
            column: self.key.clone(),
            values: first..=last,
        };
        let mut kept = Vec::new();
        for piece in pieces {
            if scanned.may_match(&piece, &keys)? {
                kept.push(piece);
            }
        }
        Ok(kept)
    }
}
