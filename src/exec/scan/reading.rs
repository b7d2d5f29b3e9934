//! What a scan reads once its projection is known. It is plain data, so it can go to a cluster.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use serde::{Deserialize, Serialize};

use super::DataFile;
use crate::cells::{ColumnRequest, RangeFilter};
use crate::exec::Split;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Task {
    Split(Split),
    File(DataFile, Range<u64>),
}

impl Task {
    pub fn estimated_rows(&self) -> u64 {
        match self {
            Self::Split(split) => split.piece.estimated_rows,
            Self::File(_, rows) => rows.end - rows.start,
        }
    }
}

/// A table of a [`Reading`], and a position among the columns that are read from it.
pub type ColumnIndex = (usize, usize);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableRead {
    pub base: String,
    pub requests: Vec<ColumnRequest>,
    /// The columns in which an odd cell must not be read as its cast.
    pub(super) exact: Vec<String>,
    /// `None` for the scanned table.
    pub(super) key: Option<ColumnIndex>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reading {
    /// The scanned table, then the lookups, each after the table that has its key.
    pub steps: Vec<TableRead>,
    pub(super) outputs: Vec<(String, ColumnIndex)>,
    pub(super) filters: Vec<RangeFilter>,
}

impl TableRead {
    pub(super) fn new(base: &str, key: Option<ColumnIndex>) -> Self {
        Self {
            base: base.to_owned(),
            requests: Vec::new(),
            exact: Vec::new(),
            key,
        }
    }

    /// Sees to it that a column is read, and returns its position.
    pub(super) fn request(&mut self, column: &ColumnRequest, may_cast: bool) -> usize {
        if let Some(known) = self
            .requests
            .iter()
            .position(|known| known.name == column.name)
        {
            return known;
        }
        if !may_cast {
            self.exact.push(column.name.clone());
        }
        self.requests.push(column.clone());
        self.requests.len() - 1
    }
}

impl Reading {
    pub fn schema(&self) -> SchemaRef {
        let field = |(name, (step, column)): &(String, ColumnIndex)| {
            Field::new(name, self.steps[*step].requests[*column].kind.arrow(), true)
        };
        Arc::new(Schema::new(
            self.outputs.iter().map(field).collect::<Vec<_>>(),
        ))
    }
}
