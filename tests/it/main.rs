//! Tests through the real binary. They are one program, since each link takes long.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![allow(clippy::print_stderr, clippy::print_stdout, clippy::too_many_lines)]

mod align;
mod analyses;
mod bad_input;
#[cfg(feature = "cluster")]
mod cluster;
#[cfg(feature = "cluster")]
mod cluster_outages;
mod collisions;
mod convert;
mod dialect;
mod formats;
mod generated;
mod inspect;
mod interruptions;
#[cfg(feature = "lake")]
mod lake;
mod layout;
mod library;
mod limits;
mod manual;
mod merge;
mod packages;
mod query;
mod refusals;
mod sql_cases;
mod summary;
mod support;
mod windows;
