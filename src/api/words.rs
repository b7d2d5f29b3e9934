//! How the front ends spell the library's values, so that a flag and a Python argument agree.
//!
//! These are tables and functions, not traits of clap, which would tie callers to clap's version.

use std::time::Duration;

use super::diff::DiffOptions;
use super::merge::MergeFormat;
use super::package::PackageMode;
use crate::analysis::diff::{Compared, Measure};
use crate::analysis::{Analysis, KernelNames};
use crate::convert::{AgentIndex, Format as ConvertFormat};
use crate::error::{Error, Result};
#[cfg(feature = "lake")]
use crate::lake::TableFormat;
use crate::query::Engine;
use crate::run::window::duration;
use crate::simulate::hybrid::{DemoFormat, DemoLabels};

/// Each value with its word and its help. One without help is not shown.
pub type Choices<T> = &'static [(T, &'static str, &'static str)];

pub fn find<T: Copy>(choices: Choices<T>, typed: &str) -> Option<T> {
    let found = choices
        .iter()
        .find(|(_, word, _)| word.eq_ignore_ascii_case(typed));
    found.map(|(value, ..)| *value)
}

/// Lets the library's `setter` parse an option, if that was given.
pub fn set<T>(target: T, setter: fn(T, &str) -> Result<T>, text: Option<&str>) -> Result<T> {
    match text {
        Some(text) => setter(target, text),
        None => Ok(target),
    }
}

/// `--format` and `--layout` together pick one of the library's formats.
pub fn merge_format(is_parquet: bool, layout: MergeFormat) -> Result<MergeFormat> {
    match (is_parquet, layout) {
        (false, layout) => Ok(layout),
        (true, MergeFormat::Sqlite) => Ok(MergeFormat::Parquet),
        (true, _) => Err(Error::usage("--layout applies only to --format sqlite")),
    }
}

/// `--copy` implies `--consolidate`.
pub fn package_mode(consolidates: bool, copies: bool) -> PackageMode {
    match (copies, consolidates) {
        (true, _) => PackageMode::Copy,
        (false, true) => PackageMode::Move,
        (false, false) => PackageMode::InPlace,
    }
}

/// Of `--mangled-kernels`, `--truncate-kernels` and `--kernel-rename`, the first that is set wins.
pub fn kernel_names(mangles: bool, truncates: bool, renames: bool) -> KernelNames {
    if mangles {
        KernelNames::Mangled
    } else if truncates {
        KernelNames::Truncated
    } else if renames {
        KernelNames::Region
    } else {
        KernelNames::Display
    }
}

/// Bytes, with an optional K, M, G or T, which count in 1024s.
pub fn size(text: &str) -> Result<usize> {
    let lower = text.trim().to_ascii_lowercase();
    let amount = lower.trim_end_matches('b').trim_end_matches('i');
    let mut units = ['k', 'm', 'g', 't'].into_iter().zip(1..);
    let scaled = units.find_map(|(unit, power)| Some((amount.strip_suffix(unit)?, power)));
    let (number, power) = scaled.unwrap_or((amount, 0));
    let bytes = number.trim().parse().unwrap_or(0.0) * 1024f64.powi(power);
    if !(1.0..1e18).contains(&bytes) {
        return Err(Error::usage("give a size such as 512M or 4G"));
    }
    Ok(bytes as usize)
}

pub fn percent(text: &str) -> Result<f64> {
    let number = text.trim_end_matches('%').parse().unwrap_or(f64::NAN);
    DiffOptions::new().fail_above(number).map(|_| number)
}

pub fn length_of_time(text: &str) -> Result<Duration> {
    match duration(text).map(u64::try_from) {
        Some(Ok(nanoseconds)) => Ok(Duration::from_nanos(nanoseconds)),
        _ => Err(Error::usage("give a time such as 250us or 1ms")),
    }
}

pub const AGENT_INDEXES: Choices<AgentIndex> = &[
    (
        AgentIndex::Absolute,
        "absolute",
        "Agent, and the index among all agents",
    ),
    (
        AgentIndex::Relative,
        "relative",
        "Agent, and the logical index",
    ),
    (
        AgentIndex::TypeRelative,
        "type-relative",
        "GPU or CPU, and the index among agents of that type",
    ),
];

pub const ANALYSES: Choices<Analysis> = &[
    (
        Analysis::Stragglers,
        "stragglers",
        "Which ranks the others wait for, worst first",
    ),
    (
        Analysis::Overlap,
        "overlap",
        "Compute, communication, both and neither, for each GPU",
    ),
    (
        Analysis::Idle,
        "idle",
        "GPU gaps, split into launch-bound and other",
    ),
    (
        Analysis::Memory,
        "memory",
        "Peak bytes and copy bandwidth of each GPU",
    ),
    (
        Analysis::GpuTimeline,
        "gpu_timeline",
        "Compute, exposed communication, exposed copies and idle time of each GPU",
    ),
    (Analysis::GpuTimeline, "gpu-timeline", ""),
    (
        Analysis::Operators,
        "operators",
        "Each call of a framework's operator, with the kernels that it launched",
    ),
    (
        Analysis::Transfers,
        "transfers",
        "Count, bytes, waiting and bandwidth, by communicator, operation and size",
    ),
];

pub const COMPARED: Choices<Compared> = &[
    (Compared::Totals, "totals", "Step time and GPU time"),
    (Compared::Kernels, "kernels", "Kernels"),
    (
        Compared::Operators,
        "operators",
        "A framework's operators, by the time of the kernels that they launched",
    ),
    (Compared::Calls, "calls", "API functions"),
];

pub const CONVERSIONS: Choices<ConvertFormat> = &[
    (ConvertFormat::Csv, "csv", ""),
    (ConvertFormat::Pftrace, "pftrace", ""),
    (ConvertFormat::Pftrace, "perfetto", ""),
    (ConvertFormat::Otf2, "otf2", ""),
];

pub const DEMO_FORMATS: Choices<DemoFormat> = &[
    (DemoFormat::Rocpd, "rocpd", "rocprofv3's databases"),
    (DemoFormat::PyTorch, "pytorch", "PyTorch's JSON traces"),
];

pub const DEMO_LABELS: Choices<DemoLabels> = &[
    (
        DemoLabels::Groups,
        "groups",
        "Operation, group, size, and peer or sequence number; needs --format pytorch",
    ),
    (DemoLabels::Operations, "operations", "The operation alone"),
    (DemoLabels::None, "none", "Nothing: all have one name"),
];

pub const ENGINES: Choices<Engine> = &[
    (
        Engine::Auto,
        "auto",
        "DataFusion where it gives SQLite's answer, and SQLite elsewhere",
    ),
    (
        Engine::Datafusion,
        "datafusion",
        "Fail rather than use SQLite",
    ),
    (
        Engine::Sqlite,
        "sqlite",
        "Embedded SQLite alone, over the same scans",
    ),
    (Engine::Unfolded, "unfolded", ""),
];

pub const LAYOUTS: Choices<MergeFormat> = &[
    (
        MergeFormat::Sqlite,
        "auto",
        "Per-process up to 500 processes, flat beyond",
    ),
    (
        MergeFormat::SqlitePerProcess,
        "per-process",
        "One set of tables for each process, as AMD's tools expect",
    ),
    (
        MergeFormat::SqliteFlat,
        "flat",
        "One indexed table for each base name",
    ),
];

pub const MEASURES: Choices<Measure> = &[
    (Measure::Total, "total", "The time of all calls together"),
    (
        Measure::Mean,
        "mean",
        "The time of one call, for runs of different lengths",
    ),
];

#[cfg(feature = "lake")]
pub const TABLE_FORMATS: Choices<TableFormat> = &[
    (TableFormat::Delta, "delta", "Delta tables"),
    (
        TableFormat::Parquet,
        "parquet",
        "Plain Parquet files in Hive's run=NAME folders",
    ),
];

/// Whether it is Parquet.
pub const MERGE_FORMATS: Choices<bool> = &[
    (
        false,
        "sqlite",
        "DIR/NAME.db; with -o NAME.rpdb, a package that holds it",
    ),
    (
        true,
        "parquet",
        "DIR/NAME.rpdb, a folder of Parquet files with an index.yaml",
    ),
];

/// Whether to refuse.
pub const ON_COLLISION: Choices<bool> = &[
    (false, "rename", "Keep both, one under a new guid"),
    (true, "error", "Refuse"),
];
