//! `slow_host` and `host_pauses`: a GPU stands idle, always or now and then, for want of launches.

use serde_json::{Value, json};

use super::suspect::{Account, Scene, Suspect};
use crate::diagnosis::fix::Fix;
use crate::diagnosis::result::{CauseKind, percent};
use crate::job::peers::hosts::{self, Lag, Launching};
use crate::text::{count, nanoseconds};

const MAX_LISTED: usize = 16;
/// With no rank behind the others, all are launch-bound from this share of idle time on.
const MIN_STARVED_SHARE: f64 = 0.1;
const FEWER_LAUNCHES: &str = "Launch less often, with graphs, fused kernels or larger batches, and \
    take other work off the launching thread.";

fn traced<'s>(scene: &Scene<'s>) -> impl Iterator<Item = (usize, &'s Launching)> + Clone {
    let hosts = scene.comparison.hosts.iter().enumerate();
    hosts.filter_map(|(gpu, host)| Some((gpu, host.as_ref()?)))
}

pub fn slow(scene: &Scene<'_>) -> Option<Suspect> {
    let lagging = traced(scene).filter_map(|(gpu, host)| Some((gpu, host, host.lag?)));
    let mut lagging: Vec<(usize, &Launching, Lag)> = lagging.collect();
    lagging.sort_by(|a, b| b.1.starved_share.total_cmp(&a.1.starved_share));
    let Some(&(gpu, host, usual)) = lagging.first() else {
        return all_slow(scene);
    };
    let ranks = scene.ranks(lagging.iter().map(|(gpu, ..)| *gpu));
    let sign = if usual.is_slower {
        let [own, peers] = [host.mean_gap, usual.mean_gap].map(nanoseconds);
        format!("launches come {own} apart, against {peers} on its peers")
    } else {
        let [own, peers] = [host.lead, usual.lead].map(nanoseconds);
        format!("kernels are launched {own} ahead, against {peers} on its peers")
    };
    let listed = lagging.iter().take(MAX_LISTED);
    let listed: Vec<Value> = listed.map(|lagging| evidence(scene, lagging)).collect();
    let account = Account {
        summary: format!(
            "{} {} late. At {}, {sign}, and the GPU waits for them {:.0}% of the time.",
            ranks.in_words(),
            ranks.agreeing("launches", "launch"),
            scene.whereabouts(gpu),
            100.0 * host.starved_share
        ),
        advice: if usual.is_slower {
            "Look for other load on that CPU, a wrong core binding, or work that only that rank \
             does."
        } else {
            FEWER_LAUNCHES
        },
        evidence: json!({ "hosts": listed }),
    };
    let mut fix = Fix::default();
    for (gpu, host, usual) in lagging {
        // One that is no slower than its peers is fixed by always being in time.
        let scale = if usual.is_slower {
            usual.mean_gap / host.mean_gap
        } else {
            0.0
        };
        fix.host_scales.insert(gpu, scale);
    }
    Some(Suspect::new(CauseKind::SlowHost, &ranks, account, fix))
}

fn evidence(scene: &Scene<'_>, &(gpu, host, usual): &(usize, &Launching, Lag)) -> Value {
    json!({
        "rank": scene.model.gpus[gpu].rank,
        "hostname": scene.hostname(gpu),
        "launch_gap_ns": host.mean_gap as i64,
        "peers_launch_gap_ns": usual.mean_gap as i64,
        "lead_ns": host.lead as i64,
        "peers_lead_ns": usual.lead as i64,
        "starved_percent": percent(host.starved_share),
        "peers_starved_percent": percent(usual.starved_share),
    })
}

/// No peer shows how fast a host could be, so the price is that of launches that take no time.
fn all_slow(scene: &Scene<'_>) -> Option<Suspect> {
    let starved = hosts::starved_share(&scene.comparison.hosts)?;
    if starved < MIN_STARVED_SHARE {
        return None;
    }
    let ranks = scene.ranks(traced(scene).map(|(gpu, _)| gpu));
    let account = Account {
        summary: format!(
            "on {}, the GPU waits {:.0}% of the time for its host to launch the next kernel. The \
             gain is the most that a faster host could give.",
            ranks.in_words(),
            100.0 * starved
        ),
        advice: FEWER_LAUNCHES,
        evidence: json!({ "starved_percent": percent(starved) }),
    };
    let fix = Fix {
        host_scales: traced(scene).map(|(gpu, _)| (gpu, 0.0)).collect(),
        ..Fix::default()
    };
    Some(Suspect::new(CauseKind::SlowHost, &ranks, account, fix))
}

pub fn pauses(scene: &Scene<'_>) -> Option<Suspect> {
    let mut pauses = Vec::new();
    for (gpu, host) in traced(scene) {
        let steady: Vec<_> = scene.workloads[gpu].steady_steps().collect();
        let with_step = |&(step, length): &(usize, f64)| {
            (gpu, steady.get(step).map(|step| step.number), length)
        };
        pauses.extend(host.pauses.iter().map(with_step));
    }
    pauses.sort_by(|a, b| b.2.total_cmp(&a.2));
    let &(gpu, step, longest) = pauses.first()?;
    let ranks = scene.ranks(pauses.iter().map(|(gpu, ..)| *gpu));
    let listed = pauses.iter().take(MAX_LISTED).map(|&(gpu, step, length)| {
        json!({ "rank": scene.model.gpus[gpu].rank, "step": step, "duration_ns": length as i64 })
    });
    let account = Account {
        summary: format!(
            "launching stalls {} on {}. The longest stall is {}, at {}{}.",
            count(pauses.len(), "time"),
            ranks.in_words(),
            nanoseconds(longest),
            scene.whereabouts(gpu),
            step.map_or(String::new(), |step| format!(" in step {step}"))
        ),
        advice: "If that is garbage collection, turn it off and collect on all ranks at the same \
                 step. Otherwise look at the data loader, logging and checkpoints.",
        evidence: json!({ "count": pauses.len(), "pauses": listed.collect::<Vec<_>>() }),
    };
    let fix = Fix {
        ends_pauses: true,
        ..Fix::default()
    };
    Some(Suspect::new(CauseKind::HostPauses, &ranks, account, fix))
}
