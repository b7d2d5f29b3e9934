//! From the paths that a user names to the partitions that those files store.
//!
//! Each input format is a folder that implements [`format::Format`] and has a line in
//! [`registry`]. All give the same thing, the `rocpd_*` tables of each process, and how those are
//! stored stays private to this module. So nothing above it knows of formats.

pub mod baseline;
mod columns;
mod files;
mod format;
mod nsight;
mod parquet;
mod recorded;
mod registry;
mod resolve;
mod rocpd;
mod rpd;
mod sqlite_file;
mod stored;
mod table;
mod torch;
mod trace;
mod wildcards;

#[cfg(feature = "cluster")]
pub use files::share_files;
pub use files::{package_bytes, verify_checksums};
pub use registry::{is_capture, is_known_by_path, open};
pub use resolve::{Resolved, resolve};
pub use sqlite_file::{has_viewer_cache, is_database, open_database};
pub use stored::{Input, RANK_IN_MERGED_TRACE, RANK_IN_TRACE, RANK_IN_TRACE_NAME, StoredPartition};
pub use table::{FLAT_ROW_BITS, METADATA, Piece, Table, WHOLE, position_or_append};
