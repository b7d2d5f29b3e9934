//! `demo`: a tour of the library on simulated captures, for those who have none at hand.

use std::path::PathBuf;

use super::choices::one_of;
use super::merge::describe;
use super::options::Running;
use super::status::Status;
use crate::api::words::{DEMO_FORMATS, DEMO_LABELS};
use crate::api::{self, DemoFormat, DemoLabels, DemoOptions, HybridDemoOptions, MergeFormat, Run};
use crate::error::{ErrorKind, Result};
use crate::output::{print, show};

const TOP_KERNELS: &str = "SELECT name, total_calls AS calls, total_duration / 1000 AS total_ms, \
    percentage FROM top_kernels";
const USUAL_LAYOUT: &str = "tp=2,dp=2,pp=2";
const USUAL_FAULT: &str = "gpu:5";
const USUAL_RANKS: usize = 8;

/// Simulate a multi-node job, merge it, write a report, and say why the job is slow
///
/// Without options, the job is tensor-, data- and pipeline-parallel, and one of its GPUs is slow.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    rankfold demo --parallel tp=4,dp=2,pp=3 --fault stage:2 --fault pause\n  \
    rankfold demo --ranks 16")]
pub struct Demo {
    /// The folder to write in
    #[arg(value_name = "DIR", default_value = "rankfold-demo")]
    folder: PathBuf,
    /// Training steps
    #[arg(long, value_name = "N", default_value_t = 20)]
    steps: usize,
    /// The same seed gives the same captures
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Stop once DIR/captures is written
    #[arg(long)]
    only_simulate: bool,
    #[command(flatten)]
    hybrid: Hybrid,
    #[command(flatten)]
    data_parallel: DataParallel,
    #[command(flatten)]
    running: Running,
}

#[derive(clap::Args)]
#[command(next_help_heading = "A job with a layout, and its right answers in DIR/truth.json")]
struct Hybrid {
    /// Sizes of tp, dp and pp, innermost first; four ranks to a host [default: tp=2,dp=2,pp=2]
    #[arg(long, value_name = "LAYOUT")]
    parallel: Option<String>,
    /// gpu:RANK, stage:N, link:HOST, host:RANK, pause or batch; may be repeated [default: gpu:5,
    /// or none with --parallel]
    #[arg(long)]
    fault: Vec<String>,
    /// In each step of each replica [default: 4]
    #[arg(long, value_name = "N")]
    microbatches: Option<usize>,
    /// Put a send and a receive into one unlabelled kernel, as Megatron-LM does
    #[arg(long)]
    batched_sends: bool,
    /// Start each rank up to this much late
    #[arg(long, value_name = "MS", default_value_t = 0)]
    late_ms: u32,
    /// The share of communication kernels that the captures lack, such as 0.01
    #[arg(long, value_name = "SHARE", default_value_t = 0.0)]
    lose: f64,
    /// Which profiler's files to write
    #[arg(long, value_parser = one_of(DEMO_FORMATS), default_value = "rocpd")]
    format: DemoFormat,
    /// What they say of a communication kernel [default: all that the format can]
    #[arg(long, value_parser = one_of(DEMO_LABELS))]
    labels: Option<DemoLabels>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "A purely data-parallel job instead, with copies and counters")]
#[group(conflicts_with = "Hybrid")]
struct DataParallel {
    /// Processes, four to a host [default: 8]
    #[arg(long, value_name = "N")]
    ranks: Option<usize>,
    /// The slow rank; -1 for none [default: 5, or the last]
    #[arg(long, value_name = "RANK", allow_negative_numbers = true)]
    straggler: Option<i64>,
    /// Idle time between steps, in which clocks drift apart [default: 0]
    #[arg(long, value_name = "MS")]
    pause_ms: Option<u32>,
}

impl Hybrid {
    fn layout(&self) -> &str {
        self.parallel.as_deref().unwrap_or(USUAL_LAYOUT)
    }

    fn faults(&self) -> Vec<&str> {
        if self.parallel.is_none() && self.fault.is_empty() {
            return vec![USUAL_FAULT];
        }
        self.fault.iter().map(String::as_str).collect()
    }

    fn job(&self, steps: usize) -> Result<HybridDemoOptions> {
        let mut job = HybridDemoOptions::new(self.layout(), steps)?
            .batched_sends(self.batched_sends)
            .late_ms(self.late_ms)?
            .lose(self.lose)?
            .format(self.format);
        for fault in self.faults() {
            job = job.fault(fault)?;
        }
        if let Some(count) = self.microbatches {
            job = job.microbatches(count)?;
        }
        if let Some(labels) = self.labels {
            job = job.labels(labels);
        }
        Ok(job)
    }
}

impl DataParallel {
    fn is_chosen(&self) -> bool {
        self.ranks.is_some() || self.straggler.is_some() || self.pause_ms.is_some()
    }

    fn job(&self, steps: usize) -> Result<DemoOptions> {
        let mut job = DemoOptions::new(self.ranks.unwrap_or(USUAL_RANKS), steps)?
            .pause_ms(self.pause_ms.unwrap_or(0))?;
        if let Some(rank) = self.straggler {
            job = job.straggler(usize::try_from(rank).ok());
        }
        Ok(job)
    }
}

impl Demo {
    pub fn run(self) -> Result<Status> {
        let options = self.running.options();
        let demo = if self.data_parallel.is_chosen() {
            let job = self.data_parallel.job(self.steps)?.seed(self.seed);
            api::simulate(&self.folder, &job, &options)?
        } else {
            let job = self.hybrid.job(self.steps)?.seed(self.seed);
            api::simulate_hybrid(&self.folder, &job, &options)?
        };
        print(format_args!(
            "Simulated {} steps of {} ranks in {}",
            self.steps,
            demo.ranks,
            demo.captures.display()
        ))?;
        if let Some(truth) = &demo.truth {
            let faults = self.hybrid.faults().join(" and ");
            print(format_args!(
                "Its layout is {}, and its faults: {}. {} has the right answers.",
                self.hybrid.layout(),
                if faults.is_empty() { "none" } else { &faults },
                truth.display()
            ))?;
        }
        if !self.only_simulate {
            self.tour(&demo)?;
        }
        Ok(Status::Done)
    }

    fn tour(&self, demo: &api::Demo) -> Result<()> {
        let mut options = self.running.options().align("collectives")?;
        let mut captures = shell_word(&demo.captures.to_string_lossy());
        if !self.data_parallel.is_chosen() {
            let layout = self.hybrid.layout();
            options = options.parallel(layout)?;
            captures = format!("{captures} --parallel {}", shell_word(layout));
        }
        let run = Run::open_paths([&demo.captures], &options)?;
        print(describe(&run.merge(&demo.database, MergeFormat::Sqlite)?))?;
        print(describe(&run.merge(&demo.package, MergeFormat::Parquet)?) + "\n")?;
        show(&run.query(TOP_KERNELS)?.to_answer()?)?;
        run.write_report(&demo.report)?;
        let package = shell_word(&demo.package.to_string_lossy());
        print(format_args!(
            "\nWrote {}. Try next:\n  \
             rankfold info {captures}\n  \
             rankfold analyze stragglers {captures}\n  \
             rankfold summary {package}\n  \
             rankfold query {package} --query 'SELECT * FROM clocks'\n  \
             rankfold convert {captures} --align collectives -f pftrace\n",
            demo.report.display()
        ))?;
        print(format_args!("$ rankfold diagnose {captures}"))?;
        match run.diagnose() {
            Ok(diagnosis) => print(diagnosis),
            // A job can be too short or too damaged to judge, and the rest of the tour still holds.
            Err(error) if error.kind() == ErrorKind::Refused => print(error),
            Err(error) => Err(error),
        }
    }
}

fn shell_word(text: &str) -> String {
    let is_plain = |letter: char| letter.is_alphanumeric() || "/._-=,".contains(letter);
    if text.chars().all(is_plain) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
