//! Runs a scan's tasks: reads a piece, and fills in what it looks up.
//!
//! A piece that looks up a large table is read whole first, since its keys tell which rows of that
//! are needed. Each output column is either the piece's own, or taken from a lookup by row number.

use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::physical_plan::ExecutionPlan;

use super::lookup::{self, Cache, Lookup};
use super::lookup_column::FoundRows;
use super::odd_cells::OddCells;
use super::reading::{Reading, TableRead, Task};
use super::repeated_reads::RepeatedReads;
use super::shared_lookups::SharedLookups;
use crate::cells::{Chunk, Chunks};
use crate::error::{Error, ErrorContext, Result};
use crate::exec::source::{self, Batches, Producer, Stream};
use crate::exec::{PlanResult, Split};
use crate::runtime::lock;

#[derive(Clone)]
pub struct Scanner {
    pub reading: Arc<Reading>,
    pub odd_cells: OddCells,
    cache: Arc<Cache>,
    /// Keeps a process's lookups alive for the next task.
    held: Arc<Mutex<Vec<Arc<Lookup>>>>,
    shared: Option<Arc<SharedLookups>>,
    pub(super) repeated: Option<Arc<RepeatedReads>>,
}

impl Scanner {
    pub fn new(reading: Reading, pool: Arc<dyn MemoryPool>, odd_cells: OddCells) -> Self {
        Self {
            reading: Arc::new(reading),
            odd_cells,
            cache: Arc::new(Cache::new(pool)),
            held: Arc::default(),
            shared: None,
            repeated: None,
        }
    }

    pub(super) fn share(&mut self, shared: &Arc<SharedLookups>) {
        for step in &self.reading.steps[1..] {
            shared.announce(step);
        }
        self.shared = Some(Arc::clone(shared));
    }

    pub(super) fn into_plan(self, tasks: Vec<Task>, parts: usize) -> Arc<dyn ExecutionPlan> {
        let file = |task: Task| {
            let name = if let Task::Split(split) = &task {
                format!("rank {}", split.partition.rank())
            } else {
                "file".to_owned()
            };
            PartitionedFile::new(name, task.estimated_rows()).with_extension(task)
        };
        source::balanced_plan(self, tasks.into_iter().map(file).collect(), parts)
    }

    pub fn run(&self, task: &Task) -> PlanResult<Batches> {
        let (chunks, lookups) = match task {
            Task::File(file, rows) => {
                let requests = &self.reading.steps[0].requests;
                (
                    file.read(rows, requests, &self.reading.filters)?,
                    Vec::new(),
                )
            }
            Task::Split(split) => self.read_split(split)?,
        };
        let process = match task {
            Task::File(..) => String::new(),
            Task::Split(split) => split.partition.guid().to_owned(),
        };
        let reading = Arc::clone(&self.reading);
        let schema = self.schema();
        let odd_cells = self.odd_cells.clone();
        Ok(Box::new(chunks.map(move |chunk| {
            let chunk = chunk?;
            odd_cells.admit(&reading.steps[0], &process, &chunk)?;
            assemble(&reading, chunk, &lookups, &schema)
        })))
    }

    fn read_split(&self, split: &Split) -> PlanResult<(Chunks, Vec<Arc<Lookup>>)> {
        let steps = &self.reading.steps;
        let mut chunks = self.read_piece(split)?.fuse();
        if steps.len() == 1 {
            return Ok((Box::new(chunks), Vec::new()));
        }
        let mut are_narrow = Vec::new();
        for step in &steps[1..] {
            are_narrow.push(lookup::may_be_narrow(split, step)?);
        }
        let needed = if are_narrow.contains(&true) {
            usize::MAX
        } else {
            1
        };
        let first: Vec<Chunk> = chunks.by_ref().take(needed).collect::<Result<_>>()?;
        let lookups = if first.is_empty() {
            Vec::new()
        } else {
            self.lookups(split, &are_narrow, &first)?
        };
        Ok((Box::new(first.into_iter().map(Ok).chain(chunks)), lookups))
    }

    fn read_piece(&self, split: &Split) -> Result<Chunks> {
        let Reading { steps, filters, .. } = &*self.reading;
        let Some(table) = split.partition.table(&steps[0].base) else {
            return Ok(Box::new(std::iter::empty()));
        };
        let columns = &steps[0].requests;
        if let Some(repeated) = &self.repeated
            && let Some(chunks) = repeated.read(split, table, columns)?
        {
            return Ok(chunks);
        }
        split
            .partition
            .read_cells(table, &split.piece, columns, filters)
    }

    /// If any lookup may be narrow, `chunks` are the whole piece.
    fn lookups(
        &self,
        split: &Split,
        are_narrow: &[bool],
        chunks: &[Chunk],
    ) -> PlanResult<Vec<Arc<Lookup>>> {
        lock(&self.held).retain(|lookup| lookup.process == split.position);
        let mut lookups = Vec::new();
        let mut held = Vec::new();
        for (number, step) in self.reading.steps.iter().enumerate().skip(1) {
            if are_narrow[number - 1]
                && let Some(own) = self.narrow_lookup(split, step, chunks)?
            {
                lookups.push(Arc::new(own));
            } else {
                let whole = self.cache.whole(split, number, step, &self.odd_cells)?;
                held.push(Arc::clone(&whole));
                lookups.push(whole);
            }
        }
        *lock(&self.held) = held;
        Ok(lookups)
    }

    fn narrow_lookup(
        &self,
        split: &Split,
        step: &TableRead,
        chunks: &[Chunk],
    ) -> PlanResult<Option<Lookup>> {
        if let Some(shared) = &self.shared
            && let Some(whole) = shared.get(split, step, &self.cache, &self.odd_cells)?
        {
            return Ok(Some(whole));
        }
        let Some((0, column)) = step.key else {
            return Ok(None);
        };
        let keys: Vec<_> = chunks.iter().map(|chunk| chunk.integers(column)).collect();
        let scanned = &self.reading.steps[0].base;
        self.cache
            .for_keys(split, scanned, step, &keys, &self.odd_cells)
    }
}

impl Producer for Scanner {
    fn schema(&self) -> SchemaRef {
        self.reading.schema()
    }

    fn describe(&self) -> String {
        let bases: Vec<&str> = self
            .reading
            .steps
            .iter()
            .map(|step| step.base.as_str())
            .collect();
        format!("table={}, lookups=[{}]", bases[0], bases[1..].join(", "))
    }

    fn for_partition(&self) -> Self {
        Self {
            held: Arc::default(),
            ..self.clone()
        }
    }

    fn produce(&self, file: &PartitionedFile) -> PlanResult<Stream> {
        self.run(
            file.extension::<Task>()
                .ok_or_else(|| Error::internal("a scan's file has lost its task"))?,
        )
        .map(source::stream)
    }
}

/// The scan's output for one chunk of the scanned table.
fn assemble(
    reading: &Reading,
    chunk: Chunk,
    lookups: &[Arc<Lookup>],
    schema: &SchemaRef,
) -> PlanResult<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(chunk.rows()));
    let mut tables: Vec<Vec<ArrayRef>> = vec![chunk.columns];
    for ((table, column), lookup) in reading
        .steps
        .iter()
        .filter_map(|step| step.key)
        .zip(lookups)
    {
        let found = FoundRows::new(lookup.ids.find(tables[table][column].as_primitive()));
        let columns = lookup.columns.iter().map(|column| column.at(&found));
        tables.push(columns.collect::<Result<_>>()?);
    }
    let columns = reading
        .outputs
        .iter()
        .map(|(_, (table, column))| Arc::clone(&tables[*table][*column]))
        .collect();
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options).or_bug()?)
}
