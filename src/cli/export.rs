//! `export`, whose flags are judged before any input is opened.

use super::choices;
use super::options::{Inputs, Reading};
use super::status::Status;
use crate::api::{ExportOptions, TableFormat, words};
use crate::error::{Error, Result};
use crate::output::print;

/// Append a run to Delta tables, on a disk or on S3
#[derive(clap::Args)]
#[command(after_help = "Example:\n  \
    rankfold export captures/ --to s3://profiles/lake --run nightly-0412 --tag \
    commit=3fa9c1")]
pub struct Export {
    #[command(flatten)]
    inputs: Inputs,
    /// The lake: a folder, or s3://BUCKET/PREFIX with the usual AWS_* variables
    #[arg(long, value_name = "URL")]
    to: String,
    /// The run's name in the lake
    #[arg(long, value_name = "NAME")]
    run: String,
    /// A note for the table `runs`; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = tag)]
    tag: Vec<(String, String)>,
    /// [default: that of the lake, and delta for a new one]
    #[arg(long, value_parser = choices::one_of(words::TABLE_FORMATS), value_name = "FORMAT")]
    table_format: Option<TableFormat>,
    /// Replace other data under this name
    #[arg(long)]
    replace: bool,
    /// Export environment values that look secret too
    #[arg(long)]
    keep_secrets: bool,
    /// Leave out the steps, transfers, operators, anomalies and diagnosis, to save time and memory
    #[arg(long)]
    skip_analyses: bool,
    /// Also leave out the run's package, to save room; only query and shell can then read the run
    #[arg(long)]
    events_only: bool,
    #[command(flatten)]
    reading: Reading,
}

fn tag(text: &str) -> Result<(String, String)> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.to_owned(), value.to_owned()))
        .ok_or_else(|| Error::usage("give KEY=VALUE"))
}

impl Export {
    pub fn run(self) -> Result<Status> {
        let mut options = ExportOptions::new(&self.to, &self.run)?
            .replace(self.replace)
            .keep_secrets(self.keep_secrets)
            .skip_analyses(self.skip_analyses)
            .events_only(self.events_only);
        for (key, value) in &self.tag {
            options = options.tag(key, value)?;
        }
        if let Some(format) = self.table_format {
            options = options.table_format(format);
        }
        let run = self.reading.open(&self.inputs)?;
        let exported = run.export(&options)?;
        let Self { to, run: name, .. } = self;
        if exported.changed {
            let tables = exported.tables.iter();
            let counts: Vec<_> = tables
                .map(|(table, rows)| format!("{table} {rows}"))
                .collect();
            print(format_args!(
                "Exported {name:?} to {to}: {}",
                counts.join(", ")
            ))?;
        } else {
            print(format_args!(
                "{to} already holds the run {name:?}; nothing changed"
            ))?;
        }
        Ok(Status::after(run.skipped()))
    }
}
