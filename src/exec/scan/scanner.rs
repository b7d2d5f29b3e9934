//! Runs a scan's tasks: reads a piece, and fills in what it looks up.

use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::physical_plan::ExecutionPlan;

use super::lookup::{Cache, Loaded};
use super::reading::{OddCells, Reading, Task};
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
    held: Arc<Mutex<Vec<Arc<Loaded>>>>,
}

impl Scanner {
    pub fn new(reading: Reading, pool: Arc<dyn MemoryPool>, odd_cells: OddCells) -> Self {
        Self {
            reading: Arc::new(reading),
            odd_cells,
            cache: Arc::new(Cache::new(pool)),
            held: Arc::default(),
        }
    }

    pub(super) fn into_plan(self, tasks: Vec<Task>, parts: usize) -> Arc<dyn ExecutionPlan> {
        let file = |task: Task| {
            let name = if let Task::Split(unit) = &task {
                format!("rank {}", unit.partition.rank())
            } else {
                "file".to_owned()
            };
            PartitionedFile::new(name, task.estimated_rows()).with_extension(task)
        };
        source::balanced_plan(self, tasks.into_iter().map(file).collect(), parts)
    }

    pub fn run(&self, task: &Task) -> PlanResult<Batches> {
        let Reading { steps, filters, .. } = &*self.reading;
        let (chunks, lookups, process): (Chunks, _, _) = match task {
            Task::File(file, rows) => (
                file.read(rows, &steps[0].wanted, filters)?,
                Vec::new(),
                String::new(),
            ),
            Task::Split(unit) => {
                let table = unit.partition.table(&steps[0].base);
                let chunks = table
                    .map(|table| {
                        unit.partition
                            .read(table, &unit.piece, &steps[0].wanted, filters)
                    })
                    .transpose()?;
                let chunks = chunks.into_iter().flatten();
                if steps.len() == 1 {
                    (
                        Box::new(chunks),
                        Vec::new(),
                        unit.partition.guid().to_owned(),
                    )
                } else {
                    let chunks: Vec<Chunk> = chunks.collect::<Result<_>>()?;
                    let lookups = if chunks.is_empty() {
                        Vec::new()
                    } else {
                        self.lookups(unit, &chunks)?
                    };
                    (
                        Box::new(chunks.into_iter().map(Ok)),
                        lookups,
                        unit.partition.guid().to_owned(),
                    )
                }
            }
        };
        let (reading, schema, odd_cells) = (
            Arc::clone(&self.reading),
            self.schema(),
            self.odd_cells.clone(),
        );
        Ok(Box::new(chunks.map(move |chunk| {
            let chunk = chunk?;
            odd_cells.admit(&reading.steps[0], &process, &chunk)?;
            assemble(&reading, chunk, &lookups, &schema)
        })))
    }

    fn lookups(&self, unit: &Split, chunks: &[Chunk]) -> PlanResult<Vec<Arc<Loaded>>> {
        lock(&self.held).retain(|loaded| loaded.process == unit.position);
        let (mut lookups, mut shared) = (Vec::new(), Vec::new());
        for (number, step) in self.reading.steps.iter().enumerate().skip(1) {
            let keys = step
                .key
                .filter(|(table, _)| *table == 0)
                .map(|(_, column)| {
                    chunks
                        .iter()
                        .map(|chunk| chunk.integers(column))
                        .collect::<Vec<_>>()
                });
            let own = keys
                .map(|keys| {
                    self.cache.for_keys(
                        unit,
                        &self.reading.steps[0].base,
                        step,
                        &keys,
                        &self.odd_cells,
                    )
                })
                .transpose()?
                .flatten();
            lookups.push(match own {
                Some(own) => Arc::new(own),
                None => self
                    .cache
                    .whole(unit, number, step, &self.odd_cells)
                    .inspect(|loaded| shared.push(Arc::clone(loaded)))?,
            });
        }
        *lock(&self.held) = shared;
        Ok(lookups)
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
    lookups: &[Arc<Loaded>],
    schema: &SchemaRef,
) -> PlanResult<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(chunk.rows()));
    let mut tables: Vec<Vec<ArrayRef>> = vec![chunk.columns];
    for ((table, column), loaded) in reading
        .steps
        .iter()
        .filter_map(|step| step.key)
        .zip(lookups)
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
    let columns = reading
        .outputs
        .iter()
        .map(|(_, (table, column))| Arc::clone(&tables[*table][*column]))
        .collect();
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options).or_bug()?)
}
