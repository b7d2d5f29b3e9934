//! `heavy_stage`: a pipeline stage computes more than the others.
//!
//! Balancing keeps the total work, so the fix spreads its excess over all stages.

use serde_json::json;

use super::suspect::{Account, Scene, Suspect, brief};
use crate::cells::FastMap;
use crate::diagnosis::fix::Fix;
use crate::diagnosis::result::CauseKind;
use crate::job::median::{lower_median, mean};
use crate::job::peers::gpus::Speed;
use crate::text::nanoseconds;

const MIN_EXCESS: f64 = 0.04;
/// Each takes a replay.
const MAX_STAGES: usize = 8;

pub fn suspects(scene: &Scene<'_>) -> Vec<Suspect> {
    let stages = &scene.comparison.pipeline;
    let loads: Vec<f64> = stages.iter().map(|stage| load(scene, *stage)).collect();
    let average = mean(loads.iter().copied());
    let usual = lower_median(loads.iter().copied().filter(|load| *load <= average));
    let is_heavy = |position: &usize| loads[*position] > average.max((1.0 + MIN_EXCESS) * usual);
    let mut heavy: Vec<usize> = (0..stages.len()).filter(is_heavy).collect();
    heavy.sort_by(|a, b| loads[*b].total_cmp(&loads[*a]));
    heavy.truncate(MAX_STAGES);

    let suspect = |position: usize| {
        let excess = loads[position] - usual;
        let mut fix = Fix::default();
        for (other, load) in loads.iter().enumerate() {
            let taken = if other == position { excess } else { 0.0 };
            let growth = (excess / loads.len() as f64 - taken) / load.max(1.0);
            let gpus = scene.comparison.stages[stages[other]].gpus.iter();
            fix.compute_growth.extend(gpus.map(|gpu| (*gpu, growth)));
        }
        let gpus = &scene.comparison.stages[stages[position]].gpus;
        let ranks = scene.ranks(gpus.iter().copied());
        let light = loads.iter().position(|load| *load == usual).unwrap_or(0);
        let kernel = main_excess(scene, stages[position], stages[light]);
        let account = Account {
            summary: format!(
                "stage {position} of 0-{} ({}) computes for {} {}, against {} on a usual stage. \
                 The greatest difference is in {}.",
                stages.len() - 1,
                ranks.in_words(),
                nanoseconds(loads[position]),
                scene.per_step(gpus[0]),
                nanoseconds(usual),
                brief(kernel)
            ),
            advice: "Move layers from this stage to the others. The loss and the embeddings each \
                     count as layers too.",
            evidence: json!({
                "stage": position,
                "compute_ns_by_stage": loads.iter().map(|load| *load as i64).collect::<Vec<_>>(),
                "kernel": kernel,
            }),
        };
        Suspect::new(CauseKind::HeavyStage, &ranks, account, fix)
    };
    heavy.into_iter().map(suspect).collect()
}

/// What turns a GPU's totals into those of one step at its peers' speed.
fn scale(scene: &Scene<'_>, gpu: usize) -> f64 {
    match &scene.comparison.speeds[gpu] {
        Speed::Slow(slowness) => 1.0 / (slowness.ratio * scene.steps(gpu)),
        _ => 1.0 / scene.steps(gpu),
    }
}

fn load(scene: &Scene<'_>, stage: usize) -> f64 {
    let gpus = scene.comparison.stages[stage].gpus.iter();
    mean(gpus.map(|gpu| scene.workloads[*gpu].compute() * scale(scene, *gpu)))
}

/// The name whose kernels take longest beyond what they do on the light stage.
fn main_excess<'s>(scene: &Scene<'s>, heavy: usize, light: usize) -> &'s str {
    let mut excess: FastMap<&str, f64> = FastMap::default();
    for (stage, sign) in [(heavy, 1.0), (light, -1.0)] {
        let gpu = scene.comparison.stages[stage].gpus[0];
        for kernel in &scene.workloads[gpu].kernels {
            *excess.entry(&kernel.name).or_default() += sign * kernel.total * scale(scene, gpu);
        }
    }
    let greatest = excess.into_iter().max_by(|a, b| a.1.total_cmp(&b.1));
    greatest.map_or("", |(name, _)| name)
}
