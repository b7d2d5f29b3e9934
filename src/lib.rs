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
//! All that a command does starts at one of these:
//!
//! - [`Run`]: merge, export, convert, summarise, analyse, diagnose, compare, describe and query.
//! - [`Session`]: many statements over a run or a lake, as tables, files or an [`ArrowStream`].
//! - [`package()`], [`check`] and [`simulate()`], which work on files.
//!
//! [`Options`] choose events and resources, and take a [`Cancellation`] and callbacks for progress
//! and warnings. The library handles no signals, and prints only to [`Destination::stdout`].
//!
//! The default features are `lake`, for exports and S3, and `cluster`. Without them the build is
//! shorter.

#![cfg_attr(test, allow(clippy::expect_used, clippy::panic, clippy::unwrap_used))]
// A few functions and arguments serve only those features.
#![cfg_attr(
    not(all(feature = "lake", feature = "cluster")),
    allow(dead_code, unused_variables)
)]

mod analysis;
mod api;
mod cells;
mod cli;
mod clock;
#[cfg(feature = "cluster")]
mod cluster;
mod convert;
mod diagnosis;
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
#[cfg(feature = "python")]
mod python;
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

pub use api::*;
pub use error::{Error, ErrorKind, Result};
pub use runtime::{Cancellation, Message, Progress};

/// The `rankfold` program. Not part of the library's API.
#[doc(hidden)]
pub use cli::run_command_line;
