//! The tables of `rocpd summary`.
//!
//! Names and columns are those of AMD's tool, so that scripts which read its files can read these.

use std::cmp::Reverse;

use super::domains::OPERATORS_BY_SHAPE;
use super::totals::{self, Domain, Key};
use crate::cells::{Answer, Value};
use crate::error::Result;
use crate::partition::Partition;
use crate::query::Setup;
use crate::run::Run;

pub use super::domains::Request;

const COLUMNS: [&str; 8] = [
    "Name",
    "Calls",
    "DURATION (nsec)",
    "AVERAGE (nsec)",
    "PERCENT (INC)",
    "MIN (nsec)",
    "MAX (nsec)",
    "STD_DEV",
];
const RANK_COLUMNS: [&str; 3] = ["Rank", "ProcessID", "Hostname"];

/// Each table that has rows, with its name.
pub fn tables(
    run: &Run,
    setup: &Setup,
    request: &Request,
    with_domains: bool,
) -> Result<Vec<(String, Answer)>> {
    let mut domains = totals::collect(run, setup, request)?;
    if domains.is_empty() {
        run.context.warn(if request.categories.is_empty() {
            "there are no events to summarise"
        } else {
            "--region-categories selects no events"
        });
    } else if with_domains {
        domains.push(of_domains(&domains)?);
    }
    let ending = if request.by_rank { "_by_rank" } else { "" };
    let mut tables = vec![("files".to_owned(), files(run)?)];
    for domain in &domains {
        let name = format!("{}_summary{ending}", domain.name);
        tables.push((name, table(domain, run, request.by_rank)));
    }
    Ok(tables)
}

/// The table that has a row for each of the others.
fn of_domains(domains: &[Domain]) -> Result<Domain> {
    let mut overview = Domain::new("domain".to_owned(), false);
    for domain in domains
        .iter()
        .filter(|domain| domain.name != OPERATORS_BY_SHAPE)
    {
        for (key, totals) in &domain.rows {
            let key = Key {
                process: key.process,
                name: Some(domain.name.to_uppercase()),
            };
            overview.add(key, totals)?;
        }
    }
    Ok(overview)
}

/// `rocpd` gives the rank as text.
fn identity(partition: &Partition) -> Vec<Value> {
    vec![
        partition.rank().to_string().into(),
        partition.record.pid.into(),
        partition.record.hostname.as_str().into(),
    ]
}

fn table(domain: &Domain, run: &Run, by_rank: bool) -> Answer {
    let mut entries: Vec<_> = domain.rows.iter().collect();
    entries.sort_by_key(|(key, totals)| (key.process, Reverse(totals.duration)));
    let mut rows = Vec::new();
    for of_process in entries.chunk_by(|(a, _), (b, _)| a.process == b.process) {
        let whole: i128 = of_process
            .iter()
            .map(|(_, totals)| i128::from(totals.duration))
            .sum();
        for (key, totals) in of_process {
            let mut row = if by_rank {
                identity(&run.partitions[key.process])
            } else {
                Vec::new()
            };
            let percent = (whole != 0).then(|| totals.duration as f64 * 100.0 / whole as f64);
            row.extend([
                key.name.clone().into(),
                totals.calls.into(),
                totals.duration.into(),
                totals.mean().into(),
                percent.into(),
                totals.min.into(),
                totals.max.into(),
                totals.deviation().into(),
            ]);
            rows.push(row);
        }
    }
    let mut names = COLUMNS.to_vec();
    if by_rank {
        names.splice(..0, RANK_COLUMNS);
    }
    Answer::new(&names, rows)
}

/// A process's `output_file` setting, or else the file that it came from.
fn files(run: &Run) -> Result<Answer> {
    let mut rows = Vec::new();
    for partition in &run.partitions {
        let file = output_file(partition)?.unwrap_or_else(|| partition.record.source.clone());
        let mut row = identity(partition);
        row.push(file.into());
        rows.push(row);
    }
    Ok(Answer::new(
        &["Rank", "Process_Id", "Hostname", "Filename"],
        rows,
    ))
}

fn output_file(partition: &Partition) -> Result<Option<String>> {
    let Some(table) = partition.table("rocpd_info_process") else {
        return Ok(None);
    };
    let rows = table.values(&["extdata"])?;
    let extdata = rows.first().and_then(|row| row[0].as_str()).unwrap_or("");
    let settings: serde_json::Value = serde_json::from_str(extdata).unwrap_or_default();
    Ok(settings["output_file"].as_str().map(str::to_owned))
}
