//! Tables as plain zstd Parquet files, which any engine can read.
//!
//! A Parquet column has one type, and a SQLite column need not. The rare cell that does not fit is
//! stored as its cast, and exactly in a sparse side file (`exact`).

mod blocks;
mod columns;
mod deltas;
mod direct;
mod encode;
mod exact;
mod file;
mod listing;
mod pages;
mod parked;
mod read;
mod runs;
#[cfg(test)]
mod tests;
mod words;
mod write;

pub use encode::{Encoding, RowGroup};
#[cfg(feature = "lake")]
pub use file::{columns, footer};
pub use listing::Listing;
pub use read::Table;
pub use write::{FileWriter, TableWriter};

/// The rows of a row group, where a writer has the choice.
pub const GROUP_ROWS: usize = 1 << 17;
