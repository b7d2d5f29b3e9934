//! Looks for damage, wrong checksums, dangling keys and events that end before they start.
//!
//! A bad input is a finding and not a failure, so one pass names everything that is wrong.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::anomaly::ProcessAnomaly;
use super::rows::{Finding, check_partition};
use crate::error::{Error, ErrorContext, ErrorKind, Result};
use crate::job::anomalies::add_start_skew;
use crate::partition::Partition;
use crate::runtime::{Context, parallel};
use crate::source::{self, Input, Resolved, StoredPartition};
use crate::sqlite::scratch::open_immutable;
use crate::store::Location;

/// One thing that is wrong with a file.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Problem {
    /// The file at fault.
    pub file: PathBuf,
    /// `None` if the file as a whole is unusable.
    pub table: Option<String>,
    /// What is wrong, in words.
    pub problem: String,
    /// How many rows of the table have it.
    pub count: u64,
}

/// What a check found. It serialises as `check --json` prints it.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// How many were checked.
    pub files: usize,
    /// How many could be opened.
    pub processes: usize,
    /// How many were read.
    pub rows: u64,
    /// Empty if all is sound.
    pub problems: Vec<Problem>,
    /// What is well formed but would mislead. These are no problems.
    pub anomalies: Vec<ProcessAnomaly>,
}

impl Report {
    /// An unusable input is a finding; any other error ends the check.
    fn record<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        let error = match result {
            Err(error) if error.kind() == ErrorKind::Input => error,
            other => return other.map(Some),
        };
        let file = error.path().unwrap_or(Path::new("")).to_owned();
        let prefix = format!("{}: ", file.display());
        let problem = error.to_string().trim_start_matches(&prefix).to_owned();
        let is_same = |known: &Problem| known.file == file && known.problem == problem;
        if !self.problems.iter().any(is_same) {
            self.problems.push(Problem {
                file,
                table: None,
                problem,
                count: 1,
            });
        }
        Ok(None)
    }
}

/// Adds up the findings of the processes that share a file, in the order of their first mention.
#[derive(Default)]
struct Tally {
    problems: Vec<Problem>,
    /// By file, table and problem.
    positions: HashMap<(PathBuf, String, String), usize>,
}

impl Tally {
    fn add(&mut self, file: &Path, finding: Finding) {
        let Finding {
            table,
            problem,
            count,
        } = finding;
        let key = (file.to_owned(), table.clone(), problem.clone());
        if let Some(&position) = self.positions.get(&key) {
            self.problems[position].count += count;
            return;
        }
        self.positions.insert(key, self.problems.len());
        self.problems.push(Problem {
            file: file.to_owned(),
            table: Some(table),
            problem,
            count,
        });
    }
}

/// `thorough` also runs SQLite's own, slower check, which covers indexes and free pages.
pub fn check(resolved: &Resolved, thorough: bool, context: &Context) -> Result<Report> {
    let mut report = Report {
        files: resolved.inputs.len(),
        ..Report::default()
    };
    for fault in &resolved.faults {
        report.record::<()>(Err(fault.clone()))?;
    }
    let outcomes = parallel::map(context.threads, &resolved.inputs, |input| {
        Ok((source::open(input, context), verify(input, thorough)))
    })?;
    let mut stored: Vec<StoredPartition> = Vec::new();
    for (opened, verified) in outcomes {
        report.record(verified)?;
        stored.extend(report.record(opened)?.unwrap_or_default());
    }
    report.processes = stored.len();
    check_rows(&stored, &mut report, context)?;
    Ok(report)
}

fn check_rows(stored: &[StoredPartition], report: &mut Report, context: &Context) -> Result<()> {
    let progress = context.progress("checking", stored.len());
    let mut tally = Tally::default();
    let mut partitions = Vec::new();
    let mut observations = Vec::new();
    let check = |stored: &StoredPartition| {
        let partition = Partition::new(stored.clone())?;
        let checked = check_partition(&partition)?;
        Ok((partition, checked))
    };
    parallel::pipeline(
        context.threads,
        stored,
        |stored| Ok(check(stored)),
        |stored, result| {
            progress.advance(1);
            if let Some((partition, checked)) = report.record(result)? {
                report.rows += checked.rows;
                for finding in checked.findings {
                    tally.add(&stored.file, finding);
                }
                partitions.push(partition);
                observations.push(checked.observations);
            }
            Ok(())
        },
    )?;
    report.problems.extend(tally.problems);
    add_start_skew(&mut observations);
    report.anomalies = ProcessAnomaly::list(partitions.iter(), observations);
    Ok(())
}

fn verify(input: &Input, thorough: bool) -> Result<()> {
    let Input::Database { path, listing } = input else {
        return Ok(());
    };
    let listed = listing.as_ref().and_then(|listing| listing.sha256.as_ref());
    if let Some(listed) = listed
        && Location::on_disk(path).sha256()? != *listed
    {
        let mut cause = "its SHA-256 checksum differs from the one in index.yaml".to_owned();
        if source::has_viewer_cache(path) {
            cause.push_str(
                ". It has roc_optiq_* tables, which AMD's viewer ROCm Optiq adds to a file that it \
         opens; if that is the change, run `rankfold package` on the databases again",
            );
        }
        return Err(Error::input(path, cause));
    }
    if thorough && source::is_database(path) {
        let database = source::open_database(path)?;
        let verdict: String = open_immutable(&database)?
            .query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))
            .reading(path)?;
        if verdict != "ok" {
            return Err(database.damaged(verdict.replace('\n', " ")));
        }
    }
    Ok(())
}
