//! One process as a run sees it: under its final guid, on its aligned clock, within its window.
//!
//! Every output reads rows through [`Partition::read`], so all outputs agree.

mod digest;
mod facts;
pub mod launchers;
mod markers;
mod process;
mod rank_set;
pub mod secrets;
mod selection;

pub use markers::{Marker, is_marker_category};
pub use process::{Host, Partition, Rows, has_events, warn_of_secrets};
pub use rank_set::RankSet;
pub use selection::TimeColumns;
