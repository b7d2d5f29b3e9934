//! Gives an earlier run's files the columns that a later run has brought, as NULL.
//!
//! Plain Parquet has no schema but that of each file. polars refuses a table whose files differ,
//! and other readers take the columns of one file. A file is replaced under its own name and in one
//! step, so each reader finds its rows exactly once.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::claims::Claims;
use super::names::StoredFile;
use super::tables::Hive;
use crate::cells::ColumnRequest;
use crate::error::{Error, ErrorContext, Result};
use crate::lake::ledger::RUNS;
use crate::lake::root::Root;
use crate::lake::ticket::{Ticket, Work};
use crate::parquet::{self, Encoding, FileWriter, Listing};
use crate::store::Location;

pub fn all_runs(hive: &Hive<'_>, subjects: &[String], workspace: &Path) -> Result<()> {
    let rows = hive.counting_rows(None)?;
    let mut narrow: BTreeMap<String, Vec<_>> = BTreeMap::new();
    for table in subjects.iter().map(String::as_str).chain([RUNS]) {
        let mut files = match table {
            RUNS => rows.clone(),
            _ => hive.files_under(&rows, table, None)?,
        };
        let columns = hive.table_state(table, files.clone())?.columns;
        files.retain(StoredFile::is_ours);
        for (file, footer) in hive.footers.of_each(hive.root, files)? {
            if is_narrower(&footer.columns, &columns) {
                let of_run = narrow.entry(file.run.clone()).or_default();
                of_run.push((file, columns.clone()));
            }
        }
    }
    let mut runs = narrow.into_iter();
    runs.try_for_each(|(run, files)| widen_run(hive, run, &files, workspace))
}

/// Each file comes with the columns of its table.
fn widen_run(
    hive: &Hive<'_>,
    run: String,
    files: &[(StoredFile, Vec<ColumnRequest>)],
    workspace: &Path,
) -> Result<()> {
    let claims = Claims::on(hive.root, &run);
    let work = Work {
        run,
        ..Work::default()
    };
    let _ticket = Ticket::take(hive.root, &work)?;
    for (file, columns) in files {
        // The run is being replaced or removed, and its files must not come back.
        if claims.latest()?.0 > file.claim {
            return Ok(());
        }
        widen(hive.root, &file.path, columns, workspace)?;
        let rows = hive.files(RUNS, Some(&work.run))?;
        if rows.iter().any(|row| row.claim > file.claim) {
            return hive.root.delete_with_folders(&file.path);
        }
    }
    Ok(())
}

/// Whether a file with the columns `own` differs from its table, and loses nothing by taking the
/// table's.
fn is_narrower(own: &[ColumnRequest], table: &[ColumnRequest]) -> bool {
    let is_kept = |column: &ColumnRequest| {
        let mut wide = table.iter();
        wide.any(|wide| wide.name.eq_ignore_ascii_case(&column.name) && wide.kind == column.kind)
    };
    let names = own.iter().map(|column| &column.name);
    own.iter().all(is_kept) && !names.eq(table.iter().map(|column| &column.name))
}

fn widen(root: &Root, path: &Path, columns: &[ColumnRequest], workspace: &Path) -> Result<()> {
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
