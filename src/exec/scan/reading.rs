//! What a scan reads once its projection is known, and the reading itself.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow::datatypes::{Field, Schema, SchemaRef};
use serde::{Deserialize, Serialize};

use super::DataFile;
use crate::cells::{Chunk, ColumnRequest, IdSet, RangeFilter};
use crate::exec::{PlanResult, Split, Stop};
use crate::runtime::{Context, lock};
use crate::text::count;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Task {
    Split(Split),
    File(DataFile, Range<u64>),
}

impl Task {
    pub fn estimated_rows(&self) -> u64 {
        match self {
            Self::Split(unit) => unit.piece.estimated_rows,
            Self::File(_, rows) => rows.end - rows.start,
        }
    }
}

/// A table of a [`Reading`], and a position among the columns that are read from it.
pub type Place = (usize, usize);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub base: String,
    pub wanted: Vec<ColumnRequest>,
    /// The columns in which an odd cell must not be read as its cast.
    pub(super) exact: Vec<String>,
    /// `None` for the scanned table.
    pub(super) key: Option<Place>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reading {
    /// The scanned table, then the lookups that the projection needs, each after the one that has its key.
    pub steps: Vec<Step>,
    pub(super) outputs: Vec<(String, Place)>,
    pub(super) filters: Vec<RangeFilter>,
}

impl Reading {
    pub fn schema(&self) -> SchemaRef {
        let field = |(name, (step, column)): &(String, Place)| {
            Field::new(name, self.steps[*step].wanted[*column].kind.arrow(), true)
        };
        Arc::new(Schema::new(
            self.outputs.iter().map(field).collect::<Vec<_>>(),
        ))
    }
}

/// Each process's rowids, and their number.
type OfProcesses = BTreeMap<String, (IdSet, u64)>;

/// The cells that SQL saw only as a cast, by column. Each is known by process and rowid, so none counts twice.
#[derive(Clone, Debug, Default)]
pub struct OddCells(Arc<Mutex<BTreeMap<String, OfProcesses>>>);

impl OddCells {
    pub(super) fn admit(&self, step: &Step, process: &str, chunk: &Chunk) -> PlanResult<()> {
        if let Some(name) = chunk
            .odd
            .iter()
            .map(|cell| &step.wanted[cell.column].name)
            .find(|name| step.exact.contains(name))
        {
            return Err(Stop::Declined(format!(
                "the values of {}.{name}, which has no one type",
                step.base
            )));
        }
        self.note(&step.base, &step.wanted, process, chunk);
        Ok(())
    }

    pub fn note(&self, base: &str, columns: &[ColumnRequest], process: &str, chunk: &Chunk) {
        for (column, wanted) in columns
            .iter()
            .enumerate()
            .filter(|(column, _)| chunk.odd.iter().any(|cell| cell.column == *column))
        {
            let mut columns = lock(&self.0);
            let (seen, cells) = columns
                .entry(format!(
                    "{} column {}.{}",
                    wanted.kind.sql(),
                    base,
                    wanted.name
                ))
                .or_default()
                .entry(process.to_owned())
                .or_default();
            *cells += chunk
                .odd
                .iter()
                .filter(|cell| cell.column == column && seen.insert(chunk.rowids.value(cell.row)))
                .count() as u64;
        }
    }

    #[cfg(feature = "cluster")]
    pub fn is_empty(&self) -> bool {
        lock(&self.0).is_empty()
    }

    pub fn report(&self, context: &Context) {
        for (column, processes) in std::mem::take(&mut *lock(&self.0)) {
            let cells = count(
                processes.values().map(|(_, cells)| cells).sum::<u64>(),
                "cell",
            );
            context.warn(format!(
                "the {column} has {cells} of another storage class, read as CAST gives them; a merge keeps them exactly"
            ));
        }
    }
}
