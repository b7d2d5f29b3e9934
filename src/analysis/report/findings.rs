//! What the report says in words besides the diagnosis: its findings, and what it left out.

use std::collections::BTreeSet;

use super::facts::Facts;
use super::tables::shown;
use super::usage::Usage;
use crate::cells::{Answer, Cell, Value};
use crate::inspect::info::missing_ranks;
use crate::partition::RankSet;
use crate::run::Run;
use crate::text::{clipped, count, nanoseconds, some_of};

const LONGEST_KERNEL_NAME: usize = 120;
const MAX_OMISSIONS: usize = 64;

fn total(answer: &Answer, column: &str) -> f64 {
    answer
        .rows
        .iter()
        .filter_map(|row| answer.get(row, column).number())
        .fold(0.0, |sum, number| sum + number)
}

fn has_window(run: &Run) -> bool {
    let mut partitions = run.partitions.iter();
    partitions.any(|partition| !partition.record.windows.is_empty())
}

fn ranks_of(run: &Run) -> BTreeSet<i64> {
    let partitions = run.partitions.iter();
    partitions.map(|partition| partition.rank()).collect()
}

pub fn findings(run: &Run, facts: &Facts) -> Vec<String> {
    let gpus = &facts.sweep.gpus;
    let findings = [
        Some(size_finding(run, facts)),
        missing_ranks_finding(run),
        silent_ranks_finding(run, gpus),
        Some(straggler_finding(facts)),
        overlap_finding(gpus),
        idle_finding(gpus),
        top_kernel_finding(&facts.kernels),
        clock_finding(run, &facts.clocks),
    ];
    let unknowns = facts
        .blind_spots
        .iter()
        .map(|cause| format!("Not known: {cause}."));
    findings.into_iter().flatten().chain(unknowns).collect()
}

fn size_finding(run: &Run, facts: &Facts) -> String {
    let hosts: BTreeSet<_> = run.partitions.iter().map(|each| each.host()).collect();
    let hosts = count(hosts.len(), "host");
    let ranks = count(ranks_of(run).len(), "rank");
    let kernels = count(total(&facts.kernels, "total_calls"), "kernel");
    let scope = if has_window(run) {
        " in the window"
    } else {
        ""
    };
    format!("This report covers {ranks} on {hosts}, and {kernels}{scope}.")
}

fn missing_ranks_finding(run: &Run) -> Option<String> {
    let (_, missing) = missing_ranks(run);
    if missing.is_empty() {
        return None;
    }
    Some(format!(
        "No input holds these ranks of the job, so the picture may be incomplete: {missing}."
    ))
}

fn silent_ranks_finding(run: &Run, gpus: &[Usage]) -> Option<String> {
    let mut silent = ranks_of(run);
    for gpu in gpus {
        silent.remove(&run.partitions[gpu.process].rank());
    }
    let silent = RankSet::of(silent);
    let lack = if has_window(run) {
        "have no kernels in the window"
    } else {
        "recorded no kernels"
    };
    (!silent.is_empty()).then(|| format!("These ranks {lack}: {silent}."))
}

fn straggler_finding(facts: &Facts) -> String {
    let stragglers = match &facts.stragglers {
        Ok(stragglers) => stragglers,
        Err(cause) => return format!("Stragglers cannot be told: {cause}."),
    };
    let is_judged = |row: &&Vec<Value>| stragglers.get(row, "slow") != Cell::Null;
    let Some(worst) = stragglers.rows.iter().find(is_judged) else {
        let doubt = facts.model.doubt.as_deref();
        let cause = doubt.unwrap_or("no rank shares enough transfers with a peer");
        return format!("Stragglers cannot be told: {cause}.");
    };
    let of_worst = |column: &str| shown(column, stragglers.get(worst, column));
    let rank = of_worst("rank");
    let host = of_worst("hostname");
    let slow: Vec<i64> = facts.slow_ranks().collect();
    let judged = stragglers.rows.iter().filter(is_judged).count();
    let mut finding = match slow.len() {
        0 if judged < stragglers.rows.len() => format!(
            "Only {} could be compared with peers, and none is slow. The others are unknown.",
            count(judged, "rank")
        ),
        0 => "No rank stands out as slow among its peers.".to_owned(),
        1 if facts.is_sound() => {
            format!("Rank {rank} on {host} is slower than its peers, which costs the job little.")
        }
        _ if facts.is_sound() => format!(
            "Ranks {} are slower than their peers, which costs the job little.",
            some_of(&slow)
        ),
        1 => format!("Rank {rank} on {host} is holding the job up."),
        _ => format!(
            "Ranks {} are holding the job up, and rank {rank} on {host} most.",
            some_of(&slow)
        ),
    };
    let caused = stragglers.get(worst, "wait_caused_ns").number();
    if !slow.is_empty() && caused.is_some_and(|ns| ns > 0.0) {
        finding += &format!(
            " Rank {rank} arrived last at {} of its transfers, and others waited {} for it in all.",
            of_worst("last_percent"),
            of_worst("wait_caused_ns")
        );
    }
    let wait = total(stragglers, "wait_ns");
    let share = 100.0 * wait / (wait + total(stragglers, "transfer_ns")).max(1.0);
    format!("{finding} Waiting is {share:.0}% of the time in matched transfers.")
}

fn overlap_finding(gpus: &[Usage]) -> Option<String> {
    let sum = |part: fn(&Usage) -> f64| gpus.iter().map(part).sum::<f64>();
    let span = sum(|gpu| gpu.span);
    (span > 0.0).then(|| {
        format!(
            "Between their first and last kernels, the GPUs spent {:.0}% of the time computing \
             only, {:.0}% communicating only, {:.0}% doing both and {:.0}% without a kernel.",
            100.0 * sum(|gpu| gpu.compute) / span,
            100.0 * sum(|gpu| gpu.communication) / span,
            100.0 * sum(|gpu| gpu.both) / span,
            100.0 * sum(|gpu| gpu.neither) / span
        )
    })
}

/// Of the GPUs for which it is known.
fn idle_finding(gpus: &[Usage]) -> Option<String> {
    let traced = gpus.iter().filter(|gpu| gpu.launch_bound.is_some());
    let idle: f64 = traced.clone().map(|gpu| gpu.neither).sum();
    if idle <= 0.0 {
        return None;
    }
    let launch_bound: f64 = gpus.iter().filter_map(|gpu| gpu.launch_bound).sum();
    let share = 100.0 * launch_bound / idle;
    let scope = if traced.count() < gpus.len() {
        "On the GPUs whose launches were traced, "
    } else {
        ""
    };
    Some(format!(
        "{scope}{share:.0}% of the time between kernels is launch-bound: \
         the host had not yet queued the next one."
    ))
}

fn top_kernel_finding(kernels: &Answer) -> Option<String> {
    let top = kernels.rows.first()?;
    let share = kernels.get(top, "share_percent").number()?;
    let name = clipped(&top[0].to_string(), LONGEST_KERNEL_NAME);
    Some(format!(
        "The top kernel takes {share:.1}% of all kernel time: {name}"
    ))
}

fn clock_finding(run: &Run, clocks: &Answer) -> Option<String> {
    if run.timelines() > 1 {
        let advice = "The hosts' clocks are not aligned. No figure here depends on that; \
                      --align collectives puts them on one timeline.";
        return Some(advice.to_owned());
    }
    let worst = clocks.rows.first()?;
    let uncertainty = nanoseconds(clocks.get(worst, "uncertainty_ns").number()?);
    Some(format!(
        "The clocks are aligned; the worst host's uncertainty is {uncertainty}."
    ))
}

pub fn omissions(run: &Run) -> Vec<String> {
    let mut omissions = Vec::new();
    if has_window(run) {
        omissions.push("Events outside the time window are left out.".to_owned());
    }
    let left_out = RankSet::of(run.all_ranks.difference(&ranks_of(run)).copied());
    if !left_out.is_empty() {
        omissions.push(format!("Ranks that --ranks leaves out: {left_out}."));
    }
    omissions.extend(run.context.warnings());
    if omissions.len() > MAX_OMISSIONS {
        let more = omissions.len() - MAX_OMISSIONS;
        omissions.truncate(MAX_OMISSIONS);
        omissions.push(format!("… and {more} more."));
    }
    if omissions.is_empty() {
        let nothing = "No time window or --ranks applies, and reading the inputs gave no warning.";
        omissions.push(nothing.to_owned());
    }
    omissions
}
