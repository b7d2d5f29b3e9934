//! The facts that `info` prints.
//!
//! Rows are counted by reading them, and not taken from a listing, so they reflect a time window.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

use super::anomaly::ProcessAnomaly;
use crate::cells::{ColumnRequest, IdSet, Kind};
use crate::error::Result;
use crate::job::anomalies::{self, Subject};
use crate::partition::{EventTimes, Partition, RankSet, TimeColumns};
use crate::run::Run;
use crate::runtime::parallel;
use crate::source::{self, Table, WHOLE};
use crate::store::Location;
use crate::time::Span;

/// A list of missing ranks stops here, whatever world size a file claims.
const MAX_LISTED_RANKS: usize = 1 << 20;

/// What a run holds. It serialises as `info --json` prints it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Info {
    /// Databases and packages.
    pub files: usize,
    /// Over all files.
    pub bytes: u64,
    /// Each format that some input has, such as `rocpd`, `rpd` or `parquet`.
    pub formats: Vec<String>,
    /// Over all tables, within the window.
    pub rows: u64,
    /// Each version that some process has.
    pub schema_versions: Vec<String>,
    /// The number of ranks that the launcher recorded.
    pub world_size: Option<i64>,
    /// Ranks below the world size that no input has.
    pub missing_ranks: Vec<i64>,
    /// Ranks whose traces hold no event.
    pub empty_ranks: Vec<i64>,
    /// In order of name.
    pub hosts: Vec<Host>,
    /// In rank order.
    pub processes: Vec<Process>,
    /// The rows of each table, over all processes.
    pub tables: BTreeMap<String, u64>,
    /// Why each input that was left out was unusable.
    pub skipped: Vec<String>,
    /// What would mislead, as in the view `anomalies`.
    pub anomalies: Vec<ProcessAnomaly>,
}

/// A machine of a run.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Host {
    /// Empty if none was recorded.
    pub hostname: String,
    /// The profiler's id for the machine.
    pub nid: Option<i64>,
    /// Those that ran on it.
    pub ranks: Vec<i64>,
    /// All that its processes saw.
    pub gpus: Vec<Gpu>,
    /// From its first event to its last.
    pub time_range: Option<Span>,
}

/// A GPU of a host.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Gpu {
    /// Its number on the host.
    pub index: i64,
    /// Its model.
    pub name: String,
    /// Whether any kernel ran on it.
    pub used: bool,
}

/// A traced process, with what it holds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Process {
    /// From the recorded environment, or else from a stable order.
    pub rank: i64,
    /// Where the rank came from.
    pub rank_source: String,
    /// Distinct for each process of a run.
    pub guid: String,
    /// Empty if none was recorded.
    pub hostname: String,
    /// The operating system's id.
    pub pid: Option<i64>,
    /// Of its tables.
    pub schema_version: String,
    /// Over all its tables.
    pub rows: u64,
    /// How many it dispatched.
    pub kernels: u64,
    /// From its first event to its last.
    pub time_range: Option<Span>,
    /// The file that it first came from.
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
        .filter_map(|partition| partition.world_size())
        .max();
    let expected = 0..=world_size.unwrap_or(0) - 1;
    (world_size, RankSet::missing(&[expected], &run.all_ranks))
}

pub fn describe(run: &Run) -> Result<Info> {
    let processes = parallel::map(run.context.threads, &run.partitions, |partition| {
        describe_process(partition)
    })?;
    let mut tables = BTreeMap::new();
    for process in &processes {
        for (table, rows) in &process.tables {
            *tables.entry(table.clone()).or_default() += rows;
        }
    }
    let (files, bytes) = measure_files(run)?;
    let formats: BTreeSet<&String> = run
        .partitions
        .iter()
        .map(|each| &each.stored.format)
        .collect();
    let (world_size, missing) = missing_ranks(run);
    Ok(Info {
        files,
        bytes,
        formats: formats.into_iter().cloned().collect(),
        rows: tables.values().sum(),
        schema_versions: run.versions().into_iter().map(str::to_owned).collect(),
        world_size,
        missing_ranks: missing.iter().take(MAX_LISTED_RANKS).collect(),
        empty_ranks: processes
            .iter()
            .filter(|process| process.time_range.is_none())
            .map(|process| process.rank)
            .collect(),
        anomalies: describe_anomalies(run)?,
        hosts: describe_hosts(run, &processes),
        processes,
        tables,
        skipped: run.skipped.iter().map(ToString::to_string).collect(),
    })
}

fn describe_anomalies(run: &Run) -> Result<Vec<ProcessAnomaly>> {
    let processes = run.observe(Subject::Everything)?;
    for sentence in anomalies::sentences(&run.partitions, &processes) {
        run.context.warn(sentence);
    }
    Ok(ProcessAnomaly::list(
        run.partitions.iter().map(Arc::as_ref),
        processes,
    ))
}

fn describe_hosts(run: &Run, processes: &[Process]) -> Vec<Host> {
    let mut hosts = BTreeMap::new();
    for (partition, process) in run.partitions.iter().zip(processes) {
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
    }
    hosts.into_values().collect()
}

/// The number of databases and packages, and the bytes of all their files.
fn measure_files(run: &Run) -> Result<(usize, u64)> {
    let stored = || run.partitions.iter().map(|partition| &partition.stored);
    let files: BTreeSet<&Path> = stored().map(|stored| stored.file.as_path()).collect();
    let mut bytes = source::package_bytes(stored());
    for file in &files {
        bytes += Location::parse(file)?.size()?;
    }
    Ok((files.len(), bytes))
}

/// What one pass over a process's tables finds.
#[derive(Default)]
struct Activity {
    /// Each table with its number of rows.
    tables: Vec<(String, u64)>,
    time_range: Option<Span>,
    kernels: u64,
    busy_agents: IdSet,
}

impl Activity {
    fn add_table(&mut self, partition: &Partition, table: &Table) -> Result<()> {
        let times = TimeColumns::of(&table.definition);
        let is_dispatch = table.base() == "rocpd_kernel_dispatch";
        let mut columns = Vec::new();
        if is_dispatch {
            columns.push(ColumnRequest::new("agent_id", Kind::Integer));
        }
        if let Some(times) = times {
            columns.extend(times.requests());
        }
        let times = EventTimes::new(partition, table, &columns)?;
        let mut rows = 0;
        for chunk in partition.read(table, &WHOLE, &columns, &[])? {
            let chunk = chunk?;
            rows += chunk.rows() as u64;
            let span = times.as_ref().and_then(|times| times.span(&chunk));
            self.time_range = Span::covering([self.time_range, span]);
            if is_dispatch {
                for agent in chunk.integers(0).iter().flatten() {
                    self.busy_agents.insert(agent);
                }
                self.kernels = rows;
            }
        }
        self.tables.push((table.base().to_owned(), rows));
        Ok(())
    }
}

fn describe_process(partition: &Partition) -> Result<Process> {
    let mut activity = Activity::default();
    for table in partition.tables() {
        activity.add_table(partition, table)?;
    }
    if activity.time_range.is_none() {
        activity.time_range = partition.span()?;
    }
    let record = partition.record.clone();
    Ok(Process {
        rank: partition.rank(),
        rank_source: record.rank_source,
        guid: record.guid,
        hostname: record.hostname,
        pid: record.pid,
        schema_version: partition.facts.version.clone(),
        rows: activity.tables.iter().map(|(_, rows)| rows).sum(),
        kernels: activity.kernels,
        time_range: activity.time_range,
        source: record.source,
        gpus: describe_gpus(partition, &activity.busy_agents)?,
        tables: activity.tables,
    })
}

fn describe_gpus(partition: &Partition, busy_agents: &IdSet) -> Result<Vec<Gpu>> {
    let columns = [
        ColumnRequest::new("id", Kind::Integer),
        ColumnRequest::new("type_index", Kind::Integer),
        ColumnRequest::new("type", Kind::Text),
        ColumnRequest::new("product_name", Kind::Text),
        ColumnRequest::new("name", Kind::Text),
    ];
    let mut gpus = Vec::new();
    partition.each_row("rocpd_info_agent", &columns, |row| {
        if let [id, index, kind, product_name, name] = row
            && kind.as_str() == Some("GPU")
        {
            let product_name = product_name.as_str().filter(|name| !name.is_empty());
            gpus.push(Gpu {
                index: index.integer().unwrap_or(0),
                name: product_name.or(name.as_str()).unwrap_or("").to_owned(),
                used: id.integer().is_some_and(|id| busy_agents.contains(id)),
            });
        }
        Ok(())
    })?;
    Ok(gpus)
}
