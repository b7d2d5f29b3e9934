//! `slow_gpu`: the same kernels take longer here than on the peers. Fixed, they take the peers'
//! time.

use serde_json::{Value, json};

use super::suspect::{Account, Scene, Suspect, brief};
use crate::diagnosis::fix::Fix;
use crate::diagnosis::result::CauseKind;
use crate::job::peers::gpus::{self, Slowness, Speed};
use crate::text::{count, nanoseconds};

const MAX_LISTED: usize = 16;

/// The slowest first.
pub fn slow<'s>(scene: &Scene<'s>) -> Vec<(usize, &'s Slowness)> {
    let mut slow = Vec::new();
    for (gpu, speed) in scene.comparison.speeds.iter().enumerate() {
        if let Speed::Slow(slowness) = speed {
            slow.push((gpu, slowness));
        }
    }
    slow.sort_by(|a, b| b.1.ratio.total_cmp(&a.1.ratio));
    slow
}

/// The GPU that stands out most in a single kernel.
pub fn odd(scene: &Scene<'_>) -> Option<(usize, Slowness)> {
    let odd = scene
        .workloads
        .iter()
        .enumerate()
        .filter_map(|(gpu, workload)| {
            let stage = &scene.comparison.stages[scene.comparison.stage_of[gpu]];
            Some((gpu, gpus::odd_kernel(workload, stage)?))
        });
    let excess = |slow: &Slowness| slow.kernels[0].time - slow.kernels[0].peers_time;
    odd.max_by(|a, b| excess(&a.1).total_cmp(&excess(&b.1)))
}

pub fn suspect(scene: &Scene<'_>, slow: &[(usize, &Slowness)]) -> Option<Suspect> {
    let &(gpu, worst) = slow.first()?;
    let kernel = worst.kernels.first()?;
    let ranks = scene.ranks(slow.iter().map(|(gpu, _)| *gpu));
    let place = scene.whereabouts(gpu);
    let peers = if worst.peers == 1 {
        "peer".to_owned()
    } else {
        count(worst.peers, "peer")
    };
    let example = format!(
        "{} takes {} {}, against {}",
        brief(&kernel.name),
        nanoseconds(kernel.time / scene.steps(gpu)),
        scene.per_step(gpu),
        nanoseconds(kernel.peers_time / scene.steps(gpu))
    );
    let longer = 100.0 * (worst.ratio - 1.0);
    let summary = match slow.len() {
        _ if worst.ratio == 1.0 => {
            format!("{place} is slower than its {peers} in one kernel: {example}.")
        }
        1 => format!(
            "the kernels of {place} take {longer:.0}% longer than on its {peers}: {example}."
        ),
        _ => format!(
            "kernels take longer on {} than on their peers, by {longer:.0}% on {place}: {example}.",
            ranks.in_words()
        ),
    };
    let listed = slow.iter().take(MAX_LISTED);
    let listed: Vec<Value> = listed
        .map(|(gpu, slow)| evidence(scene, *gpu, slow))
        .collect();
    let account = Account {
        summary,
        advice: "Check the GPU's clocks, temperature and power cap, and what else runs on it; or \
                 leave its host out.",
        evidence: json!({ "gpus": listed }),
    };
    let fix = Fix {
        mends_gpus: true,
        ..Fix::default()
    };
    Some(Suspect::new(CauseKind::SlowGpu, &ranks, account, fix))
}

fn evidence(scene: &Scene<'_>, gpu: usize, slow: &Slowness) -> Value {
    let kernels = slow.kernels.iter().map(|kernel| {
        json!({
            "name": kernel.name,
            "total_ns": kernel.time as i64,
            "peers_total_ns": kernel.peers_time as i64,
        })
    });
    let stage = &scene.comparison.stages[scene.comparison.stage_of[gpu]];
    let peers = stage.gpus.iter().copied().filter(|peer| *peer != gpu);
    json!({
        "rank": scene.model.gpus[gpu].rank,
        "hostname": scene.hostname(gpu),
        "ratio": slow.ratio,
        "peers": scene.ranks(peers).to_string(),
        "kernels": kernels.collect::<Vec<_>>(),
    })
}
