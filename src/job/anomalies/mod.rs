//! What in a capture is well formed but misleading, such as a kernel that claims three seconds.
//!
//! Rows are never dropped or changed for it. An anomaly is counted for each process, and a command
//! whose result it distorts warns of it.
//!
//! Each kind has a detector, which is shown chunks of the columns that it asks for. So one pass
//! over a process serves them all, and `check` can feed them from the pass that it makes anyway.

mod allocations;
mod counters;
mod detector;
mod impossible;
mod kind;
mod launches;
mod overlong;
mod skew;
mod steps;
mod survey;
mod warnings;

pub use counters::CounterWatch;
pub use detector::{Columns, Observations};
pub use kind::{Anomaly, AnomalyKind};
pub use skew::add_start_skew;
pub use survey::{Subject, Survey, in_reading_order, observe};
pub use warnings::{blind_spot, sentences};
