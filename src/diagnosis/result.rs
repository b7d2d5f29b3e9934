//! A diagnosis as users get it: as values, as JSON and as a few sentences.

use std::fmt;

use serde::Serialize;

use crate::text::{count, nanoseconds};

/// Below this gain, a cause is worth little.
pub const WORTH_FIXING_PERCENT: f64 = 3.0;
const FORMAT_VERSION: u32 = 1;

/// Why a job is slow. It displays as a few plain sentences.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    format_version: u32,
    /// The answer in one sentence.
    pub verdict: String,
    /// The share of steady step time that goes if all causes are fixed. `None` if the trace cannot
    /// price them.
    pub gain_percent: Option<f64>,
    /// The greatest first.
    pub causes: Vec<Cause>,
    /// Where the time of the steady steps goes.
    pub breakdown: Breakdown,
    /// The mean steady step. `None` without steps.
    pub step_ns: Option<i64>,
    /// How many steps the figures come from.
    pub steady_steps: usize,
    /// How far a replay of unchanged durations lies from the recorded step times.
    pub replay_error_percent: f64,
    /// What the trace cannot show, and what was left out.
    pub notes: Vec<String>,
}

/// One reason for lost time.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Cause {
    /// Which of the known causes it is.
    pub kind: CauseKind,
    /// Ascending.
    pub ranks: Vec<i64>,
    /// The share of steady step time that goes if this alone is fixed. `None` if the trace cannot
    /// price it.
    pub gain_percent: Option<f64>,
    /// What was seen, in words.
    pub summary: String,
    /// What to try.
    pub advice: String,
    pub(crate) evidence: serde_json::Value,
}

/// The causes that rankfold tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CauseKind {
    /// The same kernels take longer on some GPUs than on their peers.
    SlowGpu,
    /// A pipeline stage has more work than the others.
    HeavyStage,
    /// Transfers that enter or leave one host are slow.
    SlowLink,
    /// A CPU launches too slowly to keep its GPU busy.
    SlowHost,
    /// Hosts stall now and then, as in garbage collection.
    HostPauses,
    /// Work differs between replicas, and from step to step.
    UnevenBatches,
}

/// The mean over all GPUs. Compute hides communication, and both hide copies.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Breakdown {
    /// Kernels that do not communicate.
    pub compute_percent: f64,
    /// Transfers, and waiting in them for other ranks.
    pub exposed_communication_percent: f64,
    /// Copies to, from and within the GPU.
    pub exposed_copy_percent: f64,
    /// Nothing runs.
    pub idle_percent: f64,
}

impl CauseKind {
    /// As in JSON, such as `slow_gpu`.
    pub fn name(self) -> &'static str {
        match self {
            Self::SlowGpu => "slow_gpu",
            Self::HeavyStage => "heavy_stage",
            Self::SlowLink => "slow_link",
            Self::SlowHost => "slow_host",
            Self::HostPauses => "host_pauses",
            Self::UnevenBatches => "uneven_batches",
        }
    }

    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::SlowGpu => "Slow GPU",
            Self::HeavyStage => "Heavy stage",
            Self::SlowLink => "Slow link",
            Self::SlowHost => "Slow host",
            Self::HostPauses => "Host pauses",
            Self::UnevenBatches => "Uneven batches",
        }
    }
}

impl Cause {
    /// The figures behind the summary, as a JSON object whose keys depend on the kind.
    pub fn evidence_json(&self) -> String {
        self.evidence.to_string()
    }

    /// Such as `Slow GPU: fixing it gains 15.9%.`
    pub(crate) fn heading(&self) -> String {
        let title = self.kind.title();
        match self.gain_percent {
            None => format!("{title}: the trace cannot price it."),
            Some(gain) if gain < WORTH_FIXING_PERCENT => {
                format!("{title}: fixing it alone is worth little, {gain:.1}%.")
            }
            Some(gain) => format!("{title}: fixing it gains {gain:.1}%."),
        }
    }
}

impl Diagnosis {
    pub(super) fn empty() -> Self {
        Self {
            format_version: FORMAT_VERSION,
            verdict: String::new(),
            gain_percent: None,
            causes: Vec::new(),
            breakdown: Breakdown::default(),
            step_ns: None,
            steady_steps: 0,
            replay_error_percent: 0.0,
            notes: Vec::new(),
        }
    }

    /// As `diagnose -f json` writes it.
    pub fn to_json(&self) -> String {
        format!("{:#}", serde_json::json!(self))
    }

    pub(crate) fn where_time_goes(&self) -> String {
        let of_what = match self.step_ns {
            Some(step) => format!("Of a step of {}", nanoseconds(step as f64)),
            None => "Of the recorded time".to_owned(),
        };
        let shares = self.breakdown;
        format!(
            "{of_what}, a GPU computes for {:.0}%, communicates or waits for others for {:.0}%, \
             copies for {:.0}% and is idle for {:.0}%.",
            shares.compute_percent,
            shares.exposed_communication_percent,
            shares.exposed_copy_percent,
            shares.idle_percent
        )
    }

    pub(crate) fn basis(&self) -> String {
        let measured = match self.steady_steps {
            0 => "the whole trace".to_owned(),
            steps => count(steps, "steady step"),
        };
        let error = self.replay_error_percent;
        format!("This rests on {measured}. A replay with nothing changed is off by {error:.1}%.")
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n", self.verdict)?;
        for (number, cause) in (1..).zip(&self.causes) {
            writeln!(f, "{number}. {}", cause.heading())?;
            writeln!(f, "   {}\n   {}\n", cause.summary, cause.advice)?;
        }
        write!(f, "{}\n{}", self.where_time_goes(), self.basis())?;
        self.notes.iter().try_for_each(|note| write!(f, "\n{note}"))
    }
}

/// To two decimals, which is more than any estimate deserves.
pub(super) fn percent(share: f64) -> f64 {
    (share * 1e4).round() / 100.0
}
