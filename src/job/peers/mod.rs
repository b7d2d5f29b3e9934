//! Compares each GPU and its host with those that do the same work.
//!
//! Someone is always last, and among thousands of ranks someone is always an outlier. So a rank is
//! called slow only for a sign of its own, well beyond its peers' spread.

mod comparison;
pub mod gpus;
pub mod hosts;
pub mod stages;

pub use comparison::Comparison;
