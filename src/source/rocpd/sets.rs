//! Sorts a file's tables into one set for each process.
//!
//! Each `rocpd_metadata…` table gives a suffix. Any other table belongs to the longest suffix that
//! its name ends with, or else to the first. Definitions become templates without the suffix, so
//! that thousands of processes share a few.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::outline::Outline;
use crate::error::Result;
use crate::package::manifest::{MANIFEST_TABLE, PARTITIONS_TABLE};
use crate::source::sqlite_file::SqliteFile;
use crate::source::stored::StoredPartition;
use crate::source::table::{METADATA, Storage, Table};
use crate::sqlite::definition::{Definition, Template, to_template};

/// Where a table belongs.
struct Place<'f> {
    base: &'f str,
    set: usize,
}

/// Partitions with their tables and suffixes, but without guids or records.
pub fn find(file: &SqliteFile) -> Result<Vec<StoredPartition>> {
    let names = file.tables().map(|table| &table.name);
    let suffixes: Vec<&str> = names
        .filter_map(|name| name.strip_prefix(METADATA))
        .collect();
    if suffixes.is_empty() {
        return Err(file.fault("is not a rocpd database: it has no rocpd_metadata table"));
    }
    let places = places(file, &suffixes);
    let mut indexes = index_statements(file);
    let empty_set = |suffix: &&str| StoredPartition {
        suffix: suffix.to_string(),
        file: file.database.name.clone(),
        ..StoredPartition::default()
    };
    let mut sets: Vec<StoredPartition> = suffixes.iter().map(empty_set).collect();
    let outline = Outline::of(file, &suffixes);
    let mut known = outline.iter().flat_map(Outline::known_definitions);
    for entry in file.tables() {
        let name = entry.name.as_str();
        if [MANIFEST_TABLE, PARTITIONS_TABLE].contains(&name) {
            continue;
        }
        let Place { base, set } = places[&name.to_ascii_lowercase()];
        let base_of = |name: &str| {
            let place = places.get(&name.to_ascii_lowercase())?;
            (place.set == set).then(|| place.base.to_owned())
        };
        let template = |sql: &str| to_template(sql, suffixes[set], &base_of);
        let indexes = indexes.remove(name).unwrap_or_default();
        let parse = || {
            Definition::shared(Template {
                table: template(entry.sql.as_deref().unwrap_or("")),
                indexes: indexes.into_iter().map(template).collect(),
            })
        };
        let definition = known.next().map_or_else(parse, Ok);
        let definition = definition.map_err(|cause| file.database.damaged(cause))?;
        if !definition.base.eq_ignore_ascii_case(base) {
            let cause = format!("table {name} is defined under another name");
            return Err(file.database.damaged(cause));
        }
        if sets[set].table(base).is_some() {
            return Err(file.fault(format!("has table {base} both with and without a suffix")));
        }
        let storage = Storage::Pages {
            database: Arc::clone(&file.database),
            root: entry.root,
        };
        sets[set].tables.push(Table {
            definition,
            storage,
        });
    }
    if let Some(outline) = outline {
        let tables = sets[0].tables.iter();
        outline.remember(tables.map(|table| Arc::clone(&table.definition)).collect());
    }
    Ok(sets)
}

/// By the tables' names in lower case. Suffixes have few lengths, so this is linear in the tables.
fn places<'f>(file: &'f SqliteFile, suffixes: &[&str]) -> HashMap<String, Place<'f>> {
    let sets: HashMap<&str, usize> = suffixes.iter().copied().zip(0..).collect();
    let lengths: BTreeSet<usize> = suffixes.iter().map(|suffix| suffix.len()).collect();
    let place_of = |name: &'f str| {
        let suffixed = lengths.iter().rev().find_map(|length| {
            let (base, suffix) = name.split_at_checked(name.len().checked_sub(*length)?)?;
            Some(Place {
                base,
                set: *sets.get(suffix)?,
            })
        });
        suffixed.unwrap_or(Place { base: name, set: 0 })
    };
    file.tables()
        .map(|table| (table.name.to_ascii_lowercase(), place_of(&table.name)))
        .collect()
}

/// By the names of their tables.
fn index_statements(file: &SqliteFile) -> HashMap<&str, Vec<&str>> {
    let mut statements: HashMap<&str, Vec<&str>> = HashMap::new();
    for index in file.entries.iter().filter(|entry| entry.kind == "index") {
        statements
            .entry(&index.table)
            .or_default()
            .extend(index.sql.as_deref());
    }
    statements
}
