//! Which steps of different GPUs are one step of the job.
//!
//! Numbers in the trace settle that. Steps without are counted in each process, and profiles may
//! begin at different points, so their counts are shifted until the times agree.

use std::collections::BTreeMap;

use super::model::Model;
use super::workload::StepWork;

pub struct JobSteps {
    /// For each GPU, what turns its numbers into the job's.
    shifts: Vec<i64>,
    /// Each number, and whether that step is steady on every GPU that has steps.
    pub all: BTreeMap<i64, bool>,
}

impl JobSteps {
    /// `own` has each GPU's steps.
    pub fn of(model: &Model, own: &[impl AsRef<[StepWork]>]) -> Self {
        let own: Vec<&[StepWork]> = own.iter().map(AsRef::as_ref).collect();
        let gpus = 0..own.len();
        let reference = gpus.clone().rev().max_by_key(|gpu| own[*gpu].len());
        let shift = |gpu: usize| shift(model, &own, gpu, reference?);
        let mut steps = Self {
            shifts: gpus.map(|gpu| shift(gpu).unwrap_or(0)).collect(),
            all: BTreeMap::new(),
        };
        // The several captures of one rank each have steps of their own.
        let mut steady: BTreeMap<i64, Vec<i64>> = BTreeMap::new();
        let mut stepping = Vec::new();
        for (gpu, own) in own.iter().enumerate() {
            let rank = model.gpus[gpu].rank;
            stepping.extend(own.iter().any(|step| step.is_steady).then_some(rank));
            for step in own.iter().filter(|step| !step.issues().is_empty()) {
                let ranks = steady.entry(steps.number(gpu, step)).or_default();
                ranks.extend(step.is_steady.then_some(rank));
            }
        }
        stepping.dedup();
        for (number, mut ranks) in steady {
            ranks.dedup();
            steps
                .all
                .insert(number, !ranks.is_empty() && ranks.len() == stepping.len());
        }
        steps
    }

    pub fn number(&self, gpu: usize, step: &StepWork) -> i64 {
        step.number.saturating_add(self.shifts[gpu])
    }

    pub fn steady(&self) -> impl Iterator<Item = i64> {
        let steady = self.all.iter().filter(|(_, is_steady)| **is_steady);
        steady.map(|(number, _)| *number)
    }
}

fn shift(model: &Model, steps: &[&[StepWork]], gpu: usize, reference: usize) -> Option<i64> {
    let own = steps[gpu];
    let known = steps[reference];
    let middle = own.get(own.len() / 2).filter(|step| !step.is_numbered)?;
    let line = model.gpus[gpu].clock_to(&model.gpus[reference])?;
    let time = line.apply((middle.time.start + middle.time.end) / 2.0);
    let same = known.get(known.partition_point(|step| step.time.end < time))?;
    Some(same.number.saturating_sub(middle.number))
}
