//! Turns a statement's rows into Parquet files, under names that no other writer has.
//!
//! Other engines read a lake, so it has no side files for odd cells as a package does. A TEXT
//! column takes any cell as text, with a warning. A cell that would become another number is
//! refused.
//!
//! No rows are held back from it. A statement that starts over takes the files of its attempt with
//! it, which stay in the workspace and are never listed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::new_null_array;
use serde::{Deserialize, Serialize};

use crate::cells::{Chunk, ColumnCells, ColumnRequest, Kind, OddCell, Sink, Value};
use crate::error::{Error, Result};
use crate::parquet::{Encoding, FileWriter, GROUP_ROWS, Listing, RowGroup};
use crate::partition::Partition;
use crate::store::disk;
use crate::text::count;

/// Where a new file begins.
const FILE_BYTES: u64 = 256 << 20;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct TableFiles {
    pub columns: Vec<ColumnRequest>,
    pub files: Vec<Listing>,
    pub warnings: Vec<String>,
}

pub struct FileSink<'s> {
    folder: &'s Path,
    /// What messages call the table.
    name: &'s Path,
    /// Whose rows these are.
    partitions: &'s [Arc<Partition>],
    /// For each column of the files, its position in the statement.
    sources: Vec<Option<usize>>,
    encoding: Option<Encoding>,
    open: Option<FileWriter>,
    group: Option<RowGroup>,
    cast_cells: CastCells<'s>,
    written: TableFiles,
    /// What a restart goes back to.
    settled: Settled<'s>,
    /// Whether the rows since then include some of an earlier statement.
    has_unsettled_statement: bool,
    has_lost_rows: bool,
}

/// How many cells became text, for each input file and column.
type CastCells<'s> = BTreeMap<(&'s Path, usize), u64>;

#[derive(Default)]
struct Settled<'s> {
    files: usize,
    cast_cells: CastCells<'s>,
    /// The leading columns, until a statement has ended and so fixed all.
    leading: Option<Vec<ColumnRequest>>,
}

impl<'s> FileSink<'s> {
    pub fn new(folder: &'s Path, name: &'s Path, partitions: &'s [Arc<Partition>]) -> Self {
        Self {
            folder,
            name,
            partitions,
            sources: Vec::new(),
            encoding: None,
            open: None,
            group: None,
            cast_cells: BTreeMap::new(),
            written: TableFiles::default(),
            settled: Settled {
                leading: Some(Vec::new()),
                ..Settled::default()
            },
            has_unsettled_statement: false,
            has_lost_rows: false,
        }
    }

    /// The files begin with these columns, which are NULL where the statement lacks them.
    pub fn leading_with(mut self, columns: &[ColumnRequest]) -> Self {
        self.written.columns = columns.to_vec();
        self.settled.leading = Some(columns.to_vec());
        self
    }

    /// Later statements have this one's columns, and may share its last file.
    pub fn end_statement(&mut self) {
        self.settled.leading = None;
        let has_closed_files = self.written.files.len() > self.settled.files;
        self.has_unsettled_statement =
            self.group.is_some() || self.open.is_some() || has_closed_files;
    }

    /// As [`Self::end_statement`], and ends the open file, so that no restart can take its rows.
    pub fn settle(&mut self) -> Result<()> {
        if self.group.is_some() {
            self.write_row_group()?;
        }
        self.close_file()?;
        self.settled.files = self.written.files.len();
        self.settled.cast_cells.clone_from(&self.cast_cells);
        self.end_statement();
        Ok(())
    }

    /// Whether a restart took rows of an earlier statement. The sink is then of no more use.
    pub fn has_lost_rows(&self) -> bool {
        self.has_lost_rows
    }

    /// For rows that Rust has worked out.
    pub fn write_rows(
        mut self,
        columns: &[(&str, Kind)],
        rows: &[Vec<Value>],
    ) -> Result<TableFiles> {
        let named = columns.iter().map(|(name, kind)| (name.to_string(), *kind));
        let (names, kinds): (Vec<_>, Vec<_>) = named.unzip();
        self.begin(&names, &kinds)?;
        if !rows.is_empty() {
            self.chunk(Chunk::of_rows(&kinds, rows))?;
        }
        self.finish()
    }

    /// There is a file even without rows.
    pub fn finish(mut self) -> Result<TableFiles> {
        if self.written.files.is_empty() {
            self.write_row_group()?;
        }
        self.settle()?;
        for ((input, column), cells) in &self.cast_cells {
            self.written.warnings.push(format!(
                "{}: in {}, {} of the column {} held no UTF-8 text and became text, with U+FFFD \
                 for bytes that are not UTF-8; a merge keeps them exactly",
                input.display(),
                self.name.display(),
                count(cells, "cell"),
                self.written.columns[*column].name,
            ));
        }
        Ok(self.written)
    }

    fn write_row_group(&mut self) -> Result<()> {
        let Some(encoding) = &self.encoding else {
            return Ok(());
        };
        // A cancelled export removes its folder, which is how a cluster's task learns of that.
        disk::require_folder(self.folder)?;
        let file = match &mut self.open {
            Some(file) => file,
            none => {
                let path = PathBuf::from(format!("{}.parquet", uuid::Uuid::new_v4()));
                none.insert(FileWriter::create(self.folder, &path, self.name, encoding)?)
            }
        };
        if let Some(group) = self.group.take() {
            file.append(group.finish()?)?;
        }
        if file.bytes() >= FILE_BYTES {
            self.close_file()?;
        }
        Ok(())
    }

    fn close_file(&mut self) -> Result<()> {
        if let Some(file) = self.open.take() {
            self.written.files.push(file.finish()?);
        }
        Ok(())
    }

    /// Gives a chunk the columns of the files.
    fn arrange(&self, chunk: &mut Chunk) {
        let columns = self.sources.iter().zip(&self.written.columns);
        let arrays = columns.map(|(source, column)| match source {
            Some(source) => Arc::clone(&chunk.columns[*source]),
            None => new_null_array(&column.kind.arrow(), chunk.rows()),
        });
        chunk.columns = arrays.collect();
        for odd in &mut chunk.odd {
            let source = Some(odd.column);
            let position = self.sources.iter().position(|each| *each == source);
            odd.column = position.unwrap_or(odd.column);
        }
    }

    fn admit(&mut self, chunk: &Chunk, odd: &OddCell) -> Result<()> {
        let input = self.input_of(chunk, odd.row).unwrap_or(self.name);
        let column = &self.written.columns[odd.column];
        if column.kind == Kind::Text {
            *self.cast_cells.entry((input, odd.column)).or_default() += 1;
            return Ok(());
        }
        Err(Error::refused(format!(
            "{}: the {} column {} of {} cannot hold the value {}; a merge keeps it",
            input.display(),
            column.kind.sql(),
            column.name,
            self.name.display(),
            odd.value
        )))
    }

    /// The file that a row came from.
    fn input_of(&self, chunk: &Chunk, row: usize) -> Option<&'s Path> {
        let column = self
            .written
            .columns
            .iter()
            .position(|column| column.name == "guid")?;
        let guid = ColumnCells::new(&chunk.columns[column]).get(row).as_str()?;
        let partition = self
            .partitions
            .iter()
            .find(|partition| partition.guid() == guid)?;
        Some(&partition.stored.file)
    }
}

impl Sink for FileSink<'_> {
    fn begin(&mut self, names: &[String], kinds: &[Kind]) -> Result<()> {
        if self.encoding.is_some() {
            return Ok(());
        }
        let columns = &mut self.written.columns;
        self.sources = vec![None; columns.len()];
        for (source, (name, kind)) in names.iter().zip(kinds).enumerate() {
            let is_same = |column: &ColumnRequest| column.name.eq_ignore_ascii_case(name);
            let leading = columns.iter().position(is_same);
            match leading.filter(|position| self.sources[*position].is_none()) {
                // The run's own kind, so that the ledger sees a clash.
                Some(position) => {
                    columns[position].kind = *kind;
                    self.sources[position] = Some(source);
                }
                None => {
                    columns.push(ColumnRequest::new(name, *kind));
                    self.sources.push(Some(source));
                }
            }
        }
        self.encoding = Some(Encoding::new(columns)?);
        Ok(())
    }

    fn chunk(&mut self, mut chunk: Chunk) -> Result<()> {
        self.arrange(&mut chunk);
        for (position, column) in self.written.columns.iter().enumerate() {
            if Kind::of_arrow(chunk.columns[position].data_type()) != Some(column.kind) {
                chunk.rewrite(position, column.kind, |_, _| None);
            }
        }
        for odd in &chunk.odd {
            self.admit(&chunk, odd)?;
        }
        let Some(encoding) = &self.encoding else {
            return Err(Error::internal("rows came before their columns"));
        };
        let group = self.group.get_or_insert_with(|| encoding.row_group());
        group.push(&chunk.columns)?;
        if group.rows >= GROUP_ROWS as u64 {
            self.write_row_group()?;
        }
        Ok(())
    }

    fn needs_settled_kinds(&self) -> bool {
        true
    }

    fn can_always_restart(&self) -> bool {
        true
    }

    fn restart(&mut self) -> Result<bool> {
        self.has_lost_rows |= self.has_unsettled_statement;
        self.group = None;
        self.open = None;
        self.written.files.truncate(self.settled.files);
        self.cast_cells.clone_from(&self.settled.cast_cells);
        if let Some(leading) = &self.settled.leading {
            self.written.columns.clone_from(leading);
            self.encoding = None;
        }
        Ok(true)
    }
}
