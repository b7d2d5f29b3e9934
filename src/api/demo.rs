//! Simulates the captures of a job, in a folder where only an earlier demo's files are replaced.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::destination::require_local;
use super::options::Options;
use crate::error::{Error, ErrorContext, Result};
use crate::simulate::Job;
use crate::store::staged::{files_under, write_file};

/// Says that a folder is a demo's, and which captures it wrote.
const JOB_FILE: &str = "simulated.json";
const MAX_RANKS: usize = 1 << 16;
const MAX_STEPS: usize = 1 << 20;
const MAX_PAUSE_MS: u32 = 1 << 20;
const USUAL_STRAGGLER: usize = 5;

/// Options for [`simulate`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DemoOptions(Job);

impl DemoOptions {
    /// A job with four ranks to a host. Rank 5 is slow, or the last one if there are fewer.
    pub fn new(ranks: usize, steps: usize) -> Result<Self> {
        if !(1..=MAX_RANKS).contains(&ranks) || !(1..=MAX_STEPS).contains(&steps) {
            return Err(Error::usage(format!(
                "a demo has 1 to {MAX_RANKS} ranks and 1 to {MAX_STEPS} steps"
            )));
        }
        let job = Job {
            ranks,
            steps,
            straggler: None,
            pause_ms: 0,
            seed: 1,
        };
        Ok(Self(job).straggler(Some(USUAL_STRAGGLER.min(ranks - 1))))
    }

    /// The slow rank. No rank is slow if the job lacks this one, or has no other.
    #[must_use]
    pub fn straggler(mut self, rank: Option<usize>) -> Self {
        self.0.straggler = rank.filter(|rank| *rank < self.0.ranks && self.0.ranks > 1);
        self
    }

    /// Idle time between steps, in which clocks drift apart.
    pub fn pause_ms(mut self, milliseconds: u32) -> Result<Self> {
        if milliseconds > MAX_PAUSE_MS {
            return Err(Error::usage(format!(
                "a pause has at most {MAX_PAUSE_MS} ms"
            )));
        }
        self.0.pause_ms = milliseconds;
        Ok(self)
    }

    /// The same seed gives the same captures.
    #[must_use]
    pub fn seed(mut self, seed: u64) -> Self {
        self.0.seed = seed;
        self
    }
}

/// The paths of a demo. [`simulate`] writes the captures, and makes sure that the others are free.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Demo {
    /// A folder for each host, with a database for each rank.
    pub captures: PathBuf,
    /// For a merge to SQLite.
    pub database: PathBuf,
    /// For a merge to Parquet.
    pub package: PathBuf,
    /// For the report.
    pub report: PathBuf,
}

/// Writes the captures of a simulated training job under `folder`.
pub fn simulate(folder: impl AsRef<Path>, job: &DemoOptions, options: &Options) -> Result<Demo> {
    let folder = folder.as_ref();
    require_local(folder)?;
    let demo = Demo {
        captures: folder.join("captures"),
        database: folder.join("merged.db"),
        package: folder.join("merged.rpdb"),
        report: folder.join("report.html"),
    };
    let job_file = folder.join(JOB_FILE);
    if has_foreign_files(&demo, &job_file) {
        return Err(Error::output(
            folder,
            "holds files that a demo would replace but did not write; choose another folder",
        ));
    }
    let context = options.context();
    context.enter(|| {
        job.0.write(&demo.captures, &context)?;
        write_file(&job_file, &serde_json::to_vec(&job.0).or_bug()?)
    })?;
    Ok(demo)
}

fn has_foreign_files(demo: &Demo, job_file: &Path) -> bool {
    let recorded = fs::read(job_file).unwrap_or_default();
    let Ok(earlier) = serde_json::from_slice::<Job>(&recorded) else {
        let outputs = [&demo.captures, &demo.database, &demo.package, &demo.report];
        return job_file.exists() || outputs.iter().any(|path| path.exists());
    };
    let written: HashSet<PathBuf> = earlier.files().take(MAX_RANKS).collect();
    let present = files_under(&demo.captures).unwrap_or_default();
    present.iter().any(|file| !written.contains(file))
}
