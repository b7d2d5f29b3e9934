//! Simulates the captures of a job, in a folder where only an earlier demo's files are replaced.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::destination::require_local;
use super::options::Options;
use crate::error::{Error, ErrorContext, Result};
use crate::job::Layout;
use crate::simulate::Job;
use crate::simulate::hybrid::{self, DemoFormat, DemoLabels, Grid, HybridJob};
use crate::store::staged::{files_under, write_file};

/// Says that a folder is a demo's, and which captures it wrote.
const JOB_FILE: &str = "simulated.json";
const TRUTH_FILE: &str = "truth.json";
const MAX_RANKS: usize = 1 << 16;
const MAX_STEPS: usize = 1 << 20;
const MAX_PAUSE_MS: u32 = 1 << 20;
const MAX_MICROBATCHES: usize = 1 << 10;
const USUAL_STRAGGLER: usize = 5;
const USUAL_MICROBATCHES: usize = 4;

fn check_size(ranks: usize, steps: usize) -> Result<()> {
    if !(1..=MAX_RANKS).contains(&ranks) || !(1..=MAX_STEPS).contains(&steps) {
        return Err(Error::usage(format!(
            "a demo has 1 to {MAX_RANKS} ranks and 1 to {MAX_STEPS} steps"
        )));
    }
    Ok(())
}

/// Options for [`simulate`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DemoOptions(Job);

impl DemoOptions {
    /// A job with four ranks to a host. Rank 5 is slow, or the last one if there are fewer.
    pub fn new(ranks: usize, steps: usize) -> Result<Self> {
        check_size(ranks, steps)?;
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

/// Options for [`simulate_hybrid`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HybridDemoOptions(HybridJob);

impl HybridDemoOptions {
    /// A sound job with a layout such as `tp=2,dp=2,pp=2`, innermost first, and four ranks to a
    /// host. The first of its steps warms up.
    pub fn new(parallel: &str, steps: usize) -> Result<Self> {
        let layout: Layout = parallel.parse()?;
        let grid = Grid::new(&layout)?;
        check_size(grid.ranks(), steps)?;
        Ok(Self(HybridJob {
            layout: layout.to_string(),
            grid,
            steps,
            microbatches: USUAL_MICROBATCHES,
            faults: Vec::new(),
            batches_sends: false,
            late_ms: 0,
            lost_share: 0.0,
            format: DemoFormat::default(),
            labels: None,
            seed: 1,
        }))
    }

    /// Adds one of `gpu:RANK`, `stage:N`, `link:HOST`, `host:RANK`, `pause` and `batch`.
    pub fn fault(mut self, fault: &str) -> Result<Self> {
        let fault: hybrid::Fault = fault.parse()?;
        fault.check(&self.0.grid)?;
        if !self.0.faults.contains(&fault) {
            self.0.faults.push(fault);
        }
        Ok(self)
    }

    /// In each step of each replica. The default is 4.
    pub fn microbatches(mut self, count: usize) -> Result<Self> {
        if !(1..=MAX_MICROBATCHES).contains(&count) {
            return Err(Error::usage(format!(
                "a step has 1 to {MAX_MICROBATCHES} microbatches"
            )));
        }
        self.0.microbatches = count;
        Ok(self)
    }

    /// Sends and receives share one unlabelled kernel, as by default in Megatron-LM.
    #[must_use]
    pub fn batched_sends(mut self, is_batched: bool) -> Self {
        self.0.batches_sends = is_batched;
        self
    }

    /// Each rank starts up to this much later than the job.
    pub fn late_ms(mut self, milliseconds: u32) -> Result<Self> {
        if milliseconds > MAX_PAUSE_MS {
            return Err(Error::usage(format!(
                "a rank starts at most {MAX_PAUSE_MS} ms late"
            )));
        }
        self.0.late_ms = milliseconds;
        Ok(self)
    }

    /// The share of communication kernels that the captures lack, from 0 to 1.
    pub fn lose(mut self, share: f64) -> Result<Self> {
        if !(0.0..=1.0).contains(&share) {
            return Err(Error::usage("--lose takes a share from 0 to 1"));
        }
        self.0.lost_share = share;
        Ok(self)
    }

    /// The default is rocpd.
    #[must_use]
    pub fn format(mut self, format: DemoFormat) -> Self {
        self.0.format = format;
        self
    }

    /// The default is all that the format can hold.
    #[must_use]
    pub fn labels(mut self, labels: DemoLabels) -> Self {
        self.0.labels = Some(labels);
        self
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
    /// A folder for each host, with a file for each rank.
    pub captures: PathBuf,
    /// For a merge to SQLite.
    pub database: PathBuf,
    /// For a merge to Parquet.
    pub package: PathBuf,
    /// For the report.
    pub report: PathBuf,
    /// From [`simulate_hybrid`]: the job's groups, clocks, transfers and true gains, as JSON.
    pub truth: Option<PathBuf>,
    /// How many processes the job has.
    pub ranks: usize,
}

/// Writes the captures of a simulated data-parallel training job under `folder`.
pub fn simulate(folder: impl AsRef<Path>, job: &DemoOptions, options: &Options) -> Result<Demo> {
    write(folder.as_ref(), &AnyJob::DataParallel(job.0), options)
}

/// Writes the captures of a simulated tensor-, data- and pipeline-parallel job under `folder`.
pub fn simulate_hybrid(
    folder: impl AsRef<Path>,
    job: &HybridDemoOptions,
    options: &Options,
) -> Result<Demo> {
    write(folder.as_ref(), &AnyJob::Hybrid(job.0.clone()), options)
}

/// What the job file holds.
#[derive(serde::Serialize, serde::Deserialize)]
#[serde(untagged)]
enum AnyJob {
    DataParallel(Job),
    Hybrid(HybridJob),
}

impl AnyJob {
    fn ranks(&self) -> usize {
        match self {
            Self::DataParallel(job) => job.ranks,
            Self::Hybrid(job) => job.grid.ranks(),
        }
    }

    fn files(&self) -> HashSet<PathBuf> {
        match self {
            Self::DataParallel(job) => job.files().take(MAX_RANKS).collect(),
            Self::Hybrid(job) => hybrid::files(job).take(MAX_RANKS).collect(),
        }
    }

    fn has_truth(&self) -> bool {
        matches!(self, Self::Hybrid(_))
    }
}

fn write(folder: &Path, job: &AnyJob, options: &Options) -> Result<Demo> {
    require_local(folder)?;
    let truth = folder.join(TRUTH_FILE);
    let demo = Demo {
        captures: folder.join("captures"),
        database: folder.join("merged.db"),
        package: folder.join("merged.rpdb"),
        report: folder.join("report.html"),
        truth: job.has_truth().then(|| truth.clone()),
        ranks: job.ranks(),
    };
    let job_file = folder.join(JOB_FILE);
    let recorded = fs::read(&job_file).unwrap_or_default();
    let earlier = serde_json::from_slice::<AnyJob>(&recorded).ok();
    let has_earlier_truth = truth.exists() && earlier.as_ref().is_some_and(AnyJob::has_truth);
    let has_foreign_truth = job.has_truth() && truth.exists() && !has_earlier_truth;
    if has_foreign_truth || has_foreign_files(&demo, &job_file, earlier.as_ref()) {
        return Err(Error::output(
            folder,
            "holds files that a demo would replace but did not write; choose another folder",
        ));
    }
    let context = options.context();
    context.enter(|| {
        match job {
            AnyJob::Hybrid(job) => {
                write_file(&truth, &hybrid::write(job, &demo.captures, &context)?)?;
            }
            AnyJob::DataParallel(job) => {
                job.write(&demo.captures, &context)?;
                if has_earlier_truth {
                    fs::remove_file(&truth).writing(&truth)?;
                }
            }
        }
        write_file(&job_file, &serde_json::to_vec(job).or_bug()?)
    })?;
    Ok(demo)
}

fn has_foreign_files(demo: &Demo, job_file: &Path, earlier: Option<&AnyJob>) -> bool {
    let Some(earlier) = earlier else {
        let outputs = [&demo.captures, &demo.database, &demo.package, &demo.report];
        return job_file.exists() || outputs.iter().any(|path| path.exists());
    };
    let written = earlier.files();
    let present = files_under(&demo.captures).unwrap_or_default();
    present.iter().any(|file| !written.contains(file))
}
