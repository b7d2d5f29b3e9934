//! Every use case, with typed options and results. Front ends only parse and print.
//!
//! Each call enters its `Context`, which gives it the caller's cancellation and a stack of our own.
//! The signatures name no type of a dependency, so that those can be upgraded.

mod analyze;
mod arrow_stream;
pub(crate) mod batches;
#[cfg(feature = "cluster")]
mod cluster;
mod convert;
mod demo;
mod destination;
mod diagnose;
mod diff;
#[cfg(feature = "lake")]
mod export;
mod inputs;
mod inspect;
#[cfg(feature = "lake")]
mod lake;
mod merge;
mod options;
mod package;
mod parameters;
mod run;
mod script;
#[cfg(feature = "cluster")]
mod serve;
mod session;
mod table;
mod top;
pub(crate) mod words;

pub use analyze::SummaryOptions;
pub use arrow_stream::ArrowStream;
#[cfg(feature = "cluster")]
pub use cluster::Cluster;
pub use convert::ConvertOptions;
pub use demo::{Demo, DemoOptions, HybridDemoOptions, simulate, simulate_hybrid};
pub use destination::Destination;
pub use diff::{Diff, DiffOptions, Regression};
#[cfg(feature = "lake")]
pub use export::{ExportOptions, Exported};
pub use inputs::Inputs;
pub use inspect::{CheckOptions, check};
#[cfg(feature = "lake")]
pub use lake::{Lake, RemoveOptions, VacuumOptions};
pub use merge::{MergeFormat, MergeOptions, Merged};
pub use options::{Options, Window};
pub use package::{PackageMode, PackageOptions, Packaged, package};
pub use parameters::Parameters;
pub use run::{Process, Run};
pub use script::Script;
#[cfg(feature = "cluster")]
pub use serve::ExecutorOptions;
pub use session::{Column, Session};
pub use table::{Table, Value};

pub use crate::analysis::diff::{Change, Compared, Measure, Verdict};
pub use crate::analysis::{Analysis, KernelNames};
pub use crate::convert::{AgentIndex, Format as ConvertFormat};
pub use crate::diagnosis::{Breakdown, Cause, CauseKind, Diagnosis};
pub use crate::inspect::anomaly::ProcessAnomaly;
pub use crate::inspect::check::{Problem, Report as CheckReport};
pub use crate::inspect::info::{Gpu as GpuInfo, Host as HostInfo, Info, Process as ProcessInfo};
pub use crate::job::anomalies::{Anomaly, AnomalyKind};
#[cfg(feature = "lake")]
pub use crate::lake::{TableFormat, list::LakeRun, vacuum::Vacuumed};
pub use crate::output::Format as OutputFormat;
pub use crate::query::Engine;
pub use crate::simulate::hybrid::{DemoFormat, DemoLabels};
pub use crate::time::Span;

// A front end spells ranks and SQL names as the library does.
pub(crate) use crate::partition::RankSet;
pub(crate) use crate::sqlite::tokens::quote_name;
pub(crate) use destination::require_local;
