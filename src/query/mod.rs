//! SQL over a run, with one promise: SQLite's answer or an error.
//!
//! Embedded SQLite checks each statement and names its columns. `dialect` then binds it to a
//! DataFusion plan, which runs in parallel over the inputs. Where the binder or the running plan
//! finds something on which the two engines could differ, `embedded` runs the statement instead.
//! `session` makes that choice.

mod advice;
pub mod catalog;
mod caveats;
mod computed;
pub mod dialect;
mod embedded;
mod engine;
mod held_back;
mod job_tables;
mod kept_rows;
mod native;
mod nesting;
mod session;
mod setup;
mod spelling;
mod suggestion;
mod temporary;

pub use engine::Engine;
pub use session::Session;
pub use setup::{Setup, while_warming_up};
pub use spelling::only_reads;
