//! The leaf of a merge's plan: one table of many processes, under one list of columns.
//!
//! It rewrites cells as the run has decided, but leaves the window to the operators above it.
//! Those need to know whose rows they see, and look that up here through [`input_of`].

use std::sync::Arc;

use arrow::datatypes::SchemaRef;

use super::rows::{self, Rows};
use crate::cells::{Chunks, ColumnRequest};
use crate::error::{Error, Result};
use crate::exec::Split;
use crate::exec::operator::{self, Batches, Operator, Plan, Task};
use crate::text::printable;

/// What one partition of a scan reads, in order.
pub struct Part {
    /// Among the parts as they were planned, since Ballista hands each task only its own.
    pub number: usize,
    pub splits: Vec<Split>,
}

pub struct TableScan {
    pub base: String,
    pub columns: Vec<ColumnRequest>,
    pub parts: Vec<Arc<Part>>,
}

impl TableScan {
    /// A table without rows still gets a part, as its sink must write something.
    pub fn new(base: &str, columns: Vec<ColumnRequest>, mut parts: Vec<Vec<Split>>) -> Self {
        parts.resize(parts.len().max(1), Vec::new());
        let part = |(number, splits)| Arc::new(Part { number, splits });
        Self {
            base: base.to_owned(),
            columns,
            parts: parts.into_iter().enumerate().map(part).collect(),
        }
    }

    pub fn splits(&self) -> impl Iterator<Item = &Split> {
        self.parts.iter().flat_map(|part| &part.splits)
    }
}

impl Operator for TableScan {
    fn name(&self) -> &'static str {
        "TableScanExec"
    }

    fn describe(&self) -> String {
        let names: Vec<&str> = self.columns.iter().map(|column| &*column.name).collect();

        format!(
            "table={}, partitions={}, columns=[{}]",
            printable(&self.base),
            self.parts.len(),
            printable(&names.join(", "))
        )
    }

    fn schema(&self, _: &[Plan]) -> SchemaRef {
        rows::schema(&self.columns)
    }

    fn partitions(&self, _: &[Plan]) -> usize {
        self.parts.len()
    }

    fn execute(&self, task: Task) -> Result<Batches> {
        let part = Arc::clone(&self.parts[task.partition]);
        let base = self.base.clone();
        let columns = self.columns.clone();
        let schema = rows::schema(&columns);
        let rows = (0..part.splits.len()).flat_map(move |split| {
            let chunks = read(&part.splits[split], &base, &columns);
            let chunks = chunks.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))));
            chunks.map(move |chunk| {
                Ok(Rows {
                    split,
                    chunk: chunk?,
                })
            })
        });
        let batches = rows.map(move |rows: Result<Rows>| rows?.into_batch(&schema));
        Ok(Box::new(batches.filter_map(Result::transpose)))
    }
}

fn read(split: &Split, base: &str, columns: &[ColumnRequest]) -> Result<Chunks> {
    let table = split.table(base)?;
    let ranges = split.partition.window_ranges(table)?;
    split
        .partition
        .read_rewritten(table, &split.piece, columns.to_vec(), &ranges)
}

/// The scan beneath an operator, and the part of it that a task of that operator reads.
pub fn input_of(task: &Task) -> Result<(&TableScan, &Arc<Part>)> {
    let mut plan = task.inputs.first();
    while let Some(node) = plan {
        if let Some(scan) = operator::downcast::<TableScan>(node) {
            return Ok((scan, &scan.parts[task.partition]));
        }
        plan = node.children().first().copied();
    }
    Err(Error::internal("a merge's operator has no scan"))
}

/// The rows that reach a task.
pub fn rows_of(task: &Task) -> Result<impl Iterator<Item = Result<Rows>> + use<>> {
    Ok(task.input()?.map(|batch| Rows::of_batch(&batch?)))
}
