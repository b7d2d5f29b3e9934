//! What the report says in words: its findings, and what it left out.
//!
//! Every sentence comes from the same answers as the report's tables, so the two cannot disagree.

use std::collections::BTreeSet;

use super::view::Analysis;
use crate::cells::{Answer, Cell, Value};
use crate::error::{ErrorKind, Result};
use crate::inspect::info::missing_ranks;
use crate::job::anomalies::{self, Subject};
use crate::partition::RankSet;
use crate::query::Setup;
use crate::run::Run;
use crate::text::{count, nanoseconds, some_of};

const LONGEST_TEXT: usize = 300;
const LONGEST_KERNEL_NAME: usize = 120;
const LONGEST_OMISSION: usize = 1200;
const MAX_OMISSIONS: usize = 64;
const TOP_KERNELS: &str = "SELECT name, total_calls, total_duration * 1000 AS total_ns, \
                           average * 1000 AS mean_ns, percentage AS share_percent FROM top_kernels";
const CLOCKS: &str = "SELECT * FROM clocks ORDER BY residual_ns DESC, hostname";

/// The answers that a report is made from.
pub struct Facts {
    /// Or why the collectives could not be matched.
    pub stragglers: Result<Answer>,
    pub overlap: Answer,
    pub idle: Answer,
    pub kernels: Answer,
    pub clocks: Answer,
    /// A sentence for each kind of anomaly that the run has.
    pub anomalies: Vec<String>,
    /// A sentence for each thing that the trace cannot show.
    pub blind_spots: Vec<String>,
}

impl Facts {
    pub fn collect(run: &Run, setup: &Setup) -> Result<Self> {
        let stragglers = match Analysis::Stragglers.rows(run, setup) {
            Err(error) if error.kind() != ErrorKind::Refused => return Err(error),
            other => other,
        };
        let mut session = setup.session(run)?;
        let processes = run.observe(Subject::Everything)?;
        let blind_spot = |subject| {
            anomalies::blind_spot(
                &run.partitions,
                &processes,
                subject,
                &run.settings.collectives,
            )
        };
        Ok(Self {
            anomalies: anomalies::sentences(&run.partitions, &processes),
            blind_spots: [Subject::Overlap, Subject::Launches]
                .into_iter()
                .filter_map(blind_spot)
                .collect(),
            stragglers,
            overlap: Analysis::Overlap.rows(run, setup)?,
            idle: Analysis::Idle.rows(run, setup)?,
            kernels: session.answer(TOP_KERNELS)?,
            clocks: session.answer(CLOCKS)?,
        })
    }
}

fn clipped(text: &str, letters: usize) -> String {
    match text.char_indices().nth(letters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// A column's name tells its unit.
pub fn shown(column: &str, cell: Cell<'_>) -> String {
    match cell.number() {
        Some(number) if column.ends_with("_ns") => nanoseconds(number),
        Some(number) if column.ends_with("_percent") => format!("{number:.1}%"),
        Some(number) if column.ends_with("_ppm") => format!("{number:.3}"),
        Some(number) if column == "slow" => if number == 0.0 { "no" } else { "yes" }.to_owned(),
        None if cell == Cell::Null && column == "slow" => "unknown".to_owned(),
        _ => clipped(&cell.to_string(), LONGEST_TEXT),
    }
}

fn total(answer: &Answer, column: &str) -> f64 {
    answer
        .rows
        .iter()
        .filter_map(|row| answer.get(row, column).number())
        .fold(0.0, |sum, number| sum + number)
}

pub fn slow_ranks(stragglers: &Answer) -> impl Iterator<Item = i64> {
    let slow = stragglers
        .rows
        .iter()
        .filter(|row| stragglers.get(row, "slow") == Cell::Integer(1));
    slow.filter_map(|row| stragglers.get(row, "rank").integer())
}

pub fn findings(run: &Run, facts: &Facts) -> Vec<String> {
    let stragglers = match &facts.stragglers {
        Ok(stragglers) => straggler_finding(stragglers),
        Err(cause) => format!("Stragglers cannot be told: {cause}."),
    };
    let findings = [
        Some(size_finding(run, facts)),
        anomalies_finding(facts),
        missing_ranks_finding(run),
        silent_ranks_finding(run, &facts.overlap),
        Some(stragglers),
        overlap_finding(&facts.overlap),
        idle_finding(&facts.idle),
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
    let ranks = count(run.partitions.len(), "rank");
    let hosts = count(facts.clocks.rows.len(), "host");
    let kernels = count(total(&facts.kernels, "total_calls"), "kernel");
    format!("The run has {ranks} on {hosts}, and {kernels}.")
}

fn anomalies_finding(facts: &Facts) -> Option<String> {
    let kinds = count(facts.anomalies.len(), "kind");
    (!facts.anomalies.is_empty()).then(|| {
        format!(
            "The capture has {kinds} of anomaly, listed below, which may distort these figures."
        )
    })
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

fn silent_ranks_finding(run: &Run, overlap: &Answer) -> Option<String> {
    let active: BTreeSet<i64> = overlap
        .rows
        .iter()
        .filter_map(|row| overlap.get(row, "rank").integer())
        .collect();
    let ranks = run.partitions.iter().map(|partition| partition.rank());
    let silent = RankSet::of(ranks.filter(|rank| !active.contains(rank)));
    (!silent.is_empty()).then(|| format!("These ranks recorded no kernels: {silent}."))
}

fn straggler_finding(stragglers: &Answer) -> String {
    let is_judged = |row: &&Vec<Value>| stragglers.get(row, "slow") != Cell::Null;
    let Some(worst) = stragglers.rows.first().filter(is_judged) else {
        return "Stragglers cannot be told, since too few collectives are shared by several ranks."
            .to_owned();
    };
    let of_worst = |column: &str| shown(column, stragglers.get(worst, column));
    let rank = of_worst("rank");
    let host = of_worst("hostname");
    let slow: Vec<i64> = slow_ranks(stragglers).collect();
    let judged = stragglers.rows.iter().filter(is_judged).count();
    let verdict = match slow.len() {
        0 if judged < stragglers.rows.len() => format!(
            "Only {} could be compared, of which none stands out as slow. Rank {rank} on {host} \
 caused the most waiting",
            count(judged, "rank")
        ),
        0 => format!("No rank stands out as slow. Rank {rank} on {host} caused the most waiting"),
        1 => format!("Rank {rank} on {host} is holding the job up"),
        _ => format!(
            "Ranks {} are holding the job up, and rank {rank} on {host} most",
            some_of(&slow)
        ),
    };
    let last = of_worst("last_percent");
    let caused = of_worst("wait_caused_ns");
    let wait = total(stragglers, "wait_ns");
    let share = 100.0 * wait / (wait + total(stragglers, "transfer_ns")).max(1.0);
    format!(
        "{verdict}: it arrived last at {last} of the collectives, and the others waited {caused} \
         for it in all. Waiting is {share:.0}% of the time in collectives."
    )
}

fn overlap_finding(overlap: &Answer) -> Option<String> {
    let span = total(overlap, "span_ns");
    if span <= 0.0 {
        return None;
    }
    let percent = |column: &str| 100.0 * total(overlap, column) / span;
    Some(format!(
        "Between their first and last kernels, the GPUs spent {:.0}% of the time computing only, \
         {:.0}% communicating only, {:.0}% doing both and {:.0}% idle.",
        percent("compute_ns"),
        percent("communication_ns"),
        percent("both_ns"),
        percent("neither_ns")
    ))
}

/// Of the GPUs for which it is known.
fn idle_finding(idle: &Answer) -> Option<String> {
    let launch_bound = total(idle, "launch_bound_ns");
    let known = launch_bound + total(idle, "other_ns");
    if known <= 0.0 {
        return None;
    }
    let share = 100.0 * launch_bound / known;
    let scope = if known < total(idle, "idle_ns") {
        "idle time with traced launches"
    } else {
        "idle time"
    };
    Some(format!(
        "{share:.0}% of the {scope} is launch-bound: the host had not yet queued the next kernel."
    ))
}

fn top_kernel_finding(kernels: &Answer) -> Option<String> {
    let top = kernels.rows.first()?;
    let share = shown("share_percent", kernels.get(top, "share_percent"));
    let name = clipped(&top[0].to_string(), LONGEST_KERNEL_NAME);
    Some(format!(
        "The top kernel takes {share} of all kernel time: {name}"
    ))
}

fn clock_finding(run: &Run, clocks: &Answer) -> Option<String> {
    if run.timelines() != 1 {
        let advice = "The hosts' clocks are not aligned. No figure here depends on that; \
                      --align collectives puts them on one timeline.";
        return Some(advice.to_owned());
    }
    let worst = clocks.rows.first()?;
    let residual = nanoseconds(clocks.get(worst, "residual_ns").number()?);
    Some(format!(
        "The clocks are aligned; the worst host's residual is {residual}."
    ))
}

pub fn omissions(run: &Run) -> Vec<String> {
    let mut omissions = Vec::new();
    let has_window = run
        .partitions
        .iter()
        .any(|partition| !partition.record.windows.is_empty());
    if has_window {
        omissions.push("Events outside the time window are left out.".to_owned());
    }
    let chosen: BTreeSet<i64> = run
        .partitions
        .iter()
        .map(|partition| partition.rank())
        .collect();
    let left_out = RankSet::of(run.all_ranks.difference(&chosen).copied());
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
        omissions.push("Nothing: every input was read whole.".to_owned());
    }
    omissions
        .iter()
        .map(|text| clipped(text, LONGEST_OMISSION))
        .collect()
}
