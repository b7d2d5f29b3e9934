//! Has SQLite evaluate an expression for each row of a batch, on a connection of this thread.
//!
//! Names and ids repeat, so with one argument each distinct value is evaluated once, and the
//! results are then spread over the rows.

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::compute::take;
use rusqlite::Statement;

use crate::cells::{Cell, ColumnBuilder, ColumnCells, FastMap, Kind};
use crate::exec::{PlanResult, Stop, decline};
use crate::query::embedded::extras;

struct Evaluation {
    kind: Kind,
    results: ColumnBuilder,
    /// For each row so far, where its result is.
    positions: Vec<u32>,
}

pub fn evaluate(sql: &str, kind: Kind, arguments: &[ArrayRef]) -> PlanResult<ArrayRef> {
    let rows = arguments[0].len();
    let columns: Vec<ColumnCells<'_>> = arguments.iter().map(ColumnCells::new).collect();
    let mut evaluation = Evaluation {
        kind,
        results: ColumnBuilder::new(kind, 0),
        positions: Vec::with_capacity(rows),
    };
    let other_kind = extras::with_connection(|sqlite| {
        let mut statement = sqlite.prepare_cached(&format!("SELECT {sql}"))?;
        evaluation.run(&mut statement, &columns, rows)
    });
    if let Some(found) = other_kind.or_else(decline)? {
        return Err(Stop::Misguessed(sql.to_owned(), found));
    }
    let (results, odd_cells) = evaluation.results.finish();
    if !odd_cells.is_empty() {
        return decline("text that is not UTF-8");
    }
    take(&results, &UInt32Array::from(evaluation.positions), None).or_else(decline)
}

impl Evaluation {
    /// Stops at the first result of another kind, and returns that kind.
    fn run(
        &mut self,
        statement: &mut Statement<'_>,
        columns: &[ColumnCells<'_>],
        rows: usize,
    ) -> rusqlite::Result<Option<Kind>> {
        let parameters = statement.parameter_count();
        let mut known = FastMap::<u128, u32>::default();
        let mut evaluated = 0;
        for row in 0..rows {
            let key = cache_key(columns, row);
            if let Some(position) = key.and_then(|key| known.get(&key)) {
                self.positions.push(*position);
                continue;
            }
            for (column, parameter) in columns.iter().zip(1..=parameters) {
                statement.raw_bind_parameter(parameter, column.get(row))?;
            }
            let mut answer = statement.raw_query();
            let cell = match answer.next()? {
                Some(answer) => Cell::from(answer.get_ref(0)?),
                None => Cell::Null,
            };
            match cell {
                _ if cell.kind().is_some_and(|kind| kind != self.kind) => return Ok(cell.kind()),
                // Adding zero makes a negative zero positive.
                Cell::Real(real) => self.results.push(Cell::Real(real + 0.0)),
                _ => self.results.push(cell),
            }
            if let Some(key) = key {
                known.insert(key, evaluated);
            }
            self.positions.push(evaluated);
            evaluated += 1;
        }
        Ok(None)
    }
}

/// Equal keys mean equal arguments. A text's view is the text itself if short, or else its address.
fn cache_key(columns: &[ColumnCells<'_>], row: usize) -> Option<u128> {
    match columns {
        [only] if only.get(row) == Cell::Null => Some(u128::MAX),
        [ColumnCells::Text(texts)] => Some(texts.views()[row]),
        [ColumnCells::Integer(integers)] => Some(u128::from(integers.value(row) as u64)),
        _ => None,
    }
}
