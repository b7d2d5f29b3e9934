//! The partitions of a Parquet package, which is known by its index and not by a file's content.
//!
//! A table's files hold the rows of all processes, one after another. The manifest says how many
//! each has, and so where each begins.

use std::collections::BTreeMap;
use std::path::Component;
use std::sync::Arc;

use super::recorded;
use super::stored::StoredPartition;
use super::table::{Storage, Table};
use crate::error::{Error, Result};
use crate::package::index::damaged_manifest;
use crate::package::manifest::{Manifest, Record};
use crate::parquet::{self, Listing};
use crate::sqlite::definition::Definition;
use crate::store::{Location, disk};

/// Far more than a file can hold, and small enough for sums not to overflow.
const MAX_FILE_ROWS: u64 = 1 << 48;

struct SharedTable {
    files: Arc<parquet::Table>,
    /// The rows of the processes so far.
    claimed: u64,
}

pub fn partitions(index: &Location, manifest: &Manifest) -> Result<Vec<StoredPartition>> {
    let damaged = |cause: String| damaged_manifest(index, cause);
    let shapes = recorded::shapes(index.as_ref(), manifest)?;
    let mut shared = shared_tables(index, manifest)?;
    let mut partitions = Vec::new();
    for record in &manifest.partitions {
        let shape = record.shape.and_then(|shape| shapes.get(shape));
        let shape =
            shape.ok_or_else(|| damaged(format!("process {} has no shape", record.guid)))?;
        let mut tables = Vec::new();
        for definition in shape {
            let base = &definition.base;
            let Some(table) = shared.get_mut(&base.to_ascii_lowercase()) else {
                return Err(damaged(format!("table {base} is not listed")));
            };
            tables.push(table.claim(record, definition));
        }
        partitions.push(StoredPartition {
            format: "parquet".to_owned(),
            ..recorded::partition(record, index.as_ref(), tables)
        });
    }
    for (name, SharedTable { files, claimed }) in shared {
        let rows = files.rows();
        if rows != claimed {
            return Err(damaged(format!(
                "its processes have {claimed} rows of {name}, but its files have {rows}"
            )));
        }
    }
    Ok(partitions)
}

/// By their names in lower case.
fn shared_tables(index: &Location, manifest: &Manifest) -> Result<BTreeMap<String, SharedTable>> {
    let mut shared = BTreeMap::new();
    for table in &manifest.tables {
        for listing in table.files.iter().flat_map(Listing::files) {
            check_listing(index, listing)?;
        }
        let files = Arc::new(table.open(&index.parent()));
        shared.insert(
            table.name.to_ascii_lowercase(),
            SharedTable { files, claimed: 0 },
        );
    }
    Ok(shared)
}

fn check_listing(index: &Location, listing: &Listing) -> Result<()> {
    let mut components = listing.path.components();
    let is_inside = components.all(|part| matches!(part, Component::Normal(_)));
    if listing.rows > MAX_FILE_ROWS || !is_inside {
        let cause = format!("the entry for {} is not valid", listing.path.display());
        return Err(damaged_manifest(index, cause));
    }
    let path = index.parent().join(&listing.path);
    if let Some(file) = path.local()
        && disk::metadata(file)?.is_none()
    {
        return Err(Error::input(
            path,
            format!("is missing, but {index} lists it"),
        ));
    }
    Ok(())
}

impl SharedTable {
    /// Gives the next process its rows.
    fn claim(&mut self, record: &Record, definition: &Arc<Definition>) -> Table {
        let count = record.rows.get(&definition.base).copied().unwrap_or(0);
        let rows = self.claimed..self.claimed.saturating_add(count);
        self.claimed = rows.end;
        Table {
            definition: Arc::clone(definition),
            storage: Storage::Parquet {
                table: Arc::clone(&self.files),
                rows,
            },
        }
    }
}
