//! Reduces one process after another to the workloads of its GPUs.

use std::sync::Arc;

use super::pace::Pace;
use super::profile::{self, KernelTimes, Names};
use super::step_work::{self, StepWork};
use super::streams::{self, StreamUse};
use crate::error::Result;
use crate::job::settings::Settings;
use crate::job::timeline::sequence::Sequence;
use crate::job::timeline::shares::{Occupancy, OtherWork, Shares};
use crate::job::timeline::{Depth, Timeline};
use crate::partition::Partition;
use crate::runtime::{Context, parallel};
use crate::store::spill::Spillable;

pub struct Workload {
    /// A position among the run's processes.
    pub process: usize,
    /// The GPU's absolute index on its host.
    pub index: Option<i64>,
    /// From its first kernel to its last.
    pub shares: Shares,
    pub steps: Spillable<StepWork>,
    /// Its compute, in order of the signatures.
    pub kernels: Vec<KernelTimes>,
    /// `None` where launches are not traced.
    pub pace: Option<Pace>,
    /// Those that communicate.
    pub streams: Vec<StreamUse>,
}

impl AsRef<[StepWork]> for Workload {
    fn as_ref(&self) -> &[StepWork] {
        &self.steps
    }
}

impl Workload {
    pub fn steady_steps(&self) -> impl Iterator<Item = &StepWork> + Clone {
        self.steps.iter().filter(|step| step.is_steady)
    }

    /// The time of all compute in the steady steps.
    pub fn compute(&self) -> f64 {
        self.kernels.iter().map(|kernel| kernel.total).sum()
    }
}

/// In the order of a model's GPUs.
pub fn read(
    partitions: &[Arc<Partition>],
    settings: &Settings,
    context: &Context,
) -> Result<Vec<Workload>> {
    let names = Names::default();
    let processes: Vec<usize> = (0..partitions.len()).collect();
    let found = parallel::map(context.threads, &processes, |&process| {
        let partition = &partitions[process];
        let mut timeline = Timeline::read(partition, settings, Depth::Everything)?;
        let other = OtherWork::read(partition, timeline.origin)?;
        Ok(of_process(process, &mut timeline, &other, &names))
    })?;
    Ok(found.into_iter().flatten().collect())
}

fn of_process(
    process: usize,
    timeline: &mut Timeline,
    other: &OtherWork,
    names: &Names,
) -> Vec<Workload> {
    let mut workloads = Vec::new();
    let sequences = Sequence::take_all(timeline);
    for (device, sequence) in timeline.devices.iter().zip(sequences) {
        let occupancy = Occupancy::of(device, timeline, other);
        let steps = step_work::of(device, timeline, &sequence, &occupancy);
        let shares = occupancy.within(device.span);
        drop(occupancy);
        workloads.push(Workload {
            process,
            index: other.absolute_index(device),
            shares,
            kernels: profile::of(device, timeline, &sequence, &steps, names),
            pace: Pace::of(device, &sequence, &steps),
            streams: streams::of(device, &sequence),
            steps: Spillable::spilled(steps),
        });
    }
    workloads
}
