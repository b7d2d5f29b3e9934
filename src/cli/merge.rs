//! `merge`.

use std::path::{Path, PathBuf};
use std::time::Instant;

use super::options::{Inputs, Reading};
use super::{Status, choices, inspect, naming};
use crate::error::{Error, Result};
use crate::inspect::check::check;
use crate::inspect::info::missing_ranks;
use crate::merge::{self, Outcome, SqliteLayout};
use crate::package::{self, with_extension};
use crate::run::{Options, Run};
use crate::source;
use crate::store::Location;
use crate::text::{bytes, count};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// DIR/NAME.db; with -o NAME.rpdb, a package that holds it
    Sqlite,
    /// DIR/NAME.rpdb, a folder of Parquet files with an index.yaml
    Parquet,
}

/// Merge a run into one SQLite database or one Parquet package
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  rankfold merge captures/\n  rankfold merge captures/ --format parquet --start 25% --end 75% -d out -o middle"
)]
pub struct Merge {
    #[command(flatten)]
    inputs: Inputs,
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
    #[arg(short = 'd', long, value_name = "DIR", env = "ROCPD_OUTPUT_PATH", default_value = naming::DEFAULT_FOLDER)]
    output_path: PathBuf,
    /// What to write
    #[arg(short, long, value_enum, ignore_case = true, default_value = "sqlite")]
    format: Format,
    /// How a SQLite database holds the processes
    #[arg(long, value_parser = choices::one_of(choices::LAYOUTS), default_value = "auto")]
    layout: SqliteLayout,
    /// Run `check` first, and merge only if it finds nothing
    #[arg(long)]
    check: bool,
    /// Remove environment values that look secret
    #[arg(long)]
    redact: bool,
    #[command(flatten)]
    reading: Reading,
}

impl Merge {
    pub fn run(self) -> Result<Status> {
        if self.output_file == Path::new("-") {
            return Err(Error::usage("a merge cannot go to stdout; give -o a name"));
        }
        if self.format == Format::Parquet && self.layout != SqliteLayout::Auto {
            return Err(Error::usage("--layout applies only to --format sqlite"));
        }
        let (began, context) = (Instant::now(), self.reading.running.context());
        let resolved = source::resolve(&self.inputs.paths(), &context);
        let options = Options {
            redact: self.redact,
            ..self.reading.options(&context)
        };
        let run = self.reading.open_resolved(&resolved, &options, &context)?;
        if self.check {
            let mut report = check(&resolved, false, &context)?;
            report.problems.retain(|problem| {
                run.skipped
                    .iter()
                    .all(|skipped| skipped.path() != Some(&problem.file))
            });
            if !report.problems.is_empty() {
                return Err(Error::refused(format!(
                    "the check failed, so nothing was merged:\n{}",
                    inspect::problems(&report)
                )));
            }
        }
        if let (Some(size), missing) = missing_ranks(&run)
            && !missing.is_empty()
            && options.ranks.is_none()
        {
            context.warn(format!(
                "the job had {size} ranks, and these are missing from the inputs: {missing}"
            ));
        }
        let outcome = self.write(&run)?;
        crate::output::print(format_args!(
            "{} in {:.2} s",
            describe(&outcome),
            began.elapsed().as_secs_f64()
        ))?;
        Ok(Status::after(&run.skipped))
    }

    fn write(&self, run: &Run) -> Result<Outcome> {
        let is_address = Location::parse(&self.output_file)?.is_remote();
        let name = if is_address {
            self.output_file.clone()
        } else {
            self.output_path.join(&self.output_file)
        };
        if self.format == Format::Sqlite {
            self.reading.local_setup("a merge to SQLite", &run.context);
            let target = if package::is_package_name(&name) {
                name
            } else {
                with_extension(&name, "db")
            };
            return merge::to_sqlite(run, &target, self.layout);
        }
        let target = with_extension(&name, package::EXTENSION);
        #[cfg(feature = "cluster")]
        if let Some(cluster) = self.reading.cluster.connect(&run.context)? {
            return merge::parquet::write(run, &target, &cluster);
        }
        merge::parquet::write(run, &target, &run.context)
    }
}

pub fn describe(outcome: &Outcome) -> String {
    let (processes, rows) = (
        count(outcome.processes, "process"),
        count(outcome.rows, "row"),
    );
    format!(
        "Merged {processes} into {} ({rows}, {})",
        outcome.path.display(),
        bytes(outcome.bytes)
    )
}
