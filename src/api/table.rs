//! A query's result.

use std::fmt;

use crate::cells::{Cell, Chunk, Kind, Sink};
use crate::error::Result;

/// One cell, in one of SQLite's storage classes.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// SQL's `NULL`.
    Null,
    /// A 64-bit integer.
    Integer(i64),
    /// A 64-bit float.
    Real(f64),
    /// Text, with any invalid UTF-8 replaced.
    Text(String),
    /// Bytes.
    Blob(Vec<u8>),
}

/// Null is empty, and a blob is in hex.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cell = match self {
            Self::Null => Cell::Null,
            Self::Integer(number) => Cell::Integer(*number),
            Self::Real(number) => Cell::Real(*number),
            Self::Text(text) => Cell::text(text),
            Self::Blob(bytes) => Cell::Blob(bytes),
        };
        f.pad(&cell.to_string())
    }
}

/// The rows of a query, in memory.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Table {
    /// The names that SQLite would give.
    pub columns: Vec<String>,
    /// Each is as wide as `columns`.
    pub rows: Vec<Vec<Value>>,
}

#[derive(Default)]
pub(super) struct Collector(pub Table);

impl Sink for Collector {
    fn begin(&mut self, names: &[String], _: &[Kind]) -> Result<()> {
        self.0.columns = names.to_vec();
        Ok(())
    }

    fn chunk(&mut self, chunk: Chunk) -> Result<()> {
        let value = |cell: &Cell<'_>| match *cell {
            Cell::Null => Value::Null,
            Cell::Integer(number) => Value::Integer(number),
            Cell::Real(number) => Value::Real(number),
            Cell::Text(_) => Value::Text(cell.to_string()),
            Cell::Blob(bytes) => Value::Blob(bytes.to_vec()),
        };
        chunk.each_row(|_, cells| {
            self.0.rows.push(cells.iter().map(value).collect());
            Ok(())
        })
    }

    fn restart(&mut self) -> Result<bool> {
        self.0.rows.clear();
        Ok(true)
    }
}
