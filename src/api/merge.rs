//! Merges a run: checks it if asked, warns of missing ranks, and picks who writes.

use std::path::{Path, PathBuf};

use super::run::Run;
use crate::error::{Error, Result};
use crate::inspect::check::{Problem, check};
use crate::inspect::info::missing_ranks;
use crate::merge::{self, Format, SqliteLayout};
use crate::package::{self, with_extension};
use crate::store::Location;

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

impl MergeFormat {
    /// `name` in `folder`, with this format's ending. An `s3://` name is not put in the folder.
    pub fn target(self, folder: impl AsRef<Path>, name: impl AsRef<Path>) -> Result<PathBuf> {
        let path = if Location::parse(&name)?.is_remote() {
            name.as_ref().to_owned()
        } else {
            folder.as_ref().join(name)
        };
        Ok(match self {
            Self::Parquet => with_extension(&path, package::EXTENSION),
            _ if package::is_package_name(&path) => path,
            _ => with_extension(&path, "db"),
        })
    }
}

/// Options for [`Run::merge_with`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct MergeOptions {
    format: MergeFormat,
    checks_first: bool,
}

impl MergeOptions {
    /// A merge without a check.
    pub fn new(format: MergeFormat) -> Self {
        Self {
            format,
            ..Self::default()
        }
    }

    /// Runs [`check`](crate::check) first, and merges only if it finds nothing.
    #[must_use]
    pub fn check(mut self, check: bool) -> Self {
        self.checks_first = check;
        self
    }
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
    /// How many it holds.
    pub processes: usize,
}

impl Run {
    /// Writes the run to `target`, which appears only when it is whole and synced.
    ///
    /// For SQLite, a target that ends in `.rpdb` is a package that holds the database.
    pub fn merge(&self, target: impl AsRef<Path>, format: MergeFormat) -> Result<Merged> {
        self.merge_with(target, &MergeOptions::new(format))
    }

    /// As [`Run::merge`], with options.
    pub fn merge_with(&self, target: impl AsRef<Path>, options: &MergeOptions) -> Result<Merged> {
        self.context().enter(|| {
            if options.checks_first {
                self.refuse_problems()?;
            }
            self.warn_of_missing_ranks();
            let outcome = self.in_format(options.format, |format| {
                merge::write(&self.inner, target.as_ref(), format)
            })?;
            Ok(Merged {
                path: outcome.path,
                rows: outcome.rows,
                bytes: outcome.bytes,
                processes: outcome.processes,
            })
        })
    }

    /// The DataFusion physical plan that [`Run::merge`] would run, as text. It says why each table
    /// is copied or encoded. Nothing is written.
    pub fn explain_merge(&self, target: impl AsRef<Path>, format: MergeFormat) -> Result<String> {
        let explain = |format: Format<'_>| merge::explain(&self.inner, target.as_ref(), format);
        self.context().enter(|| self.in_format(format, explain))
    }

    /// Holds the connection to a cluster, if the format uses one, while `work` runs.
    fn in_format<T>(
        &self,
        format: MergeFormat,
        work: impl FnOnce(Format<'_>) -> Result<T>,
    ) -> Result<T> {
        let context = self.context();
        let layout = match format {
            MergeFormat::Sqlite => SqliteLayout::Auto,
            MergeFormat::SqlitePerProcess => SqliteLayout::PerProcess,
            MergeFormat::SqliteFlat => SqliteLayout::Flat,
            MergeFormat::Parquet => {
                #[cfg(feature = "cluster")]
                if let Some(cluster) = &self.options.cluster {
                    return work(Format::Parquet(Some(&cluster.connect()?)));
                }
                return work(Format::Parquet(None));
            }
        };
        self.options
            .warn_if_distributed("a merge to SQLite", context);
        work(Format::Sqlite(layout))
    }

    fn refuse_problems(&self) -> Result<()> {
        let is_merged = |problem: &&Problem| {
            let mut skipped = self.skipped().iter().filter_map(Error::path);
            skipped.all(|file| file != problem.file)
        };
        let report = check(&self.inputs, false, self.context())?;
        let problems = report.problems.iter().filter(is_merged);
        let lines: Vec<String> = problems.map(Problem::to_string).collect();
        if lines.is_empty() {
            return Ok(());
        }
        Err(Error::refused(format!(
            "the check failed, so nothing was merged:\n{}",
            lines.join("\n")
        )))
    }

    fn warn_of_missing_ranks(&self) {
        if let (Some(size), missing) = missing_ranks(&self.inner)
            && !missing.is_empty()
            && self.options.run.ranks.is_none()
        {
            self.context().warn(format!(
                "the job had {size} ranks, and these are missing from the inputs: {missing}"
            ));
        }
    }
}
