//! A table of blocks, read as any other table is.
//!
//! What a trace states only at its end, such as its base time or its host, is not in the blocks.
//! It is added here, as rows are read.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use serde::{Deserialize, Serialize};

use super::block::{Block, Layout, NULL};
use super::scratch::Scratch;
use crate::cells::{Chunk, Chunks, ColumnRequest, Kind, Value, repeat_text};
use crate::error::Result;
use crate::sqlite::definition::Definition;
use crate::time::TIME_COLUMNS;

/// Rows are numbered from 1, which is their `id` unless they have a column of that name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ColumnTable {
    scratch: Scratch,
    blocks: Vec<Block>,
    /// One for each column of the table's definition.
    columns: Vec<Origin>,
    id_column: Option<usize>,
}

/// Where a column's cells come from.
#[derive(Clone, Debug, Serialize, Deserialize)]
enum Origin {
    Rowid,
    Integers { column: usize, plus: i64 },
    Texts { column: usize },
    Integer(i64),
    Text(String),
    Null,
}

impl ColumnTable {
    /// A column that `layout` lacks has the value that `constant` gives, or else its default.
    pub fn new<const INTEGERS: usize, const TEXTS: usize>(
        definition: &Definition,
        layout: &Layout<INTEGERS, TEXTS>,
        blocks: Vec<Block>,
        scratch: Scratch,
        base_time: i64,
        constant: impl Fn(&str) -> Option<Value>,
    ) -> Self {
        let position = |names: &[&str], name: &str| names.iter().position(|known| *known == name);
        let mut columns = Vec::new();
        for declared in &definition.columns {
            let name = declared.name.as_str();
            let is_time = TIME_COLUMNS.contains(&name);
            columns.push(if name == "id" {
                Origin::Rowid
            } else if let Some(column) = position(&layout.integers, name) {
                Origin::Integers {
                    column,
                    plus: if is_time { base_time } else { 0 },
                }
            } else if let Some(column) = position(&layout.texts, name) {
                Origin::Texts { column }
            } else {
                match constant(name).unwrap_or_else(|| declared.default.clone()) {
                    Value::Integer(number) => Origin::Integer(number),
                    text @ Value::Text(_) => Origin::Text(text.to_string()),
                    _ => Origin::Null,
                }
            });
        }
        Self {
            scratch,
            blocks,
            columns,
            id_column: position(&layout.integers, "id"),
        }
    }

    pub fn is_numbered_by_id(&self) -> bool {
        self.id_column.is_none()
    }

    /// The row numbers of each block.
    fn ranges(&self) -> impl Iterator<Item = RangeInclusive<i64>> {
        self.blocks.iter().scan(0, |last, block| {
            let first = *last + 1;
            *last += block.rows as i64;
            Some(first..=*last)
        })
    }

    /// Row numbers of whole blocks, about `rows` at a time.
    pub fn split(&self, rows: u64) -> Vec<RangeInclusive<i64>> {
        let mut pieces: Vec<RangeInclusive<i64>> = Vec::new();
        for block in self.ranges() {
            match pieces.last_mut() {
                Some(piece) if block.end().abs_diff(*piece.start()) < rows => {
                    *piece = *piece.start()..=*block.end();
                }
                _ => pieces.push(block),
            }
        }
        pieces
    }

    pub fn read(
        self: &Arc<Self>,
        definition: &Definition,
        rows: RangeInclusive<i64>,
        requests: &[ColumnRequest],
    ) -> Chunks {
        let origin = |request: &ColumnRequest| match definition.position(&request.name) {
            Some(position) => (self.columns[position].clone(), request.kind),
            None => (Origin::Null, request.kind),
        };
        let columns: Vec<(Origin, Kind)> = requests.iter().map(origin).collect();
        let overlaps = |(_, block): &(usize, RangeInclusive<i64>)| {
            block.start().max(rows.start()) <= block.end().min(rows.end())
        };
        let blocks: Vec<_> = self.ranges().enumerate().filter(overlaps).collect();
        let table = Arc::clone(self);
        Box::new(blocks.into_iter().map(move |(block, numbers)| {
            let chunk = table.read_block(&table.blocks[block], numbers.clone(), &columns)?;
            if rows.contains(numbers.start()) && rows.contains(numbers.end()) {
                return Ok(chunk);
            }
            chunk.filter(&numbers.map(|number| Some(rows.contains(&number))).collect())
        }))
    }

    fn read_block(
        &self,
        block: &Block,
        numbers: RangeInclusive<i64>,
        columns: &[(Origin, Kind)],
    ) -> Result<Chunk> {
        let rowids = match self.id_column {
            Some(column) => self.integers(block, column, 0)?,
            None => Int64Array::from(numbers.collect::<Vec<_>>()),
        };
        let mut chunk = Chunk {
            rowids,
            columns: Vec::new(),
            odd: Vec::new(),
        };
        for (position, (origin, kind)) in columns.iter().enumerate() {
            let array: ArrayRef = match origin {
                Origin::Rowid => Arc::new(chunk.rowids.clone()),
                Origin::Integers { column, plus } => {
                    Arc::new(self.integers(block, *column, *plus)?)
                }
                Origin::Texts { column } => block.texts(*column, &self.scratch)?,
                Origin::Integer(number) => Arc::new(Int64Array::from_value(*number, block.rows)),
                Origin::Text(text) => repeat_text(text, block.rows),
                Origin::Null => new_null_array(&kind.arrow(), block.rows),
            };
            let is_of_other_kind = *array.data_type() != kind.arrow();
            chunk.columns.push(array);
            if is_of_other_kind {
                chunk.rewrite(position, *kind, |_, _| None);
            }
        }
        Ok(chunk)
    }

    fn integers(&self, block: &Block, column: usize, plus: i64) -> Result<Int64Array> {
        let values = block.integers(column, &self.scratch)?;
        let nulls = values.contains(&NULL).then(|| {
            NullBuffer::new(BooleanBuffer::collect_bool(values.len(), |row| {
                values[row] != NULL
            }))
        });
        let integers = Int64Array::new(values.into(), nulls);
        Ok(if plus == 0 {
            integers
        } else {
            integers.unary(|time| time.saturating_add(plus))
        })
    }
}
