//! Compares two runs, and gives the verdict that a CI job acts on.

use std::time::Duration;

use super::run::Run;
use super::table::Table;
use crate::analysis::diff::{self, Change, Measure};
use crate::error::{Error, Result};

/// Options for [`Run::diff`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DiffOptions {
    limit_percent: Option<f64>,
    measure: Measure,
    shortest: Option<Duration>,
}

impl DiffOptions {
    /// Every name, and no limit.
    pub fn new() -> Self {
        Self::default()
    }

    /// Calls a name a regression if it is slower by more than this.
    pub fn fail_above(mut self, percent: f64) -> Result<Self> {
        if !percent.is_finite() || percent < 0.0 {
            return Err(Error::usage("give a percentage such as 5%"));
        }
        self.limit_percent = Some(percent);
        Ok(self)
    }

    /// What [`fail_above`](Self::fail_above) compares.
    #[must_use]
    pub fn by(mut self, measure: Measure) -> Self {
        self.measure = measure;
        self
    }

    /// Leaves out names that take less than this in both runs.
    #[must_use]
    pub fn ignore_below(mut self, time: Duration) -> Self {
        self.shortest = Some(time);
        self
    }

    fn regression(&self, change: &Change) -> Option<Regression> {
        let percent = change.slowdown(self.measure);
        (percent > self.limit_percent?).then(|| Regression {
            name: change.name.clone().unwrap_or_default(),
            percent: percent.is_finite().then_some(percent),
        })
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
}

/// A kernel or API function that got slower than was allowed.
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
    pub fn diff(&self, later: &Self, options: &DiffOptions) -> Result<Diff> {
        let runs = [&self.inner, &later.inner];
        let [before, after] = runs.map(|run| run.partitions.len());
        if before != after && options.measure == Measure::Total {
            self.context().warn(format!(
                "the runs have {before} and {after} processes, so their totals differ anyway; \
                 see --by mean"
            ));
        }
        let mut changes = self.with_setup(|setup| diff::compare(runs, setup))?;
        if let Some(shortest) = options.shortest {
            let shortest = i64::try_from(shortest.as_nanos()).unwrap_or(i64::MAX);
            changes.retain(|change| change.longest() >= shortest);
        }
        let regressions = changes
            .iter()
            .filter_map(|change| options.regression(change));
        Ok(Diff {
            regressions: regressions.collect(),
            table: Table::of(diff::table(&changes)),
        })
    }
}
