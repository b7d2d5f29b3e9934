//! Opens an input.

use super::{Input, StoredPartition, parquet, rocpd};
use crate::error::Result;
use crate::runtime::Context;

pub fn open(input: &Input, context: &Context) -> Result<Vec<StoredPartition>> {
    match input {
        Input::Database { path, .. } => rocpd::partitions(path, context),
        Input::Parquet { index, manifest } => parquet::partitions(index, manifest),
    }
}
