//! The library's public face. No type of a dependency appears here, so that those can be upgraded.

mod options;
mod table;

use std::fmt;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::merge::{self, SqliteLayout};
use crate::query::Setup;
use crate::runtime::{Context, Resources};
use crate::source::{self, Resolved};

pub use options::{Options, Window};
pub use table::{Table, Value};

/// The databases and packages that some paths stand for.
pub struct Inputs {
    resolved: Resolved,
    warnings: Vec<String>,
}

impl Inputs {
    /// Expands files, wildcards, folders, `.rpdb` packages and YAML indexes, as the command line does.
    ///
    /// Fails if nothing is found. Where only some paths are at fault, [`Run::open`] reports or skips them.
    pub fn resolve(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self> {
        let paths: Vec<PathBuf> = paths
            .into_iter()
            .map(|path| path.as_ref().to_owned())
            .collect();
        let context = Context::new(&Resources::default());
        let resolved = source::resolve(&paths, &context);
        if resolved.inputs.is_empty() {
            return Err(resolved
                .faults
                .into_iter()
                .next()
                .unwrap_or_else(|| Error::usage("no inputs were given")));
        }
        Ok(Self {
            resolved,
            warnings: context.warnings(),
        })
    }

    /// Each database, and the index of each Parquet package.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.resolved.inputs.iter().map(source::Input::path)
    }
}

impl fmt::Debug for Inputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.files()).finish()
    }
}

/// One traced process.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Process {
    /// Distinct for each process of a run. Ids are unique only within it.
    pub guid: String,
    /// From the recorded environment, or else from a stable order.
    pub rank: i64,
    /// Empty if none was recorded.
    pub hostname: String,
    /// The operating system's id.
    pub pid: Option<i64>,
}

/// What a merge writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum MergeFormat {
    /// One database: per-process up to 500 processes, flat beyond.
    #[default]
    Sqlite,
    /// One database with a set of tables for each process, as AMD's tools expect.
    SqlitePerProcess,
    /// One database with one indexed table for each base name.
    SqliteFlat,
    /// A folder of Parquet files with an `index.yaml`.
    Parquet,
}

/// What a merge wrote.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Merged {
    /// The database or the package.
    pub path: PathBuf,
    /// Over all tables.
    pub rows: u64,
    /// Over all data files.
    pub bytes: u64,
}

/// Any number of processes as one set of tables. Rows stay in the inputs until they are needed.
pub struct Run(crate::run::Run);

impl Run {
    /// Reads the inputs' schemas, and works out ranks, clocks and the window. Inputs are never written to.
    pub fn open(inputs: &Inputs, options: &Options) -> Result<Self> {
        let context = Context::new(&Resources {
            threads: options.threads,
            memory_limit: options.memory_limit,
            ..Resources::default()
        });
        inputs
            .warnings
            .iter()
            .for_each(|warning| context.warn(warning));
        context
            .enter(|| crate::run::Run::open(&inputs.resolved, &options.run, &context))
            .map(Self)
    }

    /// In rank order.
    pub fn processes(&self) -> Vec<Process> {
        let process = |partition: &crate::partition::Partition| Process {
            guid: partition.guid().to_owned(),
            rank: partition.rank(),
            hostname: partition.record.hostname.clone(),
            pid: partition.record.pid,
        };
        self.0
            .partitions
            .iter()
            .map(|partition| process(partition))
            .collect()
    }

    /// Why each input that [`Options::skip_bad`] left out was unusable.
    pub fn skipped(&self) -> &[Error] {
        &self.0.skipped
    }

    /// What the command line would have warned of so far. The library prints nothing.
    pub fn warnings(&self) -> Vec<String> {
        self.0.context.warnings()
    }

    /// Writes the run to `target`, which appears only when it is whole and synced.
    ///
    /// For SQLite, a target that ends in `.rpdb` is a package that holds the database.
    pub fn merge(&self, target: impl AsRef<Path>, format: MergeFormat) -> Result<Merged> {
        let (run, target) = (&self.0, target.as_ref());
        let merge::Outcome {
            path, rows, bytes, ..
        } = match format {
            MergeFormat::Sqlite => merge::to_sqlite(run, target, SqliteLayout::Auto),
            MergeFormat::SqlitePerProcess => {
                merge::to_sqlite(run, target, SqliteLayout::PerProcess)
            }
            MergeFormat::SqliteFlat => merge::to_sqlite(run, target, SqliteLayout::Flat),
            MergeFormat::Parquet => merge::parquet::write(run, target, &run.context),
        }?;
        Ok(Merged { path, rows, bytes })
    }

    /// Runs statements in SQLite's dialect, and returns all rows of the last one.
    pub fn query(&self, sql: &str) -> Result<Table> {
        let mut table = table::Collector::default();
        Setup::default()
            .session(&self.0)?
            .execute(sql, &mut table)?;
        Ok(table.0)
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run")
            .field("processes", &self.0.partitions.len())
            .finish_non_exhaustive()
    }
}
