//! Writes the captures of simulated training jobs, for `demo`, the tests and the benchmarks.
//!
//! Events are laid out in true time, which all ranks share, and written in their host's time. So
//! the right answer of an alignment or an analysis is known. The same job always gives the same
//! rows.
//!
//! `data_parallel` fills every kind of table, and `hybrid` has a large job's groups and faults.

mod data_parallel;
mod folder;
mod hosts;
pub mod hybrid;
mod rocpd;

pub use data_parallel::Job;
