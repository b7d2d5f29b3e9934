//! `demo`.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::Status;
use super::merge::describe;
use super::options::Running;
use crate::analysis::report;
use crate::clock::Alignment;
use crate::error::{Error, ErrorContext, Result};
use crate::merge::{self, SqliteLayout};
use crate::output::{print, show};
use crate::query::Setup;
use crate::run::{Options, Run};
use crate::simulate::Job;
use crate::source;
use crate::store::staged::{files_under, write_file};

/// Says that a folder is a demo's, and which captures it wrote.
const JOB_FILE: &str = "simulated.json";
const MAX_RANKS: i64 = 1 << 16;
const TOP_KERNELS: &str = "SELECT name, total_calls AS calls, total_duration / 1000 AS total_ms, percentage FROM top_kernels";

/// Simulate a multi-node job, merge it, show its top kernels and write a report
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rankfold demo --ranks 16")]
pub struct Demo {
    /// The folder to write in
    #[arg(value_name = "DIR", default_value = "rankfold-demo")]
    folder: PathBuf,
    /// Processes, four to a host
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u32).range(1..=MAX_RANKS))]
    ranks: u32,
    /// Training steps
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..=1 << 20))]
    steps: u32,
    /// The slow rank; -1 for none [default: 5, or the last]
    #[arg(long, value_name = "RANK", allow_negative_numbers = true)]
    straggler: Option<i64>,
    /// Idle time between steps, in which clocks drift apart
    #[arg(long, value_name = "MS", default_value_t = 0, value_parser = clap::value_parser!(u32).range(..=1 << 20))]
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
        let (context, ranks, captures) = (
            self.running.context(),
            self.ranks as usize,
            self.folder.join("captures"),
        );
        let straggler = self
            .straggler
            .map_or(Some(5.min(ranks - 1)), |rank| usize::try_from(rank).ok())
            .filter(|rank| *rank < ranks && ranks > 1);
        let job = Job {
            ranks,
            steps: self.steps as usize,
            straggler,
            pause_ms: self.pause_ms,
            seed: self.seed,
        };
        self.refuse_foreign_files(&captures)?;
        job.write(&captures, &context)?;
        write_file(
            &self.folder.join(JOB_FILE),
            &serde_json::to_vec(&job).or_bug()?,
        )?;
        print(format_args!(
            "Simulated {} steps of {ranks} ranks in {}",
            job.steps,
            captures.display()
        ))?;
        if self.only_simulate {
            return Ok(Status::Done);
        }
        let options = Options {
            alignment: Alignment::Collectives,
            ..Options::default()
        };
        let run = Run::open(
            &source::resolve(std::slice::from_ref(&captures), &context),
            &options,
            &context,
        )?;
        let [database, package, page] =
            ["merged.db", "merged.rpdb", "report.html"].map(|name| self.folder.join(name));
        print(describe(&merge::to_sqlite(
            &run,
            &database,
            SqliteLayout::Auto,
        )?))?;
        print(describe(&merge::parquet::write(&run, &package, &context)?) + "\n")?;
        show(
            &Setup::default().session(&run)?.answer(TOP_KERNELS)?,
            &context,
        )?;
        write_file(&page, report::render(&run, &Setup::default())?.as_bytes())?;
        let [captures, package] = [&captures, &package].map(|path| shell_word(path));
        print(format_args!(
            "\nWrote {}. Try next:\n  rankfold info {captures}\n  rankfold analyze stragglers {captures}\n  rankfold summary {package}\n  \
             rankfold query {package} --query 'SELECT * FROM clocks'\n  rankfold convert {captures} --align collectives -f pftrace",
            page.display()
        ))?;
        Ok(Status::Done)
    }

    /// A demo replaces only what a demo wrote.
    fn refuse_foreign_files(&self, captures: &Path) -> Result<()> {
        let earlier: Option<Job> = fs::read(self.folder.join(JOB_FILE))
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let is_foreign = match earlier.map(|job| {
            (0..job.ranks.min(MAX_RANKS as usize))
                .map(Job::file)
                .collect::<HashSet<_>>()
        }) {
            Some(written) => files_under(captures)
                .unwrap_or_default()
                .iter()
                .any(|file| !written.contains(file)),
            None => [
                "captures",
                "merged.db",
                "merged.rpdb",
                "report.html",
                JOB_FILE,
            ]
            .iter()
            .any(|name| self.folder.join(name).exists()),
        };
        if is_foreign {
            Err(Error::output(
                &self.folder,
                "holds files that a demo would replace but did not write; choose another folder",
            ))
        } else {
            Ok(())
        }
    }
}

fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    if text
        .chars()
        .all(|letter| letter.is_alphanumeric() || "/._-".contains(letter))
    {
        text.into_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
