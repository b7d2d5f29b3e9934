//! What goes into a source and what comes out: an input, and the tables of each of its processes.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::table::{METADATA, Table};
use crate::cells::Value;
use crate::error::Result;
use crate::package::manifest::{DatabaseListing, Manifest, Record};
use crate::store::Location;

#[derive(Clone, Debug)]
pub enum Input {
    Database {
        path: PathBuf,
        listing: Option<DatabaseListing>,
    },
    Parquet {
        index: Location,
        manifest: Arc<Manifest>,
    },
}

impl Input {
    pub fn path(&self) -> &Path {
        match self {
            Self::Database { path, .. } => path,
            Self::Parquet { index, .. } => index.as_ref(),
        }
    }
}

/// Where a PyTorch trace has its rank from, as a [`Record`] says it.
pub const RANK_IN_TRACE: &str = "distributedInfo";
pub const RANK_IN_MERGED_TRACE: &str = "merged trace";
pub const RANK_IN_TRACE_NAME: &str = "trace name";

/// One process's tables, as a file holds them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StoredPartition {
    pub guid: String,
    /// What the names of its tables end with.
    pub suffix: String,
    pub file: PathBuf,
    /// The name of the file's format.
    pub format: String,
    /// Whether the guid is a digest of all events, so that two with one guid are the same process.
    pub is_named_by_content: bool,
    pub tables: Vec<Table>,
    /// What a manifest says about the process, or else what its file tells.
    pub record: Record,
}

impl StoredPartition {
    pub fn table(&self, base: &str) -> Option<&Table> {
        self.tables
            .iter()
            .find(|table| table.base().eq_ignore_ascii_case(base))
    }

    /// Every row of a small table; none if the process lacks it.
    pub fn values(&self, base: &str, columns: &[&str]) -> Result<Vec<Vec<Value>>> {
        match self.table(base) {
            Some(table) => table.values(columns),
            None => Ok(Vec::new()),
        }
    }

    /// The value of a tag in `rocpd_metadata`.
    pub fn tag(&self, name: &str) -> Result<Option<String>> {
        let rows = self.values(METADATA, &["tag", "value"])?;
        let row = rows.iter().find(|row| row[0].as_str() == Some(name));
        Ok(row.map(|row| row[1].to_string()))
    }
}
