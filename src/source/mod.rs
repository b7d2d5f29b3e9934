//! From the paths that a user names to the partitions that those files store.

pub mod baseline;
mod open;
mod parquet;
pub mod resolve;
mod rocpd;
mod rpd;
mod stored;
mod table;

pub use open::open;
pub use resolve::{Input, Resolved, resolve};
pub use rocpd::{open_database, tag};
pub use stored::StoredPartition;
pub use table::{FLAT_ROW_BITS, Piece, Storage, Table, WHOLE};
