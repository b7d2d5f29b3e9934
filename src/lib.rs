//! Merges and queries the rocpd databases that AMD's GPU profilers write.
//!
//! ```no_run
//! use rankfold::{Inputs, MergeFormat, Options, Run, Window};
//!
//! # fn main() -> rankfold::Result<()> {
//! let inputs = Inputs::resolve(["captures"])?;
//! let window = Window::new().start("25%")?.end("75%")?;
//! let run = Run::open(&inputs, &Options::new().window(window))?;
//! run.merge("middle.rpdb", MergeFormat::Parquet)?;
//! for row in run.query("SELECT name, total_calls FROM top_kernels LIMIT 5")?.rows {
//!     println!("{} {}", row[0], row[1]);
//! }
//! # Ok(())
//! # }
//! ```
//!
//! The default features are `lake`, for `export` and S3, and `cluster`, for `cluster` and `--cluster`. Without them the
//! build is shorter.

#![cfg_attr(test, allow(clippy::expect_used, clippy::panic, clippy::unwrap_used))]
// A few helpers serve only those features.
#![cfg_attr(not(all(feature = "lake", feature = "cluster")), allow(dead_code))]

mod analysis;
mod api;
mod cells;
mod cli;
mod clock;
#[cfg(feature = "cluster")]
mod cluster;
mod convert;
mod error;
mod exec;
mod gather;
mod inspect;
mod job;
#[cfg(feature = "lake")]
mod lake;
mod merge;
mod output;
mod package;
mod parquet;
mod partition;
mod query;
mod run;
mod runtime;
mod simulate;
mod source;
mod sqlite;
mod store;
mod text;
mod time;
mod views;

pub use api::{Inputs, MergeFormat, Merged, Options, Process, Run, Table, Value, Window};
pub use error::{Error, ErrorKind, Result};
pub use runtime::{Cancellation, Message, Progress};

/// The `rankfold` program. Not part of the library's API.
#[doc(hidden)]
pub use cli::run_command_line;
