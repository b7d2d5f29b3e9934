//! `info` and `check`.

use super::Status;
use super::options::{Inputs, Reading, Running};
use super::terminal::say;
use crate::cells::{Answer, Value};
use crate::error::{ErrorContext, Result};
use crate::inspect::{check, info};
use crate::output::{print, show};
use crate::partition::RankSet;
use crate::runtime::Context;
use crate::source;
use crate::text::{bytes, count, nanoseconds};
use crate::time::Span;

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
        let run = self.reading.open(&self.inputs.paths())?;
        self.reading.local_setup("info", &run.context);
        let info = info::describe(&run)?;
        if self.display.is_json() {
            print(serde_json::to_string_pretty(&info).or_bug()?)
        } else {
            show_info(&info, &run.context)
        }?;
        Ok(Status::after(&run.skipped))
    }
}

fn length(span: Option<Span>) -> Value {
    span.map_or("empty".to_owned(), |span| {
        nanoseconds(span.end.saturating_sub(span.start) as f64)
    })
    .into()
}

fn show_info(info: &info::Info, context: &Context) -> Result<()> {
    let (processes, hosts) = (
        count(info.processes.len(), "process"),
        count(info.hosts.len(), "host"),
    );
    print(format_args!(
        "{processes} on {hosts}: {} in {}, {}",
        count(info.rows, "row"),
        count(info.files, "file"),
        bytes(info.bytes)
    ))?;
    print(format_args!(
        "Schema versions: {}",
        info.schema_versions.join(", ")
    ))?;
    info.world_size
        .map_or(Ok(()), |size| print(format_args!("World size: {size}")))?;
    for (label, ranks) in [
        ("Missing ranks", &info.missing_ranks),
        ("Ranks with empty traces", &info.empty_ranks),
    ] {
        if !ranks.is_empty() {
            print(format_args!(
                "{label}: [{}]",
                RankSet::of(ranks.iter().copied())
            ))?;
        }
    }
    let host = |host: &info::Host| {
        let names: std::collections::BTreeSet<&str> =
            host.gpus.iter().map(|gpu| gpu.name.as_str()).collect();
        let gpus = format!(
            "{} of {}",
            host.gpus.iter().filter(|gpu| gpu.used).count(),
            host.gpus.len()
        );
        let texts = [
            host.hostname.clone(),
            RankSet::of(host.ranks.iter().copied()).to_string(),
            gpus,
            Vec::from_iter(names).join(", "),
        ];
        let times = [
            host.time_range.map(|span| span.start).into(),
            host.time_range.map(|span| span.end).into(),
            length(host.time_range),
        ];
        [&texts.map(Value::from)[..], &times].concat()
    };
    let process = |process: &info::Process| {
        let [source, hostname, version, file] = [
            &process.rank_source,
            &process.hostname,
            &process.schema_version,
            &process.source,
        ]
        .map(|text| Value::from(&**text));
        let [rows, kernels] =
            [process.rows, process.kernels].map(|number| Value::Integer(number as i64));
        vec![
            process.rank.into(),
            source,
            hostname,
            process.pid.into(),
            version,
            rows,
            kernels,
            length(process.time_range),
            file,
        ]
    };
    let tables = [
        Answer::new(
            &["host", "ranks", "GPUs used", "GPU", "start", "end", "span"],
            info.hosts.iter().map(host).collect(),
        ),
        Answer::new(
            &[
                "rank",
                "rank from",
                "host",
                "pid",
                "schema",
                "rows",
                "kernels",
                "span",
                "source",
            ],
            info.processes.iter().map(process).collect(),
        ),
        Answer::new(
            &["table", "rows"],
            info.tables
                .iter()
                .map(|(table, rows)| vec![table.as_str().into(), (*rows as i64).into()])
                .collect(),
        ),
    ];
    tables
        .iter()
        .try_for_each(|table| print("").and_then(|()| show(table, context)))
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
        let context = self.running.context();
        let report = check::check(
            &source::resolve(&self.inputs.paths(), &context),
            self.thorough,
            &context,
        )?;
        let scope = format!(
            "{}, {}, {}",
            count(report.files, "file"),
            count(report.processes, "process"),
            count(report.rows, "row")
        );
        let printed = print(match report.problems.len() {
            _ if self.display.is_json() => serde_json::to_string_pretty(&report).or_bug()?,
            0 => format!("ok: {scope}"),
            _ => problems(&report),
        });
        if report.problems.is_empty() {
            return printed.map(|()| Status::Done);
        }
        let files: std::collections::BTreeSet<_> = report
            .problems
            .iter()
            .map(|problem| problem.file.display().to_string())
            .collect();
        say(format_args!(
            "error: found {} in {} (checked {scope})",
            count(report.problems.len(), "problem"),
            crate::text::some_of(files)
        ));
        let are_all_skippable = self.running.skip_bad
            && report.processes > 0
            && report
                .problems
                .iter()
                .all(|problem| problem.table.is_none());
        Ok(if are_all_skippable {
            Status::Skipped
        } else {
            Status::Failed
        })
    }
}

pub fn problems(report: &check::Report) -> String {
    let line = |problem: &check::Problem| match &problem.table {
        Some(table) => {
            format!(
                "{}: {table}: {} ({})",
                problem.file.display(),
                problem.problem,
                count(problem.count, "row")
            )
        }
        None => format!("{}: {}", problem.file.display(), problem.problem),
    };
    report
        .problems
        .iter()
        .map(line)
        .collect::<Vec<_>>()
        .join("\n")
}
