//! Compares two runs, and gives the verdict that a CI job acts on.

use std::time::Duration;

use super::destination::Destination;
use super::run::Run;
use super::table::Table;
use crate::analysis::diff::{self, Change, Compared, Measure, Request, Verdict, render};
use crate::error::{Error, Result};
use crate::output::Format;

/// Options for [`Run::diff`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DiffOptions {
    request: Request,
}

impl DiffOptions {
    /// Every name, and no limit.
    pub fn new() -> Self {
        Self::default()
    }

    /// Calls a name a regression if it is slower by more than this, and by more than its noise.
    pub fn fail_above(mut self, percent: f64) -> Result<Self> {
        if !percent.is_finite() || percent < 0.0 {
            return Err(Error::usage("give a percentage such as 5%"));
        }
        self.request.limit_percent = Some(percent);
        Ok(self)
    }

    /// What [`fail_above`](Self::fail_above) compares.
    #[must_use]
    pub fn by(mut self, measure: Measure) -> Self {
        self.request.measure = measure;
        self
    }

    /// Leaves out names that take less than this in both runs.
    #[must_use]
    pub fn ignore_below(mut self, time: Duration) -> Self {
        self.request.shortest = Some(i64::try_from(time.as_nanos()).unwrap_or(i64::MAX));
        self
    }

    /// Lists and judges these, in place of kernels and calls. A run without them is an error.
    #[must_use]
    pub fn only(mut self, compared: impl IntoIterator<Item = Compared>) -> Self {
        self.request.only = compared.into_iter().collect();
        self
    }
}

/// What changed between two runs.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Diff {
    /// One row for each kernel and API function, with the greatest change first.
    pub table: Table,
    /// The names beyond [`DiffOptions::fail_above`]. The comparison passes if there are none.
    pub regressions: Vec<Regression>,
    /// Step time, GPU time and exposed communication. Empty unless both runs have kernels.
    pub totals: Vec<Change>,
    /// The names with their noise and verdicts, the gravest first. A renamed kernel is one entry.
    pub changes: Vec<Change>,
    limit_percent: Option<f64>,
}

impl Diff {
    /// The totals and the names that matter most, each under its heading, as `diff` prints them.
    pub fn tables(&self) -> Vec<(String, Table)> {
        let tables = render::tables(&self.totals, &self.changes).into_iter();
        tables
            .map(|(heading, answer)| (heading, Table::of(answer)))
            .collect()
    }

    /// A comment for a pull request: the outcome, the totals, and the names that matter most.
    pub fn to_markdown(&self) -> String {
        render::markdown(&self.totals, &self.changes, self.limit_percent)
    }
}

/// A kernel, API function, operator or total that got slower than was allowed.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Regression {
    /// Empty if none was recorded.
    pub name: String,
    /// By how much. `None` if the earlier run has nothing of its kind to measure against.
    pub percent: Option<f64>,
}

impl Run {
    /// What changed from this run to `later`. The work runs by this run's options.
    ///
    /// It warns where noise could hide a change above the limit.
    pub fn diff(&self, later: &Self, options: &DiffOptions) -> Result<Diff> {
        let request = &options.request;
        let runs = [&self.inner, &later.inner];
        let [before, after] = runs.map(|run| run.partitions.len());
        if before != after && request.measure == Measure::Total {
            self.context().warn(format!(
                "the runs have {before} and {after} processes, so their totals differ anyway; \
                 see --by mean"
            ));
        }
        let found = self.with_setup(|setup| diff::compare(runs, setup, request))?;
        if let Some(limit) = request.limit_percent {
            for warning in render::warnings(&found.totals, &found.changes, limit) {
                self.context().warn(warning);
            }
        }
        let all = found.totals.iter().chain(&found.changes);
        let regressed = all.filter(|change| change.verdict == Verdict::Regressed);
        let regressions = regressed.map(|change| Regression {
            name: change.name().to_owned(),
            percent: change.percent,
        });
        Ok(Diff {
            regressions: regressions.collect(),
            table: Table::of(found.table),
            totals: found.totals,
            changes: found.changes,
            limit_percent: request.limit_percent,
        })
    }

    /// Writes totals and verdicts to a console or as Markdown, and [`Diff::table`] otherwise.
    pub fn write_diff(&self, diff: &Diff, to: &Destination) -> Result<()> {
        match to.format() {
            Format::Markdown => self.write_text(&diff.to_markdown(), to),
            Format::Console if to.is_stdout() => self.write_tables(&diff.tables(), to),
            _ => self.write_table(&diff.table, to),
        }
    }
}
