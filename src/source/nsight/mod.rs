//! The SQLite files that `nsys export` writes from a report of NVIDIA Nsight Systems.
//!
//! One may hold several processes. It also holds their environment and their output, so no table is
//! copied whole: only the texts that a mapped row uses.

mod events;
mod export;

use std::collections::BTreeMap;
use std::path::Path;

use super::format::{Candidate, Format, folder_as_host};
use super::sqlite_file::SqliteFile;
use super::stored::StoredPartition;
use super::trace::Description;
use crate::error::{Error, Result};
use crate::runtime::Context;
use crate::text::{count, some_of};
use events::{GRAPHS, ID_BITS, ID_MASK, MAPPED_TABLES, Processes};
use export::{Export, Strings};

const REPORT_EXTENSIONS: [&str; 2] = ["nsys-rep", "qdrep"];
/// Under its present name, and that of schema 2.
const EXPORT_SETTINGS: [&str; 2] = ["META_DATA_EXPORT", "EXPORT_META_DATA"];
/// What the names of tables with events start with.
const EVENT_TABLES: [&str; 8] = [
    "CUPTI_ACTIVITY_KIND_",
    "OSRT_API",
    "MPI_",
    "CUBLAS_",
    "CUDNN_",
    "CUDA_GPU_MEMORY",
    "GPU_METRICS",
    "COMPOSITE_EVENTS",
];

pub struct Nsight;

impl Format for Nsight {
    fn name(&self) -> &'static str {
        "nsight"
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["sqlite", "nsys-rep"]
    }

    /// Other programs' databases may end in `.sqlite`. A report counts until it has an export.
    fn is_capture(&self, path: &Path) -> bool {
        if is_report(path) {
            return !path.with_extension("sqlite").exists();
        }
        SqliteFile::open(path).map_or(true, |file| is_export(&file))
    }

    fn recognises(&self, file: &Candidate<'_>) -> Result<bool> {
        Ok(file
            .sqlite()
            .map_or_else(|_| is_report(file.path), is_export))
    }

    fn open(&self, file: &Candidate<'_>, context: &Context) -> Result<Vec<StoredPartition>> {
        let Ok(database) = file.sqlite() else {
            let cause = "is a report of Nsight Systems, which only that can read; \
                         run `nsys export --type sqlite` on it, and give the .sqlite file";
            return Err(Error::input(file.path, cause));
        };
        let export = Export::open(database)?;
        let mut strings = Strings::new(&export);
        let processes = Processes::read(&export, &mut strings)?;
        warn_of_what_is_left_out(&export, &processes, context)?;
        let mut partitions = Vec::new();
        for process in processes.finish() {
            let (id, process) = process?;
            partitions.push(process.finish(&describe(id, &export, &mut strings)?, context)?);
        }
        if partitions.is_empty() {
            return Err(database.fault(
                "is an export of Nsight Systems without CUDA or NVTX events; \
                 profile with `--trace=cuda,nvtx`",
            ));
        }
        Ok(partitions)
    }
}

fn is_report(path: &Path) -> bool {
    let found = path.extension().unwrap_or_default();
    REPORT_EXTENSIONS
        .iter()
        .any(|extension| found.eq_ignore_ascii_case(extension))
}

fn is_export(file: &SqliteFile) -> bool {
    let has = |table: &&str| file.table(table).is_some();
    has(&"StringIds") && EXPORT_SETTINGS.iter().chain(&MAPPED_TABLES).any(has)
}

fn warn_of_what_is_left_out(
    export: &Export<'_>,
    processes: &Processes,
    context: &Context,
) -> Result<()> {
    let warn = |message: String| context.warn(format!("{}: {message}", export.name().display()));
    let mut left_out = Vec::new();
    for table in export.table_names(&EVENT_TABLES) {
        if table == GRAPHS && export.count(table)? > 0 {
            warn(
                "graphs were recorded without their kernels, so each launch counts as one piece \
                  of GPU work; `--cuda-graph-trace=node` records the kernels"
                    .to_owned(),
            );
        }
        if !MAPPED_TABLES.contains(&table)
            && let rows @ 1.. = export.count(table)?
        {
            left_out.push(format!("{rows} of {table}"));
        }
    }
    if processes.unplaced > 0 {
        left_out.push(format!(
            "{} without a process, a time or a known kind",
            processes.unplaced
        ));
    }
    if !left_out.is_empty() {
        warn(format!("these rows are left out: {}", some_of(left_out)));
    }
    if processes.unended > 0 {
        warn(format!(
            "{} had no end, and count as instants",
            count(processes.unended, "NVTX range")
        ));
    }
    Ok(())
}

/// `id` is the process's global id without the thread.
fn describe(id: i64, export: &Export<'_>, strings: &mut Strings<'_>) -> Result<Description> {
    let hostname = export
        .setting("TARGET_INFO_SYSTEM_ENV", "Hostname")?
        .filter(|name| !name.is_empty());
    let mut description = Description {
        file: export.name().to_owned(),
        identity: format!("{id} {hostname:?}"),
        hostname: hostname.map_or_else(|| folder_as_host(export.name()), Ok)?,
        pid: id & ID_MASK,
        base_time: base_time(export)?,
        device_names: device_names(id & ID_MASK, export)?,
        ..Description::default()
    };
    let is_own = |global: &i64| global >> ID_BITS == id;
    export.each_row("PROCESSES", &["globalPid", "name"], |row| {
        if row[0].integer().as_ref().is_some_and(is_own) {
            description.command = row[1].to_string();
        }
        Ok(())
    })?;
    export.each_row("ThreadNames", &["globalTid", "nameId"], |row| {
        if let Some(thread) = row[0].integer().filter(is_own) {
            description
                .thread_names
                .insert(thread & ID_MASK, strings.get(row[1])?.to_string());
        }
        Ok(())
    })?;
    Ok(description)
}

/// The times of an export with `--ts-normalize` are on the epoch already.
fn base_time(export: &Export<'_>) -> Result<i64> {
    for table in EXPORT_SETTINGS {
        let is_normalised = export.setting(table, "EXPORT_PARAM_TIME_NORMALIZE")?;
        if is_normalised.is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return Ok(0);
        }
    }
    let mut start = 0;
    export.each_row("TARGET_INFO_SESSION_START_TIME", &["utcEpochNs"], |row| {
        start = row[0].integer().unwrap_or(start);
        Ok(())
    })?;
    Ok(start)
}

/// By the numbers that CUDA gives the process's devices.
fn device_names(pid: i64, export: &Export<'_>) -> Result<BTreeMap<i64, String>> {
    let mut of_machine = BTreeMap::new();
    export.each_row("TARGET_INFO_GPU", &["id", "name"], |row| {
        of_machine.extend(row[0].integer().map(|gpu| (gpu, row[1].to_string())));
        Ok(())
    })?;
    let mut names = BTreeMap::new();
    export.each_row(
        "TARGET_INFO_CUDA_DEVICE",
        &["pid", "cudaId", "gpuId"],
        |row| {
            let name = row[2]
                .integer()
                .and_then(|gpu| of_machine.get(&gpu))
                .cloned();
            if row[0].integer() == Some(pid) {
                names.extend(row[1].integer().zip(name));
            }
            Ok(())
        },
    )?;
    Ok(if names.is_empty() { of_machine } else { names })
}
