//! AMD's rocpd databases, and those that a merge wrote.
//!
//! A process's tables share a suffix, such as `rocpd_region_0a1b`, and a file may hold many such
//! sets. A flat merge instead has one set for all, which only its manifest tells apart.

mod flat;
mod manifest;
mod outline;
mod sets;

use std::collections::{BTreeSet, HashMap};

use super::format::{Candidate, Format};
use super::sqlite_file::SqliteFile;
use super::stored::StoredPartition;
use super::table::{METADATA, WHOLE};
use crate::cells::{ColumnCells, ColumnRequest, Kind};
use crate::error::Result;
use crate::package::manifest::{Layout, Record};
use crate::runtime::Context;
use crate::sqlite::schema::Entry;
use crate::sqlite::scratch;
use crate::text::some_of;

pub struct Rocpd;

impl Format for Rocpd {
    fn name(&self) -> &'static str {
        "rocpd"
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["db"]
    }

    fn recognises(&self, file: &Candidate<'_>) -> Result<bool> {
        let mut tables = file.sqlite()?.tables();
        Ok(tables.any(|table| table.name.starts_with(METADATA)))
    }

    fn open(&self, file: &Candidate<'_>, context: &Context) -> Result<Vec<StoredPartition>> {
        let file = file.sqlite()?;
        let found = partitions(file, context)?;
        if found.iter().all(is_readable) {
            return Ok(found);
        }
        let copy = SqliteFile::read(scratch::normalize(&file.database)?)?;
        partitions(&copy, context)
    }
}

/// Whether the page reader takes all its tables. It declines `WITHOUT ROWID`, for one.
fn is_readable(partition: &StoredPartition) -> bool {
    partition
        .tables
        .iter()
        .all(|table| table.definition.is_plain)
}

pub fn partitions(file: &SqliteFile, context: &Context) -> Result<Vec<StoredPartition>> {
    let manifest = manifest::read(file)?;
    warn_of_what_is_left_behind(file, context);
    let mut partitions = sets::find(file)?;
    let mut records: HashMap<String, Record> = HashMap::new();
    if let Some(manifest) = manifest {
        if manifest.layout == Layout::Flat {
            let tables = partitions.into_iter().flat_map(|set| set.tables);
            return flat::partitions(file, &manifest, tables);
        }
        let by_suffix = |record: Record| (record.suffix.clone(), record);
        records.extend(manifest.partitions.into_iter().map(by_suffix));
    }
    for partition in &mut partitions {
        if is_readable(partition) {
            check_version(file, partition)?;
            partition.guid = guid_of(file, partition)?;
        }
        partition.record = records.remove(&partition.suffix).unwrap_or_else(|| Record {
            original_guid: partition.guid.clone(),
            source: partition.file.display().to_string(),
            ..Record::default()
        });
    }
    Ok(partitions)
}

fn warn_of_what_is_left_behind(file: &SqliteFile, context: &Context) {
    let is_virtual = |entry: &Entry| entry.kind == "table" && entry.root == 0;
    let is_left = |entry: &&Entry| entry.kind == "trigger" || is_virtual(entry);
    let names = some_of(file.entries.iter().filter(is_left).map(|entry| &entry.name));
    if !names.is_empty() {
        context.warn(format!(
            "{}: triggers and virtual tables are neither run nor carried over: {names}",
            file.database.name.display()
        ));
    }
}

fn check_version(file: &SqliteFile, partition: &StoredPartition) -> Result<()> {
    const SUPPORTED: &str = "rankfold reads version 3.x only";
    let Some(version) = partition.tag("schema_version")? else {
        return Err(file.fault("is not a rocpd database: it has no schema_version"));
    };
    if version.split('.').next() != Some("3") {
        return Err(file.fault(format!(
            "has rocpd schema version {version}, and {SUPPORTED}"
        )));
    }
    if partition.table("rocpd_timestamp").is_some() {
        return Err(file.fault(format!(
            "has a rocpd_timestamp table, as schema version 4.x does, and {SUPPORTED}"
        )));
    }
    Ok(())
}

/// Rows are trusted over the metadata, where early rocprofiler-systems left a placeholder.
fn guid_of(file: &SqliteFile, partition: &StoredPartition) -> Result<String> {
    let processes = partition.values("rocpd_info_process", &["guid"])?;
    let guids: BTreeSet<&str> = processes.iter().filter_map(|row| row[0].as_str()).collect();
    if guids.len() > 1 {
        return Err(file.fault(
            "holds several guids in one set of tables, \
             but no rankfold manifest that tells them apart",
        ));
    }
    if let Some(guid) = guids.first() {
        return Ok(guid.to_string());
    }
    let tables = partition.tables.iter();
    for table in tables.filter(|table| table.definition.has("guid")) {
        let columns = vec![ColumnRequest::new("guid", Kind::Text)];
        if let Some(chunk) = table.read(&WHOLE, columns, &[])?.next() {
            return Ok(ColumnCells::new(&chunk?.columns[0]).get(0).to_string());
        }
    }
    let tagged = partition.tag("guid")?.filter(|guid| guid != "{{guid}}");
    Ok(tagged.unwrap_or_else(|| partition.suffix.trim_start_matches('_').replace('_', "-")))
}
