//! Decodes the records of a table b-tree straight into Arrow columns.
//!
//! A page is first surveyed (`shapes`). If all its rows are plain, each column is then taken in one
//! tight loop. Any other page goes row by row. Only the columns that are asked for are decoded, and
//! overflow pages are read only as far as the last of them.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, new_null_array};

use super::definition::Definition;
use super::record::Fields;
use super::shapes::Shapes;
use super::tree::{Leaf, Leaves, Row};
use crate::cells::{
    Cell, Chunk, ColumnBuilder, ColumnRequest, Kind, Value, repeat_text, same_bytes,
};
use crate::error::Result;

/// With twice as many, a column of texts would take a block that the allocator seldom reuses.
const CHUNK_ROWS: usize = 4096;
/// Rows that overflow their page can be huge, so they end a chunk early.
const CHUNK_OVERFLOW_BYTES: usize = 8 << 20;

pub struct Decoder {
    leaves: Leaves,
    definition: Arc<Definition>,
    requests: Vec<ColumnRequest>,
    expected_rows: usize,
    /// Made with the first chunk.
    shapes: Option<Shapes>,
    finished: bool,
}

/// What to do with one stored column.
enum Action {
    Skip,
    Build(ColumnBuilder),
    /// SQLite stores whole numbers in a REAL column as integers, to save space.
    BuildFromReal(ColumnBuilder),
    Expect {
        text: Vec<u8>,
        others: Vec<(usize, Value)>,
    },
}

/// One chunk in the making.
struct ChunkBuilder<'d> {
    definition: &'d Definition,
    /// Ends at the last stored column that is wanted.
    actions: Vec<Action>,
    rowids: Vec<i64>,
    overflow: Vec<u8>,
    overflow_bytes: usize,
}

impl Decoder {
    /// `requests` names each column once.
    pub fn new(leaves: Leaves, definition: Arc<Definition>, requests: Vec<ColumnRequest>) -> Self {
        // Most tables are tiny, so the first chunk starts small.
        Self {
            leaves,
            definition,
            requests,
            expected_rows: 16,
            shapes: None,
            finished: false,
        }
    }

    fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        let mut rows = ChunkBuilder::new(&self.definition, &self.requests, self.expected_rows);
        let read = rows
            .actions
            .iter()
            .enumerate()
            .filter(|(_, action)| !matches!(action, Action::Skip));
        let shapes = self
            .shapes
            .get_or_insert_with(|| Shapes::new(read.map(|(stored, _)| stored)));
        while rows.rowids.len() < CHUNK_ROWS - 256 && rows.overflow_bytes < CHUNK_OVERFLOW_BYTES {
            let Some(leaf) = self.leaves.next_leaf()? else {
                self.finished = true;
                break;
            };
            let first = rows.rowids.len();
            if !rows.actions.is_empty() && shapes.survey(&leaf, &mut rows.rowids) {
                rows.push_page(&leaf, shapes, first)?;
            } else {
                leaf.each_row(|row| rows.push(&leaf, &row))?;
            }
        }
        self.expected_rows = CHUNK_ROWS;
        Ok((!rows.rowids.is_empty()).then(|| rows.finish(&self.requests)))
    }
}

impl Iterator for Decoder {
    type Item = Result<Chunk>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.finished {
            return None;
        }
        let chunk = self.next_chunk();
        self.finished |= chunk.is_err();
        chunk
            .map_err(|error| error.within(format!("table {}", self.definition.base)))
            .transpose()
    }
}

impl<'d> ChunkBuilder<'d> {
    fn new(definition: &'d Definition, requests: &[ColumnRequest], capacity: usize) -> Self {
        let mut actions = Vec::new();
        for column in requests {
            let Some(stored) = definition.position(&column.name) else {
                continue;
            };
            if definition.rowid_column == Some(stored) {
                continue;
            }
            actions.resize_with(actions.len().max(stored + 1), || Action::Skip);
            let builder = || ColumnBuilder::new(column.kind, capacity);
            actions[stored] = match &column.constant {
                Some(text) => Action::Expect {
                    text: text.clone().into(),
                    others: Vec::new(),
                },
                None if definition.columns[stored].has_real_affinity => {
                    Action::BuildFromReal(builder())
                }
                None => Action::Build(builder()),
            };
        }
        Self {
            definition,
            actions,
            rowids: Vec::with_capacity(capacity),
            overflow: Vec::new(),
            overflow_bytes: 0,
        }
    }

    /// Takes a surveyed page column by column.
    #[inline(never)]
    fn push_page(&mut self, leaf: &Leaf<'_>, shapes: &Shapes, first_row: usize) -> Result<()> {
        let read = self
            .actions
            .iter_mut()
            .filter(|action| !matches!(action, Action::Skip));
        for (column, action) in read.enumerate() {
            if let (Action::Build(builder), Some(integers)) =
                (&mut *action, shapes.integers(column, leaf.padded))
            {
                builder.push_integers(integers);
                continue;
            }
            if let (Action::Build(builder), Some(count)) = (&mut *action, shapes.nulls(column)) {
                builder.push_nulls(count);
                continue;
            }
            if let Action::Expect { text, .. } = action
                && shapes.all_have(column, leaf.bytes, text)
            {
                continue;
            }
            for (field, row) in shapes.fields(column).zip(first_row..) {
                let malformed = || leaf.damaged("a malformed record");
                action.take(row, field.cell(leaf.bytes).ok_or_else(malformed)?);
            }
        }
        Ok(())
    }

    /// The general path, for rows that overflow their page, have long headers or lack columns.
    #[inline(always)]
    fn push(&mut self, leaf: &Leaf<'_>, row: &Row<'_>) -> Result<()> {
        let at = self.rowids.len();
        self.rowids.push(row.rowid);
        if self.actions.is_empty() {
            return Ok(());
        }
        let mut record = row.local;
        if row.overflows() {
            let needed = prefix_bytes(row.local, self.actions.len()).unwrap_or(row.length);
            self.overflow_bytes += needed;
            record = leaf.record(row, needed, &mut self.overflow)?;
        }
        let malformed = || leaf.damaged("a malformed record");
        let mut fields = Fields::new(record).ok_or_else(malformed)?;
        for (stored, action) in self.actions.iter_mut().enumerate() {
            match (fields.next_field(), action) {
                (_, Action::Skip) => {}
                (Some(field), action) => action.take(at, fields.cell(field).ok_or_else(malformed)?),
                (None, action) => action.take_default(at, &self.definition.columns[stored].default),
            }
        }
        if fields.total_bytes() == row.length {
            Ok(())
        } else {
            Err(malformed())
        }
    }

    fn finish(mut self, requests: &[ColumnRequest]) -> Chunk {
        let rows = self.rowids.len();
        let mut chunk = Chunk {
            rowids: Int64Array::from(self.rowids),
            columns: Vec::new(),
            odd: Vec::new(),
        };
        for (column, request) in requests.iter().enumerate() {
            let stored = self.definition.position(&request.name);
            if stored.is_some() && stored == self.definition.rowid_column {
                chunk.columns.push(Arc::new(chunk.rowids.clone()));
                if request.kind != Kind::Integer {
                    chunk.rewrite(column, request.kind, |_, _| None);
                }
                continue;
            }
            let action =
                stored.map(|stored| std::mem::replace(&mut self.actions[stored], Action::Skip));
            let (array, odd): (ArrayRef, _) = match action {
                Some(Action::Build(builder) | Action::BuildFromReal(builder)) => builder.finish(),
                Some(Action::Expect { text, others }) => {
                    (repeat_text(&String::from_utf8_lossy(&text), rows), others)
                }
                Some(Action::Skip) | None => {
                    (new_null_array(&request.kind.arrow(), rows), Vec::new())
                }
            };
            chunk.push_column(array, odd);
        }
        chunk
    }
}

impl Action {
    #[inline(always)]
    fn take(&mut self, row: usize, cell: Cell<'_>) {
        match self {
            Self::Build(builder) => builder.push(cell),
            Self::BuildFromReal(builder) => builder.push(cell.number().map_or(cell, Cell::Real)),
            Self::Expect { text, others } => {
                let is_expected = matches!(cell, Cell::Text(found) if same_bytes(found, text));
                if !is_expected {
                    others.push((row, cell.to_value()));
                }
            }
            Self::Skip => {}
        }
    }

    /// A row that is older than a column ends before it.
    #[cold]
    #[inline(never)]
    fn take_default(&mut self, row: usize, default: &Value) {
        if !matches!(self, Self::Expect { .. }) {
            self.take(row, default.cell());
        }
    }
}

/// How much of a record holds its first `columns` fields, if the header is within `local`.
fn prefix_bytes(local: &[u8], columns: usize) -> Option<usize> {
    let mut fields = Fields::new(local)?;
    std::iter::from_fn(|| fields.next_field())
        .take(columns)
        .last()
        .map(|field| field.end)
}
