//! What every input format gives: the tables of one process.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::table::Table;
use crate::package::manifest::Record;

/// One process's tables, as a file holds them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredPartition {
    pub guid: String,
    pub suffix: String,
    pub file: PathBuf,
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
}
