//! Tests through the real binary. They are one program, since each link takes long.

mod align;
mod analyses;
mod bad_input;
#[cfg(feature = "cluster")]
mod cluster;
mod collisions;
mod convert;
mod dialect;
mod formats;
mod generated;
mod inspect;
mod interruptions;
#[cfg(feature = "lake")]
mod lake;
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
