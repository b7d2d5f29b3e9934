//! A run: the partitions of all inputs under one schema, with distinct guids, ranks and clocks.

mod anomalies;
mod identity;
mod job;
pub mod listing;
mod open;
pub mod ranks;
pub mod schema;
pub mod window;

pub use open::{Options, Run};
