//! Runs DataFusion plans over a run, here or on a cluster. Both queries and merges are built on it.

pub mod batch;
mod batch_scan;
mod by_process;
mod chosen_processes;
pub mod executor;
mod interruptible;
mod locality;
mod memory;
pub mod operator;
mod optimiser;
mod own;
mod physical;
mod plan_node;
mod repeated_scans;
pub mod reports;
pub mod scan;
pub mod source;
pub mod split;
mod stop;

#[cfg(feature = "cluster")]
pub use executor::Deliver;
pub use executor::{Executor, Planned, Remote};
pub use own::{KeyIndex, numbers_all_rows, ordered_integers, with_positions};
pub use split::Split;
pub use stop::{PlanResult, Stop, decline, spill_error};
