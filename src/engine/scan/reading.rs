//! What a scan reads once its projection is known, and the reading itself.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::compute::take;
use arrow::datatypes::{Field, Schema, SchemaRef};
use serde::{Deserialize, Serialize};

use super::Scan;
use super::lookup::Loaded;
use crate::cells::{Chunk, Wanted};
use crate::engine::catalog::DataFile;
use crate::engine::dialect::{Bound, Stop};
use crate::merge::plan::Unit;
use crate::parquet::Limit;
use crate::support::context::Context;
use crate::support::error::Blame;
use crate::support::id_set::IdSet;
use crate::support::lock;
use crate::support::text::count;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Task {
    Unit(Unit),
    File(DataFile, Range<u64>),
}

impl Task {
    pub fn estimated_rows(&self) -> u64 {
        match self {
            Self::Unit(unit) => unit.piece.estimated_rows,
            Self::File(_, rows) => rows.end - rows.start,
        }
    }
}

/// A table of a [`Reading`], and a position among the columns that are read from it.
type Place = (usize, usize);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub base: String,
    pub wanted: Vec<Wanted>,
    /// The columns in which an odd cell must not be read as its cast.
    exact: Vec<String>,
    /// `None` for the scanned table.
    pub(super) key: Option<Place>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reading {
    /// The scanned table, then the lookups that the projection needs, each after the one that has its key.
    pub steps: Vec<Step>,
    outputs: Vec<(String, Place)>,
    pub(super) limits: Vec<Limit>,
}

impl Reading {
    pub(super) fn new(scan: &Scan, projection: &[usize], limits: Vec<Limit>) -> Self {
        let mut reading = Self {
            steps: vec![Step {
                base: scan.base.clone(),
                wanted: Vec::new(),
                exact: Vec::new(),
                key: None,
            }],
            outputs: Vec::new(),
            limits,
        };
        let mut steps = BTreeMap::from([(0, 0)]);
        for &column in projection {
            let place = reading.place(scan, column, &mut steps);
            reading
                .outputs
                .push((scan.columns[column].name.clone(), place));
        }
        reading
    }

    /// Sees to it that a column is read. `steps` maps the scan's tables to ours.
    fn place(&mut self, scan: &Scan, column: usize, steps: &mut BTreeMap<usize, usize>) -> Place {
        let column = &scan.columns[column];
        if !steps.contains_key(&column.table) {
            let (base, key) = &scan.lookups[column.table - 1];
            let key = Some(self.place(scan, *key, steps));
            steps.insert(column.table, self.steps.len());
            self.steps.push(Step {
                base: base.clone(),
                wanted: Vec::new(),
                exact: Vec::new(),
                key,
            });
        }
        let step = steps[&column.table];
        self.steps[step]
            .exact
            .extend((!column.may_cast).then(|| column.stored.name.clone()));
        let wanted = &mut self.steps[step].wanted;
        let known = wanted
            .iter()
            .position(|known| known.name == column.stored.name);
        wanted.extend(known.is_none().then(|| column.stored.clone()));
        (step, known.unwrap_or(wanted.len() - 1))
    }

    pub fn schema(&self) -> SchemaRef {
        let field = |(name, (step, column)): &(String, Place)| {
            Field::new(name, self.steps[*step].wanted[*column].kind.arrow(), true)
        };
        Arc::new(Schema::new(
            self.outputs.iter().map(field).collect::<Vec<_>>(),
        ))
    }

    pub(super) fn batch(
        &self,
        chunk: Chunk,
        lookups: &[Arc<Loaded>],
        schema: &SchemaRef,
    ) -> Bound<RecordBatch> {
        let options = RecordBatchOptions::new().with_row_count(Some(chunk.rows()));
        let mut tables: Vec<Vec<ArrayRef>> = vec![chunk.columns];
        for ((table, column), loaded) in self.steps.iter().filter_map(|step| step.key).zip(lookups)
        {
            let rows = loaded.find(tables[table][column].as_primitive());
            tables.push(
                loaded
                    .columns
                    .iter()
                    .map(|column| take(column, &rows, None))
                    .collect::<Result<_, _>>()
                    .or_bug()?,
            );
        }
        let columns = self
            .outputs
            .iter()
            .map(|(_, (table, column))| Arc::clone(&tables[*table][*column]))
            .collect();
        Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options).or_bug()?)
    }
}

/// Each process's rowids, and their number.
type OfProcesses = BTreeMap<String, (IdSet, u64)>;

/// The cells that SQL saw only as a cast, by column. Each is known by process and rowid, so none counts twice.
#[derive(Clone, Debug, Default)]
pub struct OddCells(Arc<Mutex<BTreeMap<String, OfProcesses>>>);

impl OddCells {
    pub(super) fn admit(&self, step: &Step, process: &str, chunk: &Chunk) -> Bound<()> {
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

    pub fn note(&self, base: &str, columns: &[Wanted], process: &str, chunk: &Chunk) {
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
