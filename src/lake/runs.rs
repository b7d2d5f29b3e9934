//! The row that describes a run in the table `runs`: how it is made, and what is read back of it.

use std::collections::{BTreeMap, BTreeSet};

use super::ledger::{RUNS, RunFile, TableState};
use super::root::{READS_AT_ONCE, Root};
use crate::cells::{Answer, ColumnRequest, Kind, Value};
use crate::error::{Error, Result};
use crate::package::manifest::WRITER;
use crate::parquet;
use crate::run::Run;
use crate::runtime::parallel;

/// Of the tables' layout.
const FORMAT_VERSION: i64 = 1;
pub const VERSION_COLUMN: &str = "format_version";
const COUNT_SUFFIX: &str = "_rows";

pub struct RunRow {
    pub run: String,
    pub fingerprint: String,
    /// A JSON object.
    pub tags: String,
    /// The rows that were exported to each table.
    pub counts: BTreeMap<String, i64>,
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

pub fn describe(run: &Run, fingerprint: &str, tags: &str, counts: &[(String, u64)]) -> Answer {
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
        ("tags", tags.into()),
        ("exported_at", now.into()),
        ("ranks", (run.partitions.len() as i64).into()),
        ("hosts", (hosts.len() as i64).into()),
        ("schema_versions", versions.into()),
        ("alignment", alignment.into()),
        ("is_window", i64::from(!first.windows.is_empty()).into()),
        ("skipped_inputs", (run.skipped.len() as i64).into()),
        ("writer", WRITER.into()),
        (VERSION_COLUMN, FORMAT_VERSION.into()),
    ];
    let facts = facts.map(|(name, value)| (name.to_owned(), value));
    let counts = counts
        .iter()
        .map(|(table, rows)| (format!("{table}{COUNT_SUFFIX}"), Value::from(*rows as i64)));
    let (names, row) = facts.into_iter().chain(counts).unzip();
    Answer {
        names,
        rows: vec![row],
    }
}

/// Refuses a lake in which any run has a version that we do not know.
pub fn read(root: &Root, runs: &TableState) -> Result<Vec<RunRow>> {
    let counted: Vec<&str> = runs
        .columns
        .iter()
        .filter_map(|column| column.name.strip_suffix(COUNT_SUFFIX))
        .collect();
    let files: Vec<&RunFile> = runs.files.iter().collect();
    let rows = parallel::map(READS_AT_ONCE, &files, |file| {
        read_file(root, file, &counted)
    })?;
    Ok(rows.into_iter().flatten().collect())
}

fn read_file(root: &Root, file: &RunFile, counted: &[&str]) -> Result<Vec<RunRow>> {
    let mut columns = vec![
        ColumnRequest::new(VERSION_COLUMN, Kind::Integer),
        ColumnRequest::new("fingerprint", Kind::Text),
        ColumnRequest::new("tags", Kind::Text),
    ];
    for table in counted {
        columns.push(ColumnRequest::new(
            &format!("{table}{COUNT_SUFFIX}"),
            Kind::Integer,
        ));
    }
    let table = parquet::Table::new(&root.join(RUNS), std::slice::from_ref(&file.listing));
    let mut rows = Vec::new();
    for chunk in table.read(&(0..table.rows()), columns, &[])? {
        chunk?.each_row(|_, cells| {
            check_version(root, &file.run, cells[0].integer())?;
            let counts = counted
                .iter()
                .zip(&cells[3..])
                .filter_map(|(table, rows)| Some((table.to_string(), rows.integer()?)));
            rows.push(RunRow {
                run: file.run.clone(),
                fingerprint: cells[1].to_string(),
                tags: cells[2].to_string(),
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
