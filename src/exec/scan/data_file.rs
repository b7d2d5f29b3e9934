//! A lake's file as a scan reads it, with the column `run` filled in.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::cells::{Chunks, ColumnRequest, RangeFilter};
use crate::error::Result;
use crate::parquet;

/// A Parquet file of a lake, which keeps the name of its run in its path alone, or one of a spilled
/// table, which has no column `run`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DataFile {
    pub table: Arc<parquet::Table>,
    pub run: String,
}

impl DataFile {
    pub fn read(
        &self,
        rows: &Range<u64>,
        requests: &[ColumnRequest],
        filters: &[RangeFilter],
    ) -> Result<Chunks> {
        let with_run = |column: &ColumnRequest| ColumnRequest {
            constant: (column.name == "run").then(|| self.run.clone()),
            ..column.clone()
        };
        self.table
            .read(rows, requests.iter().map(with_run).collect(), filters)
    }
}
