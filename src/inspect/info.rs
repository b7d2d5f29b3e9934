//! The facts that `info` prints.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Serialize;

use crate::cells::{ColumnRequest, IdSet, Kind};
use crate::error::Result;
use crate::partition::{Partition, RankSet, TimeColumns};
use crate::run::{Run, ranks};
use crate::runtime::parallel;
use crate::source::{Storage, WHOLE};
use crate::store::Location;
use crate::time::Span;

/// A list of missing ranks stops here, whatever world size a file claims.
const MAX_LISTED_RANKS: usize = 1 << 20;

#[derive(Serialize)]
pub struct Info {
    pub files: usize,
    pub bytes: u64,
    pub rows: u64,
    pub schema_versions: Vec<String>,
    pub world_size: Option<i64>,
    pub missing_ranks: Vec<i64>,
    /// Ranks whose traces hold no event.
    pub empty_ranks: Vec<i64>,
    pub hosts: Vec<Host>,
    pub processes: Vec<Process>,
    pub tables: BTreeMap<String, u64>,
    pub skipped: Vec<String>,
}

#[derive(Serialize)]
pub struct Host {
    pub hostname: String,
    pub nid: Option<i64>,
    pub ranks: Vec<i64>,
    pub gpus: Vec<Gpu>,
    pub time_range: Option<Span>,
}

#[derive(Clone, Serialize)]
pub struct Gpu {
    pub index: i64,
    pub name: String,
    /// Whether any kernel ran on it.
    pub used: bool,
}

#[derive(Serialize)]
pub struct Process {
    pub rank: i64,
    pub rank_source: String,
    pub guid: String,
    pub hostname: String,
    pub pid: Option<i64>,
    pub schema_version: String,
    pub rows: u64,
    pub kernels: u64,
    pub time_range: Option<Span>,
    pub source: String,
    #[serde(skip)]
    tables: Vec<(String, u64)>,
    #[serde(skip)]
    gpus: Vec<Gpu>,
}

/// The ranks of the recorded world size that no input has.
pub fn missing_ranks(run: &Run) -> (Option<i64>, RankSet) {
    let world_size = run
        .partitions
        .iter()
        .filter_map(|partition| ranks::world_size(partition))
        .max();
    (
        world_size,
        RankSet::missing(&[0..=world_size.unwrap_or(0) - 1], &run.all_ranks),
    )
}

pub fn describe(run: &Run) -> Result<Info> {
    let processes = parallel::map(run.context.threads, &run.partitions, |partition| {
        describe_process(partition)
    })?;
    let (mut hosts, mut tables) = (BTreeMap::new(), BTreeMap::new());
    for (partition, process) in run.partitions.iter().zip(&processes) {
        let (hostname, nid) = partition.host();
        let host = hosts.entry((hostname, nid)).or_insert_with(|| Host {
            hostname: hostname.to_owned(),
            nid,
            ranks: Vec::new(),
            gpus: Vec::new(),
            time_range: None,
        });
        host.ranks.push(process.rank);
        host.time_range = Span::covering([host.time_range, process.time_range]);
        for gpu in &process.gpus {
            match host.gpus.iter_mut().find(|known| known.index == gpu.index) {
                Some(known) => known.used |= gpu.used,
                None => host.gpus.push(gpu.clone()),
            }
        }
        process
            .tables
            .iter()
            .for_each(|(table, rows)| *tables.entry(table.clone()).or_default() += rows);
    }
    let mut files: BTreeMap<&Path, u64> = BTreeMap::new();
    let mut parquet_tables = BTreeSet::new();
    for partition in &run.partitions {
        let file = partition.stored.file.as_path();
        let bytes = match files.entry(file) {
            std::collections::btree_map::Entry::Occupied(known) => known.into_mut(),
            vacant => vacant.or_insert(Location::parse(file)?.size()?),
        };
        for table in partition.tables() {
            if let Storage::Parquet { table, .. } = &table.storage
                && parquet_tables.insert(std::sync::Arc::as_ptr(table))
            {
                *bytes += table.bytes();
            }
        }
    }
    let (world_size, missing) = missing_ranks(run);
    Ok(Info {
        files: files.len(),
        bytes: files.values().sum(),
        rows: tables.values().sum(),
        schema_versions: run.versions().into_iter().map(str::to_owned).collect(),
        world_size,
        missing_ranks: missing.iter().take(MAX_LISTED_RANKS).collect(),
        empty_ranks: processes
            .iter()
            .filter(|process| process.time_range.is_none())
            .map(|process| process.rank)
            .collect(),
        hosts: hosts.into_values().collect(),
        processes,
        tables,
        skipped: run.skipped.iter().map(ToString::to_string).collect(),
    })
}

fn describe_process(partition: &Partition) -> Result<Process> {
    let (mut tables, mut time_range, mut kernels, mut busy_agents) =
        (Vec::new(), None, 0, IdSet::default());
    for table in partition.tables() {
        let (times, is_dispatch) = (
            TimeColumns::of(&table.definition),
            table.base() == "rocpd_kernel_dispatch",
        );
        let wanted: Vec<ColumnRequest> = is_dispatch
            .then(|| ColumnRequest::new("agent_id", Kind::Integer))
            .into_iter()
            .chain(times.into_iter().flat_map(TimeColumns::wanted))
            .collect();
        let mut rows = 0;
        for chunk in partition.read(table, &WHOLE, &wanted, &[])? {
            let chunk = chunk?;
            rows += chunk.rows() as u64;
            time_range = Span::covering([
                time_range,
                times.and_then(|times| times.span(&chunk, &wanted)),
            ]);
            if is_dispatch {
                chunk
                    .integers(0)
                    .iter()
                    .flatten()
                    .for_each(|agent| _ = busy_agents.insert(agent));
                kernels = rows;
            }
        }
        tables.push((table.base().to_owned(), rows));
    }
    let mut gpus = Vec::new();
    let columns = [
        ColumnRequest::integers(&["id", "type_index"]),
        ["type", "product_name", "name"]
            .map(|name| ColumnRequest::new(name, Kind::Text))
            .into(),
    ]
    .concat();
    partition.each_row("rocpd_info_agent", &columns, |row| {
        if row[2].as_str() == Some("GPU") {
            let name = row[3]
                .as_str()
                .filter(|name| !name.is_empty())
                .or(row[4].as_str())
                .unwrap_or("")
                .to_owned();
            gpus.push(Gpu {
                index: row[1].integer().unwrap_or(0),
                name,
                used: row[0].integer().is_some_and(|id| busy_agents.contains(id)),
            });
        }
        Ok(())
    })?;
    let record = partition.record.clone();
    Ok(Process {
        rank: partition.rank(),
        rank_source: record.rank_source,
        guid: record.guid,
        hostname: record.hostname,
        pid: record.pid,
        schema_version: partition.facts.version.clone(),
        rows: tables.iter().map(|(_, rows)| rows).sum(),
        kernels,
        time_range,
        source: record.source,
        tables,
        gpus,
    })
}
