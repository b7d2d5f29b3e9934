//! The row that describes a run in the table `runs`: how it is made, and what is read back of it.
//!
//! Each row is a file of its own, so a list of all runs would open hundreds. A cache holds what
//! those files said. The table alone tells which files count, so a stale cache only costs time.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::ledger::{NewTable, RUNS, RunFile, TableState};
use super::root::{READS_AT_ONCE, Root};
use crate::cells::{ColumnRequest, Kind, Value};
use crate::error::{Error, ErrorContext, Result};
use crate::package::manifest::WRITER;
use crate::parquet;
use crate::run::Run;
use crate::runtime::parallel;

/// Of the tables' layout.
const FORMAT_VERSION: i64 = 1;
pub const VERSION_COLUMN: &str = "format_version";
const COUNT_SUFFIX: &str = "_rows";
const EVENTS_ONLY: &str = r#"{"events_only":true}"#;
const CACHE: &str = "_cache/runs-1.json";
/// With this many hexadecimal digits in a row, a file's name is never given to another file.
const UNIQUE_DIGITS: usize = 12;

#[derive(Clone, Serialize, Deserialize)]
pub struct RunRow {
    pub run: String,
    pub fingerprint: String,
    /// A JSON object.
    pub tags: String,
    /// The options that the job was modelled with, as a JSON object.
    pub job_options: String,
    /// The first release stored none, and neither does `--events-only`.
    pub package: Option<String>,
    pub exported_at: String,
    pub ranks: Option<i64>,
    pub hosts: Option<i64>,
    /// The rows that were exported to each table.
    pub counts: BTreeMap<String, i64>,
}

/// What an export stores of a run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contents {
    Events,
    EventsAndPackage,
    Everything,
}

/// What the user has said about a run, beside its data. Both are as in [`RunRow`].
pub struct Labels {
    pub tags: String,
    pub job_options: String,
}

/// The rows of each file, by its path and size.
type Cache = BTreeMap<String, Vec<RunRow>>;

impl RunRow {
    /// Of a run without a package.
    pub fn what_it_lacks(&self) -> Option<&'static str> {
        self.package.is_none().then_some(if self.is_events_only() {
            "it was exported with --events-only, so it lacks its rocpd tables, steps, transfers, \
             operators, anomalies and diagnosis; export it again with --replace"
        } else {
            "an earlier rankfold exported it, so it lacks its rocpd tables, readings, steps, \
             transfers, operators, anomalies and diagnosis; export it again with --replace"
        })
    }

    pub fn is_events_only(&self) -> bool {
        self.job_options == EVENTS_ONLY
    }
}

pub fn job_options(run: &Run, contents: Contents) -> String {
    match contents {
        Contents::Events => return EVENTS_ONLY.to_owned(),
        Contents::EventsAndPackage => return r#"{"skip_analyses":true}"#.to_owned(),
        Contents::Everything => {}
    }
    let settings = &run.settings;
    let options = [
        (
            "parallel",
            settings.layout.as_ref().map(ToString::to_string),
        ),
        ("step_marker", settings.steps.0.clone()),
        (
            "collective_pattern",
            settings.collectives.pattern().map(str::to_owned),
        ),
    ];
    let given = options
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)));
    serde_json::json!(BTreeMap::from_iter(given)).to_string()
}

/// Depends on what is exported, and not on where or in which format the inputs lie.
pub fn fingerprint(run: &Run) -> Result<String> {
    let mut lines = parallel::map(run.context.threads, &run.partitions, |partition| {
        let digest = partition.fingerprint()?;
        Ok(format!(
            "{} {} {digest:x}",
            partition.guid(),
            partition.rank()
        ))
    })?;
    lines.sort();
    let digest = xxhash_rust::xxh3::xxh3_128(lines.join("\n").as_bytes());
    Ok(format!("{digest:032x}"))
}

/// That of a cell which [`describe`] gives. A count or the package may be NULL.
pub fn kind_of(column: &str, value: &Value) -> Kind {
    match value.cell().kind() {
        Some(kind) => kind,
        None if column.ends_with(COUNT_SUFFIX) => Kind::Integer,
        None => Kind::Text,
    }
}

/// The name and the cell of each column.
pub fn describe(
    run: &Run,
    fingerprint: &str,
    labels: &Labels,
    package: Option<&str>,
    subjects: &[NewTable],
) -> Vec<(String, Value)> {
    let hosts: BTreeSet<_> = run
        .partitions
        .iter()
        .map(|partition| partition.host())
        .collect();
    let now = chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Secs, true);
    let versions = Vec::from_iter(run.versions()).join(",");
    let first = &run.partitions[0].record;
    let alignment = first.clock.as_ref().map_or("none", |clock| &clock.method);
    let facts: [(&str, Value); _] = [
        ("fingerprint", fingerprint.into()),
        ("tags", labels.tags.as_str().into()),
        ("exported_at", now.into()),
        ("ranks", (run.partitions.len() as i64).into()),
        ("hosts", (hosts.len() as i64).into()),
        ("schema_versions", versions.into()),
        ("alignment", alignment.into()),
        ("is_window", i64::from(!first.windows.is_empty()).into()),
        ("skipped_inputs", (run.skipped.len() as i64).into()),
        ("writer", WRITER.into()),
        (VERSION_COLUMN, FORMAT_VERSION.into()),
        ("job_options", labels.job_options.as_str().into()),
        ("package", package.into()),
    ];
    let facts = facts.map(|(name, value)| (name.to_owned(), value));
    let counts = subjects.iter().map(|table| {
        let rows = (!table.is_unknown).then(|| table.rows() as i64);
        (format!("{}{COUNT_SUFFIX}", table.name), rows.into())
    });
    facts.into_iter().chain(counts).collect()
}

/// Refuses a lake in which any run has a version that we do not know.
pub fn read(root: &Root, runs: &TableState) -> Result<Vec<RunRow>> {
    let rows = read_files(root, runs)?.into_iter();
    Ok(rows.flat_map(|(_, rows)| rows).collect())
}

pub fn refresh_cache(root: &Root, runs: &TableState, workspace: &Path) -> Result<()> {
    let mut files = read_files(root, runs)?;
    files.retain(|(file, _)| has_unique_name(file));
    let cache: Cache = files
        .into_iter()
        .map(|(file, rows)| (cache_key(file), rows))
        .collect();
    let bytes = serde_json::to_vec(&cache).or_bug()?;
    root.write(workspace, Path::new(CACHE), &bytes)
}

fn cache_key(file: &RunFile) -> String {
    format!("{} {}", file.listing.path.display(), file.listing.bytes)
}

fn has_unique_name(file: &RunFile) -> bool {
    let name = file.listing.path.file_name().unwrap_or_default();
    let mut numbers = name
        .as_encoded_bytes()
        .split(|byte| !byte.is_ascii_hexdigit());
    numbers.any(|digits| digits.len() >= UNIQUE_DIGITS)
}

fn read_files<'t>(root: &Root, runs: &'t TableState) -> Result<Vec<(&'t RunFile, Vec<RunRow>)>> {
    let mut cache = Cache::new();
    if runs.files.len() > 1
        && let Some(bytes) = root.read(Path::new(CACHE))?
    {
        cache = serde_json::from_slice(&bytes).unwrap_or_default();
    }
    let mut found = Vec::new();
    let mut others = Vec::new();
    for file in &runs.files {
        match cache.remove(&cache_key(file)) {
            Some(rows) => found.push((file, rows)),
            None => others.push(file),
        }
    }
    let rows = parallel::map(READS_AT_ONCE, &others, |file| {
        read_file(root, &runs.folder, file)
    })?;
    found.extend(others.into_iter().zip(rows));
    Ok(found)
}

fn read_file(root: &Root, folder: &Path, file: &RunFile) -> Result<Vec<RunRow>> {
    let folder = root.join(folder);
    let footer = parquet::footer(&folder.join(&file.listing.path), file.listing.bytes)?;
    let stored = parquet::columns(&footer);
    let counted: Vec<&str> = stored
        .iter()
        .filter_map(|column| column.name.strip_suffix(COUNT_SUFFIX))
        .collect();
    let mut columns = ColumnRequest::integers(&[VERSION_COLUMN, "ranks", "hosts"]);
    for name in [
        "fingerprint",
        "tags",
        "job_options",
        "package",
        "exported_at",
    ] {
        columns.push(ColumnRequest::new(name, Kind::Text));
    }
    let facts = columns.len();
    for table in &counted {
        columns.push(ColumnRequest::new(
            &format!("{table}{COUNT_SUFFIX}"),
            Kind::Integer,
        ));
    }
    let table = parquet::Table::new(&folder, std::slice::from_ref(&file.listing));
    let mut rows = Vec::new();
    for chunk in table.read(&(0..table.rows()), columns, &[])? {
        chunk?.each_row(|_, cells| {
            check_version(root, &file.run, cells[0].integer())?;
            let counts = counted
                .iter()
                .zip(&cells[facts..])
                .filter_map(|(table, rows)| Some((table.to_string(), rows.integer()?)));
            rows.push(RunRow {
                run: file.run.clone(),
                ranks: cells[1].integer(),
                hosts: cells[2].integer(),
                fingerprint: cells[3].to_string(),
                tags: cells[4].to_string(),
                job_options: cells[5].to_string(),
                package: cells[6].as_str().map(str::to_owned),
                exported_at: cells[7].to_string(),
                counts: counts.collect(),
            });
            Ok(())
        })?;
    }
    Ok(rows)
}

fn check_version(root: &Root, run: &str, version: Option<i64>) -> Result<()> {
    let cause = match version {
        Some(1..=FORMAT_VERSION) => return Ok(()),
        Some(later @ 1..) => format!(
            "the run {run:?} has format_version {later}, and {WRITER} reads up to \
             {FORMAT_VERSION}; upgrade rankfold"
        ),
        _ => format!("the run {run:?} has no valid format_version"),
    };
    Err(Error::input(root.join(RUNS), cause))
}
