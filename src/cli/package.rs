//! `package`, with `rocpd`'s flags: `--copy` implies `-c`.

use std::path::PathBuf;

use super::options::{Inputs, Running};
use super::status::Status;
use crate::api::{self, PackageOptions, words};
use crate::error::Result;
use crate::output::print;
use crate::text::count;

/// Index databases where they are, or gather them in a .rpdb folder
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    rankfold package captures/ -c --copy -d run1\n  \
    rankfold package run1.rpdb late/ -c -d run1    # extends run1.rpdb")]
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
        let mut package = PackageOptions::new(words::package_mode(self.consolidate, self.copy));
        if let Some(folder) = self.output_path {
            package = package.folder(folder);
        }
        let packaged = api::package(self.inputs.paths(), &package, &self.running.options())?;
        let databases = count(packaged.databases, "database");
        print(format_args!(
            "{} lists {databases}",
            packaged.index.display()
        ))?;
        Ok(Status::after(&packaged.skipped))
    }
}
