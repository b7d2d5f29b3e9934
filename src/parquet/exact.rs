//! The side file of a table's file: one row for each cell whose column holds only a cast of it.

use crate::cells::{Cell, Chunk, ColumnBuilder, ColumnRequest, Kind, Value};
use crate::error::Result;

pub const FOLDER: &str = "_rankfold_cells";
pub const ROW: &str = "row";

pub struct ExactCell {
    /// Counts from 0 in the table's file.
    pub row: u64,
    pub column: String,
    pub value: Value,
}

/// `text` is binary, since it may be invalid UTF-8.
pub fn columns() -> Vec<ColumnRequest> {
    let kinds = [
        Kind::Integer,
        Kind::Text,
        Kind::Integer,
        Kind::Real,
        Kind::Blob,
        Kind::Blob,
    ];
    [ROW, "column", "integer", "real", "text", "blob"]
        .into_iter()
        .zip(kinds)
        .map(|(name, kind)| ColumnRequest::new(name, kind))
        .collect()
}

pub fn encode(cells: &[ExactCell], first_row: u64) -> Vec<arrow::array::ArrayRef> {
    let mut builders: Vec<_> = columns()
        .iter()
        .map(|column| ColumnBuilder::new(column.kind, cells.len()))
        .collect();
    for exact in cells {
        let mut row = [Cell::Null; 6];
        row[0] = Cell::Integer((first_row + exact.row) as i64);
        row[1] = Cell::text(&exact.column);
        match exact.value.cell() {
            Cell::Null => {}
            cell @ Cell::Integer(_) => row[2] = cell,
            cell @ Cell::Real(_) => row[3] = cell,
            Cell::Text(bytes) => row[4] = Cell::Blob(bytes),
            cell @ Cell::Blob(_) => row[5] = cell,
        }
        for (builder, cell) in builders.iter_mut().zip(row) {
            builder.push(cell);
        }
    }
    builders
        .into_iter()
        .map(|builder| builder.finish().0)
        .collect()
}

pub fn decode(chunk: &Chunk, into: &mut Vec<ExactCell>) -> Result<()> {
    chunk.each_row(|_, row| {
        let value = match (row[4], row[2..].iter().find(|cell| **cell != Cell::Null)) {
            (Cell::Blob(text), _) => Value::Text(text.to_vec()),
            (_, cell) => cell.map_or(Value::Null, |cell| cell.to_value()),
        };
        into.push(ExactCell {
            row: row[0].integer().unwrap_or(0) as u64,
            column: row[1].to_string(),
            value,
        });
        Ok(())
    })
}
