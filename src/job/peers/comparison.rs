//! All that comparing peers shows, and the verdict on each GPU that follows from it.

use std::collections::BTreeSet;

use super::gpus::{self, Speed};
use super::hosts::{self, Launching};
use super::stages::{self, Stage};
use crate::job::median::median_of;
use crate::job::model::{Model, Transfer};
use crate::job::waits::{self, Waits};
use crate::job::workload::Workload;

/// Beyond this scatter, batches decide who comes last.
const MAX_EVEN_SCATTER: f64 = 0.02;

pub struct Comparison {
    pub stages: Vec<Stage>,
    /// The stages that sends and receives join to others, in order.
    pub pipeline: Vec<usize>,
    /// This and the rest have an entry for each GPU.
    pub stage_of: Vec<usize>,
    pub speeds: Vec<Speed>,
    pub hosts: Vec<Option<Launching>>,
    pub waits: Vec<Waits>,
    /// It comes last in most transfers, and has no other group in which it could have waited.
    is_late: Vec<bool>,
}

impl Comparison {
    pub fn of(model: &Model, workloads: &[Workload]) -> Self {
        let members = stages::members(model).into_iter();
        let stages: Vec<Stage> = members.map(|gpus| Stage::new(gpus, workloads)).collect();
        let mut stage_of = vec![0; workloads.len()];
        let mut speeds: Vec<Speed> = workloads.iter().map(|_| Speed::Unknown).collect();
        for (number, stage) in stages.iter().enumerate() {
            for (&gpu, speed) in stage.gpus.iter().zip(gpus::within(stage, workloads)) {
                stage_of[gpu] = number;
                speeds[gpu] = speed;
            }
        }
        let pipelines = stages::pipelines(model).into_groups();
        let is_alone = |gpu: &usize| stages[stage_of[*gpu]].gpus.len() == 1;
        let has_lone = |gpus: &&Vec<usize>| gpus.len() > 1 && gpus.iter().any(is_alone);
        for gpus in pipelines.iter().filter(has_lone) {
            let pipeline = Stage::new(gpus.clone(), workloads);
            for gpu in gpus.iter().copied().filter(is_alone) {
                speeds[gpu] = gpus::across_stages(&workloads[gpu], &pipeline);
            }
        }
        let mut pipeline = BTreeSet::new();
        for gpus in &pipelines {
            let touched: BTreeSet<usize> = gpus.iter().map(|gpu| stage_of[*gpu]).collect();
            if touched.len() > 1 {
                pipeline.extend(touched);
            }
        }
        let waits = waits::of(model);
        Self {
            pipeline: pipeline.into_iter().collect(),
            hosts: hosts::compare(&stages, workloads),
            is_late: late(model, &stages, &waits),
            stages,
            stage_of,
            speeds,
            waits,
        }
    }

    /// `None` where the trace cannot tell.
    pub fn is_slow(&self, gpu: usize) -> Option<bool> {
        let lags = self.hosts[gpu]
            .as_ref()
            .is_some_and(|host| host.lag.is_some());
        match self.speeds[gpu] {
            _ if self.waits[gpu].judged == 0 => None,
            _ if lags || self.is_late[gpu] => Some(true),
            Speed::Slow(_) => Some(true),
            Speed::Usual => Some(false),
            Speed::Unknown => None,
        }
    }
}

/// In a job of one group, a GPU is late if it usually waits less than the typical one: by over a
/// quarter, and by over 3% of the time between transfers.
fn late(model: &Model, stages: &[Stage], waits: &[Waits]) -> Vec<bool> {
    let mut late = vec![false; waits.len()];
    let Some(stage) = stages.iter().max_by_key(|stage| stage.gpus.len()) else {
        return late;
    };
    let holds_all = |transfer: &Transfer| {
        let first = transfer.members[0].gpu as usize;
        model.size(transfer) == stage.gpus.len() && stage.gpus.binary_search(&first).is_ok()
    };
    if !model.transfers.iter().all(holds_all) || stage.scatter > MAX_EVEN_SCATTER {
        return late;
    }
    let parts = model.gpus[stage.gpus[0]].parts.windows(2);
    let period = median_of(parts.map(|two| two[1].time.end - two[0].time.end));
    let typical = median_of(stage.gpus.iter().map(|gpu| waits[*gpu].median_wait));
    for &gpu in &stage.gpus {
        let lead = typical - waits[gpu].median_wait;
        let is_mostly_last = 2 * waits[gpu].arrived_last >= waits[gpu].judged;
        late[gpu] = is_mostly_last && lead > (0.03 * period).max(0.25 * typical);
    }
    late
}
