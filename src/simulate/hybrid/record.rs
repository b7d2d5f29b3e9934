//! All that happened in a simulated job, in true time.

use super::grid::Group;
use super::job::DemoLabels;
use super::schedule::{Communication, Instruction, Work};
use crate::simulate::hosts::Interval;

/// A call of the runtime: a launch, or else a synchronisation.
pub struct Call<'s> {
    pub instruction: &'s Instruction,
    pub time: Interval,
    pub kernel: Option<Launched>,
}

pub struct Launched {
    pub time: Interval,
    pub stream: u8,
    /// Of a collective, its number in its group.
    pub sequence: u32,
    /// The profiler has only its launch.
    pub is_lost: bool,
}

impl Call<'_> {
    pub fn name(&self) -> &'static str {
        match self.kernel {
            Some(_) => "hipLaunchKernel",
            None => "hipDeviceSynchronize",
        }
    }

    pub fn communication(&self) -> Option<&Communication> {
        match &self.instruction.work {
            Work::Communicate(communication) => Some(communication),
            _ => None,
        }
    }

    /// The kernel that the profiler saw, with its name.
    pub fn recorded_kernel(&self, labels: DemoLabels) -> Option<(&Launched, &'static str)> {
        let kernel = self.kernel.as_ref().filter(|kernel| !kernel.is_lost)?;
        match self.instruction.work {
            Work::Compute(work) | Work::Surplus(work) => Some((kernel, work.name)),
            Work::Communicate(work) => Some((kernel, work.kernel_name(labels))),
            Work::AwaitGradients | Work::Synchronize => None,
        }
    }

    /// That of a library's function around the call.
    pub fn enclosing_time(&self) -> Interval {
        [self.time[0] - 2_000, self.time[1] + 500]
    }
}

#[derive(Default)]
pub struct RankRecord<'s> {
    pub calls: Vec<Call<'s>>,
    pub steps: Vec<Interval>,
}

/// Of the call at this position, and of its kernel.
pub fn stack_id(position: usize) -> i64 {
    position as i64 + 1
}

/// Kernels that belong together: a collective, a send with its receive, or two batches.
pub struct Meeting {
    pub group: Group,
    pub step: usize,
    /// Ranks, ascending, each with the position of its call.
    pub members: Vec<(usize, usize)>,
    pub transfer_ns: i64,
}

pub struct Record<'s> {
    pub ranks: Vec<RankRecord<'s>>,
    pub meetings: Vec<Meeting>,
}

impl Record<'_> {
    /// The mean over all ranks and all steps but the first.
    pub fn steady_step_ns(&self) -> f64 {
        let steady = self.ranks.iter().flat_map(|rank| rank.steps.windows(2));
        let total: f64 = steady
            .clone()
            .map(|two| (two[1][1] - two[0][1]) as f64)
            .sum();
        total / steady.count() as f64
    }
}
