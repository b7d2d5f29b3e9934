//! Checks that the parts of an index agree with one another.
//!
//! An index is text, which a hand or a tool may cut. With a line less it still parses, and a rank
//! or a column would then be missing from every answer. Most facts stand in it twice, so the two
//! are compared. Which process has which columns stands only once, so a digest covers that.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use xxhash_rust::xxh3::Xxh3;

use super::manifest::{Layout, Manifest, TableListing};
use crate::sqlite::definition::Definition;
use crate::text::some_of;

/// `files` is AMD's list. The error says what does not match.
pub fn check(files: &[String], manifest: &Manifest) -> Result<(), String> {
    check_databases(files, manifest)?;
    if manifest.layout == Layout::Parquet {
        manifest.tables.iter().try_for_each(check_rows)?;
        check_columns(manifest)?;
    }
    Ok(())
}

/// Of the table definitions, their use by processes, and the side files of a Parquet package.
pub fn schema_digest(manifest: &Manifest) -> Option<String> {
    if manifest.layout != Layout::Parquet {
        return None;
    }
    let mut hasher = Xxh3::new();
    let mut add = |text: &str| {
        hasher.update(text.as_bytes());
        hasher.update(&[0]);
    };
    for template in manifest.shapes.iter().flatten() {
        add(&template.table);
        for index in &template.indexes {
            add(index);
        }
    }
    for record in &manifest.partitions {
        add(&record
            .shape
            .map(|shape| shape.to_string())
            .unwrap_or_default());
    }
    for file in manifest.tables.iter().flat_map(|table| &table.files) {
        add(if file.exact_cells.is_some() {
            "side file"
        } else {
            ""
        });
    }
    Some(format!("{:016x}", hasher.digest()))
}

fn check_databases(files: &[String], manifest: &Manifest) -> Result<(), String> {
    let listed: BTreeSet<&String> = files.iter().collect();
    let recorded: BTreeSet<&String> = manifest.databases.iter().map(|file| &file.path).collect();
    let mismatch = if !recorded.is_subset(&listed) {
        let names = some_of(recorded.difference(&listed));
        format!("`databases` has {names}, which `files` lacks")
    } else if !listed.is_subset(&recorded) {
        let names = some_of(listed.difference(&recorded));
        format!("`files` has {names}, which `databases` lacks")
    } else {
        return Ok(());
    };
    Err(format!(
        "{mismatch}; to change the list, run `rankfold package` on the databases"
    ))
}

fn check_rows(table: &TableListing) -> Result<(), String> {
    let in_files: u128 = table.files.iter().map(|file| u128::from(file.rows)).sum();
    if in_files == u128::from(table.rows) {
        return Ok(());
    }
    Err(format!(
        "table {} has {} rows, but its files have {in_files}",
        table.name, table.rows
    ))
}

/// A table's columns are just those that its processes define.
fn check_columns(manifest: &Manifest) -> Result<(), String> {
    let mut definitions: HashMap<String, Vec<Arc<Definition>>> = HashMap::new();
    Definition::prepare(manifest.shapes.iter().flatten());
    for template in manifest.shapes.iter().flatten() {
        let definition = Definition::shared(template.clone())?;
        definitions
            .entry(definition.base.to_ascii_lowercase())
            .or_default()
            .push(definition);
    }
    for table in &manifest.tables {
        let name = &table.name;
        let definitions = definitions
            .remove(&name.to_ascii_lowercase())
            .unwrap_or_default();
        for listed in table.columns.iter().map(|column| &column.name) {
            if !definitions.iter().any(|definition| definition.has(listed)) {
                return Err(format!(
                    "table {name} has the column {listed}, which no shape defines"
                ));
            }
        }
        for defined in definitions
            .iter()
            .flat_map(|definition| &definition.columns)
        {
            let defined = &defined.name;
            if !table
                .columns
                .iter()
                .any(|listed| listed.name.eq_ignore_ascii_case(defined))
            {
                return Err(format!(
                    "a shape defines the column {defined}, which table {name} lacks"
                ));
            }
        }
    }
    Ok(())
}
