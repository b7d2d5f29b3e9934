//! `analyze` and `report`, which each give one result.

use std::num::NonZeroUsize;

use super::choices;
use super::naming::{Naming, Tables};
use super::options::{Reading, Source};
use super::status::Status;
use crate::api::{Analysis, Table, words};
use crate::error::Result;
use crate::output::{print, print_document};

/// Find stragglers, slow transfers, overlap, idle time or memory use; each is also a view
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    rankfold analyze stragglers captures/\n  \
    rankfold analyze idle captures/ -f csv -o -")]
pub struct Analyze {
    /// What to work out
    #[arg(value_parser = choices::one_of(words::ANALYSES))]
    analysis: Analysis,
    /// Keep only the N worst rows
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    tables: Tables,
    #[command(flatten)]
    reading: Reading,
}

impl Analyze {
    pub fn run(self) -> Result<Status> {
        let name = match self.analysis {
            Analysis::Transfers => "transfers",
            other => other.view(),
        };
        let destination = self.tables.destination(name)?;
        let run = self.source.open(self.reading.options()?)?;
        let mut table = match self.top {
            Some(count) => run.analyze_top(self.analysis, count.get())?,
            None => run.analyze(self.analysis)?,
        };
        if self.tables.are_for_console() {
            drop_guid(&mut table);
        }
        run.write_table(&table, &destination)?;
        Ok(Status::after(run.skipped()))
    }
}

/// It serves joins, and would take a third of a terminal's width.
fn drop_guid(table: &mut Table) {
    if table.columns.pop_if(|name| name == "guid").is_some() {
        for row in &mut table.rows {
            row.pop();
        }
    }
}

/// Write DIR/NAME_report.html: findings, a heat map, stragglers, top kernels, overlap and clock
/// quality
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rankfold report captures/ --align collectives")]
pub struct Report {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    naming: Naming,
    #[command(flatten)]
    reading: Reading,
}

impl Report {
    pub fn run(self) -> Result<Status> {
        let stem = self.naming.stem()?;
        let is_whole_name = stem.extension().is_some_and(|ending| ending == "html");
        let target = if is_whole_name {
            stem
        } else {
            self.naming.file("_report.html")?
        };
        let run = self.source.open(self.reading.options()?)?;
        if self.naming.is_stdout() {
            print_document(run.report()?)?;
        } else {
            run.write_report(&target)?;
            print(format_args!("Wrote {}", target.display()))?;
        }
        Ok(Status::after(run.skipped()))
    }
}
