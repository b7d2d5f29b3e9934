//! `diff`, whose exit status is the verdict that a CI job acts on.

use std::path::PathBuf;
use std::time::Duration;

use super::choices;
use super::naming::Tables;
use super::options::{Reading, RunPair};
use super::status::Status;
use super::terminal::say;
use crate::api::words::{self, length_of_time, percent};
use crate::api::{Compared, DiffOptions, Measure, Regression};
use crate::error::Result;
use crate::text::{count, printable, some_of};

/// Show what changed between two runs: totals, kernels, operators and API calls, with their noise
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    rankfold diff before.rpdb after.rpdb --fail-above 5% --ignore-below 1ms\n  \
    rankfold diff before/ after/ --only totals,kernels --fail-above 5% -f md -o -")]
pub struct Diff {
    /// The earlier run: a database, wildcard, folder, package or index
    a: PathBuf,
    /// The later run
    b: PathBuf,
    #[command(flatten)]
    runs: RunPair,
    /// Exit with status 1 if any name is slower by more than this, such as 5%, and than its noise
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    fail_above: Option<f64>,
    /// What --fail-above compares
    #[arg(long, value_parser = choices::one_of(words::MEASURES), default_value = "total")]
    by: Measure,
    /// Leave out names that take less than this in both runs, such as 1ms
    #[arg(long, value_name = "TIME", value_parser = length_of_time)]
    ignore_below: Option<Duration>,
    /// What to list and judge [default: kernels,calls]
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    #[arg(value_parser = choices::one_of(words::COMPARED))]
    only: Vec<Compared>,
    #[command(flatten)]
    tables: Tables,
    #[command(flatten)]
    reading: Reading,
}

impl Diff {
    pub fn run(self) -> Result<Status> {
        let mut comparison = DiffOptions::new().by(self.by).only(self.only);
        if let Some(percent) = self.fail_above {
            comparison = comparison.fail_above(percent)?;
        }
        if let Some(time) = self.ignore_below {
            comparison = comparison.ignore_below(time);
        }
        let destination = self.tables.destination("diff")?;
        let options = self.reading.options()?;
        let [before, after] = self.runs.open([&self.a, &self.b], &options)?;
        let diff = before.diff(&after, &comparison)?;
        let written = before.write_diff(&diff, &destination.protect(after.files()));
        if diff.regressions.is_empty() {
            written?;
            return Ok(Status::after(&[before.skipped(), after.skipped()].concat()));
        }
        // A reader that stops early must not turn a regression into a pass.
        if let Err(error) = written {
            say(format_args!("error: {error}"));
        }
        say(format_args!(
            "error: {} slowed by more than {}%: {}",
            count(diff.regressions.len(), "name"),
            self.fail_above.unwrap_or(0.0),
            some_of(diff.regressions.iter().map(describe))
        ));
        Ok(Status::Failed)
    }
}

fn describe(regression: &Regression) -> String {
    let name = printable(&regression.name);
    match regression.percent {
        Some(percent) => format!("{name:.60} (+{percent:.1}%)"),
        None => format!("{name:.60} (new)"),
    }
}
