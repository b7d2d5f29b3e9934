//! Tests through the real binary. They are one program, since each link takes long.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![allow(clippy::print_stderr, clippy::print_stdout, clippy::too_many_lines)]

mod align;
mod analyses;
mod anomalies;
mod bad_input;
#[cfg(feature = "cluster")]
mod cluster;
#[cfg(feature = "cluster")]
mod cluster_outages;
mod collisions;
mod console;
mod convert;
mod diagnose;
mod dialect;
mod diff;
mod evidence;
mod faults;
mod formats;
mod generated;
mod inspect;
mod interruptions;
mod jobs;
#[cfg(feature = "lake")]
mod lake;
#[cfg(feature = "lake")]
mod lake_faults;
#[cfg(feature = "lake")]
mod lake_readers;
#[cfg(feature = "lake")]
mod lake_runs;
mod layout;
mod library;
mod limits;
mod manual;
mod merge;
mod merge_plan;
mod nsight;
mod outputs;
mod packages;
mod processes;
mod pytorch;
mod query;
mod refusals;
mod report;
#[cfg(feature = "lake")]
mod s3_faults;
mod sampling;
mod signals;
mod simulator;
mod spans;
mod sql_cases;
mod sql_edges;
mod sql_nesting;
mod sql_pruning;
mod sql_resources;
mod sql_shapes;
mod stress;
mod summary;
mod support;
mod windows;
