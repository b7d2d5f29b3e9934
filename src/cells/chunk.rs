//! A few thousand rows of one table, as every storage format hands them up.
//!
//! The arrays serve computation, and the list of odd cells serves exactness. An INTEGER column that
//! holds 7, 'x' and 9 has the array `[7, 0, 9]` and the one odd cell `(row 1, 'x')`.

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, BooleanArray, Float64Array, Int64Array,
    StringViewArray,
};
use arrow::compute::FilterBuilder;
use arrow::datatypes::{DataType, Int64Type};

use super::repeated::is_constant;
use super::{Cell, ColumnBuilder, Kind, Value};
use crate::error::{ErrorContext, Result};

pub type Chunks = Box<dyn Iterator<Item = Result<Chunk>> + Send>;

/// A column to read. One that the table lacks comes back as nulls.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct ColumnRequest {
    pub name: String,
    pub kind: Kind,
    /// The text that every cell should hold, as with `guid`. Any other cell is odd.
    pub constant: Option<String>,
}

impl ColumnRequest {
    pub fn new(name: &str, kind: Kind) -> Self {
        Self {
            name: name.to_owned(),
            kind,
            constant: None,
        }
    }

    pub fn integers(names: &[&str]) -> Vec<Self> {
        names
            .iter()
            .map(|name| Self::new(name, Kind::Integer))
            .collect()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct OddCell {
    pub row: usize,
    pub column: usize,
    pub value: Value,
}

pub struct Chunk {
    /// Ascending. This is the `id` where that is the table's integer primary key.
    pub rowids: Int64Array,
    pub columns: Vec<ArrayRef>,
    /// Ordered by row.
    pub odd: Vec<OddCell>,
}

impl Chunk {
    /// Columns that come from no table, so that their rows have no rowids to speak of.
    pub fn of_columns(columns: Vec<ArrayRef>, rows: usize) -> Self {
        Self {
            rowids: vec![0; rows].into(),
            columns,
            odd: Vec::new(),
        }
    }

    /// `rows` are as wide as `kinds`.
    pub fn of_rows(kinds: &[Kind], rows: &[Vec<Value>]) -> Self {
        let mut chunk = Self::of_columns(Vec::new(), rows.len());
        for (column, kind) in kinds.iter().enumerate() {
            let mut builder = ColumnBuilder::new(*kind, rows.len());
            for row in rows {
                builder.push(row[column].cell());
            }
            let (array, odd) = builder.finish();
            chunk.push_column(array, odd);
        }
        chunk
    }

    /// `odd` has the column's odd cells, each after its row.
    pub fn push_column(&mut self, array: ArrayRef, odd: Vec<(usize, Value)>) {
        let column = self.columns.len();
        self.columns.push(array);
        if !odd.is_empty() {
            let cell = |(row, value)| OddCell { row, column, value };
            self.odd.extend(odd.into_iter().map(cell));
            self.odd.sort_by_key(|cell| cell.row);
        }
    }

    pub fn rows(&self) -> usize {
        self.rowids.len()
    }

    pub fn integers(&self, column: usize) -> &Int64Array {
        self.columns[column].as_primitive::<Int64Type>()
    }

    /// The first few columns.
    pub fn integer_columns<const N: usize>(&self) -> [Integers; N] {
        std::array::from_fn(|column| Integers(self.exact_integers(column)))
    }

    /// A column as integers, also where a clash of types has widened it.
    pub fn exact_integers(&self, column: usize) -> Int64Array {
        if *self.columns[column].data_type() == DataType::Int64 {
            return self.integers(column).clone();
        }
        let odd = self
            .odd
            .iter()
            .filter(|cell| cell.column == column)
            .map(|cell| OddCell {
                column: 0,
                ..cell.clone()
            });
        let mut alone = Self {
            rowids: self.rowids.clone(),
            columns: vec![self.columns[column].clone()],
            odd: odd.collect(),
        };
        alone.rewrite(0, Kind::Integer, |_, _| None);
        alone.integers(0).clone()
    }

    /// Keeps the first `columns` columns.
    pub fn truncate(&mut self, columns: usize) {
        self.columns.truncate(columns);
        self.odd.retain(|cell| cell.column < columns);
    }

    pub fn filter(self, keep: &BooleanArray) -> Result<Self> {
        if keep.true_count() == self.rows() {
            return Ok(self);
        }
        let filter = FilterBuilder::new(keep).optimize().build();
        let mut odd = self.odd;
        if !odd.is_empty() {
            let kept: Vec<usize> = (0..keep.len())
                .filter(|&row| keep.is_valid(row) && keep.value(row))
                .collect();
            odd.retain_mut(|cell| {
                kept.binary_search(&cell.row)
                    .map(|row| cell.row = row)
                    .is_ok()
            });
        }
        Ok(Self {
            rowids: filter.filter(&self.rowids).or_bug()?.as_primitive().clone(),
            columns: self
                .columns
                .iter()
                .map(|column| filter.filter(column).or_bug())
                .collect::<Result<_>>()?,
            odd,
        })
    }

    /// Visits each row's cells exactly as they are stored.
    pub fn each_row<'a>(
        &'a self,
        mut visit: impl FnMut(i64, &[Cell<'a>]) -> Result<()>,
    ) -> Result<()> {
        let mut cells = vec![Cell::Null; self.columns.len()];
        let mut varying = Vec::new();
        for (position, column) in self.columns.iter().enumerate() {
            if self.odd.is_empty() && is_constant(column) {
                cells[position] = ColumnCells::new(column).get(0);
            } else {
                varying.push((position, ColumnCells::new(column)));
            }
        }
        let mut odd = self.odd.iter().peekable();
        for (row, &rowid) in self.rowids.values().iter().enumerate() {
            for (position, column) in &varying {
                cells[*position] = column.get(row);
            }
            while let Some(exact) = odd.next_if(|cell| cell.row == row) {
                cells[exact.column] = exact.value.cell();
            }
            visit(rowid, &cells)?;
        }
        Ok(())
    }

    /// Rebuilds a column as `kind` from its exact cells; `change` may replace each one.
    pub fn rewrite(
        &mut self,
        column: usize,
        kind: Kind,
        change: impl Fn(usize, Cell<'_>) -> Option<Value>,
    ) {
        let (exact, others): (Vec<_>, _) =
            self.odd.drain(..).partition(|cell| cell.column == column);
        let mut exact = exact.iter().peekable();
        let cells = ColumnCells::new(&self.columns[column]);
        let mut builder = ColumnBuilder::new(kind, self.rows());
        for row in 0..self.rows() {
            let cell = exact
                .next_if(|cell| cell.row == row)
                .map_or_else(|| cells.get(row), |odd| odd.value.cell());
            builder.push(change(row, cell).as_ref().map_or(cell, Value::cell));
        }
        let (array, odd) = builder.finish();
        self.columns[column] = array;
        self.odd = others;
        self.odd.extend(
            odd.into_iter()
                .map(|(row, value)| OddCell { row, column, value }),
        );
        self.odd.sort_by_key(|cell| cell.row);
    }
}

/// A column of integers, for reading cell by cell.
pub struct Integers(pub Int64Array);

impl Integers {
    #[inline]
    pub fn get(&self, row: usize) -> Option<i64> {
        self.0.is_valid(row).then(|| self.0.value(row))
    }

    /// `None` if any is NULL.
    pub fn without_nulls(&self) -> Option<&[i64]> {
        (self.0.null_count() == 0).then(|| &self.0.values()[..])
    }
}

/// An array of one of the four kinds, downcast once for reading cell by cell.
#[derive(Clone, Copy)]
pub enum ColumnCells<'a> {
    Null,
    Integer(&'a Int64Array),
    Real(&'a Float64Array),
    Text(&'a StringViewArray),
    Blob(&'a BinaryViewArray),
}

impl<'a> ColumnCells<'a> {
    pub fn new(array: &'a ArrayRef) -> Self {
        match array.data_type() {
            DataType::Int64 => Self::Integer(array.as_primitive()),
            DataType::Float64 => Self::Real(array.as_primitive()),
            DataType::Utf8View => Self::Text(array.as_string_view()),
            DataType::BinaryView => Self::Blob(array.as_binary_view()),
            other => {
                assert_eq!(*other, DataType::Null, "columns hold one of the four kinds");
                Self::Null
            }
        }
    }

    #[inline(always)]
    pub fn get(self, row: usize) -> Cell<'a> {
        match self {
            Self::Integer(array) if array.is_valid(row) => Cell::Integer(array.value(row)),
            Self::Real(array) if array.is_valid(row) => Cell::Real(array.value(row)),
            Self::Text(array) if array.is_valid(row) => Cell::text(array.value(row)),
            Self::Blob(array) if array.is_valid(row) => Cell::Blob(array.value(row)),
            _ => Cell::Null,
        }
    }
}
