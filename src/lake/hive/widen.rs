//! Gives an earlier run's files the columns that a later run has brought, as NULL.
//!
//! Plain Parquet has no schema but that of each file. polars refuses a table whose files differ,
//! and other readers take the columns of one file. A file is replaced under its own name and in one
//! step, so each reader finds its rows exactly once.

use std::fs;
use std::path::Path;

use crate::cells::ColumnRequest;
use crate::error::{Error, ErrorContext, Result};
use crate::lake::root::Root;
use crate::parquet::{self, Encoding, FileWriter, Listing};
use crate::store::Location;

/// Whether a file with the columns `own` differs from its table, and loses nothing by taking the
/// table's.
pub fn is_narrower(own: &[ColumnRequest], table: &[ColumnRequest]) -> bool {
    let is_kept = |column: &ColumnRequest| {
        let mut wide = table.iter();
        wide.any(|wide| wide.name.eq_ignore_ascii_case(&column.name) && wide.kind == column.kind)
    };
    let names = own.iter().map(|column| &column.name);
    own.iter().all(is_kept) && !names.eq(table.iter().map(|column| &column.name))
}

pub fn widen(root: &Root, path: &Path, columns: &[ColumnRequest], workspace: &Path) -> Result<()> {
    let name = root.join(path);
    // A copy, since another export may be widening the same file.
    let Some(bytes) = root.read(path)? else {
        return Ok(());
    };
    let folder = tempfile::tempdir_in(workspace).writing(&name)?;
    let copy = folder.path().join("narrow");
    let size = bytes.len() as u64;
    fs::write(&copy, bytes).writing(&name)?;
    let footer = parquet::footer(&Location::on_disk(&copy), size)?;
    let own = parquet::columns(&footer);
    let metadata = footer.file_metadata();
    if own.len() != metadata.schema_descr().num_columns() || !is_narrower(&own, columns) {
        return Ok(());
    }

    let listing = Listing::unverified("narrow".into(), metadata.num_rows() as u64, size);
    let narrow = parquet::Table::new(&Location::on_disk(folder.path()), &[listing]);
    let encoding = Encoding::new(columns)?;
    let mut wide = FileWriter::create(folder.path(), Path::new("wide"), name.as_ref(), &encoding)?;
    for group in narrow.split(&(0..narrow.rows()))? {
        wide.append(encoding.encode(narrow.read(&group, columns.to_vec(), &[])?)?)?;
    }
    let wide = wide.finish()?;
    if wide.rows != narrow.rows() {
        return Err(Error::internal(format!("{name} would have lost rows")));
    }
    root.place(&folder.path().join(wide.path), path)
}
