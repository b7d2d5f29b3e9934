//! Cuts a run's tables into work of a size that keeps every thread busy and memory flat.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::cells::{Chunk, ColumnRequest};
use crate::error::Result;
use crate::partition::Partition;
use crate::run::Run;
use crate::runtime::parallel;
use crate::source::{Piece, Table};

pub const PIECE_ROWS: u64 = 1 << 17;
/// A reader of one process decodes the whole of a shared row group, so few may share one.
const MAX_SHARERS: usize = 32;

/// A piece of one partition's table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Split {
    pub partition: Arc<Partition>,
    /// The partition's position in its run.
    pub position: usize,
    pub piece: Piece,
}

impl Split {
    pub fn read(
        &self,
        base: &str,
        wanted: &[ColumnRequest],
    ) -> impl Iterator<Item = Result<Chunk>> + use<> {
        let chunks = self
            .partition
            .table(base)
            .map(|table| self.partition.read(table, &self.piece, wanted, &[]))
            .transpose();
        let (chunks, error) =
            chunks.map_or_else(|error| (None, Some(Err(error))), |chunks| (chunks, None));
        chunks.into_iter().flatten().chain(error)
    }
}

/// Works out every window's selection up front, so that no two threads wait for the same one.
pub fn select_rows(run: &Run) -> Result<()> {
    parallel::map(run.context.threads, &run.partitions, |partition| {
        partition.selection()
    })
    .map(drop)
}

/// The units of one table over all partitions, in order.
pub fn units(
    run: &Run,
    base: &str,
    split: impl Fn(&Table) -> Result<Vec<Piece>> + Sync,
) -> Result<Vec<Split>> {
    let pieces = parallel::map(run.context.threads, &run.partitions, |partition| {
        partition.table(base).map_or(Ok(Vec::new()), &split)
    })?;
    let of_partition = |(position, pieces): (usize, Vec<Piece>)| {
        pieces.into_iter().map(move |piece| Split {
            partition: Arc::clone(&run.partitions[position]),
            position,
            piece,
        })
    };
    Ok(pieces
        .into_iter()
        .enumerate()
        .flat_map(of_partition)
        .collect())
}

/// Joins small neighbours, so that thousands of tiny tables do not each cost a page or a row group.
pub fn groups(units: Vec<Split>) -> Vec<Vec<Split>> {
    let (mut groups, mut rows): (Vec<Vec<Split>>, u64) = (Vec::new(), 0);
    for unit in units {
        let added = unit.piece.estimated_rows;
        match groups
            .last_mut()
            .filter(|group| group.len() < MAX_SHARERS && rows + added <= PIECE_ROWS / 2)
        {
            Some(group) => group.push(unit),
            None => {
                groups.push(vec![unit]);
                rows = 0;
            }
        }
        rows += added;
    }
    groups
}

/// Each process's estimated rows in some of its tables.
pub fn sizes(run: &Run, counts: impl Fn(&Table) -> bool + Sync) -> Result<Vec<u64>> {
    parallel::map(run.context.threads, &run.partitions, |partition| {
        partition
            .tables()
            .iter()
            .filter(|table| counts(table))
            .map(Table::estimated_rows)
            .sum()
    })
}

/// Cuts a run into runs of whole processes, in order, with about `rows` rows each. Each comes with its size.
pub fn cut(run: &Run, sizes: &[u64], rows: u64) -> Vec<(Run, u64)> {
    let (mut batches, mut first, mut held) = (Vec::new(), 0, 0);
    for (position, size) in sizes.iter().enumerate() {
        if held > 0 && held + size > rows {
            batches.push((run.subset(&run.partitions[first..position]), held));
            (first, held) = (position, 0);
        }
        held += size;
    }
    batches.push((run.subset(&run.partitions[first..]), held));
    batches
}
