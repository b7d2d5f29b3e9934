//! `uneven_batches`: the same kernels do more work on one replica, and in the next step on another.
//!
//! Fixed, each takes its mean over replicas, microbatches and steps, which keeps the total work.

use serde_json::json;

use super::suspect::{Account, Scene, Suspect, brief};
use crate::cells::FastMap;
use crate::diagnosis::fix::Fix;
use crate::diagnosis::result::{CauseKind, percent};
use crate::job::peers::gpus::Speed;
use crate::job::peers::stages::Stage;

/// By stage and signature.
pub fn means(scene: &Scene<'_>) -> FastMap<(usize, u64), f64> {
    let mut sums: FastMap<(usize, u64), [f64; 2]> = FastMap::default();
    for (number, stage) in uneven(scene) {
        for &gpu in &stage.gpus {
            let kernels = scene.workloads[gpu].kernels.iter();
            for kernel in kernels.filter(|kernel| stage.kernels[&kernel.signature].varies()) {
                let ratio = match &scene.comparison.speeds[gpu] {
                    Speed::Slow(slowness) => slowness.ratio_of(kernel.signature),
                    _ => 1.0,
                };
                let [total, count] = sums.entry((number, kernel.signature)).or_default();
                *total += kernel.total / ratio;
                *count += kernel.count;
            }
        }
    }
    let mean = |(key, [total, count]): ((usize, u64), [f64; 2])| (key, total / count);
    sums.into_iter().map(mean).collect()
}

/// A GPU alone has nobody to wait for, however its work varies.
fn uneven<'s>(scene: &Scene<'s>) -> impl Iterator<Item = (usize, &'s Stage)> + Clone {
    let comparison = scene.comparison;
    let stages = comparison.stages.iter().enumerate();
    stages.filter(|(number, stage)| {
        stage.is_uneven() && (stage.gpus.len() > 1 || comparison.pipeline.contains(number))
    })
}

pub fn suspect(scene: &Scene<'_>) -> Option<Suspect> {
    let (_, stage) =
        uneven(scene).max_by(|a, b| a.1.varying_share.total_cmp(&b.1.varying_share))?;
    let kernels = scene.workloads[stage.gpus[0]].kernels.iter();
    let kernel =
        kernels.max_by(|a, b| (a.total * a.variation).total_cmp(&(b.total * b.variation)))?;
    let variation = stage.kernels[&kernel.signature].variation;
    let ranks = scene.ranks(uneven(scene).flat_map(|(_, stage)| stage.gpus.iter().copied()));
    let account = Account {
        summary: format!(
            "on {}, up to {:.0}% of the compute changes in size from batch to batch, so ranks take \
             turns to be last: {} typically differs by {:.0}% from one step to the next.",
            ranks.in_words(),
            100.0 * stage.varying_share,
            brief(&kernel.name),
            100.0 * variation
        ),
        advice: "Give each microbatch the same work, by packing or sorting sequences by length.",
        evidence: json!({
            "varying_compute_percent": percent(stage.varying_share),
            "scatter_between_peers_percent": percent(stage.scatter),
            "kernel": kernel.name,
            "variation_percent": percent(variation),
        }),
    };
    let fix = Fix {
        evens_batches: true,
        ..Fix::default()
    };
    Some(Suspect::new(CauseKind::UnevenBatches, &ranks, account, fix))
}
