//! One offline page that says where a run's GPU time went and who held it up.

use std::collections::BTreeSet;

use super::Analysis;
use super::heat_map::HeatMap;
use crate::cells::{Answer, Cell, Value};
use crate::error::{ErrorKind, Result};
use crate::inspect::info::missing_ranks;
use crate::output::html::{self, Table, escape};
use crate::partition::RankSet;
use crate::query::Setup;
use crate::run::Run;
use crate::text::{count, nanoseconds, some_of};

const SHOWN_ROWS: usize = 16;
const LONGEST_TEXT: usize = 300;
const TOP_KERNELS: &str = "SELECT name, total_calls, total_duration * 1000 AS total_ns, average * 1000 AS mean_ns, percentage AS share_percent FROM top_kernels";
const CLOCKS: &str = "SELECT * FROM clocks ORDER BY residual_ns DESC, hostname";

struct Facts {
    /// Or why the collectives could not be matched.
    stragglers: Result<Answer>,
    overlap: Answer,
    idle: Answer,
    kernels: Answer,
    clocks: Answer,
}

pub fn render(run: &Run, setup: &Setup) -> Result<String> {
    let stragglers = match Analysis::Stragglers.answer(run, setup) {
        Err(error) if error.kind() != ErrorKind::Refused => return Err(error),
        other => other,
    };
    let mut session = setup.session(run)?;
    let (overlap, idle) = (
        Analysis::Overlap.answer(run, setup)?,
        Analysis::Idle.answer(run, setup)?,
    );
    let mut facts = Facts {
        stragglers,
        overlap,
        idle,
        kernels: session.answer(TOP_KERNELS)?,
        clocks: session.answer(CLOCKS)?,
    };
    let mut body = section("Findings", "", &list(&findings(run, &facts)));
    if let Some(map) = HeatMap::measure(run, setup)? {
        let slow: BTreeSet<i64> = facts.stragglers.iter().flat_map(slow_ranks).collect();
        let mut aside =
            "GPU utilisation: the share of time in kernels other than collectives. ◀ marks a slow rank.".to_owned();
        if map.ranks_per_row() > 1 {
            aside += &format!(" A row is the mean of {} ranks.", map.ranks_per_row());
        }
        if run.timelines() > 1 {
            aside += " Each host's time counts from its own first kernel.";
        }
        body += &section(
            "Compute by rank and time",
            &aside,
            &map.svg(run, |rank| slow.contains(&rank)),
        );
    }
    if let Ok(stragglers) = &facts.stragglers {
        let columns = [
            ("rank", "Rank"),
            ("hostname", "Host"),
            ("last_percent", "Arrived last"),
            ("wait_caused_ns", "Wait it caused"),
            ("wait_ns", "Its own wait"),
            ("transfer_ns", "Transfer"),
            ("slow", "Slow"),
        ];
        body += &table("Stragglers", "Worst first.", stragglers, &columns);
    }
    let columns = [
        ("name", "Kernel"),
        ("total_calls", "Calls"),
        ("total_ns", "Total"),
        ("mean_ns", "Mean"),
        ("share_percent", "Share"),
    ];
    body += &table("Top kernels", "Over all ranks.", &facts.kernels, &columns);
    let exposed = facts
        .overlap
        .names
        .iter()
        .position(|name| name == "communication_ns")
        .unwrap_or(0);
    facts
        .overlap
        .rows
        .sort_by_key(|row| std::cmp::Reverse(row[exposed].integer()));
    let columns = [
        ("rank", "Rank"),
        ("hostname", "Host"),
        ("gpu", "GPU"),
        ("compute_ns", "Compute only"),
        ("communication_ns", "Communication only"),
        ("both_ns", "Both"),
        ("neither_ns", "Neither"),
    ];
    body += &table(
        "Overlap",
        "The GPUs with the most communication that no compute hides come first.",
        &facts.overlap,
        &columns,
    );
    let columns = [
        ("hostname", "Host"),
        ("method", "Method"),
        ("offset_ns", "Offset"),
        ("drift_ppm", "Drift (ppm)"),
        ("anchors", "Anchors"),
        ("residual_ns", "Residual"),
    ];
    body += &table(
        "Clock quality",
        "The worst fit comes first.",
        &facts.clocks,
        &columns,
    );
    body += &section("What was skipped", "", &list(&omissions(run)));
    let (before, after) = html::page(None, "GPU profile report")?;
    Ok(before + &body + &after)
}

fn section(title: &str, aside: &str, content: &str) -> String {
    format!(
        "<section>\n<h2>{title}</h2>\n<p class=\"aside\">{}</p>\n{content}\n</section>\n",
        escape(aside)
    )
}

fn list(items: &[String]) -> String {
    format!(
        "<ul>\n{}</ul>",
        items
            .iter()
            .map(|item| format!("<li>{}</li>\n", escape(item)))
            .collect::<String>()
    )
}

fn clipped(text: &str, letters: usize) -> String {
    text.char_indices()
        .nth(letters)
        .map_or_else(|| text.to_owned(), |(at, _)| format!("{}…", &text[..at]))
}

/// A column's name tells its unit.
fn shown(column: &str, cell: Cell<'_>) -> String {
    match cell.number() {
        Some(number) if column.ends_with("_ns") => nanoseconds(number),
        Some(number) if column.ends_with("_percent") => format!("{number:.1}%"),
        Some(number) if column.ends_with("_ppm") => format!("{number:.3}"),
        Some(number) if column == "slow" => if number == 0.0 { "no" } else { "yes" }.to_owned(),
        _ => clipped(&cell.to_string(), LONGEST_TEXT),
    }
}

fn table(title: &str, aside: &str, answer: &Answer, columns: &[(&str, &str)]) -> String {
    let row = |row: &Vec<Value>| {
        columns
            .iter()
            .map(|(name, _)| shown(name, answer.get(row, name)))
            .collect()
    };
    let rows: Vec<Vec<String>> = answer.rows.iter().take(SHOWN_ROWS).map(row).collect();
    let aside = match answer.rows.len() {
        0 => return section(title, "The run has nothing to show here.", ""),
        all if all > SHOWN_ROWS => format!("{aside} These are the first {SHOWN_ROWS} of {all}."),
        _ => aside.to_owned(),
    };
    section(
        title,
        &aside,
        &Table::of_texts(
            &columns
                .iter()
                .map(|(_, heading)| *heading)
                .collect::<Vec<_>>(),
            &rows,
        ),
    )
}

fn total(answer: &Answer, column: &str) -> f64 {
    answer
        .rows
        .iter()
        .filter_map(|row| answer.get(row, column).number())
        .fold(0.0, |sum, number| sum + number)
}

fn slow_ranks(stragglers: &Answer) -> impl Iterator<Item = i64> {
    let slow = stragglers
        .rows
        .iter()
        .filter(|row| stragglers.get(row, "slow") == Cell::Integer(1));
    slow.filter_map(|row| stragglers.get(row, "rank").integer())
}

fn findings(run: &Run, facts: &Facts) -> Vec<String> {
    let (ranks, hosts) = (
        count(run.partitions.len(), "rank"),
        count(facts.clocks.rows.len(), "host"),
    );
    let mut said = vec![format!(
        "The run has {ranks} on {hosts}, and {}.",
        count(total(&facts.kernels, "total_calls"), "kernel")
    )];
    let (_, missing) = missing_ranks(run);
    said.extend((!missing.is_empty()).then(|| {
        format!(
            "No input holds these ranks of the job, so the picture may be incomplete: {missing}."
        )
    }));
    let active: BTreeSet<i64> = facts
        .overlap
        .rows
        .iter()
        .filter_map(|row| facts.overlap.get(row, "rank").integer())
        .collect();
    let silent = RankSet::of(
        run.partitions
            .iter()
            .map(|partition| partition.rank())
            .filter(|rank| !active.contains(rank)),
    );
    said.extend(
        (!silent.is_empty()).then(|| format!("These ranks recorded no kernels: {silent}.")),
    );
    said.push(match &facts.stragglers {
        Ok(stragglers) => straggler_finding(stragglers),
        Err(cause) => format!("Stragglers cannot be told: {cause}."),
    });
    let span = total(&facts.overlap, "span_ns");
    if span > 0.0 {
        let [compute, communication, both, neither] =
            ["compute_ns", "communication_ns", "both_ns", "neither_ns"]
                .map(|column| 100.0 * total(&facts.overlap, column) / span);
        said.push(format!("Between their first and last kernels, the GPUs spent {compute:.0}% of the time computing only, {communication:.0}% communicating only, {both:.0}% doing both and {neither:.0}% idle."));
    }
    let idle = total(&facts.idle, "idle_ns");
    if idle > 0.0 {
        let share = 100.0 * total(&facts.idle, "launch_bound_ns") / idle;
        said.push(format!(
            "{share:.0}% of the idle time is launch-bound: the host had not yet queued the next kernel."
        ));
    }
    if let Some(top) = facts.kernels.rows.first() {
        let (share, name) = (
            shown("share_percent", facts.kernels.get(top, "share_percent")),
            clipped(&top[0].to_string(), 120),
        );
        said.push(format!(
            "The top kernel takes {share} of all kernel time: {name}"
        ));
    }
    let worst = facts
        .clocks
        .rows
        .first()
        .and_then(|row| facts.clocks.get(row, "residual_ns").number());
    match (run.timelines(), worst) {
        (1, Some(residual)) => said.push(format!("The clocks are aligned; the worst host's residual is {}.", nanoseconds(residual))),
        (1, None) => {}
        _ => said.push("The hosts' clocks are not aligned. No figure here depends on that; --align collectives puts them on one timeline.".to_owned()),
    }
    said
}

fn straggler_finding(stragglers: &Answer) -> String {
    let (slow, wait): (Vec<i64>, f64) = (
        slow_ranks(stragglers).collect(),
        total(stragglers, "wait_ns"),
    );
    let Some(worst) = stragglers
        .rows
        .first()
        .filter(|_| total(stragglers, "collectives") > 0.0)
    else {
        return "No collectives are shared by several ranks, so there is no straggler to find."
            .to_owned();
    };
    let [rank, host, last, caused] = ["rank", "hostname", "last_percent", "wait_caused_ns"]
        .map(|name| shown(name, stragglers.get(worst, name)));
    let share = 100.0 * wait / (wait + total(stragglers, "transfer_ns")).max(1.0);
    let verdict = match slow.len() {
        0 => format!("No rank stands out as slow. Rank {rank} on {host} caused the most waiting"),
        1 => format!("Rank {rank} on {host} is holding the job up"),
        _ => format!(
            "Ranks {} are holding the job up, and rank {rank} on {host} most",
            some_of(&slow)
        ),
    };
    format!(
        "{verdict}: it arrived last at {last} of the collectives, and the others waited {caused} for it in all. Waiting is {share:.0}% of the time in collectives."
    )
}

fn omissions(run: &Run) -> Vec<String> {
    let mut said = run.context.warnings();
    let chosen: BTreeSet<i64> = run
        .partitions
        .iter()
        .map(|partition| partition.rank())
        .collect();
    let left_out = RankSet::of(run.all_ranks.difference(&chosen).copied());
    if !left_out.is_empty() {
        said.insert(0, format!("Ranks that --ranks leaves out: {left_out}."));
    }
    if run
        .partitions
        .iter()
        .any(|partition| !partition.record.windows.is_empty())
    {
        said.insert(0, "Events outside the time window are left out.".to_owned());
    }
    let more = said.len().saturating_sub(4 * SHOWN_ROWS);
    said.truncate(4 * SHOWN_ROWS);
    said.extend((more > 0).then(|| format!("… and {more} more.")));
    said.extend(
        said.is_empty()
            .then(|| "Nothing: every input was read whole.".to_owned()),
    );
    said.iter()
        .map(|text| clipped(text, 4 * LONGEST_TEXT))
        .collect()
}
