//! Looks for damage, wrong checksums, dangling keys and events that end before they start.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use arrow::array::Int64Array;
use arrow::compute::kernels::cmp;
use serde::Serialize;

use crate::cells::{Chunk, ColumnRequest, IdSet, Kind};
use crate::error::{Error, ErrorContext, ErrorKind, Result};
use crate::package::manifest::DatabaseListing;
use crate::partition::TimeColumns;
use crate::runtime::{Context, parallel};
use crate::source::{self, Input, Resolved, Storage, StoredPartition, Table, WHOLE};
use crate::sqlite::scratch::open_immutable;
use crate::store::Location;

#[derive(Debug, Serialize)]
pub struct Problem {
    pub file: PathBuf,
    pub table: Option<String>,
    pub problem: String,
    pub count: u64,
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub files: usize,
    pub processes: usize,
    pub rows: u64,
    pub problems: Vec<Problem>,
}

impl Report {
    /// An unusable input is a finding; any other error ends the check.
    fn record<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if error.kind() == ErrorKind::Input => {
                let file = error.path().unwrap_or(Path::new("")).to_owned();
                let problem = error
                    .to_string()
                    .trim_start_matches(&format!("{}: ", file.display()))
                    .to_owned();
                if !self
                    .problems
                    .iter()
                    .any(|known| known.file == file && known.problem == problem)
                {
                    self.problems.push(Problem {
                        file,
                        table: None,
                        problem,
                        count: 1,
                    });
                }
                Ok(None)
            }
            other => other.map(Some),
        }
    }
}

/// `thorough` also runs SQLite's own, slower check, which covers indexes and free pages.
pub fn check(resolved: &Resolved, thorough: bool, context: &Context) -> Result<Report> {
    let mut report = Report {
        files: resolved.inputs.len(),
        ..Report::default()
    };
    resolved
        .faults
        .iter()
        .try_for_each(|fault| report.record::<()>(Err(fault.clone())).map(drop))?;
    let mut partitions: Vec<StoredPartition> = Vec::new();
    for (opened, verified) in parallel::map(context.threads, &resolved.inputs, |input| {
        Ok((source::open(input, context), verify(input, thorough)))
    })? {
        report.record(verified)?;
        partitions.extend(report.record(opened)?.into_iter().flatten());
    }
    report.processes = partitions.len();
    let progress = context.progress("checking", partitions.len());
    let mut counts: Vec<Problem> = Vec::new();
    let mut positions: HashMap<(PathBuf, String, String), usize> = HashMap::new();
    parallel::pipeline(
        context.threads,
        &partitions,
        |stored| Ok(check_partition(stored)),
        |stored, result| {
            progress.advance(1);
            let Some((rows, findings)) = report.record(result)? else {
                return Ok(());
            };
            report.rows += rows;
            for (table, problem, count) in findings {
                let position = *positions
                    .entry((stored.file.clone(), table.clone(), problem.clone()))
                    .or_insert_with(|| {
                        counts.push(Problem {
                            file: stored.file.clone(),
                            table: Some(table),
                            problem,
                            count: 0,
                        });
                        counts.len() - 1
                    });
                counts[position].count += count;
            }
            Ok(())
        },
    )?;
    report.problems.extend(counts);
    Ok(report)
}

fn verify(input: &Input, thorough: bool) -> Result<()> {
    let Input::Database { path, listing } = input else {
        return Ok(());
    };
    if let Some(DatabaseListing {
        sha256: Some(listed),
        ..
    }) = listing
        && Location::on_disk(path).sha256()? != *listed
    {
        return Err(Error::input(
            path,
            "its SHA-256 checksum differs from the one in index.yaml",
        ));
    }
    if thorough {
        let database = source::open_database(path)?;
        let verdict: String = open_immutable(&database)?
            .query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))
            .reading(path)?;
        return if verdict == "ok" {
            Ok(())
        } else {
            Err(database.damaged(verdict.replace('\n', " ")))
        };
    }
    Ok(())
}

/// A table's ids. They are mostly one unbroken range, which needs no set.
#[derive(Default)]
struct Ids {
    unbroken: Option<(i64, i64)>,
    others: IdSet,
}

impl Ids {
    /// `is_ascending` says that no id repeats or goes back.
    fn add(&mut self, ids: &Int64Array, is_ascending: bool) {
        let (Some(&first), Some(&last)) = (ids.values().first(), ids.values().last()) else {
            return;
        };
        let is_unbroken = is_ascending && last.abs_diff(first) == ids.len() as u64 - 1;
        match &mut self.unbroken {
            None if is_unbroken => self.unbroken = Some((first, last)),
            Some((_, end)) if is_unbroken && end.checked_add(1) == Some(first) => *end = last,
            _ => ids
                .iter()
                .flatten()
                .for_each(|id| _ = self.others.insert(id)),
        }
    }

    fn count_missing(&self, keys: &Int64Array) -> u64 {
        let (first, last) = self.unbroken.unwrap_or((0, -1));
        if keys
            .values()
            .iter()
            .fold(true, |all, key| all & (first..=last).contains(key))
        {
            return 0;
        }
        keys.iter()
            .flatten()
            .filter(|key| !(first..=last).contains(key) && !self.others.contains(*key))
            .count() as u64
    }
}

/// The table, the problem, and how many rows have it.
type Finding = (String, String, u64);

fn check_partition(stored: &StoredPartition) -> Result<(u64, Vec<Finding>)> {
    let (mut ids, mut rows, mut findings) = (HashMap::<&str, Ids>::new(), 0, Vec::new());
    for table in &stored.tables {
        if let Storage::Parquet { table, .. } = &table.storage {
            table.verify()?;
        }
        let definition = &table.definition;
        // Tables mostly follow those that they refer to, so this rarely reads anything.
        for key in &definition.foreign_keys {
            if !ids.contains_key(key.table.as_str()) {
                let found = stored
                    .table(&key.table)
                    .map(|target| scan(target, Vec::new(), |_, _| Ok(())))
                    .transpose()?;
                ids.insert(&key.table, found.unwrap_or_default());
            }
        }
        let is_interval = TimeColumns::of(definition).is_some_and(|times| times.start != times.end);
        let names = definition
            .foreign_keys
            .iter()
            .map(|key| key.column.as_str())
            .chain(["start", "end"].into_iter().filter(|_| is_interval));
        let mut counts = vec![0; definition.foreign_keys.len() + 1];
        let own = scan(table, names.collect(), |chunk, columns| {
            rows += chunk.rows() as u64;
            for ((key, count), column) in
                definition.foreign_keys.iter().zip(&mut counts).zip(columns)
            {
                *count += ids[key.table.as_str()].count_missing(chunk.integers(*column));
            }
            if let ([.., start, end], Some(count), true) = (columns, counts.last_mut(), is_interval)
            {
                *count += cmp::lt(chunk.integers(*end), chunk.integers(*start))
                    .or_bug()?
                    .true_count() as u64;
            }
            Ok(())
        })?;
        ids.insert(table.base(), own);
        let problems = definition
            .foreign_keys
            .iter()
            .map(|key| format!("foreign key {} has no row in {}", key.column, key.table));
        let found = problems
            .chain(["end before start".to_owned()])
            .zip(counts)
            .filter(|(_, count)| *count > 0);
        findings.extend(found.map(|(problem, count)| (table.base().to_owned(), problem, count)));
    }
    Ok((rows, findings))
}

/// Reads integer columns, hands `visit` their positions, and returns the table's ids.
fn scan(
    table: &Table,
    names: Vec<&str>,
    mut visit: impl FnMut(&Chunk, &[usize]) -> Result<()>,
) -> Result<Ids> {
    let mut wanted: Vec<ColumnRequest> = Vec::new();
    let mut position = |name: &str, kind: Kind| {
        wanted
            .iter()
            .position(|column| column.name.eq_ignore_ascii_case(name))
            .unwrap_or_else(|| {
                wanted.push(ColumnRequest::new(name, kind));
                wanted.len() - 1
            })
    };
    let columns: Vec<usize> = names
        .iter()
        .map(|name| position(name, Kind::Integer))
        .collect();
    let id = position("id", Kind::Integer);
    // Reaching a row's last column follows its overflow pages to their end.
    table
        .definition
        .columns
        .last()
        .map(|last| position(&last.name, last.kind));
    let mut ids = Ids::default();
    for chunk in table.read(&WHOLE, wanted, &[])? {
        let chunk = chunk?;
        ids.add(chunk.integers(id), table.definition.is_keyed_by_id());
        visit(&chunk, &columns)?;
    }
    Ok(ids)
}
