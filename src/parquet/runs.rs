//! A column chunk of a few long runs of one value each, as half the columns of a profile are.
//!
//! Such a column is constant or NULL within each process. The general writer would hash every row
//! to find a dictionary of a few entries. Here the usual dictionary page and data page are made
//! from the runs alone. Without that, a merge of simulated databases to Parquet takes 65% more CPU
//! time, and one of 1,024 simulated traces 20% more, for files of the same size.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, new_null_array};
use arrow::datatypes::DataType;
use parquet::data_type::ByteArray;
use parquet::errors::Result;
use parquet::file::statistics::Statistics;
use prost::encoding::encode_varint;

use super::pages::{Compressed, Dictionary, Pages, append_text, levels};
use crate::cells::{Cell, ColumnCells, is_constant, repeat_text};

/// A longer text makes no run, and is no bound in the statistics.
pub const LONGEST_TEXT: usize = 64;
/// An index into the dictionary then fits one byte.
const MAX_RUNS: usize = 256;
/// Shorter runs take less room as bits.
const MIN_MEAN_ROWS: usize = 256;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Constant {
    Integer(i64),
    Text(String),
}

struct Run {
    value: Option<Constant>,
    rows: usize,
}

#[derive(Default)]
pub struct Runs(Vec<Run>);

impl Constant {
    fn append_plain(&self, page: &mut Vec<u8>) {
        match self {
            Self::Integer(number) => page.extend(number.to_le_bytes()),
            Self::Text(text) => append_text(text.as_bytes(), page),
        }
    }
}

impl Runs {
    /// False, with nothing added, if the column then needs the general writer.
    pub fn push(&mut self, array: &ArrayRef) -> bool {
        let rows = array.len();
        if rows == 0 {
            return true;
        }
        if !matches!(array.data_type(), DataType::Int64 | DataType::Utf8View) || !is_constant(array)
        {
            return false;
        }
        let value = match ColumnCells::new(array).get(0) {
            Cell::Null => None,
            Cell::Integer(number) => Some(Constant::Integer(number)),
            Cell::Text(text) if text.len() > LONGEST_TEXT => return false,
            text => Some(Constant::Text(text.to_string())),
        };
        let has_room = self.0.len() < MAX_RUNS && self.0.len() * MIN_MEAN_ROWS <= self.rows();
        match self.0.last_mut() {
            Some(last) if last.value == value => last.rows += rows,
            _ if has_room => self.0.push(Run { value, rows }),
            _ => return false,
        }
        true
    }

    fn rows(&self) -> usize {
        self.0.iter().map(|run| run.rows).sum()
    }

    /// The rows as arrays again.
    pub fn arrays(&self, data_type: &DataType) -> impl Iterator<Item = ArrayRef> {
        self.0.iter().map(|Run { value, rows }| match value {
            None => new_null_array(data_type, *rows),
            Some(Constant::Integer(number)) => Arc::new(Int64Array::from_value(*number, *rows)),
            Some(Constant::Text(text)) => repeat_text(text, *rows),
        })
    }

    /// The distinct values, in order.
    fn dictionary(&self) -> Vec<&Constant> {
        let mut values: Vec<&Constant> = self.0.iter().flat_map(|run| &run.value).collect();
        values.sort();
        values.dedup();
        values
    }

    /// Which rows are present, and then the index of each that is; both as runs.
    fn data_page_body(&self, dictionary: &[&Constant]) -> Vec<u8> {
        let largest_index = dictionary.len().max(2) - 1;
        let index_bits = largest_index.ilog2() as u8 + 1;
        let stretches = self
            .0
            .chunk_by(|a, b| a.value.is_some() == b.value.is_some());
        let mut body = levels(stretches.map(|alike| {
            let rows = alike.iter().map(|run| run.rows).sum();
            (alike[0].value.is_some(), rows)
        }));
        body.push(index_bits);
        for Run { value, rows } in &self.0 {
            if let Some(value) = value {
                let index = dictionary.partition_point(|entry| *entry < value);
                encode_varint((*rows as u64) << 1, &mut body);
                body.push(index as u8);
            }
        }
        body
    }

    fn statistics(&self, dictionary: &[&Constant], data_type: &DataType) -> Statistics {
        let nulls = self.0.iter().filter(|run| run.value.is_none());
        let nulls = Some(nulls.map(|run| run.rows as u64).sum());
        let bounds = [dictionary.first(), dictionary.last()];
        if *data_type == DataType::Int64 {
            let [least, most] = bounds.map(|bound| match bound {
                Some(Constant::Integer(number)) => Some(*number),
                _ => None,
            });
            return Statistics::int64(least, most, None, nulls, false);
        }
        let [least, most] = bounds.map(|bound| match bound {
            Some(Constant::Text(text)) => Some(ByteArray::from(text.as_str())),
            _ => None,
        });
        Statistics::byte_array(least, most, None, nulls, false)
    }

    pub fn pages(&self, data_type: &DataType) -> Result<Pages> {
        let values = self.dictionary();
        let mut plain = Vec::new();
        for value in &values {
            value.append_plain(&mut plain);
        }
        Ok(Pages {
            rows: self.rows(),
            dictionary: Some(Dictionary {
                entries: values.len(),
                page: Compressed::of(&plain)?,
            }),
            data: Compressed::of(&self.data_page_body(&values))?,
            statistics: self.statistics(&values, data_type),
        })
    }
}
