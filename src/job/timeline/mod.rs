//! One process's kernels, with the calls that launched them, its steps and its waits.
//!
//! A timeline is as large as its process, so callers reduce one before they read the next.
//! Alignment needs only the kernels that communicate, and then reads the host's tables only for
//! labels.

mod host;
mod kernels;
pub mod labels;
mod launches;
mod process;
pub mod sequence;
pub mod shares;

pub use host::Strings;
pub use kernels::{Device, Kernel};
pub use launches::Stacks;
pub use process::{Depth, Timeline};
