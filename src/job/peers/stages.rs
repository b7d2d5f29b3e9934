//! The GPUs that do the same work: a pipeline's stage, or all of a job without a pipeline.

use std::collections::BTreeMap;

use crate::cells::FastMap;
use crate::job::median::{lower_median, median_of};
use crate::job::model::{Model, Transfer};
use crate::job::sets::Sets;
use crate::job::workload::Workload;
use crate::job::workload::profile::KernelTimes;

/// Kernels that change by more than this from step to step do work of changing size.
const MIN_VARIATION: f64 = 0.04;

pub struct Stage {
    pub gpus: Vec<usize>,
    /// By signature.
    pub kernels: FastMap<u64, Usual>,
    /// The share of its compute that changes from step to step.
    pub varying_share: f64,
    /// How far one GPU's compute in one step strays from its peers', beyond its own habit.
    pub scatter: f64,
}

/// What one kernel takes on a stage's typical GPU.
#[derive(Clone, Copy)]
pub struct Usual {
    pub gpus: usize,
    pub count: f64,
    pub time: f64,
    /// The median relative distance of the GPUs from that time.
    pub spread: f64,
    pub variation: f64,
}

impl Usual {
    pub fn varies(&self) -> bool {
        self.variation > MIN_VARIATION
    }
}

impl Stage {
    pub fn new(gpus: Vec<usize>, workloads: &[Workload]) -> Self {
        let mut all: FastMap<u64, Vec<&KernelTimes>> = FastMap::default();
        for kernel in gpus.iter().flat_map(|gpu| &workloads[*gpu].kernels) {
            all.entry(kernel.signature).or_default().push(kernel);
        }
        let usual = |(signature, each): (u64, Vec<&KernelTimes>)| {
            let time = lower_median(each.iter().map(|kernel| kernel.usual)).max(1.0);
            let usual = Usual {
                gpus: each.len(),
                count: median_of(each.iter().map(|kernel| kernel.count)),
                time,
                spread: lower_median(each.iter().map(|kernel| (kernel.usual / time - 1.0).abs())),
                variation: lower_median(each.iter().map(|kernel| kernel.variation)),
            };
            (signature, usual)
        };
        let kernels: FastMap<u64, Usual> = all.into_iter().map(usual).collect();
        let weight = |usual: &Usual| usual.gpus as f64 * usual.count * usual.time;
        let varying: f64 = kernels
            .values()
            .filter(|each| each.varies())
            .map(weight)
            .sum();
        Self {
            varying_share: varying / kernels.values().map(weight).sum::<f64>().max(1.0),
            scatter: scatter(&gpus, workloads),
            gpus,
            kernels,
        }
    }

    pub fn is_uneven(&self) -> bool {
        self.varying_share >= 0.2
    }
}

/// Takes the latest steps, which all profiles share also where they began at different points.
fn scatter(gpus: &[usize], workloads: &[Workload]) -> f64 {
    let relative = |gpu: &usize| {
        let whole = workloads[*gpu]
            .steps
            .iter()
            .rev()
            .filter(|step| step.is_whole);
        let times: Vec<f64> = whole.map(|step| step.compute.max(1.0).ln()).collect();
        times.windows(2).map(|two| two[1] - two[0]).collect()
    };
    let changes: Vec<Vec<f64>> = gpus.iter().map(relative).collect();
    let mut squares = Vec::new();
    for step in 0..changes.iter().map(Vec::len).max().unwrap_or(0) {
        let of_step = changes.iter().filter_map(|each| each.get(step).copied());
        let usual = median_of(of_step.clone());
        squares.extend(of_step.map(|change| (change - usual).powi(2)));
    }
    (squares.iter().sum::<f64>() / squares.len().max(1) as f64).sqrt()
}

/// In the order of their lowest ranks.
///
/// Without a layout, sends and receives show the pipelines. Peers are then those that share a
/// communicator with no two ranks of one pipeline.
pub fn members(model: &Model) -> Vec<Vec<usize>> {
    if let Some(layout) = &model.layout {
        let mut stages: BTreeMap<Option<i64>, Vec<usize>> = BTreeMap::new();
        for (position, gpu) in model.gpus.iter().enumerate() {
            let stage = layout.pipeline().map_or(0, |axis| axis.position(gpu.rank));
            let is_member = gpu.rank < layout.ranks() && !gpu.parts.is_empty();
            stages
                .entry(is_member.then_some(stage))
                .or_default()
                .push(position);
        }
        let strangers = stages
            .remove(&None)
            .into_iter()
            .flatten()
            .map(|gpu| vec![gpu]);
        return stages.into_values().chain(strangers).collect();
    }
    let pipelines = pipelines(model).roots();
    let mut spans_pipeline = vec![None; model.communicators.len()];
    let mut stages = Sets::new(model.gpus.len());
    for transfer in model.transfers.iter().filter(|each| each.pair.is_none()) {
        let spans = &mut spans_pipeline[transfer.communicator];
        if !*spans.get_or_insert_with(|| holds_two_of_one(model, transfer, &pipelines)) {
            for member in &transfer.members {
                stages.join(transfer.members[0].gpu as usize, member.gpu as usize);
            }
        }
    }
    stages.into_groups()
}

/// The GPUs that sends and receives join.
pub fn pipelines(model: &Model) -> Sets {
    let mut pipelines = Sets::new(model.gpus.len());
    for transfer in model.transfers.iter().filter(|each| each.pair.is_some()) {
        if let [first, second] = transfer.members[..] {
            pipelines.join(first.gpu as usize, second.gpu as usize);
        }
    }
    pipelines
}

/// Whether the transfer's group has two ranks of one pipeline.
fn holds_two_of_one(model: &Model, transfer: &Transfer, pipelines: &[usize]) -> bool {
    let gpu = |rank: &i64| {
        let found = model.gpus.binary_search_by_key(rank, |gpu| gpu.rank);
        found.ok().map(|gpu| pipelines[gpu])
    };
    let mut touched: Vec<usize> = model.ranks(transfer).iter().filter_map(gpu).collect();
    touched.sort_unstable();
    touched.windows(2).any(|two| two[0] == two[1])
}
