//! Hands SQLite's rows to a sink, in chunks.
//!
//! SQLite types each value, so a column's kind is known only after its last row. Kinds widen as
//! rows come. For a sink that needs them first the rows are held, or if they are many and the
//! statement only reads, it runs twice.

use rusqlite::Statement;

use super::connection::{Embedded, names_of};
use super::failure::query_error;
use crate::cells::{Cell, Chunk, Kind, Sink, Value};
use crate::error::Result;

const CHUNK_ROWS: usize = 4096;
const MAX_HELD_BYTES: usize = 16 << 20;

/// For each column, the kind that fits its cells so far. `None` while all are null.
struct Kinds(Vec<Option<Kind>>);

impl Kinds {
    fn widen(&mut self, column: usize, cell: Cell<'_>) {
        let kinds = self.0[column].into_iter().chain(cell.kind());
        self.0[column] = kinds.reduce(Kind::widen);
    }

    fn settled(&self) -> Vec<Kind> {
        self.0
            .iter()
            .map(|kind| kind.unwrap_or(Kind::Text))
            .collect()
    }
}

impl Embedded {
    pub fn deliver(&self, sql: &str, sink: &mut dyn Sink) -> Result<()> {
        let mut statement = self.prepare(sql)?;
        let names = names_of(&statement);
        if names.is_empty() {
            let executed = self.guard.watching(|| statement.raw_execute());
            return executed.map(drop).map_err(query_error);
        }
        let mut kinds = Kinds(vec![None; names.len()]);
        if !sink.needs_settled_kinds() {
            sink.begin(&names, &kinds.settled())?;
            return each_chunk(&mut statement, &mut kinds, |kinds, rows| {
                sink.chunk(Chunk::of_rows(&kinds.settled(), rows))
            });
        }
        let held = hold(&mut statement, &mut kinds)?;
        let settled = kinds.settled();
        sink.begin(&names, &settled)?;
        let mut give = |rows: &[Vec<Value>]| sink.chunk(Chunk::of_rows(&settled, rows));
        match held {
            Some(rows) => rows.chunks(CHUNK_ROWS).try_for_each(give),
            None => each_chunk(&mut statement, &mut kinds, |_, rows| give(rows)),
        }
    }
}

/// Runs the statement to its end. `None` if it is better run again than held.
fn hold(statement: &mut Statement<'_>, kinds: &mut Kinds) -> Result<Option<Vec<Vec<Value>>>> {
    let may_run_again = statement.readonly();
    let mut held = Some(Vec::new());
    let mut bytes = 0;
    each_chunk(statement, kinds, |_, rows| {
        bytes += rows.iter().flatten().map(bytes_of).sum::<usize>();
        match &mut held {
            Some(held) if bytes <= MAX_HELD_BYTES || !may_run_again => held.extend_from_slice(rows),
            _ => held = None,
        }
        Ok(())
    })?;
    Ok(held)
}

fn bytes_of(value: &Value) -> usize {
    match value.cell() {
        Cell::Text(bytes) | Cell::Blob(bytes) => size_of::<Value>() + bytes.len(),
        _ => size_of::<Value>(),
    }
}

fn each_chunk(
    statement: &mut Statement<'_>,
    kinds: &mut Kinds,
    mut visit: impl FnMut(&Kinds, &[Vec<Value>]) -> Result<()>,
) -> Result<()> {
    let width = statement.column_count();
    let mut answer = statement.raw_query();
    let mut rows = Vec::new();
    while let Some(row) = answer.next().map_err(query_error)? {
        let mut values = Vec::with_capacity(width);
        for column in 0..width {
            let cell = row.get_ref(column).map_or(Cell::Null, Cell::from);
            kinds.widen(column, cell);
            values.push(cell.to_value());
        }
        rows.push(values);
        if rows.len() == CHUNK_ROWS {
            visit(kinds, &rows)?;
            rows.clear();
        }
    }
    if !rows.is_empty() {
        visit(kinds, &rows)?;
    }
    Ok(())
}
