//! What the processes of a job did together.
//!
//! It lies below `clock` and `run`, since opening a run aligns it by what is found here.

pub mod anomalies;
pub mod collectives;
pub mod matching;
pub mod median;
mod names;
pub mod times;

pub use names::CollectiveNames;
