//! Tables that a reader builds while it parses a trace, column by column in a temporary file.
//!
//! A trace must be parsed to its end before any row is certain, and may exceed memory. So its rows
//! are set aside in blocks, packed only where that is quicker than not. Reading a column back is at
//! most one `pread`.

mod block;
mod integers;
mod scratch;
mod table;
mod texts;

pub use block::{Block, Layout, NULL, Rows};
pub use scratch::Scratch;
pub use table::ColumnTable;
