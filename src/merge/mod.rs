//! Writes a run as one SQLite database or as a package.

mod catalog;
mod flat;
pub mod parquet;
mod per_process;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::error::{Error, ErrorContext, Result};
use crate::package::manifest::{DatabaseListing, Layout, Manifest, Record};
use crate::package::{self, index, overwrite};
use crate::partition::warn_of_secrets;
use crate::run::Run;
use crate::runtime::parallel;
use crate::store::staged::Staged;
use crate::store::{Location, disk};
use crate::text::some_of;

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

#[derive(Clone, Debug)]
pub struct Outcome {
    pub path: PathBuf,
    pub processes: usize,
    pub rows: u64,
    pub bytes: u64,
}

/// `target` is a database, or a package to hold one if it ends in `.rpdb`.
pub fn to_sqlite(run: &Run, target: &Path, layout: SqliteLayout) -> Result<Outcome> {
    if Location::parse(target)?.is_remote() {
        return Err(Error::usage(
            "only --format parquet can be written to s3://",
        ));
    }
    prepare(run)?;
    if package::is_package_name(target) {
        let name = target
            .with_extension("db")
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        return package_of_databases(run, target, &[(name, run.clone())], layout);
    }
    overwrite::check_file(target, &run.files)?;
    let staged = Staged::new(target)?;
    let rows = write_database(run, &staged.path(), target, layout)?;
    staged.commit_database()?;
    Ok(Outcome {
        path: target.to_owned(),
        processes: run.partitions.len(),
        rows,
        bytes: disk::size(target)?,
    })
}

/// Merges the run into at most `limit` databases in a new, timestamped package.
pub fn automerge(run: &Run, limit: usize) -> Result<PathBuf> {
    prepare(run)?;
    let groups = run
        .partitions
        .chunks(run.partitions.len().div_ceil(limit))
        .enumerate();
    let databases: Vec<(String, Run)> = groups
        .map(|(number, group)| {
            (
                format!("merged_db_{number}_{}.db", uuid::Uuid::new_v4()),
                run.subset(group),
            )
        })
        .collect();
    Ok(package_of_databases(
        run,
        &package::timestamped_name(),
        &databases,
        SqliteLayout::Auto,
    )?
    .path)
}

fn package_of_databases(
    run: &Run,
    target: &Path,
    databases: &[(String, Run)],
    layout: SqliteLayout,
) -> Result<Outcome> {
    overwrite::check_package(target, &run.files)?;
    let staged = Staged::new(target)?;
    fs::create_dir(staged.path()).writing(target)?;
    let (mut manifest, mut rows) = (Manifest::new(Layout::Merged), 0);
    for (name, part) in databases {
        let path = staged.path().join(name);
        rows += write_database(part, &path, target, layout)?;
        manifest.databases.push(DatabaseListing {
            path: name.clone(),
            bytes: disk::size(&path)?,
            sha256: Some(Location::on_disk(&path).sha256()?),
        });
    }
    fs::write(
        staged.path().join(index::FILE_NAME),
        index::render(&manifest)?,
    )
    .writing(target)?;
    overwrite::commit_package(staged, target, &run.files)?;
    let bytes = manifest
        .databases
        .iter()
        .map(|database| database.bytes)
        .sum();
    Ok(Outcome {
        path: target.to_owned(),
        processes: run.partitions.len(),
        rows,
        bytes,
    })
}

/// Returns the number of rows. `name` is what errors call the file.
fn write_database(run: &Run, path: &Path, name: &Path, layout: SqliteLayout) -> Result<u64> {
    let processes = run.partitions.len();
    let is_many = processes > MAX_AUTOMATIC_PER_PROCESS;
    if run.versions().len() > 1 {
        let versions = some_of(run.versions());
        run.context.warn(format!("the inputs mix schema versions ({versions}); AMD's rocpd refuses a mixed file, but rankfold and sqlite3 read it"));
    }
    if layout == SqliteLayout::Auto && is_many {
        run.context.note(format!(
            "using the flat layout: {processes} processes are more than {MAX_AUTOMATIC_PER_PROCESS} (see --layout)"
        ));
    }
    let file = File::create_new(path).writing(name)?;
    match layout {
        SqliteLayout::Flat => flat::write(run, file, name),
        SqliteLayout::Auto if is_many => flat::write(run, file, name),
        SqliteLayout::Auto | SqliteLayout::PerProcess => per_process::write(run, file, path, name),
    }
}

/// What every merge does before it writes.
fn prepare(run: &Run) -> Result<()> {
    warn_of_secrets(
        run.partitions.iter().map(|partition| &**partition),
        &run.context,
    );
    run.verify_checksums()
}

/// The manifest's entry for each partition.
fn records(run: &Run) -> Result<Vec<Record>> {
    parallel::map(run.context.threads, &run.partitions, |partition| {
        let origin = if partition.is_altered() {
            Some(partition.origin()?)
        } else {
            partition.record.origin.clone()
        };
        Ok(Record {
            origin,
            time_range: None,
            ..partition.record.clone()
        })
    })
}

/// Keeps each partition's table definitions, for the layouts that do not.
fn add_shapes(manifest: &mut Manifest, run: &Run) {
    for (position, partition) in run.partitions.iter().enumerate() {
        let shape = manifest.intern_shape(
            partition
                .tables()
                .iter()
                .map(|table| &table.definition.template)
                .collect(),
        );
        manifest.partitions[position].shape = Some(shape);
    }
}
