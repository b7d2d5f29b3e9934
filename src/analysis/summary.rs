//! The tables of `rocpd summary`.

use std::collections::BTreeMap;

use super::totals::{self, Domain, Totals};
use crate::cells::{Answer, Value};
use crate::error::Result;
use crate::partition::Partition;
use crate::query::Setup;
use crate::run::Run;

pub use crate::analysis::totals::Request;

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
    let named = domains.iter().map(|domain| {
        (
            format!("{}_summary{ending}", domain.name),
            table(domain, run, request.by_rank),
        )
    });
    Ok([("files".to_owned(), files(run)?)]
        .into_iter()
        .chain(named)
        .collect())
}

fn of_domains(domains: &[Domain]) -> Result<Domain> {
    let mut rows: BTreeMap<_, Totals> = BTreeMap::new();
    for domain in domains {
        for ((process, _), totals) in &domain.rows {
            rows.entry((*process, Some(domain.name.to_uppercase())))
                .or_default()
                .add(totals)?;
        }
    }
    Ok(Domain {
        name: "domain".to_owned(),
        is_of_regions: false,
        rows,
    })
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
    entries.sort_by_key(|((process, _), totals)| (*process, std::cmp::Reverse(totals.duration)));
    let mut rows = Vec::new();
    for of_process in entries.chunk_by(|a, b| a.0.0 == b.0.0) {
        let whole: i128 = of_process
            .iter()
            .map(|(_, totals)| i128::from(totals.duration))
            .sum();
        for ((process, name), totals) in of_process {
            let mut row = if by_rank {
                identity(&run.partitions[*process])
            } else {
                Vec::new()
            };
            let percent = (whole != 0).then(|| totals.duration as f64 * 100.0 / whole as f64);
            row.extend([
                name.clone().into(),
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
    Answer::new(
        &[if by_rank { &RANK_COLUMNS[..] } else { &[] }, &COLUMNS].concat(),
        rows,
    )
}

/// A process's `output_file` setting, or else the file that it came from.
fn files(run: &Run) -> Result<Answer> {
    let row = |partition: &Partition| {
        let settings = partition
            .table("rocpd_info_process")
            .map_or(Ok(Vec::new()), |table| table.values(&["extdata"]))?;
        let settings: Option<serde_json::Value> = settings
            .first()
            .and_then(|row| serde_json::from_str(row[0].as_str()?).ok());
        let file = settings
            .as_ref()
            .and_then(|settings| settings["output_file"].as_str())
            .unwrap_or(&partition.record.source);
        Ok([identity(partition), vec![file.into()]].concat())
    };
    let rows = run
        .partitions
        .iter()
        .map(|partition| row(partition))
        .collect::<Result<_>>()?;
    Ok(Answer::new(
        &["Rank", "Process_Id", "Hostname", "Filename"],
        rows,
    ))
}
