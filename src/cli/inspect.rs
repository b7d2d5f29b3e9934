//! `info` and `check`, as text for people or as JSON.

use std::collections::BTreeSet;

use super::options::{Inputs, Reading, Running};
use super::status::Status;
use super::terminal::say;
use crate::api::{self, CheckOptions, HostInfo, ProcessInfo, RankSet, Span, Table, Value};
use crate::error::{ErrorContext, Result};
use crate::output::{print, print_document, show};
use crate::text::{bytes, count, nanoseconds, printable, some_of};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Shape {
    #[value(alias = "console")]
    Table,
    Json,
}

#[derive(clap::Args)]
struct Display {
    /// How to print
    #[arg(short, long, value_enum, ignore_case = true, default_value = "table")]
    format: Shape,
    /// The same as --format json
    #[arg(long)]
    json: bool,
}

impl Display {
    fn is_json(&self) -> bool {
        self.json || self.format == Shape::Json
    }
}

/// Show what a run holds: processes, ranks, hosts, GPUs, versions, time spans and sizes
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rankfold info captures/ --format json")]
pub struct Info {
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    display: Display,
    #[command(flatten)]
    reading: Reading,
}

impl Info {
    pub fn run(self) -> Result<Status> {
        let run = self.reading.open(&self.inputs)?;
        let info = run.info()?;
        if self.display.is_json() {
            print_document(serde_json::to_string_pretty(&info).or_bug()?)?;
        } else {
            show_totals(&info)?;
            show_table(&HOST_COLUMNS, info.hosts.iter().map(host_row))?;
            show_table(&PROCESS_COLUMNS, info.processes.iter().map(process_row))?;
            let table_row =
                |(table, rows): (_, &u64)| vec![text(table), integer(Some(*rows as i64))];
            show_table(&["table", "rows"], info.tables.iter().map(table_row))?;
            if !info.anomalies.is_empty() {
                show_table(&ANOMALY_COLUMNS, info.anomalies.iter().map(anomaly_row))?;
            }
        }
        Ok(Status::after(run.skipped()))
    }
}

fn show_totals(info: &api::Info) -> Result<()> {
    print(format_args!(
        "{} on {}: {} in {}, {}",
        count(info.processes.len(), "process"),
        count(info.hosts.len(), "host"),
        count(info.rows, "row"),
        count(info.files, "file"),
        bytes(info.bytes)
    ))?;
    print(format_args!("Formats: {}", info.formats.join(", ")))?;
    let versions = info.schema_versions.join(", ");
    print(format_args!("Schema versions: {}", printable(&versions)))?;
    if let Some(size) = info.world_size {
        print(format_args!("World size: {size}"))?;
    }
    show_ranks("Missing ranks", &info.missing_ranks)?;
    show_ranks("Ranks with empty traces", &info.empty_ranks)
}

fn show_ranks(label: &str, ranks: &[i64]) -> Result<()> {
    if ranks.is_empty() {
        return Ok(());
    }
    print(format_args!(
        "{label}: [{}]",
        RankSet::of(ranks.iter().copied())
    ))
}

fn show_table(columns: &[&str], rows: impl Iterator<Item = Vec<Value>>) -> Result<()> {
    let table = Table {
        columns: columns.iter().map(|name| name.to_string()).collect(),
        rows: rows.collect(),
    };
    print("")?;
    show(&table.to_answer()?)
}

const HOST_COLUMNS: [&str; 7] = ["host", "ranks", "GPUs used", "GPU", "start", "end", "span"];

fn host_row(host: &HostInfo) -> Vec<Value> {
    let used = host.gpus.iter().filter(|gpu| gpu.used).count();
    let models: BTreeSet<&str> = host.gpus.iter().map(|gpu| gpu.name.as_str()).collect();
    vec![
        text(&host.hostname),
        text(RankSet::of(host.ranks.iter().copied())),
        text(format!("{used} of {}", host.gpus.len())),
        text(Vec::from_iter(models).join(", ")),
        integer(host.time_range.map(|span| span.start)),
        integer(host.time_range.map(|span| span.end)),
        length(host.time_range),
    ]
}

const PROCESS_COLUMNS: [&str; 9] = [
    "rank",
    "rank from",
    "host",
    "pid",
    "schema",
    "rows",
    "kernels",
    "span",
    "source",
];

fn process_row(process: &ProcessInfo) -> Vec<Value> {
    vec![
        Value::Integer(process.rank),
        text(&process.rank_source),
        text(&process.hostname),
        integer(process.pid),
        text(&process.schema_version),
        Value::Integer(process.rows as i64),
        Value::Integer(process.kernels as i64),
        length(process.time_range),
        text(&process.source),
    ]
}

const ANOMALY_COLUMNS: [&str; 4] = ["rank", "anomaly", "events", "example"];

fn anomaly_row(found: &api::ProcessAnomaly) -> Vec<Value> {
    vec![
        integer(found.rank),
        text(found.anomaly.kind.name()),
        Value::Integer(found.anomaly.events as i64),
        text(&found.anomaly.example),
    ]
}

fn text(text: impl ToString) -> Value {
    Value::Text(text.to_string())
}

fn integer(number: Option<i64>) -> Value {
    number.map_or(Value::Null, Value::Integer)
}

fn length(span: Option<Span>) -> Value {
    match span {
        Some(span) => text(nanoseconds(span.end.saturating_sub(span.start) as f64)),
        None => text("empty"),
    }
}

/// Check file structure, checksums, foreign keys, and that no event ends before it starts
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rankfold check run1.rpdb")]
pub struct Check {
    #[command(flatten)]
    inputs: Inputs,
    /// Also run SQLite's own, slower integrity check, which covers indexes and free pages
    #[arg(long)]
    thorough: bool,
    #[command(flatten)]
    display: Display,
    #[command(flatten)]
    running: Running,
}

impl Check {
    pub fn run(self) -> Result<Status> {
        let check = CheckOptions::new().thorough(self.thorough);
        let report = api::check(self.inputs.paths(), &check, &self.running.options())?;
        let scope = format!(
            "{}, {}, {}",
            count(report.files, "file"),
            count(report.processes, "process"),
            count(report.rows, "row")
        );
        let problems = &report.problems;
        let printed = if self.display.is_json() {
            print_document(serde_json::to_string_pretty(&report).or_bug()?)
        } else {
            show_check(&report, &scope)
        };
        // With problems, the status stands even if the reader stopped early.
        if problems.is_empty() {
            return printed.map(|()| Status::Done);
        }
        let files: BTreeSet<_> = problems.iter().map(|problem| &problem.file).collect();
        say(format_args!(
            "error: found {} in {} (checked {scope})",
            count(problems.len(), "problem"),
            some_of(files.iter().map(|file| file.display()))
        ));
        if self.running.skip_bad && report.is_sound_after_skipping() {
            return Ok(Status::Skipped);
        }
        Ok(Status::Failed)
    }
}

fn show_check(report: &api::CheckReport, scope: &str) -> Result<()> {
    if report.problems.is_empty() {
        print(format_args!("ok: {scope}"))?;
    }
    for problem in &report.problems {
        print(printable(&problem.to_string()))?;
    }
    for anomaly in &report.anomalies {
        print(format_args!("anomaly: {}", printable(&anomaly.to_string())))?;
    }
    Ok(())
}
