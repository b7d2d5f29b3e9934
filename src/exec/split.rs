//! Cuts a run's tables into work of a size that keeps every thread busy and memory flat.
//!
//! Runs come as a few huge processes or as thousands of tiny ones. So large tables are cut into
//! splits, and small splits are joined into groups.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::partition::Partition;
use crate::run::Run;
use crate::runtime::parallel;
use crate::source::{Piece, Table};

pub const PIECE_ROWS: u64 = 1 << 17;
/// A reader of one process decodes the whole of a shared row group, so few may share one.
const MAX_GROUP_SPLITS: usize = 32;

/// A piece of one partition's table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Split {
    pub partition: Arc<Partition>,
    /// The partition's position in its run.
    pub position: usize,
    pub piece: Piece,
}

impl Split {
    /// The table that it was cut from.
    pub fn table(&self, base: &str) -> Result<&Table> {
        let table = self.partition.table(base);
        table.ok_or_else(|| Error::internal(format!("a split has no table {base}")))
    }
}

/// Works out every window's selection up front, so that no two threads wait for the same one.
pub fn select_rows(run: &Run) -> Result<()> {
    parallel::map(run.context.threads, &run.partitions, |each| {
        each.selection()
    })?;
    Ok(())
}

/// The splits of one table over all partitions, in order.
pub fn splits(
    run: &Run,
    base: &str,
    cut: impl Fn(&Partition, &Table) -> Result<Vec<Piece>> + Sync,
) -> Result<Vec<Split>> {
    let pieces = parallel::map(run.context.threads, &run.partitions, |partition| {
        let table = partition.table(base);
        table.map_or(Ok(Vec::new()), |table| cut(partition, table))
    })?;
    let mut splits = Vec::new();
    for (position, (partition, pieces)) in run.partitions.iter().zip(pieces).enumerate() {
        let split = |piece| Split {
            partition: Arc::clone(partition),
            position,
            piece,
        };
        splits.extend(pieces.into_iter().map(split));
    }
    Ok(splits)
}

/// Joins small neighbours, so that thousands of tiny tables do not each cost a page or a row group.
pub fn groups(splits: Vec<Split>) -> Vec<Vec<Split>> {
    let mut groups: Vec<Vec<Split>> = Vec::new();
    let mut rows_in_last = 0;
    for split in splits {
        let rows = split.piece.estimated_rows;
        rows_in_last += rows;
        match groups.last_mut() {
            Some(last) if last.len() < MAX_GROUP_SPLITS && rows_in_last <= PIECE_ROWS / 2 => {
                last.push(split);
            }
            _ => {
                groups.push(vec![split]);
                rows_in_last = rows;
            }
        }
    }
    groups
}

/// Each process's estimated rows in some of its tables.
pub fn sizes(run: &Run, counts: impl Fn(&Table) -> bool + Sync) -> Result<Vec<u64>> {
    parallel::map(run.context.threads, &run.partitions, |partition| {
        let counted = partition.tables().iter().filter(|table| counts(table));
        counted.map(Table::estimated_rows).sum()
    })
}

/// Cuts a run into runs of whole processes, in order, with about `rows` rows each. Each comes with
/// its size.
pub fn cut(run: &Run, sizes: &[u64], rows: u64) -> Vec<(Run, u64)> {
    let mut batches = Vec::new();
    let mut first = 0;
    let mut held = 0;
    for (position, size) in sizes.iter().enumerate() {
        if held > 0 && held + size > rows {
            batches.push((run.subset(&run.partitions[first..position]), held));
            first = position;
            held = 0;
        }
        held += size;
    }
    batches.push((run.subset(&run.partitions[first..]), held));
    batches
}
