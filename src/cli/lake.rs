//! `lake list`, `lake remove` and `lake vacuum`.

use std::path::PathBuf;

use super::naming::Tables;
use super::options::Running;
use super::status::Status;
use crate::api::{self, RemoveOptions, VacuumOptions};
use crate::error::Result;
use crate::output::print;
use crate::text::{bytes, count, some_of};

/// List a lake's runs, remove one, or delete the files that no run needs
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rankfold lake list s3://profiles/lake")]
pub struct Lake {
    #[command(subcommand)]
    task: Task,
}

#[derive(clap::Subcommand)]
enum Task {
    List(List),
    Remove(Remove),
    Vacuum(Vacuum),
}

#[derive(clap::Args)]
struct Address {
    /// The lake: a folder, or s3://BUCKET/PREFIX with the usual AWS_* variables
    #[arg(value_name = "URL")]
    url: PathBuf,
    #[command(flatten)]
    running: Running,
}

/// List the runs, whole or unfinished
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rankfold lake list s3://profiles/lake -f json -o -")]
struct List {
    #[command(flatten)]
    tables: Tables,
    #[command(flatten)]
    lake: Address,
}

/// Remove a run from all tables, and free its name
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rankfold lake remove s3://profiles/lake --run nightly-0412")]
struct Remove {
    /// The run to remove
    #[arg(long, value_name = "NAME")]
    run: String,
    /// Take exports of this run that other machines began for dead, without waiting a day
    #[arg(long)]
    assume_ended: bool,
    #[command(flatten)]
    lake: Address,
}

/// Delete the files of replaced and removed runs, and what killed exports left
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rankfold lake vacuum s3://profiles/lake --dry-run")]
struct Vacuum {
    /// Only count the files
    #[arg(long)]
    dry_run: bool,
    /// Take exports that other machines began for dead, without waiting a day
    #[arg(long)]
    assume_ended: bool,
    #[command(flatten)]
    lake: Address,
}

impl Address {
    fn open(&self) -> Result<api::Lake> {
        api::Lake::at(&self.url, &self.running.options())
    }
}

impl Lake {
    pub fn run(self) -> Result<Status> {
        match self.task {
            Task::List(List { tables, lake }) => {
                lake.open()?.write_runs(&tables.destination("runs")?)
            }
            Task::Remove(remove) => remove.run(),
            Task::Vacuum(vacuum) => vacuum.run(),
        }?;
        Ok(Status::Done)
    }
}

impl Remove {
    fn run(self) -> Result<()> {
        let options = RemoveOptions::new().assume_ended(self.assume_ended);
        let name = &self.run;
        let url = self.lake.url.display();
        if self.lake.open()?.remove(name, &options)? {
            print(format_args!("Removed {name:?} from {url}"))
        } else {
            print(format_args!(
                "{name:?} was already removed from {url}; nothing changed"
            ))
        }
    }
}

impl Vacuum {
    fn run(self) -> Result<()> {
        let options = VacuumOptions::new()
            .dry_run(self.dry_run)
            .assume_ended(self.assume_ended);
        let done = self.lake.open()?.vacuum(&options)?;
        if !done.spared.is_empty() {
            let names = some_of(done.spared.iter().map(|name| format!("{name:?}")));
            self.lake.running.note(&format!(
                "left alone, as an export may be under way: {names}"
            ));
        }
        let verb = if self.dry_run {
            "Would delete"
        } else {
            "Deleted"
        };
        print(format_args!(
            "{verb} {}, {}",
            count(done.files, "file"),
            bytes(done.bytes)
        ))
    }
}
