//! From the paths that a user names to the partitions that those files store.

pub mod baseline;
mod database;
mod parquet_package;
pub mod resolve;
mod rpd;
mod table;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use database::{open_database, tag};
pub use resolve::{Input, Resolved, resolve};
pub use table::{FLAT_ROW_BITS, Piece, Storage, Table, WHOLE};

use crate::package::manifest::Record;
use crate::support::context::Context;
use crate::support::error::Result;

/// One process's tables, as a file holds them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stored {
    pub guid: String,
    pub suffix: String,
    pub file: PathBuf,
    pub tables: Vec<Table>,
    /// What a manifest says about the process, or else what its file tells.
    pub record: Record,
}

impl Stored {
    pub fn table(&self, base: &str) -> Option<&Table> {
        self.tables
            .iter()
            .find(|table| table.base().eq_ignore_ascii_case(base))
    }
}

pub fn open(input: &Input, context: &Context) -> Result<Vec<Stored>> {
    match input {
        Input::Database { path, .. } => database::partitions(path, context),
        Input::Parquet { index, manifest } => parquet_package::partitions(index, manifest),
    }
}
