//! `merge`, whose `--format` and `--layout` together pick one of the library's formats.

use std::path::{Path, PathBuf};
use std::time::Instant;

use super::options::{Reading, Source};
use super::status::Status;
use super::{choices, naming, terminal};
use crate::api::{MergeFormat, MergeOptions, Merged, words};
use crate::error::{Error, Result};
use crate::output::print;
use crate::text::{bytes, count};

/// Merge a run into one SQLite database or one Parquet package
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    rankfold merge captures/\n  \
    rankfold merge captures/ --format parquet --start 25% --end 75% -d out -o middle")]
pub struct Merge {
    #[command(flatten)]
    source: Source,
    /// Name of the output
    #[arg(
        short,
        long,
        value_name = "NAME",
        env = "ROCPD_OUTPUT_NAME",
        default_value = "merged"
    )]
    output_file: PathBuf,
    /// Folder for the output, created if missing; for Parquet, also s3://BUCKET/PREFIX
    #[arg(short = 'd', long, value_name = "DIR", env = "ROCPD_OUTPUT_PATH")]
    #[arg(default_value = naming::DEFAULT_FOLDER)]
    output_path: PathBuf,
    /// What to write
    #[arg(
        short = 'f',
        long = "format",
        value_name = "FORMAT",
        ignore_case = true
    )]
    #[arg(action = clap::ArgAction::Set, value_parser = choices::one_of(words::MERGE_FORMATS))]
    #[arg(default_value = "sqlite")]
    is_parquet: bool,
    /// How a SQLite database holds the processes
    #[arg(long, value_parser = choices::one_of(words::LAYOUTS), default_value = "auto")]
    layout: MergeFormat,
    /// Run `check` first, and merge only if it finds nothing
    #[arg(long)]
    check: bool,
    /// Remove environment values that look secret
    #[arg(long)]
    redact: bool,
    /// Print the plan, with why each table is copied or encoded, and write nothing
    #[arg(long)]
    explain: bool,
    #[command(flatten)]
    reading: Reading,
}

impl Merge {
    pub fn run(self) -> Result<Status> {
        if self.output_file == Path::new("-") {
            return Err(Error::usage("a merge cannot go to stdout; give -o a name"));
        }
        let format = words::merge_format(self.is_parquet, self.layout)?;
        let target = format.target(&self.output_path, &self.output_file)?;
        self.warn_of_misleading_name(&target);
        let began = Instant::now();
        let options = self.reading.options()?.redact(self.redact);
        let run = self.source.open(options)?;
        if self.explain {
            print(format_args!(
                "{}",
                run.explain_merge(target, format)?.trim_end()
            ))?;
            return Ok(Status::after(run.skipped()));
        }
        let merged = run.merge_with(target, &MergeOptions::new(format).check(self.check))?;
        let seconds = began.elapsed().as_secs_f64();
        print(format_args!("{} in {seconds:.2} s", describe(&merged)))?;
        Ok(Status::after(run.skipped()))
    }

    /// The ending of `-o` picks no format, though `-o out.parquet` suggests that it does.
    fn warn_of_misleading_name(&self, target: &Path) {
        let ending = self.output_file.extension().unwrap_or_default();
        let remedy = match (ending.to_ascii_lowercase().to_str(), self.is_parquet) {
            (Some("parquet" | "pq"), false) => "for Parquet, pass --format parquet",
            (Some("db" | "sqlite" | "sqlite3"), true) => "for SQLite, drop --format",
            (Some("csv" | "json" | "pftrace" | "otf2"), _) => "see `convert` and `query`",
            _ => return,
        };
        let written = if self.is_parquet {
            "Parquet package"
        } else {
            "SQLite database"
        };
        terminal::warn(&format!(
            "the ending of -o picks no format, so this writes the {written} {}; {remedy}",
            target.display()
        ));
    }
}

pub fn describe(merged: &Merged) -> String {
    format!(
        "Merged {} into {} ({}, {})",
        count(merged.processes, "process"),
        merged.path.display(),
        count(merged.rows, "row"),
        bytes(merged.bytes)
    )
}
