//! What an index says about one Parquet file, by which a reader knows that it has the right one.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// One file as an index lists it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Listing {
    /// Relative to the index.
    pub path: PathBuf,
    pub rows: u64,
    pub bytes: u64,
    pub sha256: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exact_cells: Option<Box<Listing>>,
    /// Only of a file that has checksums of its blocks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tail: Option<Tail>,
}

/// All that follows a file's row groups.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Tail {
    pub offset: u64,
    pub xxh3: String,
}

impl Listing {
    /// A file that no checksum comes with.
    #[cfg(feature = "lake")]
    pub fn unverified(path: PathBuf, rows: u64, bytes: u64) -> Self {
        Self {
            path,
            rows,
            bytes,
            sha256: String::new(),
            exact_cells: None,
            tail: None,
        }
    }

    /// This file and its side file.
    pub fn files(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.exact_cells.as_deref())
    }
}
