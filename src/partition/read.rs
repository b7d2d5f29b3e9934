//! Reads a partition's rows as the run sees them: rewritten, and then filtered by the window.

use super::process::{Partition, STRING};
use super::time_columns::TimeColumns;
use crate::cells::{Cell, Chunk, Chunks, ColumnRequest, FastMap, Kind, RangeFilter};
use crate::error::Result;
use crate::source::{Piece, Table, WHOLE};

impl Partition {
    /// `columns` names each column once. Rows outside `filters` may be left out.
    pub fn read(
        &self,
        table: &Table,
        piece: &Piece,
        columns: &[ColumnRequest],
        filters: &[RangeFilter],
    ) -> Result<Chunks> {
        let chunks = self.read_windowed(table, piece, columns, filters)?;
        if filters.is_empty() {
            return Ok(self.watches.attach(table, piece, columns, chunks));
        }
        Ok(chunks)
    }

    /// As [`Self::read`], for a caller that needs rowids only where a chunk has odd cells.
    pub fn read_cells(
        &self,
        table: &Table,
        piece: &Piece,
        columns: &[ColumnRequest],
        filters: &[RangeFilter],
    ) -> Result<Chunks> {
        let piece = Piece {
            may_skip_rowids: self.window.is_none() && self.rewrites(table).is_empty(),
            ..piece.clone()
        };
        self.read(table, &piece, columns, filters)
    }

    fn read_windowed(
        &self,
        table: &Table,
        piece: &Piece,
        columns: &[ColumnRequest],
        filters: &[RangeFilter],
    ) -> Result<Chunks> {
        let requested = columns.len();
        let mut columns = columns.to_vec();
        let Some(window) = self.row_filter(table, &mut columns)? else {
            return self.read_rewritten(table, piece, columns, filters);
        };
        let filters = [filters, &self.window_ranges(table)?].concat();
        let chunks = self.read_rewritten(table, piece, columns, &filters)?;
        let kept = chunks.map(move |chunk| {
            let mut chunk = chunk?;
            let keep = window.keeps(&chunk)?;
            chunk.truncate(requested);
            chunk.filter(&keep)
        });
        let is_empty = |chunk: &Result<Chunk>| chunk.as_ref().is_ok_and(|chunk| chunk.rows() == 0);
        Ok(Box::new(kept.filter(move |chunk| !is_empty(chunk))))
    }

    /// Visits every row of a table, if the partition has it, with cells of the columns' kinds.
    pub fn each_row(
        &self,
        base: &str,
        columns: &[ColumnRequest],
        mut visit: impl FnMut(&[Cell<'_>]) -> Result<()>,
    ) -> Result<()> {
        let Some(table) = self.table(base) else {
            return Ok(());
        };
        for chunk in self.read(table, &WHOLE, columns, &[])? {
            let mut chunk = chunk?;
            chunk.odd.clear();
            chunk.each_row(|_, cells| visit(cells))?;
        }
        Ok(())
    }

    /// All of `rocpd_string`, by id.
    pub fn strings(&self) -> Result<FastMap<i64, String>> {
        let columns = [
            ColumnRequest::new("id", Kind::Integer),
            ColumnRequest::new("string", Kind::Text),
        ];
        let mut strings = FastMap::default();
        self.each_row(STRING, &columns, |row| {
            strings.extend(row[0].integer().map(|id| (id, row[1].to_string())));
            Ok(())
        })?;
        Ok(strings)
    }

    /// Fails if any cell is unreadable.
    pub fn read_everything(&self) -> Result<()> {
        for table in self.tables() {
            table.verify()?;
            for chunk in self.read(table, &WHOLE, &table.own_columns(), &[])? {
                chunk?;
            }
        }
        Ok(())
    }
}

pub fn has_events(partition: &Partition) -> Result<bool> {
    for table in partition.tables() {
        if TimeColumns::of(&table.definition).is_none() {
            continue;
        }
        let first = partition.read(table, &WHOLE, &[], &[])?.next();
        if first.transpose()?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}
