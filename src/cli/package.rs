//! `package`.

use std::path::PathBuf;

use super::Status;
use super::options::{Inputs, Running};
use crate::error::Result;
use crate::gather::{self, Mode, Request};
use crate::text::count;

/// Index databases where they are, or gather them in a .rpdb folder
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  rankfold package captures/ -c --copy -d run1\n  rankfold package run1.rpdb late/ -c -d run1    # extends run1.rpdb"
)]
pub struct Package {
    #[command(flatten)]
    inputs: Inputs,
    /// Move the databases into the package
    #[arg(short, long)]
    consolidate: bool,
    /// Copy them instead, leaving the originals
    #[arg(long)]
    copy: bool,
    /// The package; .rpdb is added [default: ./index.yaml, or with -c a timestamped package]
    #[arg(short = 'd', long, value_name = "DIR")]
    output_path: Option<PathBuf>,
    #[command(flatten)]
    running: Running,
}

impl Package {
    pub fn run(self) -> Result<Status> {
        let mode = if self.copy {
            Mode::Copy
        } else if self.consolidate {
            Mode::Move
        } else {
            Mode::InPlace
        };
        let request = Request {
            inputs: &self.inputs.paths(),
            folder: self.output_path.as_deref(),
            mode,
            skip_bad: self.running.skip_bad,
        };
        let outcome = gather::package(&request, &self.running.context())?;
        crate::output::print(format_args!(
            "{} lists {}",
            outcome.index.display(),
            count(outcome.databases, "database")
        ))?;
        Ok(Status::after(&outcome.skipped))
    }
}
