//! One process's table in memory, for finding rows by id.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use arrow::array::{Array, ArrayRef, BooleanArray, Int64Array, UInt32Array, new_null_array};
use arrow::compute::concat;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};

use super::reading::{OddCells, Step};
use crate::cells::{Chunk, IdSet, RangeFilter};
use crate::error::{Error, ErrorContext};
use crate::exec::{PlanResult, Split};
use crate::runtime::lock;
use crate::source::WHOLE;

const ABSENT: u32 = u32::MAX;
/// Reading this many ids again costs a task next to nothing.
const NARROW: u64 = 1 << 12;
/// How often all tasks together may read a table.
const MAX_REREADS: u64 = 4;
/// With more ids than this for each key, the rows between the keys are dropped.
const SPARSE: u64 = 8;

pub struct Loaded {
    pub process: usize,
    pub columns: Vec<ArrayRef>,
    ids: Ids,
    _memory: MemoryReservation,
}

enum Ids {
    Consecutive {
        first: i64,
        count: u64,
    },
    /// The row of each id from `first` on.
    Dense {
        first: i64,
        rows: Vec<u32>,
    },
    /// Handles and hashes, in order.
    Sparse(Vec<i64>),
}

impl Ids {
    fn new(ids: Vec<i64>) -> Self {
        let (first, count) = (ids.first().copied().unwrap_or(0), ids.len() as u64);
        match ids
            .last()
            .map_or(0, |last| last.abs_diff(first).saturating_add(1))
        {
            span if span == count => Self::Consecutive { first, count },
            span if span <= 4 * count + 1024 => {
                let mut rows = vec![ABSENT; span as usize];
                ids.iter()
                    .zip(0..)
                    .for_each(|(id, row)| rows[id.abs_diff(first) as usize] = row);
                Self::Dense { first, rows }
            }
            _ => Self::Sparse(ids),
        }
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Consecutive { .. } => 0,
            Self::Dense { rows, .. } => size_of_val(&rows[..]),
            Self::Sparse(ids) => size_of_val(&ids[..]),
        }
    }
}

impl Loaded {
    /// Null where a key is null or dangles.
    pub fn find(&self, keys: &Int64Array) -> UInt32Array {
        let distance = |key: i64, first: i64| key.wrapping_sub(first) as u64;
        let rows: UInt32Array = match &self.ids {
            Ids::Consecutive { first, count } => keys.unary(|key| {
                if distance(key, *first) < *count {
                    distance(key, *first) as u32
                } else {
                    ABSENT
                }
            }),
            Ids::Dense { first, rows } => keys.unary(|key| {
                rows.get(distance(key, *first) as usize)
                    .copied()
                    .unwrap_or(ABSENT)
            }),
            Ids::Sparse(ids) => {
                keys.unary(|key| ids.binary_search(&key).map_or(ABSENT, |row| row as u32))
            }
        };
        if rows.values().contains(&ABSENT) {
            rows.iter()
                .map(|row| row.filter(|row| *row != ABSENT))
                .collect()
        } else {
            rows
        }
    }
}

/// Locked while its table loads.
type Slot = Arc<Mutex<Weak<Loaded>>>;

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
        unit: &Split,
        number: usize,
        step: &Step,
        odd_cells: &OddCells,
    ) -> PlanResult<Arc<Loaded>> {
        let slot = Arc::clone(
            lock(&self.slots)
                .entry((unit.position, number))
                .or_default(),
        );
        let mut slot = lock(&slot);
        if let Some(loaded) = slot.upgrade() {
            return Ok(loaded);
        }
        let chunks = unit
            .partition
            .table(&step.base)
            .map(|table| unit.partition.read(table, &WHOLE, &step.wanted, &[]))
            .transpose()?;
        let loaded = Arc::new(self.load(unit, step, chunks.into_iter().flatten(), odd_cells)?);
        *slot = Arc::downgrade(&loaded);
        Ok(loaded)
    }

    /// Only the rows that one task needs of a table, which keeps memory flat. Writers hand out ids as they go,
    /// so those rows lie close together. `None` where they do not, since each task would then read much of the table.
    pub fn for_keys(
        &self,
        unit: &Split,
        scanned: &str,
        step: &Step,
        keys: &[&Int64Array],
        odd_cells: &OddCells,
    ) -> PlanResult<Option<Loaded>> {
        let (partition, count) = (
            &unit.partition,
            keys.iter().map(|keys| keys.len() as u64).sum::<u64>(),
        );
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
        let (Some(table), Some(scanned), span) = (
            partition.table(&step.base),
            partition.table(scanned),
            last.abs_diff(first),
        ) else {
            return Ok(None);
        };
        let Some(piece) = table.piece_with_ids(first..=last) else {
            return Ok(None);
        };
        if span > NARROW {
            let tasks = scanned
                .estimated_rows()?
                .div_ceil(unit.piece.estimated_rows.max(1));
            if span.saturating_mul(tasks) > MAX_REREADS * table.estimated_rows()? {
                return Ok(None);
            }
        }
        let chunks = partition.read(
            table,
            &piece,
            &step.wanted,
            &[RangeFilter {
                column: "id".to_owned(),
                values: first..=last,
            }],
        )?;
        if span <= NARROW.max(SPARSE * count) {
            return self.load(unit, step, chunks, odd_cells).map(Some);
        }
        let mut needed = IdSet::default();
        keys.iter()
            .flat_map(|keys| keys.iter().flatten())
            .for_each(|key| _ = needed.insert(key));
        let thinned = chunks.map(|chunk| {
            let chunk = chunk?;
            let is_needed = BooleanArray::from_unary(&chunk.rowids, |id| needed.contains(id));
            chunk.filter(&is_needed)
        });
        self.load(unit, step, thinned, odd_cells).map(Some)
    }

    fn load(
        &self,
        unit: &Split,
        step: &Step,
        chunks: impl Iterator<Item = Result<Chunk, Error>>,
        odd_cells: &OddCells,
    ) -> PlanResult<Loaded> {
        let (partition, process) = (&unit.partition, unit.position);
        let memory = MemoryConsumer::new(format!("lookup in {}", step.base)).register(&self.pool);
        let (mut ids, mut parts) = (Vec::new(), vec![Vec::new(); step.wanted.len()]);
        for chunk in chunks {
            let chunk = chunk?;
            odd_cells.admit(step, partition.guid(), &chunk)?;
            memory.try_grow(
                chunk
                    .columns
                    .iter()
                    .map(|column| column.to_data().get_slice_memory_size().unwrap_or(0))
                    .sum::<usize>()
                    + 8 * chunk.rows(),
            )?;
            ids.extend_from_slice(chunk.rowids.values());
            parts
                .iter_mut()
                .zip(chunk.columns)
                .for_each(|(parts, column)| parts.push(column));
        }
        if ids.len() >= ABSENT as usize {
            return Err(Error::query(format!(
                "{} has too many rows in {} to look them up",
                partition.label(),
                step.base
            ))
            .into());
        }
        // An empty table gets one null row, since Arrow cannot take nulls from nothing.
        let join = |(parts, wanted): (Vec<ArrayRef>, &crate::cells::ColumnRequest)| match parts
            .is_empty()
        {
            true => Ok(new_null_array(&wanted.kind.arrow(), 1)),
            false => concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>()).or_bug(),
        };
        let columns = parts
            .into_iter()
            .zip(&step.wanted)
            .map(join)
            .collect::<Result<_, Error>>()?;
        let (id_bytes, ids) = (8 * ids.len(), Ids::new(ids));
        memory.resize(memory.size() - id_bytes + ids.bytes());
        Ok(Loaded {
            process,
            columns,
            ids,
            _memory: memory,
        })
    }
}
