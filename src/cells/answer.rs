//! Where a statement's rows go: to a `Sink`, chunk by chunk, so that no result must fit in memory.

use super::{Cell, Chunk, Kind, Value};
use crate::error::Result;

pub trait Sink {
    /// Not called for a statement that has no columns.
    fn begin(&mut self, names: &[String], kinds: &[Kind]) -> Result<()>;

    /// Never empty.
    fn chunk(&mut self, chunk: Chunk) -> Result<()>;

    /// True if every chunk must have the kinds that `begin` gave. SQLite then runs a statement
    /// twice.
    fn needs_settled_kinds(&self) -> bool {
        false
    }

    /// True if [`Self::restart`] never fails, so that no rows need be held back from it.
    fn can_always_restart(&self) -> bool {
        false
    }

    /// Forgets everything since before `begin`. False if that is impossible.
    fn restart(&mut self) -> Result<bool>;
}

/// A result that is small enough to hold as rows.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    pub names: Vec<String>,
    pub rows: Vec<Vec<Value>>,
}

impl Answer {
    pub fn new(names: &[&str], rows: Vec<Vec<Value>>) -> Self {
        Self {
            names: names.iter().map(|name| name.to_string()).collect(),
            rows,
        }
    }

    /// A row's cell by its column's name; null if there is no such column.
    pub fn get<'a>(&self, row: &'a [Value], name: &str) -> Cell<'a> {
        self.names
            .iter()
            .position(|known| known == name)
            .map_or(Cell::Null, |column| row[column].cell())
    }

    /// The widest among each column's values.
    pub fn kinds(&self) -> Vec<Kind> {
        let kind = |column: usize| {
            self.rows
                .iter()
                .filter_map(|row| row[column].cell().kind())
                .reduce(Kind::widen)
                .unwrap_or(Kind::Text)
        };
        (0..self.names.len()).map(kind).collect()
    }

    pub fn pour(&self, sink: &mut dyn Sink) -> Result<()> {
        let kinds = self.kinds();
        sink.begin(&self.names, &kinds)?;
        self.rows
            .chunks(8192)
            .try_for_each(|rows| sink.chunk(Chunk::of_rows(&kinds, rows)))
    }
}

impl Sink for Answer {
    fn begin(&mut self, names: &[String], _: &[Kind]) -> Result<()> {
        self.names = names.to_vec();
        Ok(())
    }

    fn chunk(&mut self, chunk: Chunk) -> Result<()> {
        chunk.each_row(|_, cells| {
            self.rows
                .push(cells.iter().map(|cell| cell.to_value()).collect());
            Ok(())
        })
    }

    fn restart(&mut self) -> Result<bool> {
        self.rows.clear();
        Ok(true)
    }
}

/// Hands each chunk to a function, and `None` for a restart.
pub struct Forward<'f>(pub &'f mut dyn FnMut(Option<Chunk>) -> Result<()>);

impl Sink for Forward<'_> {
    fn begin(&mut self, _: &[String], _: &[Kind]) -> Result<()> {
        Ok(())
    }

    fn chunk(&mut self, chunk: Chunk) -> Result<()> {
        self.0(Some(chunk))
    }

    fn restart(&mut self) -> Result<bool> {
        self.0(None).map(|()| true)
    }
}
