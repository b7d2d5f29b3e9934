//! A folder or S3 prefix with one table for each subject, partitioned by run.
//!
//! A run spans nine tables, and neither table format can change several tables in one step. So one
//! of them, `runs`, vouches for the others: a run counts once it has its row there. An export
//!
//! 1. writes all of its files aside (`piece`, `files`),
//! 2. claims the run's name, under a number that is higher than any before,
//! 3. takes an earlier run of that name out of `runs`, and keeps a note by which we still read it,
//! 4. publishes each subject's table, and `runs` last.
//!
//! `delta` and `hive` each take the last three steps in their own way, behind `ledger`.

mod delta;
pub mod export;
mod files;
mod hive;
mod ledger;
mod open;
pub mod piece;
mod root;
mod runs;

pub use open::{Lake, TableFormat};
