//! The suspects: each shows its cause's own sign, and comes with the change that would fix it.
//!
//! They are chosen by statistics, so that a job of thousands of ranks needs only a few replays.

pub mod batches;
pub mod gpus;
pub mod hosts;
pub mod links;
pub mod stages;
mod suspect;

pub use suspect::{Scene, Suspect};
