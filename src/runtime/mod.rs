//! How work runs: on which threads, until when, and where its messages and progress go.
//!
//! Nothing here knows of profiles, so every other folder may use it.

mod allocator;
pub mod bridge;
mod cached;
pub mod cancel;
mod context;
pub mod leftovers;
pub mod parallel;
mod progress;
mod scope;
mod system;
mod token;

pub use allocator::{release_freed_memory, while_releasing_freed_memory};
pub use cached::Cached;
pub use context::{Context, Resources};
pub use progress::{Message, Progress};
pub use scope::Scope;
pub use system::{hostname, lock};
pub use token::Cancellation;
