//! Writes a run as one SQLite database or as a package, by running a DataFusion physical plan.
//!
//! A plan scans each table (`scan.rs`), applies the window (`window.rs`), and ends in a sink.
//! `sqlite/` and `parquet/` each have a planner and a sink, and see to it that the output takes
//! its name only when it is whole. This file only picks between them.

mod outcome;
mod parquet;
mod records;
mod rows;
mod scan;
mod sqlite;
mod window;

use std::path::{Path, PathBuf};

use datafusion::physical_plan::displayable;

use crate::error::{Error, Result};
use crate::exec::Remote;
use crate::partition::warn_of_secrets;
use crate::run::Run;
use crate::store::Location;

pub use outcome::Outcome;
#[cfg(feature = "lake")]
pub use parquet::write_aside as write_package_aside;
pub use sqlite::SqliteLayout;
#[cfg(feature = "cluster")]
pub use {parquet::ParquetSink, scan::Part, scan::TableScan, window::WindowFilter};

#[derive(Clone, Copy)]
pub enum Format<'r> {
    /// The target is a database, or a package to hold one if it ends in `.rpdb`.
    Sqlite(SqliteLayout),
    /// With the cluster that runs the plan, if any does.
    Parquet(Option<&'r dyn Remote>),
}

pub fn write(run: &Run, target: &Path, format: Format<'_>) -> Result<Outcome> {
    check_target(target, format)?;
    prepare(run)?;
    match format {
        Format::Sqlite(layout) => sqlite::write(run, target, layout),
        Format::Parquet(remote) => parquet::write(run, target, remote),
    }
}

/// The plan that [`write`] would run, one operator on each line. Writes nothing.
pub fn explain(run: &Run, target: &Path, format: Format<'_>) -> Result<String> {
    check_target(target, format)?;
    let plan = match format {
        Format::Sqlite(layout) => sqlite::plan(run, target, target, layout)?,
        Format::Parquet(remote) => parquet::plan_for(run, target, remote)?,
    };
    Ok(displayable(&*plan).indent(true).to_string())
}

/// Merges the run into at most `limit` databases in a new, timestamped package.
pub fn automerge(run: &Run, limit: usize) -> Result<PathBuf> {
    prepare(run)?;
    sqlite::automerge(run, limit)
}

fn check_target(target: &Path, format: Format<'_>) -> Result<()> {
    if matches!(format, Format::Sqlite(_)) && Location::parse(target)?.is_remote() {
        return Err(Error::usage(
            "only --format parquet can be written to s3://",
        ));
    }
    Ok(())
}

/// What every merge does before it writes.
fn prepare(run: &Run) -> Result<()> {
    warn_of_secrets(
        run.partitions.iter().map(|partition| &**partition),
        &run.context,
    );
    run.verify_checksums()
}
