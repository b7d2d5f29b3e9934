//! What the processes of a job did together.
//!
//! It lies below `clock` and `run`, since opening a run aligns it by what is found here.

pub mod collectives;
pub mod matching;
pub mod median;

pub use collectives::CollectiveNames;
