//! Finds the GPUs on which the same kernels take longer than on their peers.
//!
//! Where batches differ in size, so do the kernels that work on them. Then those that are the same
//! in every step decide, as an optimiser's are.

use std::sync::Arc;

use super::stages::{Stage, Usual};
use crate::cells::FastMap;
use crate::job::median::{lower_median, median_of};
use crate::job::workload::Workload;
use crate::job::workload::profile::KernelTimes;

/// The least slowdown that counts, among many peers and among few, and from steady kernels alone.
const MIN_SLOWDOWN: f64 = 0.03;
const MIN_SLOWDOWN_AMONG_FEW: f64 = 0.05;
const MIN_SLOWDOWN_OF_A_PART: f64 = 0.15;
/// A GPU is not cleared if a slowdown of this much could hide in the noise.
const MAX_HIDDEN_SLOWDOWN: f64 = 0.25;
/// GPUs of different stages are compared only if they share this many kernels.
const MIN_SHARED_KERNELS: usize = 4;

pub enum Speed {
    Unknown,
    Usual,
    Slow(Slowness),
}

pub struct Slowness {
    /// Of its kernels' time to that of its peers'.
    pub ratio: f64,
    /// By signature, where each kernel's own is known.
    pub ratios: FastMap<u64, f64>,
    /// The greatest excess first.
    pub kernels: Vec<SlowKernel>,
    pub peers: usize,
}

/// Totals over the steady steps.
#[derive(Clone)]
pub struct SlowKernel {
    pub name: Arc<str>,
    pub time: f64,
    pub peers_time: f64,
}

impl Slowness {
    pub fn ratio_of(&self, signature: u64) -> f64 {
        self.ratios.get(&signature).copied().unwrap_or(self.ratio)
    }
}

type Shared<'w> = (&'w KernelTimes, Usual);

/// The kernels that a GPU has in common with others.
fn shared<'w>(workload: &'w Workload, stage: &Stage) -> Vec<Shared<'w>> {
    let with_usual =
        |kernel: &'w KernelTimes| Some((kernel, *stage.kernels.get(&kernel.signature)?));
    let all = workload.kernels.iter().filter_map(with_usual);
    all.filter(|(_, usual)| usual.gpus > 1).collect()
}

fn time(kernels: &[Shared<'_>]) -> f64 {
    kernels.iter().map(|(own, _)| own.count * own.usual).sum()
}

fn ratio(kernels: &[Shared<'_>]) -> f64 {
    let usual: f64 = kernels
        .iter()
        .map(|(own, usual)| own.count * usual.time)
        .sum();
    time(kernels) / usual.max(1.0)
}

/// For each of the stage's GPUs.
pub fn within(stage: &Stage, workloads: &[Workload]) -> Vec<Speed> {
    let steady = |kernels: &[Shared<'_>]| {
        let steady: Vec<_> = kernels
            .iter()
            .filter(|each| !each.1.varies())
            .copied()
            .collect();
        (stage.is_uneven() && time(&steady) >= 0.002 * time(kernels)).then(|| ratio(&steady))
    };
    let all: Vec<_> = stage
        .gpus
        .iter()
        .map(|gpu| shared(&workloads[*gpu], stage))
        .collect();
    let ratios = all
        .iter()
        .map(|kernels| steady(kernels).unwrap_or_else(|| ratio(kernels)));
    let ratios: Vec<f64> = ratios.collect();
    let typical = lower_median(ratios.iter().copied());
    let spread = lower_median(ratios.iter().map(|ratio| (ratio - typical).abs()));
    let least = if ratios.len() < 4 {
        MIN_SLOWDOWN_AMONG_FEW
    } else {
        MIN_SLOWDOWN
    };

    let judge = |((gpu, kernels), own): ((&usize, &Vec<Shared<'_>>), &f64)| {
        let workload = &workloads[*gpu];
        if time(kernels) <= 0.5 * workload.compute() {
            return Speed::Unknown;
        }
        let slowdown = own - typical.max(1.0);
        let noise = noise(stage, workload, kernels);
        let is_by_part = steady(kernels).is_some();
        let limit = match is_by_part {
            _ if !stage.is_uneven() => least.max(6.0 * spread),
            true => MIN_SLOWDOWN_OF_A_PART.max(6.0 * spread),
            false => least.max(6.0 * spread).max(4.0 * noise),
        };
        // The kernels that vary must not speak against it.
        let is_borne_out = !is_by_part || ratio(kernels) + 4.0 * noise >= 1.0 + slowdown / 2.0;
        if slowdown > limit && is_borne_out {
            let compared = kernels
                .iter()
                .filter(|each| !is_by_part || !each.1.varies());
            let compared: Vec<_> = compared.copied().collect();
            Speed::Slow(slowness(*own, &compared, !stage.is_uneven(), stage))
        } else if limit > MAX_HIDDEN_SLOWDOWN || slowdown > limit {
            Speed::Unknown
        } else {
            Speed::Usual
        }
    };
    stage
        .gpus
        .iter()
        .zip(&all)
        .zip(&ratios)
        .map(judge)
        .collect()
}

/// How far the ratio of all kernels may stray, since batches differ and so may the steps recorded.
fn noise(stage: &Stage, workload: &Workload, kernels: &[Shared<'_>]) -> f64 {
    let steps = workload.steady_steps().count().max(1) as f64;
    let greatest = kernels
        .iter()
        .max_by(|a, b| a.0.total.total_cmp(&b.0.total));
    let unshared = greatest.map_or(0.0, |(own, usual)| {
        usual.variation * (1.0 / own.count - 1.0 / usual.count).abs().sqrt()
    });
    stage.scatter / steps.sqrt() + unshared
}

/// For a GPU that is a stage alone. Other stages run the same layers, so a slow GPU takes longer in
/// nearly all kernels, and a heavy stage only in some.
pub fn across_stages(workload: &Workload, pipeline: &Stage) -> Speed {
    let kernels = shared(workload, pipeline);
    let mut names: Vec<&str> = kernels.iter().map(|(own, _)| &*own.name).collect();
    names.sort_unstable();
    names.dedup();
    if names.len() < MIN_SHARED_KERNELS {
        return Speed::Unknown;
    }
    let ratios = kernels.iter().map(|(own, usual)| own.usual / usual.time);
    let typical = median_of(ratios.clone());
    let slower = ratios
        .filter(|ratio| *ratio > 1.0 + MIN_SLOWDOWN_AMONG_FEW)
        .count();
    if typical < 1.0 + 2.0 * MIN_SLOWDOWN_AMONG_FEW || 4 * slower < 3 * kernels.len() {
        return Speed::Usual;
    }
    Speed::Slow(slowness(typical, &kernels, false, pipeline))
}

/// The one name in which a GPU that is not slow stands out most, if any does.
pub fn odd_kernel(workload: &Workload, stage: &Stage) -> Option<Slowness> {
    let mut kernels = shared(workload, stage);
    let stands_out = |(own, usual): &Shared<'_>| {
        let limit = MIN_SLOWDOWN_AMONG_FEW.max(5.0 * usual.spread);
        usual.gpus >= 4 && own.count >= 16.0 && own.usual / usual.time > 1.0 + limit
    };
    kernels.retain(|each| !each.1.varies() && stands_out(each));
    let worst = slowness(1.0, &kernels, false, stage)
        .kernels
        .into_iter()
        .next()?;
    kernels.retain(|(own, _)| own.name == worst.name);
    let is_noticeable = worst.time - worst.peers_time >= 0.002 * workload.compute();
    (is_noticeable && !stage.is_uneven()).then(|| slowness(1.0, &kernels, true, stage))
}

fn slowness(ratio: f64, kernels: &[Shared<'_>], is_by_kernel: bool, stage: &Stage) -> Slowness {
    let mut by_name: FastMap<&str, SlowKernel> = FastMap::default();
    let mut ratios = FastMap::default();
    for (own, usual) in kernels {
        let totals = by_name.entry(&own.name).or_insert_with(|| SlowKernel {
            name: Arc::clone(&own.name),
            time: 0.0,
            peers_time: 0.0,
        });
        totals.time += own.count * own.usual;
        totals.peers_time += own.count * usual.time;
        ratios.extend(is_by_kernel.then_some((own.signature, (own.usual / usual.time).max(1.0))));
    }
    let mut kernels: Vec<SlowKernel> = by_name.into_values().collect();
    let excess = |kernel: &SlowKernel| kernel.time - kernel.peers_time;
    kernels.sort_by(|a, b| excess(b).total_cmp(&excess(a)).then(a.name.cmp(&b.name)));
    kernels.truncate(3);
    Slowness {
        ratio,
        ratios,
        kernels,
        peers: stage.gpus.len() - 1,
    }
}
