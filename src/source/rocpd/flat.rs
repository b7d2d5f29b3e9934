//! The partitions of a flat merge, where each process has a stretch of each table's rowids.

use std::collections::HashMap;
use std::sync::Arc;

use crate::error::Result;
use crate::package::manifest::{Manifest, PROCESS_METADATA_TABLE};
use crate::source::recorded;
use crate::source::sqlite_file::SqliteFile;
use crate::source::stored::StoredPartition;
use crate::source::table::{FLAT_ROW_BITS, METADATA, Storage, Table};
use crate::sqlite::tree::Leaves;

pub fn partitions(
    file: &SqliteFile,
    manifest: &Manifest,
    tables: impl Iterator<Item = Table>,
) -> Result<Vec<StoredPartition>> {
    let shapes = recorded::shapes(&file.database.name, manifest)?;
    let is_recorded = |base: &str| {
        let mut definitions = shapes.iter().flatten();
        definitions.any(|definition| definition.base.eq_ignore_ascii_case(base))
    };
    let mut shared = HashMap::new();
    let mut added_by_users = Vec::new();
    for table in tables {
        let base = match table.base() {
            // This one is there for AMD's tools, and belongs to no process.
            METADATA => continue,
            PROCESS_METADATA_TABLE => METADATA.to_owned(),
            base => base.to_ascii_lowercase(),
        };
        match table.storage {
            Storage::Pages { root, .. } if is_recorded(&base) => {
                check_rowids(file, &base, root, manifest.partitions.len())?;
                shared.insert(base, (root, table.definition));
            }
            _ => added_by_users.push(table),
        }
    }

    let missing = || {
        file.database
            .damaged("a table that its manifest lists is missing")
    };
    let mut partitions = Vec::new();
    for (record, process) in manifest.partitions.iter().zip(1..) {
        let shape = record.shape.and_then(|shape| shapes.get(shape));
        let mut tables = Vec::new();
        for definition in shape.ok_or_else(missing)? {
            let base = definition.base.to_ascii_lowercase();
            let (root, shared) = shared.get(&base).cloned().ok_or_else(missing)?;
            let database = Arc::clone(&file.database);
            tables.push(Table {
                definition: Arc::clone(definition),
                storage: Storage::Flat {
                    database,
                    root,
                    shared,
                    process,
                },
            });
        }
        // They all go with the first process.
        tables.append(&mut added_by_users);
        partitions.push(recorded::partition(record, &file.database.name, tables));
    }
    Ok(partitions)
}

/// Refuses rows that lie in no process's stretch, which would go unread.
fn check_rowids(file: &SqliteFile, base: &str, root: u32, processes: usize) -> Result<()> {
    let first = 1 << FLAT_ROW_BITS;
    let beyond = (processes as i64 + 1) << FLAT_ROW_BITS;
    for outside in [i64::MIN..=first - 1, beyond..=i64::MAX] {
        let mut leaves = Leaves::open(&file.database, root, outside)?;
        while let Some(leaf) = leaves.next_leaf()? {
            leaf.each_row(|_| {
                Err(file.fault(format!(
                    "is a flat merge whose table {base} has been renumbered by another program"
                )))
            })?;
        }
    }
    Ok(())
}
