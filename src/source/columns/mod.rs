//! Tables that a reader builds while it parses a trace, as Arrow's buffers in a temporary file.
//!
//! A trace must be parsed to its end before any row is certain, and may exceed memory. So its rows
//! are set aside in blocks, column by column and unencoded. Reading a column back is one `pread`.

mod block;
mod scratch;
mod table;

pub use block::{Block, Layout, NULL, Rows};
pub use scratch::Scratch;
pub use table::ColumnTable;
