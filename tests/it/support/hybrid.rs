//! A simulated tensor-, data- and pipeline-parallel job, with its right answers.

use serde::Deserialize;

use super::{RUN, Rows, Sandbox};

/// A kernel's rank and `stack_id`.
pub type KernelId = (i64, i64);

#[derive(Deserialize)]
pub struct Truth {
    pub parallel: String,
    pub ranks: i64,
    pub step_ns: f64,
    pub gain_percent: f64,
    pub faults: Vec<TrueCause>,
    pub clocks: Vec<TrueClock>,
    pub groups: Vec<TrueGroup>,
    pub transfers: Vec<TrueTransfer>,
}

#[derive(Debug, Deserialize)]
pub struct TrueCause {
    pub kind: String,
    pub ranks: Vec<i64>,
    pub gain_percent: f64,
}

#[derive(Deserialize)]
pub struct TrueClock {
    pub hostname: String,
    offset_ns: i64,
    drift_ppm: f64,
}

#[derive(Deserialize)]
pub struct TrueGroup {
    pub name: String,
    pub kind: String,
    pub ranks: Vec<i64>,
}

#[derive(Debug, Deserialize)]
pub struct TrueTransfer {
    pub group: String,
    pub operation: String,
    pub bytes: i64,
    pub transfer_ns: i64,
    pub members: Vec<KernelId>,
    pub lost: usize,
}

impl TrueClock {
    pub fn true_time(&self, shown: i64) -> i64 {
        ((shown - self.offset_ns) as f64 / (1.0 + self.drift_ppm * 1e-6)).round() as i64
    }

    pub fn shown(&self, true_time: i64) -> i64 {
        self.offset_ns + true_time + (true_time as f64 * self.drift_ppm * 1e-6) as i64
    }
}

impl Truth {
    pub fn clock_of(&self, rank: i64) -> &TrueClock {
        &self.clocks[rank as usize / 4]
    }
}

/// Its captures are in `RUN`.
pub struct Hybrid {
    pub sandbox: Sandbox,
    pub truth: Truth,
    /// With `--parallel`, unless the captures name their groups.
    pub inputs: String,
    /// The command that makes it again, for a failure's message.
    pub command: String,
}

impl Hybrid {
    /// Five steps, unless the options of `demo` say otherwise.
    pub fn new(layout: &str, options: &str) -> Self {
        let mut options = format!("--parallel {layout} {options}");
        if !options.contains("--steps") {
            options += " --steps 5";
        }
        let sandbox = Sandbox::new();
        sandbox.simulate("job", &options);
        let truth: Truth = serde_json::from_str(&sandbox.read("job/truth.json")).unwrap();
        let mut inputs = RUN.to_owned();
        if !options.contains("--labels groups") {
            inputs += &format!(" --parallel {}", truth.parallel);
        }
        Self {
            sandbox,
            truth,
            inputs,
            command: format!("demo job --only-simulate {options}"),
        }
    }

    pub fn without_layout(mut self) -> Self {
        self.inputs = RUN.to_owned();
        self
    }

    #[track_caller]
    pub fn query(&self, sql: &str) -> Rows {
        self.sandbox.query(&self.inputs, sql)
    }
}

/// Each way in which `demo` records a job, from the most telling to the least.
pub const RECORDINGS: [&str; 5] = [
    "--format pytorch --labels groups",
    "--format pytorch --labels operations",
    "--format rocpd --labels operations",
    "--format pytorch --labels none",
    "--format rocpd --labels none",
];

/// Gathers what is wrong with several jobs, so that one run of a test shows it all.
#[derive(Default)]
pub struct Findings(Vec<String>);

impl Findings {
    pub fn note(&mut self, job: &Hybrid, result: Result<(), String>) {
        if let Err(fault) = result {
            self.0.push(format!("{}\n    {fault}", job.command));
        }
    }

    #[track_caller]
    pub fn assert_none(self) {
        assert!(self.0.is_empty(), "\n{}", self.0.join("\n"));
    }
}

/// As `assert!`, but for [`Findings`].
pub fn require(holds: bool, fault: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fault()) }
}
