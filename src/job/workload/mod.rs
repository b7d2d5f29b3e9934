//! What each GPU did, summed up so that thousands can be compared.
//!
//! The first step is warm-up, and a profile may end within its last, so the figures that ranks are
//! compared by come from the steady steps between.

pub mod pace;
pub mod profile;
mod reading;
pub mod step_work;
pub mod streams;

pub use reading::{Workload, read};
pub use step_work::StepWork;
