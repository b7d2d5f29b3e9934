//! The partitions that a manifest records, for the layouts in which processes share their tables.

use std::path::Path;
use std::sync::Arc;

use super::stored::StoredPartition;
use super::table::Table;
use crate::error::Result;
use crate::package::index::damaged_manifest;
use crate::package::manifest::{Manifest, Record};
use crate::sqlite::definition::Definition;

/// The definitions of one process's tables.
pub type Shape = Vec<Arc<Definition>>;

pub fn shapes(file: &Path, manifest: &Manifest) -> Result<Vec<Shape>> {
    let shapes = manifest
        .shapes
        .iter()
        .map(|shape| shape.iter().cloned().map(Definition::shared).collect());
    shapes
        .collect::<Result<_, String>>()
        .map_err(|cause| damaged_manifest(file, cause))
}

pub fn partition(record: &Record, file: &Path, tables: Vec<Table>) -> StoredPartition {
    StoredPartition {
        guid: record.guid.clone(),
        suffix: record.suffix.clone(),
        file: file.to_owned(),
        tables,
        record: record.clone(),
        ..StoredPartition::default()
    }
}
