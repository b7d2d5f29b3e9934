//! `diagnose`, whose result is sentences or one JSON object.

use super::naming::Naming;
use super::options::{Reading, Source};
use super::status::Status;
use crate::api::OutputFormat;
use crate::error::{Error, Result};
use crate::output::{print, print_document};

/// Say why the job is slow, and what fixing each cause is worth
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    rankfold diagnose traces/\n  \
    rankfold diagnose captures/ --parallel tp=4,dp=2,pp=3 -f json -o -")]
pub struct Diagnose {
    #[command(flatten)]
    source: Source,
    /// console, or json, which writes DIR/NAME_diagnosis.json [default: console, or the ending
    /// of -o]
    #[arg(short, long)]
    format: Option<OutputFormat>,
    #[command(flatten)]
    naming: Naming,
    #[command(flatten)]
    reading: Reading,
}

impl Diagnose {
    pub fn run(self) -> Result<Status> {
        let format = self.naming.format(self.format, OutputFormat::Json);
        if !matches!(format, OutputFormat::Console | OutputFormat::Json) {
            return Err(Error::usage(
                "a diagnosis is no table; give -f console or -f json",
            ));
        }
        let target = self.naming.target(self.format, "_diagnosis.json")?;
        let run = self.source.open(self.reading.options()?)?;
        if format == OutputFormat::Console {
            print(run.diagnose()?)?;
        } else if self.naming.is_stdout() {
            print_document(run.diagnose()?.to_json())?;
        } else {
            run.write_diagnosis(&target)?;
            print(format_args!("Wrote {}", target.display()))?;
        }
        Ok(Status::after(run.skipped()))
    }
}
