//! Writes a run as a SQLite database, alone or in a package.
//!
//! We write the pages ourselves, from many threads, since SQLite inserts with one and row by row.
//! `per_process.rs` or `flat.rs` plans the trees, `pages.rs` fills them, and `sink.rs` joins them.

mod catalog;
mod flat;
mod pages;
mod per_process;
mod sink;

use std::fs;
use std::path::{Path, PathBuf};

use super::outcome::Outcome;
use crate::error::{ErrorContext, Result};
use crate::exec::operator::{self, Plan};
use crate::exec::reports;
use crate::package::manifest::{DatabaseListing, Layout, Manifest};
use crate::package::{self, index, overwrite};
use crate::run::Run;
use crate::store::staged::Staged;
use crate::store::{Location, disk};
use crate::text::some_of;
use sink::SqliteSink;

/// Beyond this, SQLite takes many seconds just to open a per-process file.
const MAX_AUTOMATIC_PER_PROCESS: usize = 500;

/// How a SQLite database holds the processes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SqliteLayout {
    /// Per-process up to 500 processes, flat beyond
    #[default]
    Auto,
    /// One set of tables for each process, as AMD's tools expect
    PerProcess,
    /// One indexed table for each base name
    Flat,
}

pub fn write(run: &Run, target: &Path, layout: SqliteLayout) -> Result<Outcome> {
    if package::is_package_name(target) {
        let database = target.with_extension("db");
        let name = database.file_name().unwrap_or_default().to_string_lossy();
        return write_package(run, target, &[(name.into_owned(), run.clone())], layout);
    }
    overwrite::check_file(target, &run.files)?;
    let staged = Staged::new(target)?;
    let rows = write_database(run, &staged.path(), target, layout)?;
    let bytes = disk::size(&staged.path())?;
    staged.commit_database()?;
    Ok(Outcome {
        path: target.to_owned(),
        processes: run.partitions.len(),
        rows,
        bytes,
    })
}

pub fn automerge(run: &Run, limit: usize) -> Result<PathBuf> {
    let groups = run.partitions.chunks(run.partitions.len().div_ceil(limit));
    let mut databases = Vec::new();
    for (number, group) in groups.enumerate() {
        let name = format!("merged_db_{number}_{}.db", uuid::Uuid::new_v4());
        databases.push((name, run.subset(group)));
    }
    let target = package::timestamped_name();
    write_package(run, &target, &databases, SqliteLayout::Auto)?;
    Ok(target)
}

/// `databases` has each file's name, with the part of the run that goes into it.
fn write_package(
    run: &Run,
    target: &Path,
    databases: &[(String, Run)],
    layout: SqliteLayout,
) -> Result<Outcome> {
    overwrite::check_package(target, &run.files)?;
    let staged = Staged::new(target)?;
    let folder = staged.path();
    fs::create_dir(&folder).writing(target)?;
    let mut manifest = Manifest::new(Layout::Merged);
    let mut rows = 0;
    for (name, part) in databases {
        let path = folder.join(name);
        rows += write_database(part, &path, target, layout)?;
        manifest.databases.push(DatabaseListing {
            path: name.clone(),
            bytes: disk::size(&path)?,
            sha256: Some(Location::on_disk(&path).sha256()?),
        });
    }
    fs::write(folder.join(index::FILE_NAME), index::render(&manifest)?).writing(target)?;
    overwrite::commit_package(staged, target, &run.files)?;
    let bytes = manifest.databases.iter().map(|listing| listing.bytes).sum();
    Ok(Outcome {
        path: target.to_owned(),
        processes: run.partitions.len(),
        rows,
        bytes,
    })
}

/// Returns the number of rows.
fn write_database(run: &Run, path: &Path, name: &Path, layout: SqliteLayout) -> Result<u64> {
    if run.versions().len() > 1 {
        run.context.warn(format!(
            "the inputs mix schema versions ({}); \
             AMD's rocpd refuses a mixed file, but rankfold and sqlite3 read it",
            some_of(run.versions())
        ));
    }
    let rows: Vec<u64> =
        reports::collect(&plan(run, path, name, layout)?, None, &run.context, || ())?;
    Ok(rows.iter().sum())
}

/// The plan creates `path`. `name` is what errors call that file.
pub fn plan(run: &Run, path: &Path, name: &Path, layout: SqliteLayout) -> Result<Plan> {
    let processes = run.partitions.len();
    let (blueprint, inputs) = match layout {
        SqliteLayout::Auto if processes > MAX_AUTOMATIC_PER_PROCESS => {
            run.context.note(format!(
                "using the flat layout: \
                 {processes} processes are more than {MAX_AUTOMATIC_PER_PROCESS} (see --layout)"
            ));
            flat::plan(run)?
        }
        SqliteLayout::Flat => flat::plan(run)?,
        SqliteLayout::Auto | SqliteLayout::PerProcess => per_process::plan(run)?,
    };
    let sink = SqliteSink {
        run: run.clone(),
        blueprint,
        path: path.to_owned(),
        name: name.to_owned(),
    };
    Ok(operator::plan(sink, inputs))
}
