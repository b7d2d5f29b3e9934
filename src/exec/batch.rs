//! Turns DataFusion's batches into chunks, whose columns have one of SQLite's storage classes.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringViewArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Fields};
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};

use crate::cells::{Chunk, Kind};
use crate::error::{Error, Result};

/// The kind that shows one of DataFusion's types best.
pub fn kind_of(data_type: &DataType) -> Kind {
    match data_type {
        DataType::Boolean | DataType::Null => Kind::Integer,
        DataType::Binary | DataType::BinaryView => Kind::Blob,
        _ if data_type.is_integer() => Kind::Integer,
        _ if data_type.is_numeric() => Kind::Real,
        _ => Kind::Text,
    }
}

pub fn kinds_of(fields: &Fields) -> Vec<Kind> {
    fields
        .iter()
        .map(|field| kind_of(field.data_type()))
        .collect()
}

pub fn chunk_of(batch: &RecordBatch) -> Result<Chunk> {
    let mut columns = Vec::new();
    for column in batch.columns() {
        let kind = kind_of(column.data_type());
        let converted = cast(column, &kind.arrow()).or_else(|_| displayed(column));
        columns.push(converted.map_err(Error::query)?);
    }
    Ok(Chunk::of_columns(columns, batch.num_rows()))
}

/// For a type that has no cast to text, such as a struct.
fn displayed(column: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let formatter = ArrayFormatter::try_new(column, &FormatOptions::default())?;
    let text = |row: usize| {
        column
            .is_valid(row)
            .then(|| formatter.value(row).to_string())
    };
    let texts: StringViewArray = (0..column.len()).map(text).collect();
    Ok(Arc::new(texts))
}
