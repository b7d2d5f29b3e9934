//! A result as rows in memory, in types that need no other crate.

use std::fmt;

#[cfg(feature = "python")]
use arrow::array::RecordBatch;

use crate::cells::{Answer, Cell, Chunk, Kind, Sink};
use crate::error::{Error, Result};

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

impl Value {
    fn of(cell: Cell<'_>) -> Self {
        match cell {
            Cell::Null => Self::Null,
            Cell::Integer(number) => Self::Integer(number),
            Cell::Real(number) => Self::Real(number),
            Cell::Text(_) => Self::Text(cell.to_string()),
            Cell::Blob(bytes) => Self::Blob(bytes.to_vec()),
        }
    }

    fn cell(&self) -> Cell<'_> {
        match self {
            Self::Null => Cell::Null,
            Self::Integer(number) => Cell::Integer(*number),
            Self::Real(number) => Cell::Real(*number),
            Self::Text(text) => Cell::text(text),
            Self::Blob(bytes) => Cell::Blob(bytes),
        }
    }
}

/// Null is empty, and a blob is in hex.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.cell().to_string())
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

impl Table {
    pub(super) fn of(answer: Answer) -> Self {
        let mut rows = Vec::with_capacity(answer.rows.len());
        for row in answer.rows {
            rows.push(row.iter().map(|value| Value::of(value.cell())).collect());
        }
        Self {
            columns: answer.names,
            rows,
        }
    }

    /// The fields are public, so a caller may have left rows of another width.
    pub(crate) fn to_answer(&self) -> Result<Answer> {
        let width = self.columns.len();
        if width == 0 || self.rows.iter().any(|row| row.len() != width) {
            return Err(Error::usage(
                "a table needs columns, and a value for each in every row",
            ));
        }
        let values = |row: &Vec<Value>| row.iter().map(|value| value.cell().to_value()).collect();
        Ok(Answer {
            names: self.columns.clone(),
            rows: self.rows.iter().map(values).collect(),
        })
    }
}

#[cfg(feature = "python")]
impl Table {
    /// The rows of a batch. Their names are left to its schema.
    pub(crate) fn rows_of(batch: &RecordBatch) -> Result<Vec<Vec<Value>>> {
        let mut rows = Collector::default();
        rows.chunk(Chunk::of_columns(
            batch.columns().to_vec(),
            batch.num_rows(),
        ))?;
        Ok(rows.0.rows)
    }

    /// Each column gets the widest type among its values.
    pub(crate) fn to_batch(&self) -> Result<RecordBatch> {
        let answer = self.to_answer()?;
        let kinds = answer.kinds();
        let columns = Chunk::of_rows(&kinds, &answer.rows).columns;
        let schema = super::batches::schema_of(&self.columns, &kinds);
        crate::error::ErrorContext::or_bug(RecordBatch::try_new(schema, columns))
    }
}

#[derive(Default)]
pub(super) struct Collector(pub Table);

impl Sink for Collector {
    fn begin(&mut self, names: &[String], _: &[Kind]) -> Result<()> {
        self.0.columns = names.to_vec();
        Ok(())
    }

    fn chunk(&mut self, chunk: Chunk) -> Result<()> {
        chunk.each_row(|_, cells| {
            let row = cells.iter().copied().map(Value::of).collect();
            self.0.rows.push(row);
            Ok(())
        })
    }

    fn restart(&mut self) -> Result<bool> {
        self.0.rows.clear();
        Ok(true)
    }
}
