//! `analyze`, `diff` and `report`.

use std::path::PathBuf;

use super::naming::{Naming, Tables};
use super::options::{Inputs, Reading};
use super::terminal::say;
use super::{Status, choices};
use crate::analysis::diff::{self, Measure};
use crate::analysis::{Analysis, report};
use crate::error::{Error, Result};
use crate::output::{Format, print};
use crate::run::window::duration;
use crate::store::staged::write_file;
use crate::text::{count, some_of};

/// Find stragglers, overlap, idle time or memory use; each is also a view of that name
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  rankfold analyze stragglers captures/\n  rankfold analyze idle captures/ -f csv -o -"
)]
pub struct Analyze {
    /// What to work out
    #[arg(value_parser = choices::one_of(choices::ANALYSES))]
    analysis: Analysis,
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    tables: Tables,
    #[command(flatten)]
    reading: Reading,
}

impl Analyze {
    pub fn run(self) -> Result<Status> {
        let (setup, run) = (
            self.reading.setup()?,
            self.reading.open(&self.inputs.paths())?,
        );
        let mut answer = self.analysis.answer(&run, &setup)?;
        if self.tables.format == Format::Console
            && answer.names.last().is_some_and(|name| name == "guid")
        {
            answer.names.pop();
            answer.rows.iter_mut().for_each(|row| drop(row.pop()));
        }
        self.tables
            .write(self.analysis.view(), &answer, &run.files, &run.context)?;
        Ok(Status::after(&run.skipped))
    }
}

/// Show what changed for each kernel and API function between two runs
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  rankfold diff before.rpdb after.rpdb --fail-above 5% --ignore-below 1ms"
)]
pub struct Diff {
    /// The earlier run: a database, wildcard, folder, package or index
    a: PathBuf,
    /// The later run
    b: PathBuf,
    /// Exit with status 1 if any name is slower by more than this, such as 5%
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    fail_above: Option<f64>,
    /// What --fail-above compares
    #[arg(long, value_parser = choices::one_of(choices::MEASURES), default_value = "total")]
    by: Measure,
    /// Leave out names that take less than this in both runs, such as 1ms
    #[arg(long, value_name = "TIME", value_parser = |text: &str| duration(text).ok_or("give a time such as 250us or 1ms"))]
    ignore_below: Option<i64>,
    #[command(flatten)]
    tables: Tables,
    #[command(flatten)]
    reading: Reading,
}

fn percent(text: &str) -> Result<f64> {
    let number = text.trim_end_matches('%').parse::<f64>().ok();
    number
        .filter(|number| number.is_finite() && *number >= 0.0)
        .ok_or_else(|| Error::usage("give a percentage such as 5%"))
}

impl Diff {
    pub fn run(self) -> Result<Status> {
        let (setup, a, b) = (
            self.reading.setup()?,
            self.reading.open(&[self.a])?,
            self.reading.open(&[self.b])?,
        );
        if a.partitions.len() != b.partitions.len() && self.by == Measure::Total {
            a.context.warn(format!(
                "the runs have {} and {} processes, so their totals differ anyway; see --by mean",
                a.partitions.len(),
                b.partitions.len()
            ));
        }
        let mut changes = diff::compare([&a, &b], &setup)?;
        changes.retain(|change| {
            self.ignore_below
                .is_none_or(|least| change.longest() >= least)
        });
        let written = self.tables.write(
            "diff",
            &diff::table(&changes),
            &[&a.files[..], &b.files].concat(),
            &a.context,
        );
        changes.retain(|change| {
            self.fail_above
                .is_some_and(|limit| change.slowdown(self.by) > limit)
        });
        if changes.is_empty() {
            return written.map(|()| Status::after(&[a.skipped, b.skipped].concat()));
        }
        // A reader that stops early must not turn a regression into a pass.
        written.unwrap_or_else(|error| say(format_args!("error: {error}")));
        let named = changes.iter().map(|change| {
            let growth = Some(change.slowdown(self.by)).filter(|percent| percent.is_finite());
            format!(
                "{:.60} ({})",
                change.name.as_deref().unwrap_or(""),
                growth.map_or("new".to_owned(), |percent| format!("+{percent:.1}%"))
            )
        });
        say(format_args!(
            "error: {} slowed by more than {}%: {}",
            count(changes.len(), "name"),
            self.fail_above.unwrap_or(0.0),
            some_of(named)
        ));
        Ok(Status::Failed)
    }
}

/// Write DIR/NAME_report.html: findings, a heat map, stragglers, top kernels, overlap and clock quality
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rankfold report captures/ --align collectives")]
pub struct Report {
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    naming: Naming,
    #[command(flatten)]
    reading: Reading,
}

impl Report {
    pub fn run(self) -> Result<Status> {
        let (setup, run) = (
            self.reading.setup()?,
            self.reading.open(&self.inputs.paths())?,
        );
        let is_whole_name = self
            .naming
            .stem()?
            .extension()
            .is_some_and(|extension| extension == "html");
        let target = self.naming.target(
            if is_whole_name {
                ".html"
            } else {
                "_report.html"
            },
            &run.files,
        )?;
        let page = report::render(&run, &setup)?;
        match target {
            None => print(page),
            Some(target) => write_file(&target, page.as_bytes())
                .and_then(|()| print(format_args!("Wrote {}", target.display()))),
        }?;
        Ok(Status::after(&run.skipped))
    }
}
