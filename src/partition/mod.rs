//! One process as a run sees it: under its final guid, on its aligned clock, within its window.
//!
//! `rewrite.rs` decides which cells change, and `filter.rs` which rows go. [`Partition::read`]
//! applies both, and a merge's plan asks the same two, so all outputs agree.

mod digest;
mod dropped;
mod event_times;
mod facts;
mod filter;
pub mod launchers;
mod markers;
mod predicate;
mod process;
mod rank_set;
mod read;
mod references;
mod rewrite;
pub mod secrets;
mod selection;
mod time_columns;
mod watch;

pub use event_times::EventTimes;
pub use filter::{RowFilter, WindowRule};
pub use markers::{Marker, is_marker_category, marker_message};
pub use predicate::Predicate;
pub use process::{Host, Partition, warn_of_secrets};
pub use rank_set::RankSet;
pub use read::has_events;
pub use rewrite::Rewrite;
pub use time_columns::TimeColumns;
pub use watch::Watch;
