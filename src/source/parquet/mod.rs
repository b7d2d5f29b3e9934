//! The partitions of a Parquet package, as its manifest lays them out.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use super::{Storage, StoredPartition, Table};
use crate::error::{Error, Result};
use crate::package::manifest::{Manifest, Record};
use crate::parquet;
use crate::sqlite::definition::Definition;
use crate::store::Location;

pub fn shapes(file: &Path, manifest: &Manifest) -> Result<Vec<Vec<Arc<Definition>>>> {
    let shapes = manifest
        .shapes
        .iter()
        .map(|shape| shape.iter().cloned().map(Definition::shared).collect());
    shapes
        .collect::<Result<_, String>>()
        .map_err(|cause| Error::input(file, format!("has a damaged manifest: {cause}")))
}

pub fn recorded(record: &Record, file: &Path, tables: Vec<Table>) -> StoredPartition {
    StoredPartition {
        guid: record.guid.clone(),
        suffix: record.suffix.clone(),
        file: file.to_owned(),
        tables,
        record: record.clone(),
    }
}

pub fn partitions(index: &Location, manifest: &Manifest) -> Result<Vec<StoredPartition>> {
    let damaged = |cause: String| Error::input(index, format!("has a damaged manifest: {cause}"));
    let folder = index.parent();
    let shapes = shapes(index.as_ref(), manifest)?;
    // Each table, with the rows that earlier processes have claimed.
    let mut tables: HashMap<String, (Arc<parquet::Table>, u64)> = HashMap::new();
    for table in &manifest.tables {
        for listing in table.files.iter().flat_map(parquet::Listing::files) {
            let path = folder.join(&listing.path);
            if listing.rows > 1 << 48
                || !listing
                    .path
                    .components()
                    .all(|part| matches!(part, std::path::Component::Normal(_)))
            {
                return Err(damaged(format!(
                    "the entry for {} is not valid",
                    listing.path.display()
                )));
            }
            if path.local().is_some_and(|path| !path.exists()) {
                return Err(Error::input(
                    path,
                    format!("is missing, but {index} lists it"),
                ));
            }
        }
        tables.insert(
            table.name.to_ascii_lowercase(),
            (Arc::new(parquet::Table::new(&folder, &table.files)), 0),
        );
    }
    let mut partitions = Vec::new();
    for record in &manifest.partitions {
        let shape = record
            .shape
            .and_then(|shape| shapes.get(shape))
            .ok_or_else(|| damaged(format!("process {} has no shape", record.guid)))?;
        let table = |definition: &Arc<Definition>| {
            let base = &definition.base;
            let (table, claimed) = tables
                .get_mut(&base.to_ascii_lowercase())
                .ok_or_else(|| damaged(format!("table {base} is not listed")))?;
            let rows =
                *claimed..claimed.saturating_add(record.rows.get(base).copied().unwrap_or(0));
            *claimed = rows.end;
            Ok(Table {
                definition: Arc::clone(definition),
                storage: Storage::Parquet {
                    table: Arc::clone(table),
                    rows,
                },
            })
        };
        partitions.push(recorded(
            record,
            index.as_ref(),
            shape.iter().map(table).collect::<Result<_>>()?,
        ));
    }
    match tables
        .iter()
        .find(|(_, (table, claimed))| table.rows() != *claimed)
    {
        Some((name, (table, claimed))) => Err(damaged(format!(
            "its processes have {claimed} rows of {name}, but its files have {}",
            table.rows()
        ))),
        None => Ok(partitions),
    }
}
