//! The files behind the tables of Parquet packages.
//!
//! All processes of a package share each table's files, so these must be checked and counted once.

use std::collections::BTreeMap;

use super::stored::StoredPartition;
use super::table::Storage;
use crate::error::Result;
use crate::parquet;
use crate::runtime::parallel;

fn shared_tables<'p>(
    partitions: impl Iterator<Item = &'p StoredPartition>,
) -> Vec<&'p parquet::Table> {
    let mut distinct = BTreeMap::new();
    for partition in partitions {
        for table in &partition.tables {
            if let Storage::Parquet { table: files, .. } = &table.storage {
                distinct.insert(std::sync::Arc::as_ptr(files), &**files);
            }
        }
    }
    distinct.into_values().collect()
}

pub fn verify_checksums<'p>(
    partitions: impl Iterator<Item = &'p StoredPartition>,
    threads: usize,
) -> Result<()> {
    parallel::map(threads, &shared_tables(partitions), |table| table.verify())?;
    Ok(())
}

/// The size of the files that the partitions' indexes list.
pub fn package_bytes<'p>(partitions: impl Iterator<Item = &'p StoredPartition>) -> u64 {
    shared_tables(partitions)
        .iter()
        .map(|table| table.bytes())
        .sum()
}

/// Partitions that were sent to an executor each arrive with a list of files of their own, and
/// would each read the footers and checksums anew.
#[cfg(feature = "cluster")]
pub fn share_files<'p>(partitions: impl Iterator<Item = &'p mut StoredPartition>) {
    let mut known = BTreeMap::new();
    for partition in partitions {
        for table in &mut partition.tables {
            if let Storage::Parquet { table: files, .. } = &mut table.storage {
                let name = (partition.file.clone(), table.definition.base.clone());
                let first = known.entry(name).or_insert_with(|| files.clone());
                *files = first.clone();
            }
        }
    }
}
