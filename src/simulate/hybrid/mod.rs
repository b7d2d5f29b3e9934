//! A job that is tensor-, data- and pipeline-parallel at once, with faults whose cost is known.
//!
//! `schedule` says what each stage launches in a step, and `conditions` how long that takes under
//! the faults. `engine` works out all times from their dependencies, so a fault on one rank makes
//! others wait. Running it again without a fault gives what fixing that is worth, which `truth`
//! notes beside the other right answers. `to_rocpd` and `to_pytorch` write what a profiler saw.

mod conditions;
mod engine;
mod fault;
mod grid;
mod job;
mod record;
mod schedule;
mod to_pytorch;
mod to_rocpd;
mod truth;
mod write;

pub use fault::Fault;
pub use grid::Grid;
pub use job::{DemoFormat, DemoLabels, HybridJob};
pub use write::{files, write};
