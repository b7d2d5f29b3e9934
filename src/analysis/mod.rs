//! Tables and reports that are worked out from a run.
//!
//! The SQL engine does the scanning. Rust only combines its small results, so memory does not grow
//! with the number of events.

pub mod diff;
mod domains;
pub mod report;
pub mod summary;
mod totals;
mod view;

pub use domains::KernelNames;
pub use view::Analysis;
