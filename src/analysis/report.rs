//! One offline page that says where a run's GPU time went and who held it up.
//!
//! Tables are sorted worst first and cut short, so the page stays small for any number of ranks.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::findings::{Facts, findings, omissions, shown, slow_ranks};
use super::heat_map::HeatMap;
use crate::cells::Answer;
use crate::error::Result;
use crate::output::html::{self, Table, escape};
use crate::query::Setup;
use crate::run::Run;

const SHOWN_ROWS: usize = 16;

/// Each column's name in an answer, and its heading on the page.
type Columns = &'static [(&'static str, &'static str)];

const STRAGGLER_COLUMNS: Columns = &[
    ("rank", "Rank"),
    ("hostname", "Host"),
    ("last_percent", "Arrived last"),
    ("wait_caused_ns", "Wait it caused"),
    ("wait_ns", "Its own wait"),
    ("transfer_ns", "Transfer"),
    ("slow", "Slow"),
];
const KERNEL_COLUMNS: Columns = &[
    ("name", "Kernel"),
    ("total_calls", "Calls"),
    ("total_ns", "Total"),
    ("mean_ns", "Mean"),
    ("share_percent", "Share"),
];
const OVERLAP_COLUMNS: Columns = &[
    ("rank", "Rank"),
    ("hostname", "Host"),
    ("gpu", "GPU"),
    ("compute_ns", "Compute only"),
    ("communication_ns", "Communication only"),
    ("both_ns", "Both"),
    ("neither_ns", "Neither"),
];
const CLOCK_COLUMNS: Columns = &[
    ("hostname", "Host"),
    ("method", "Method"),
    ("offset_ns", "Offset"),
    ("drift_ppm", "Drift (ppm)"),
    ("anchors", "Anchors"),
    ("residual_ns", "Residual"),
];

pub fn render(run: &Run, setup: &Setup) -> Result<String> {
    let mut facts = Facts::collect(run, setup)?;
    let mut body = section("Findings", "", &list(&findings(run, &facts)));
    if !facts.anomalies.is_empty() {
        let aside = "All rows are kept. The view `anomalies` has these for each rank.";
        body += &section("Anomalies", aside, &list(&facts.anomalies));
    }
    if let Some(map) = HeatMap::measure(run, setup)? {
        body += &heat_map_section(&map, run, &facts);
    }
    if let Ok(stragglers) = &facts.stragglers {
        body += &table("Stragglers", "Worst first.", stragglers, STRAGGLER_COLUMNS);
    }
    body += &table(
        "Top kernels",
        "Over all ranks.",
        &facts.kernels,
        KERNEL_COLUMNS,
    );
    sort_descending(&mut facts.overlap, "communication_ns");
    body += &table(
        "Overlap",
        "The GPUs with the most communication that no compute hides come first.",
        &facts.overlap,
        OVERLAP_COLUMNS,
    );
    body += &table(
        "Clock quality",
        "The worst fit comes first.",
        &facts.clocks,
        CLOCK_COLUMNS,
    );
    body += &section("What was skipped", "", &list(&omissions(run)));
    // Only now, or the page would list them again among what was skipped.
    for sentence in facts.anomalies.iter().chain(&facts.blind_spots) {
        run.context.warn(sentence);
    }
    let (before, after) = html::page(None, "GPU profile report")?;
    Ok(before + &body + &after)
}

fn sort_descending(answer: &mut Answer, column: &str) {
    let position = answer
        .names
        .iter()
        .position(|name| name == column)
        .unwrap_or(0);
    answer
        .rows
        .sort_by_key(|row| Reverse(row[position].integer()));
}

fn heat_map_section(map: &HeatMap, run: &Run, facts: &Facts) -> String {
    let mut aside = String::from(
        "GPU utilisation: the share of time in kernels other than collectives. \
         ◀ marks a slow rank.",
    );
    if map.ranks_per_row() > 1 {
        aside += &format!(" A row is the mean of {} ranks.", map.ranks_per_row());
    }
    if run.timelines() > 1 {
        aside += " Each host's time counts from its own first kernel.";
    }
    let slow: BTreeSet<i64> = facts.stragglers.iter().flat_map(slow_ranks).collect();
    let svg = map.svg(run, |rank| slow.contains(&rank));
    section("Compute by rank and time", &aside, &svg)
}

fn section(title: &str, aside: &str, content: &str) -> String {
    format!(
        "<section>\n<h2>{title}</h2>\n<p class=\"aside\">{}</p>\n{content}\n</section>\n",
        escape(aside)
    )
}

fn list(items: &[String]) -> String {
    let mut html = String::from("<ul>\n");
    for item in items {
        html += &format!("<li>{}</li>\n", escape(item));
    }
    html + "</ul>"
}

fn table(title: &str, aside: &str, answer: &Answer, columns: Columns) -> String {
    let aside = match answer.rows.len() {
        0 => return section(title, "The run has nothing to show here.", ""),
        all if all > SHOWN_ROWS => format!("{aside} These are the first {SHOWN_ROWS} of {all}."),
        _ => aside.to_owned(),
    };
    let headings: Vec<&str> = columns.iter().map(|(_, heading)| *heading).collect();
    let mut rows: Vec<Vec<String>> = Vec::new();
    for row in answer.rows.iter().take(SHOWN_ROWS) {
        let cells = columns
            .iter()
            .map(|(name, _)| shown(name, answer.get(row, name)));
        rows.push(cells.collect());
    }
    section(title, &aside, &Table::of_texts(&headings, &rows))
}
