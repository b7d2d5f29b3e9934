//! What every kind of cause looks at, and what it hands back.

use serde_json::Value;

use crate::diagnosis::fix::Fix;
use crate::diagnosis::result::{Cause, CauseKind};
use crate::job::peers::Comparison;
use crate::job::{Model, Workload, short_name};
use crate::partition::RankSet;
use crate::run::Run;
use crate::text::clipped;

const MAX_NAME_LETTERS: usize = 60;

pub struct Scene<'s> {
    pub run: &'s Run,
    pub model: &'s Model,
    pub workloads: &'s [Workload],
    pub comparison: &'s Comparison,
}

pub struct Suspect {
    pub cause: Cause,
    pub fix: Fix,
    /// Every job has a little of some causes. They are named from this gain on.
    pub least_gain_percent: f64,
}

/// What is said of a suspect.
pub struct Account {
    pub summary: String,
    pub advice: &'static str,
    pub evidence: Value,
}

impl Suspect {
    pub(super) fn new(kind: CauseKind, ranks: &RankSet, account: Account, fix: Fix) -> Self {
        let mut summary = account.summary;
        if let Some(first) = summary.get_mut(..1) {
            first.make_ascii_uppercase();
        }
        let is_everywhere = matches!(kind, CauseKind::HostPauses | CauseKind::UnevenBatches);
        Self {
            cause: Cause {
                kind,
                ranks: ranks.iter().collect(),
                gain_percent: None,
                summary,
                advice: account.advice.to_owned(),
                evidence: account.evidence,
            },
            fix,
            least_gain_percent: if is_everywhere { 1.0 } else { 0.0 },
        }
    }
}

impl Scene<'_> {
    pub fn ranks(&self, gpus: impl IntoIterator<Item = usize>) -> RankSet {
        RankSet::of(gpus.into_iter().map(|gpu| self.model.gpus[gpu].rank))
    }

    pub fn hostname(&self, gpu: usize) -> &str {
        &self.run.partitions[self.model.gpus[gpu].process]
            .record
            .hostname
    }

    /// Such as `rank 13 on node003`.
    pub fn whereabouts(&self, gpu: usize) -> String {
        let rank = self.model.gpus[gpu].rank;
        match self.hostname(gpu) {
            "" => format!("rank {rank}"),
            host => format!("rank {rank} on {host}"),
        }
    }

    /// A GPU's steady steps, or 1 for a trace without any.
    pub fn steps(&self, gpu: usize) -> f64 {
        self.workloads[gpu].steady_steps().count().max(1) as f64
    }

    pub fn per_step(&self, gpu: usize) -> &'static str {
        let first = self.workloads[gpu].steady_steps().next();
        first.map_or("in all", |_| "in each step")
    }
}

/// A kernel's name within a sentence.
pub fn brief(name: &str) -> String {
    let short = short_name(name).replace(['\n', '\t'], " ");
    clipped(&short, MAX_NAME_LETTERS)
}
