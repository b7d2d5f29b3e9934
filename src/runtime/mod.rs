//! How work runs: on which threads, until when, and where its messages and progress go.
//!
//! Nothing here knows of profiles, so every other folder may use it.

pub mod bridge;
pub mod cancel;
pub mod context;
pub mod parallel;
mod system;

pub use context::Context;
pub use system::{hostname, lock};
