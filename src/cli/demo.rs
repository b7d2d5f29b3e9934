//! `demo`: a tour of the library on simulated captures, for those who have none at hand.

use std::path::{Path, PathBuf};

use super::merge::describe;
use super::options::Running;
use super::status::Status;
use crate::api::{self, DemoOptions, MergeFormat, Run};
use crate::error::Result;
use crate::output::{print, show};

const TOP_KERNELS: &str = "SELECT name, total_calls AS calls, total_duration / 1000 AS total_ms, \
    percentage FROM top_kernels";

/// Simulate a multi-node job, merge it, show its top kernels and write a report
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rankfold demo --ranks 16")]
pub struct Demo {
    /// The folder to write in
    #[arg(value_name = "DIR", default_value = "rankfold-demo")]
    folder: PathBuf,
    /// Processes, four to a host
    #[arg(long, value_name = "N", default_value_t = 8)]
    ranks: usize,
    /// Training steps
    #[arg(long, value_name = "N", default_value_t = 20)]
    steps: usize,
    /// The slow rank; -1 for none [default: 5, or the last]
    #[arg(long, value_name = "RANK", allow_negative_numbers = true)]
    straggler: Option<i64>,
    /// Idle time between steps, in which clocks drift apart
    #[arg(long, value_name = "MS", default_value_t = 0)]
    pause_ms: u32,
    /// The same seed gives the same captures
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Stop once DIR/captures is written
    #[arg(long)]
    only_simulate: bool,
    #[command(flatten)]
    running: Running,
}

impl Demo {
    pub fn run(self) -> Result<Status> {
        let mut job = DemoOptions::new(self.ranks, self.steps)?
            .pause_ms(self.pause_ms)?
            .seed(self.seed);
        if let Some(rank) = self.straggler {
            job = job.straggler(usize::try_from(rank).ok());
        }
        let demo = api::simulate(&self.folder, &job, &self.running.options())?;
        print(format_args!(
            "Simulated {} steps of {} ranks in {}",
            self.steps,
            self.ranks,
            demo.captures.display()
        ))?;
        if !self.only_simulate {
            self.tour(&demo)?;
        }
        Ok(Status::Done)
    }

    fn tour(&self, demo: &api::Demo) -> Result<()> {
        let options = self.running.options().align("collectives")?;
        let run = Run::open_paths([&demo.captures], &options)?;
        print(describe(&run.merge(&demo.database, MergeFormat::Sqlite)?))?;
        print(describe(&run.merge(&demo.package, MergeFormat::Parquet)?) + "\n")?;
        show(&run.query(TOP_KERNELS)?.to_answer()?)?;
        run.write_report(&demo.report)?;
        let captures = shell_word(&demo.captures);
        let package = shell_word(&demo.package);
        print(format_args!(
            "\nWrote {}. Try next:\n  \
             rankfold info {captures}\n  \
             rankfold analyze stragglers {captures}\n  \
             rankfold summary {package}\n  \
             rankfold query {package} --query 'SELECT * FROM clocks'\n  \
             rankfold convert {captures} --align collectives -f pftrace",
            demo.report.display()
        ))
    }
}

fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    let is_plain = |letter: char| letter.is_alphanumeric() || "/._-".contains(letter);
    if text.chars().all(is_plain) {
        text.into_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
