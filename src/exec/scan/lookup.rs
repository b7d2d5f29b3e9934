//! Loads one process's table into memory, for finding rows by id.
//!
//! A small table, such as the kernel symbols, is loaded whole and shared by the tasks of its
//! process. Of a large one, such as the events, each task loads only the stretch that its keys
//! point to.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use arrow::array::{Array, ArrayRef, BooleanArray, Int64Array};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};

use super::id_index::{ABSENT, IdIndex};
use super::lookup_column::{LookupColumn, LookupColumnBuilder};
use super::odd_cells::OddCells;
use super::reading::TableRead;
use crate::cells::{Chunk, IdSet, RangeFilter};
use crate::error::Error;
use crate::exec::{PlanResult, Split, memory};
use crate::runtime::lock;
use crate::source::{Table, WHOLE};

/// Reading this many ids again costs a task next to nothing.
const NARROW: u64 = 1 << 12;
/// How often all tasks together may read a table.
const MAX_REREADS: u64 = 4;
/// With more ids than this for each key, the rows between the keys are dropped.
const SPARSE: u64 = 8;
/// What the first and the last chunk may hold beyond the keys.
const EDGE_ROWS: u64 = 1 << 14;
/// A table that could be loaded in parts is loaded whole only up to this size, and up to this share
/// of a memory limit.
const MAX_WHOLE_BYTES: usize = 64 << 20;
const WHOLE_TABLES_PER_LIMIT: usize = 16;
/// With its id, and with room for a view.
const CELL_BYTES: usize = 24;

#[derive(Clone)]
pub struct Lookup {
    pub process: usize,
    pub columns: Vec<Arc<LookupColumn>>,
    pub ids: Arc<IdIndex>,
    _memory: Arc<MemoryReservation>,
}

/// Locked while its table loads.
type Slot = Arc<Mutex<Weak<Lookup>>>;

/// Lets the threads that scan one process share its lookups. Each goes with its last user.
#[derive(Debug)]
pub struct Cache {
    pool: Arc<dyn MemoryPool>,
    slots: Mutex<HashMap<(usize, usize), Slot>>,
}

impl Cache {
    pub fn new(pool: Arc<dyn MemoryPool>) -> Self {
        Self {
            pool,
            slots: Mutex::default(),
        }
    }

    pub fn whole(
        &self,
        split: &Split,
        number: usize,
        step: &TableRead,
        odd_cells: &OddCells,
    ) -> PlanResult<Arc<Lookup>> {
        let slot = Arc::clone(
            lock(&self.slots)
                .entry((split.position, number))
                .or_default(),
        );
        let mut slot = lock(&slot);
        if let Some(lookup) = slot.upgrade() {
            return Ok(lookup);
        }
        let lookup = Arc::new(self.load_whole(split, step, odd_cells)?);
        *slot = Arc::downgrade(&lookup);
        Ok(lookup)
    }

    pub fn load_whole(
        &self,
        split: &Split,
        step: &TableRead,
        odd_cells: &OddCells,
    ) -> PlanResult<Lookup> {
        let table = split.partition.table(&step.base);
        let read = |table| split.partition.read(table, &WHOLE, &step.requests, &[]);
        let chunks = table.map(read).transpose()?;
        let rows = table.map_or(Ok(0), Table::estimated_rows)?;
        self.load(
            split,
            step,
            chunks.into_iter().flatten(),
            rows.saturating_add(rows / 8),
            odd_cells,
        )
    }

    pub fn has_room_for_whole(&self, split: &Split, step: &TableRead) -> Result<bool, Error> {
        let limit = memory::limit_of(&*self.pool).unwrap_or(usize::MAX);
        let room = MAX_WHOLE_BYTES.min(limit / WHOLE_TABLES_PER_LIMIT);
        let rows = split.table(&step.base)?.estimated_rows()?;
        Ok(rows <= (room / CELL_BYTES / step.requests.len().max(1)) as u64)
    }

    /// Only the rows that one task needs of a table, which keeps memory flat. Writers hand out ids
    /// as they go, so those rows lie close together. `None` where they do not, since each task
    /// would then read much of the table.
    pub fn for_keys(
        &self,
        split: &Split,
        scanned: &str,
        step: &TableRead,
        keys: &[&Int64Array],
        odd_cells: &OddCells,
    ) -> PlanResult<Option<Lookup>> {
        let partition = &split.partition;
        let count: u64 = keys.iter().map(|keys| keys.len() as u64).sum();
        let first = keys
            .iter()
            .filter_map(|keys| arrow::compute::min(keys))
            .min()
            .unwrap_or(0);
        let last = keys
            .iter()
            .filter_map(|keys| arrow::compute::max(keys))
            .max()
            .unwrap_or(0);
        let span = last.abs_diff(first);
        let Some((table, scanned)) = partition.table(&step.base).zip(partition.table(scanned))
        else {
            return Ok(None);
        };
        let Some(piece) = table.piece_with_ids(first..=last) else {
            return Ok(None);
        };
        if span > NARROW {
            let tasks = scanned
                .estimated_rows()?
                .div_ceil(split.piece.estimated_rows.max(1));
            if span.saturating_mul(tasks) > MAX_REREADS * table.estimated_rows()? {
                return Ok(None);
            }
        }
        let chunks = partition.read(
            table,
            &piece,
            &step.requests,
            &[RangeFilter {
                column: "id".to_owned(),
                values: first..=last,
            }],
        )?;
        // Parquet gives whole row groups.
        let lies_apart = |chunk: &Chunk| {
            let ids = chunk.rowids.values();
            ids.last() < Some(&first) || ids.first() > Some(&last)
        };
        let chunks = chunks.filter(|chunk| !chunk.as_ref().is_ok_and(lies_apart));
        if span <= NARROW.max(SPARSE * count) {
            return self
                .load(split, step, chunks, span + EDGE_ROWS, odd_cells)
                .map(Some);
        }
        let mut needed = IdSet::default();
        for key in keys.iter().flat_map(|keys| keys.iter().flatten()) {
            needed.insert(key);
        }
        let thinned = chunks.map(|chunk| {
            let chunk = chunk?;
            let is_needed = BooleanArray::from_unary(&chunk.rowids, |id| needed.contains(id));
            chunk.filter(&is_needed)
        });
        self.load(split, step, thinned, count, odd_cells).map(Some)
    }

    fn load(
        &self,
        split: &Split,
        step: &TableRead,
        chunks: impl Iterator<Item = Result<Chunk, Error>>,
        expected_rows: u64,
        odd_cells: &OddCells,
    ) -> PlanResult<Lookup> {
        let partition = &split.partition;
        let memory = MemoryConsumer::new(format!("lookup in {}", step.base)).register(&self.pool);
        let mut ids = Vec::new();
        let kinds = step.requests.iter().map(|request| request.kind);
        let builders = kinds.map(|kind| LookupColumnBuilder::new(kind, expected_rows));
        let mut builders: Vec<_> = builders.collect();
        for chunk in chunks {
            let chunk = chunk?;
            if chunk.rows() == 0 {
                continue;
            }
            odd_cells.admit(step, partition.guid(), &chunk)?;
            memory.try_grow(bytes_with_ids(&chunk))?;
            ids.extend_from_slice(chunk.rowids.values());
            for (builder, column) in builders.iter_mut().zip(chunk.columns) {
                builder.push(column)?;
            }
        }
        if ids.len() >= ABSENT as usize {
            return Err(Error::query(format!(
                "{} has too many rows in {} to look them up",
                partition.label(),
                step.base
            ))
            .into());
        }
        let columns = builders
            .into_iter()
            .map(|builder| builder.finish().map(Arc::new));
        let columns = columns.collect::<Result<_, Error>>()?;
        let id_bytes = size_of_val(&ids[..]);
        let ids = IdIndex::new(ids);
        memory.resize(memory.size() - id_bytes + ids.bytes());
        Ok(Lookup {
            process: split.position,
            columns,
            ids: Arc::new(ids),
            _memory: Arc::new(memory),
        })
    }
}

/// Whether [`Cache::for_keys`] is worth a try. Only keys in the scanned table itself are known
/// before any lookup is made.
pub fn may_be_narrow(split: &Split, step: &TableRead) -> Result<bool, Error> {
    match (step.key, split.partition.table(&step.base)) {
        (Some((0, _)), Some(table)) if !table.is_in_small_file() => {
            Ok(table.estimated_rows()? > NARROW)
        }
        _ => Ok(false),
    }
}

fn bytes_with_ids(chunk: &Chunk) -> usize {
    let bytes = |column: &ArrayRef| column.to_data().get_slice_memory_size().unwrap_or(0);
    chunk.columns.iter().map(bytes).sum::<usize>() + size_of::<i64>() * chunk.rows()
}
