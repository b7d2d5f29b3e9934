//! How long things take, before jitter, when some of a job's faults are fixed.
//!
//! A fix keeps the work: a heavy stage's surplus is spread over all stages, and uneven microbatches
//! each get their step's mean. What is random here depends on the seed and the step alone, so it is
//! the same with and without a fault.

use fastrand::Rng;

use super::fault::Fault;
use super::job::HybridJob;
use super::schedule::{Communication, Instruction, Kernel, Operation, Work};
use crate::simulate::hosts::host_of;

const SLOW_GPU: f64 = 1.33;
const SLOW_LINK: f64 = 6.0;
/// A kernel's first runs fill caches, and its first launches load code.
const COLD_GPU: f64 = 1.5;
const COLD_HOST: f64 = 9.0;
/// The host's own time before a call.
const HOST_NS: f64 = 17_000.0;
const SLOW_HOST_NS: f64 = 520_000.0;
const PAUSE_NS: std::ops::Range<i64> = 18_000_000..34_000_000;
/// A microbatch is up to this much smaller or larger than the usual one.
const BATCH_SPREAD: f64 = 0.55;
const WITHIN_HOST: Link = Link {
    latency_ns: 14_000.0,
    bytes_per_ns: 130.0,
};
const BETWEEN_HOSTS: Link = Link {
    latency_ns: 31_000.0,
    bytes_per_ns: 23.0,
};

struct Link {
    latency_ns: f64,
    bytes_per_ns: f64,
}

pub struct Pause {
    pub rank: usize,
    /// Where in the step, from 0 to 1.
    place: f64,
    nanoseconds: i64,
}

/// One for each step.
pub fn pauses(job: &HybridJob) -> Vec<Pause> {
    let mut random = random(job, "pauses", 0);
    let pause = |_| Pause {
        rank: random.usize(..job.grid.ranks()),
        place: random.f64(),
        nanoseconds: random.i64(PAUSE_NS),
    };
    (0..job.steps).map(pause).collect()
}

/// Unrelated for each purpose and number.
pub fn random(job: &HybridJob, purpose: &str, number: usize) -> Rng {
    let key = format!("{} {purpose} {number}", job.seed);
    Rng::with_seed(xxhash_rust::xxh3::xxh3_64(key.as_bytes()))
}

/// The sizes of one step's microbatches, replica after replica.
struct Batch {
    sizes: Vec<f64>,
    /// Of the sizes to the power of 0, 1 and 2.
    means: [f64; 3],
}

impl Batch {
    fn new(job: &HybridJob, step: usize) -> Self {
        let mut random = random(job, "batch", step);
        let count = job.grid.data.size * job.microbatches;
        let size = |_| 1.0 + BATCH_SPREAD * (2.0 * random.f64() - 1.0);
        let sizes: Vec<f64> = (0..count).map(size).collect();
        let total = |power| sizes.iter().map(|size| size.powi(power)).sum::<f64>();
        let means = [0, 1, 2].map(|power| total(power) / count as f64);
        Self { sizes, means }
    }
}

pub struct Conditions<'j> {
    job: &'j HybridJob,
    fixed: &'j [Fault],
    pauses: Vec<Pause>,
    /// Empty if microbatches are all alike.
    batches: Vec<Batch>,
}

impl<'j> Conditions<'j> {
    pub fn new(job: &'j HybridJob, fixed: &'j [Fault]) -> Self {
        let uneven_steps = (0..job.steps).filter(|_| job.faults.contains(&Fault::Batch));
        Self {
            job,
            fixed,
            pauses: pauses(job),
            batches: uneven_steps.map(|step| Batch::new(job, step)).collect(),
        }
    }

    fn has(&self, fault: Fault) -> bool {
        self.job.faults.contains(&fault) && !self.fixed.contains(&fault)
    }

    /// 0 for a kernel that this rank does not run.
    pub fn compute_ns(&self, rank: usize, step: usize, instruction: &Instruction) -> f64 {
        let (kernel, share) = match instruction.work {
            Work::Compute(kernel) => (kernel, 1.0),
            Work::Surplus(kernel) => (kernel, self.surplus(rank)),
            _ => return 0.0,
        };
        let mut nanoseconds = kernel.usual_ns as f64 * share;
        if let Some(microbatch) = instruction.microbatch {
            nanoseconds *= self.load(rank, step, microbatch, kernel);
        }
        if step == 0 && instruction.microbatch == Some(0) {
            nanoseconds *= COLD_GPU;
        }
        if self.has(Fault::Gpu { rank }) {
            nanoseconds *= SLOW_GPU;
        }
        nanoseconds
    }

    fn surplus(&self, rank: usize) -> f64 {
        let pipeline = self.job.grid.pipeline;
        let share = |fault: &Fault| match *fault {
            Fault::Stage { .. } if !self.has(*fault) => 1.0 / pipeline.size as f64,
            Fault::Stage { stage } if stage == pipeline.position(rank) => 1.0,
            _ => 0.0,
        };
        self.job.faults.iter().map(share).sum()
    }

    fn load(&self, rank: usize, step: usize, microbatch: usize, kernel: &Kernel) -> f64 {
        let Some(batch) = self.batches.get(step) else {
            return 1.0;
        };
        if !self.has(Fault::Batch) {
            return batch.means[kernel.growth as usize];
        }
        let replica = self.job.grid.data.position(rank);
        batch.sizes[replica * self.job.microbatches + microbatch].powi(kernel.growth)
    }

    /// The host's own time before a call.
    pub fn host_ns(&self, rank: usize, step: usize) -> f64 {
        match step {
            _ if self.has(Fault::Host { rank }) => SLOW_HOST_NS,
            0 => HOST_NS * COLD_HOST,
            _ => HOST_NS,
        }
    }

    /// The stall before the instruction at `position`, in a step that has `length` of them.
    pub fn pause_ns(&self, rank: usize, step: usize, position: usize, length: usize) -> i64 {
        let pause = &self.pauses[step];
        let is_here = pause.rank == rank && (pause.place * length as f64) as usize == position;
        if is_here && self.has(Fault::Pause) {
            return pause.nanoseconds;
        }
        0
    }

    /// From the arrival of the last of `ranks`, as a ring would take.
    pub fn transfer_ns(&self, communication: &Communication, ranks: &[usize]) -> f64 {
        let others = 1.0 - 1.0 / ranks.len() as f64;
        let passes = match communication.operation {
            Operation::AllReduce => 2.0 * others,
            Operation::AllGather | Operation::ReduceScatter => others,
            Operation::Send | Operation::Receive | Operation::Exchange => 1.0,
        };
        let bytes = passes * communication.bytes as f64;
        let over = |link: Link| link.latency_ns + bytes / link.bytes_per_ns;
        let mut hosts = ranks.iter().map(|rank| host_of(*rank));
        if hosts.clone().all(|host| host == host_of(ranks[0])) {
            over(WITHIN_HOST)
        } else if hosts.any(|host| self.has(Fault::Link { host })) {
            over(BETWEEN_HOSTS) * SLOW_LINK
        } else {
            over(BETWEEN_HOSTS)
        }
    }
}
