//! A table's rows as the batches that pass between a merge's operators.
//!
//! A query may drop rowids and cast a cell of the wrong storage class, but a merge must keep both.
//! So three columns follow the table's own:
//!
//! | Column | Holds |
//! |---|---|
//! | `$rowid` | The rowid in the process's own table |
//! | `$split` | Which split of the scan's partition the row is from; the same in a whole batch |
//! | `$exact` | Mostly NULL; else a SQLite record of (column, cell) pairs for the row's odd cells |

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, Int64Array, RecordBatch};
use arrow::datatypes::{Field, Schema, SchemaRef};

use crate::cells::{Cell, Chunk, ColumnRequest, Kind, OddCell};
use crate::error::{Error, ErrorContext, Result};
use crate::sqlite::record::{self, Encoder};

const EXTRA_COLUMNS: [(&str, Kind); 3] = [
    ("$rowid", Kind::Integer),
    ("$split", Kind::Integer),
    ("$exact", Kind::Blob),
];

/// Rows of one split; never none.
pub struct Rows {
    pub split: usize,
    pub chunk: Chunk,
}

pub fn schema(columns: &[ColumnRequest]) -> SchemaRef {
    let own = columns
        .iter()
        .map(|column| (column.name.as_str(), column.kind));
    let field = |(name, kind): (&str, Kind)| Field::new(name, kind.arrow(), true);
    Arc::new(Schema::new(
        own.chain(EXTRA_COLUMNS).map(field).collect::<Vec<_>>(),
    ))
}

impl Rows {
    /// `None` for no rows, as an empty batch could not say which split it is from.
    pub fn into_batch(self, schema: &SchemaRef) -> Result<Option<RecordBatch>> {
        let rows = self.chunk.rows();
        if rows == 0 {
            return Ok(None);
        }
        let Chunk {
            rowids,
            mut columns,
            odd,
        } = self.chunk;
        columns.push(Arc::new(rowids));
        columns.push(Arc::new(Int64Array::from_value(self.split as i64, rows)));
        columns.push(encode_odd_cells(&odd, rows));
        RecordBatch::try_new(Arc::clone(schema), columns)
            .map(Some)
            .or_bug()
    }

    pub fn of_batch(batch: &RecordBatch) -> Result<Self> {
        let [columns @ .., rowids, splits, exact] = batch.columns() else {
            return Err(Error::internal("a batch is not from a merge's scan"));
        };
        let splits: &Int64Array = splits.as_primitive();
        let chunk = Chunk {
            rowids: rowids.as_primitive().clone(),
            columns: columns.to_vec(),
            odd: decode_odd_cells(exact.as_binary_view())?,
        };
        Ok(Self {
            split: splits.value(0) as usize,
            chunk,
        })
    }
}

fn encode_odd_cells(odd: &[OddCell], rows: usize) -> ArrayRef {
    if odd.is_empty() {
        return Arc::new(BinaryViewArray::new_null(rows));
    }
    let mut records = vec![None; rows];
    let mut encoder = Encoder::default();
    for cells in odd.chunk_by(|a, b| a.row == b.row) {
        let pairs = cells
            .iter()
            .map(|odd| [Cell::Integer(odd.column as i64), odd.value.cell()]);
        records[cells[0].row] = Some(encoder.encode(pairs.flatten()).to_vec());
    }
    Arc::new(records.into_iter().collect::<BinaryViewArray>())
}

fn decode_odd_cells(records: &BinaryViewArray) -> Result<Vec<OddCell>> {
    let mut odd = Vec::new();
    if records.null_count() == records.len() {
        return Ok(odd);
    }
    let malformed = || Error::internal("a row's exact cells are malformed");
    for (row, record) in records.iter().enumerate() {
        let Some(record) = record else { continue };
        for pair in record::decode(record)
            .ok_or_else(malformed)?
            .chunks_exact(2)
        {
            let column = pair[0].integer().ok_or_else(malformed)? as usize;
            odd.push(OddCell {
                row,
                column,
                value: pair[1].to_value(),
            });
        }
    }
    Ok(odd)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cells::Value;

    #[test]
    fn any_cell_survives_a_batch() {
        let values = [
            Value::Null,
            Value::Integer(i64::MAX),
            Value::Real(-0.5),
            Value::Text(b"not UTF-8: \xff".to_vec()),
            Value::from("text"),
            Value::Blob(vec![0, 1]),
        ];
        let kinds = [Kind::Integer, Kind::Real, Kind::Text, Kind::Blob];
        let schema = schema(&kinds.map(|kind| ColumnRequest::new(kind.sql(), kind)));
        let mut random = fastrand::Rng::with_seed(7);
        let mut any_row = |_| {
            kinds
                .map(|_| values[random.usize(..values.len())].clone())
                .to_vec()
        };
        let rows: Vec<Vec<Value>> = (0..200).map(&mut any_row).collect();

        let sent = Rows {
            split: 3,
            chunk: Chunk::of_rows(&kinds, &rows),
        };
        let received = Rows::of_batch(&sent.into_batch(&schema).unwrap().unwrap()).unwrap();
        let mut cells = Vec::new();
        let keep = |_, row: &[Cell<'_>]| {
            cells.push(row.iter().map(|cell| cell.to_value()).collect::<Vec<_>>());
            Ok(())
        };
        received.chunk.each_row(keep).unwrap();
        assert_eq!(received.split, 3);
        assert_eq!(cells, rows);
    }
}
