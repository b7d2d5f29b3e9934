//! Reads the manifest that a merge leaves in two tables of its database.

use crate::error::Result;
use crate::package::manifest::{self, MANIFEST_TABLE, Manifest, PARTITIONS_TABLE};
use crate::source::sqlite_file::SqliteFile;
use crate::sqlite::schema::each_record;

/// `None` for a profiler's own file.
pub fn read(file: &SqliteFile) -> Result<Option<Manifest>> {
    let Some(table) = file.table(MANIFEST_TABLE) else {
        return Ok(None);
    };
    let database = &file.database;
    let mut fields = serde_json::Map::new();
    each_record(database, table.root, |cells| {
        let value = serde_json::from_str(&cells.get(1)?.to_string()).ok()?;
        fields.insert(cells.first()?.to_string(), value);
        Some(())
    })?;
    let version = fields
        .get("format_version")
        .and_then(serde_json::Value::as_u64);
    manifest::check_version(&database.name, version)?;

    let damaged = || database.damaged("its rankfold manifest cannot be read");
    let mut manifest: Manifest = serde_json::from_value(fields.into()).map_err(|_| damaged())?;
    let partitions = file.table(PARTITIONS_TABLE).ok_or_else(damaged)?;
    each_record(database, partitions.root, |cells| {
        let record = serde_json::from_str(cells.last()?.as_str()?).ok()?;
        manifest.partitions.push(record);
        Some(())
    })?;
    Ok(Some(manifest))
}
