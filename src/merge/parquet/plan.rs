//! Plans a merge to Parquet, which is the same here and on a cluster.
//!
//! ```text
//! UnionExec
//!   ParquetSinkExec: table=rocpd_region      one for each table
//!     TimeFilterExec                         if there is a window
//!       TableScanExec                        a partition for each file
//! ```
//!
//! One thread writes a file from start to end. So large tables are cut into enough files to keep
//! all threads busy, and those go first, which lets all end at about the same time.

use std::cmp::Reverse;

use datafusion::physical_plan::union::UnionExec;

use super::sink::{Destination, ParquetSink};
use crate::error::{ErrorContext, Result};
use crate::exec::Remote;
use crate::exec::operator::{self, Plan};
use crate::exec::split::{self, PIECE_ROWS, Split};
use crate::merge::scan::TableScan;
use crate::merge::window::windowed;
use crate::run::Run;

const FILES_PER_SLOT: u64 = 4;
/// Up to this many threads, the files are the same at any number of them.
const FEWEST_SLOTS: usize = 8;
const SMALLEST_FILE_ROWS: u64 = 2 * PIECE_ROWS;
/// Readers hold the metadata of all row groups, and a lost task must be done again in full.
const MAX_ROW_GROUPS: usize = 256;

pub fn plan(run: &Run, destination: &Destination, remote: Option<&dyn Remote>) -> Result<Plan> {
    let slots = remote.map_or(run.context.threads, Remote::slots);
    let mut tables = Vec::new();
    for table in run.schema.stored_tables() {
        let splits = split::splits(run, &table.base, |_, table| table.split(PIECE_ROWS))?;
        tables.push((table, splits));
    }
    let total_rows: u64 = tables.iter().map(|(_, splits)| rows_of(splits)).sum();
    let files = FILES_PER_SLOT * slots.max(FEWEST_SLOTS) as u64;
    let file_rows = SMALLEST_FILE_ROWS.max(total_rows / files);

    let mut scans = Vec::new();
    for (table, splits) in tables {
        let parts = cut_into_files(splits, file_rows);
        scans.push(TableScan::new(&table.base, table.stored_columns(), parts));
    }
    scans.sort_by_cached_key(|scan| {
        Reverse(rows_of(&scan.parts[0].splits) * scan.columns.len() as u64)
    });
    let mut sinks = Vec::new();
    for scan in scans {
        let sink = ParquetSink {
            base: scan.base.clone(),
            destination: destination.clone(),
        };
        sinks.push(operator::plan(sink, vec![windowed(scan)?]));
    }
    UnionExec::try_new(sinks).or_bug()
}

fn rows_of(splits: &[Split]) -> u64 {
    splits.iter().map(|split| split.piece.estimated_rows).sum()
}

/// Cuts only between row groups.
fn cut_into_files(splits: Vec<Split>, file_rows: u64) -> Vec<Vec<Split>> {
    let mut files = Vec::new();
    let mut file = Vec::new();
    let mut rows = 0;
    let mut row_groups = 0;
    for group in split::groups(splits) {
        rows += rows_of(&group);
        row_groups += 1;
        file.extend(group);
        if rows >= file_rows || row_groups == MAX_ROW_GROUPS {
            files.push(std::mem::take(&mut file));
            rows = 0;
            row_groups = 0;
        }
    }
    files.extend(Some(file).filter(|file| !file.is_empty()));
    files
}
