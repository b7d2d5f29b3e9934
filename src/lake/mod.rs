//! A folder or S3 prefix with one table for each subject, partitioned by run.
//!
//! A run spans many tables, and neither table format can change several tables in one step. So one
//! of them, `runs`, vouches for the others: a run counts once it has its row there. An export
//!
//! 1. writes all of its files aside (`table_writer`, `packages`),
//! 2. says that it is at work, so that `remove` and `vacuum` leave its files alone (`ticket`),
//! 3. claims the run's name, under a number that is higher than any before,
//! 4. takes an earlier run of that name out of `runs`, and keeps a note by which we still read it,
//! 5. publishes each subject's table, and `runs` last.
//!
//! `delta` and `hive` each take the last three steps in their own way, behind `ledger`. A removal
//! is a claim that brings no data.

mod analyses;
mod delta;
pub mod export;
mod files;
mod hive;
mod ledger;
pub mod list;
mod open;
mod packages;
pub mod piece;
pub mod remove;
mod root;
mod runs;
mod statements;
mod table_writer;
mod ticket;
pub mod vacuum;

pub use open::{Lake, TableFormat, address};
pub use runs::Contents;
