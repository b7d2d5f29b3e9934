//! Describes a run, and checks files. A check takes paths, since its inputs may not open as a run.

use std::fmt;
use std::path::Path;

use super::inputs::owned;
use super::options::Options;
use super::run::Run;
use crate::error::Result;
use crate::inspect::check::{self, Problem, Report};
use crate::inspect::info::{self, Info};
use crate::source;
use crate::text::count;

impl Run {
    /// Processes, ranks, hosts, GPUs, versions, time spans and sizes.
    pub fn info(&self) -> Result<Info> {
        self.options.warn_if_distributed("info", self.context());
        self.context().enter(|| info::describe(&self.inner))
    }
}

/// Options for [`check`](crate::check).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CheckOptions {
    is_thorough: bool,
}

impl CheckOptions {
    /// The quick check.
    pub fn new() -> Self {
        Self::default()
    }

    /// Also runs SQLite's own, slower integrity check, which covers indexes and free pages.
    #[must_use]
    pub fn thorough(mut self, thorough: bool) -> Self {
        self.is_thorough = thorough;
        self
    }
}

/// Checks file structure, checksums, foreign keys, and that no event ends before it starts.
///
/// An unusable input is a problem in the report, not an error.
pub fn check(
    paths: impl IntoIterator<Item = impl AsRef<Path>>,
    check: &CheckOptions,
    options: &Options,
) -> Result<Report> {
    let context = options.context();
    context.enter(|| {
        let inputs = source::resolve(&owned(paths), &context);
        check::check(&inputs, check.is_thorough, &context)
    })
}

impl Report {
    /// Whether [`Options::skip_bad`] would leave a run without any of the problems.
    pub fn is_sound_after_skipping(&self) -> bool {
        let is_of_whole_file = |problem: &Problem| problem.table.is_none();
        self.processes > 0 && self.problems.iter().all(is_of_whole_file)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.file.display())?;
        match &self.table {
            Some(table) => write!(
                f,
                "{table}: {} ({})",
                self.problem,
                count(self.count, "row")
            ),
            None => f.write_str(&self.problem),
        }
    }
}
