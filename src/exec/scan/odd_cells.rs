//! Counts the cells that SQL saw only as a cast, because their column has another storage class.
//!
//! A statement may read a table several times, so each cell is known by its process and rowid.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::reading::TableRead;
use crate::cells::{Chunk, ColumnRequest, IdSet};
use crate::exec::{PlanResult, decline};
use crate::runtime::{Context, lock};
use crate::text::count;

/// By the description of their column. Clones share the tallies.
#[derive(Clone, Debug, Default)]
pub struct OddCells(Arc<Mutex<BTreeMap<String, Tally>>>);

#[derive(Debug, Default)]
struct Tally {
    cells: u64,
    rowids_by_process: BTreeMap<String, IdSet>,
}

impl OddCells {
    /// Declines where a cast would not be SQLite's value.
    pub(super) fn admit(&self, read: &TableRead, process: &str, chunk: &Chunk) -> PlanResult<()> {
        let base = &read.base;
        for cell in &chunk.odd {
            let name = &read.requests[cell.column].name;
            if read.exact.contains(name) {
                return decline(format!(
                    "the values of {base}.{name}, which has no one type"
                ));
            }
        }
        self.note(base, &read.requests, process, chunk);
        Ok(())
    }

    pub fn note(&self, base: &str, columns: &[ColumnRequest], process: &str, chunk: &Chunk) {
        for (position, column) in columns.iter().enumerate() {
            let mut cells = chunk
                .odd
                .iter()
                .filter(|cell| cell.column == position)
                .peekable();
            if cells.peek().is_none() {
                continue;
            }
            let description = format!("{} column {base}.{}", column.kind.sql(), column.name);
            let mut tallies = lock(&self.0);
            let tally = tallies.entry(description).or_default();
            let seen = tally
                .rowids_by_process
                .entry(process.to_owned())
                .or_default();
            for cell in cells {
                tally.cells += u64::from(seen.insert(chunk.rowids.value(cell.row)));
            }
        }
    }

    #[cfg(feature = "cluster")]
    pub fn is_empty(&self) -> bool {
        lock(&self.0).is_empty()
    }

    pub fn report(&self, context: &Context) {
        for (column, tally) in std::mem::take(&mut *lock(&self.0)) {
            let cells = count(tally.cells, "cell");
            context.warn(format!(
                "the {column} has {cells} of another storage class, read as CAST gives them; \
                 a merge keeps them exactly"
            ));
        }
    }
}
