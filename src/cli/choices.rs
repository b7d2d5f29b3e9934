//! The words for the library's enums. They are here so that no type of the API implements a trait
//! of clap, which would tie its callers to clap's version.

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use crate::api::{
    AgentIndex, Analysis, Compared, ConvertFormat, DemoFormat, DemoLabels, Engine, Measure,
    MergeFormat,
};

/// Each value with its word and its help. One without help is not shown.
type Choices<T> = &'static [(T, &'static str, &'static str)];

pub fn find<T: Copy>(choices: Choices<T>, typed: &str) -> Option<T> {
    let found = choices
        .iter()
        .find(|(_, word, _)| word.eq_ignore_ascii_case(typed));
    found.map(|(value, ..)| *value)
}

pub fn one_of<T: Copy + Send + Sync>(choices: Choices<T>) -> impl TypedValueParser<Value = T> {
    let words = choices
        .iter()
        .map(|(_, word, help)| PossibleValue::new(word).help(help).hide(help.is_empty()));
    PossibleValuesParser::new(words).try_map(move |typed| find(choices, &typed).ok_or("unknown"))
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
pub const TABLE_FORMATS: Choices<crate::api::TableFormat> = &[
    (crate::api::TableFormat::Delta, "delta", "Delta tables"),
    (
        crate::api::TableFormat::Parquet,
        "parquet",
        "Plain Parquet files in Hive's run=NAME folders",
    ),
];
