//! The rows of a table that exists only in this session: in memory while they fit their room, and
//! otherwise in temporary Parquet files.
//!
//! Rows come in numbered parts, so that no thread of a plan need wait for the one before it. The
//! files name their columns by position, since a user's names could be any text.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::Path;
use std::sync::Arc;

use tempfile::TempDir;

use crate::cells::{Chunk, ColumnRequest, Kind};
use crate::error::Result;
use crate::exec::scan::{DataFile, OddCells, Rows, Scan};
use crate::parquet::{self, Encoding, FileWriter, GROUP_ROWS, RowGroup};
use crate::run::schema::TableSchema;
use crate::runtime::leftovers::temporary_folder;
use crate::store::Location;

#[derive(Clone)]
pub enum KeptRows {
    Memory(Arc<[Arc<Chunk>]>),
    Spilled(Arc<Spilled>),
}

pub struct Spilled {
    files: Arc<Vec<DataFile>>,
    columns: Vec<ColumnRequest>,
    _folder: TempDir,
}

impl KeptRows {
    pub fn of(chunk: Chunk) -> Self {
        Self::Memory([Arc::new(chunk)].into())
    }

    pub fn bytes_in_memory(&self) -> usize {
        match self {
            Self::Memory(chunks) => chunks.iter().map(|chunk| bytes_of(chunk)).sum(),
            Self::Spilled(_) => 0,
        }
    }

    pub fn each_chunk(&self, visit: &mut dyn FnMut(&Chunk) -> Result<()>) -> Result<()> {
        let spilled = match self {
            Self::Memory(chunks) => return chunks.iter().try_for_each(|chunk| visit(chunk)),
            Self::Spilled(spilled) => spilled,
        };
        for file in spilled.files.iter() {
            for chunk in file.read(&(0..file.table.rows()), &spilled.columns, &[])? {
                visit(&chunk?)?;
            }
        }
        Ok(())
    }

    /// `names` are what the plan calls the table's columns.
    pub fn scan(&self, schema: &TableSchema, names: impl Iterator<Item = String>) -> Scan {
        let none = OddCells::default();
        match self {
            Self::Memory(chunks) => {
                Scan::new(schema, names, Rows::Memory(Arc::clone(chunks)), none)
            }
            Self::Spilled(spilled) => {
                let columns = spilled.columns.iter();
                let columns = columns.map(|column| (column.name.as_str(), column.kind));
                let stored = TableSchema::plain(&schema.base, columns);
                Scan::new(
                    &stored,
                    names,
                    Rows::Files(Arc::clone(&spilled.files)),
                    none,
                )
            }
        }
    }
}

fn bytes_of(chunk: &Chunk) -> usize {
    let columns = chunk.columns.iter();
    let bytes: usize = columns.map(|column| column.get_array_memory_size()).sum();
    bytes + chunk.rows() * size_of::<i64>()
}

/// Takes chunks without odd cells.
pub struct Keeper {
    pub kinds: Vec<Kind>,
    room: usize,
    bytes: usize,
    parts: BTreeMap<usize, Vec<Chunk>>,
    spill: Option<Spill>,
}

impl Keeper {
    /// `room` is in bytes.
    pub fn new(kinds: Vec<Kind>, room: usize) -> Self {
        Self {
            kinds,
            room,
            bytes: 0,
            parts: BTreeMap::new(),
            spill: None,
        }
    }

    pub fn push(&mut self, part: usize, chunk: Chunk) -> Result<()> {
        if let Some(spill) = &mut self.spill {
            return spill.push(part, &chunk);
        }
        self.bytes += bytes_of(&chunk);
        self.parts.entry(part).or_default().push(chunk);
        if self.bytes > self.room {
            let spill = self.spill.insert(Spill::new(&self.kinds)?);
            for (part, chunks) in std::mem::take(&mut self.parts) {
                chunks
                    .into_iter()
                    .try_for_each(|chunk| spill.push(part, &chunk))?;
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<KeptRows> {
        if let Some(spill) = self.spill {
            return Ok(KeptRows::Spilled(Arc::new(spill.finish()?)));
        }
        let chunks = self.parts.into_values().flatten();
        Ok(KeptRows::Memory(chunks.map(Arc::new).collect()))
    }
}

struct Spill {
    columns: Vec<ColumnRequest>,
    encoding: Encoding,
    /// Each part's file, and the row group that it gets next.
    parts: BTreeMap<usize, (FileWriter, RowGroup)>,
    folder: TempDir,
}

impl Spill {
    fn new(kinds: &[Kind]) -> Result<Self> {
        let column =
            |(position, kind): (usize, &Kind)| ColumnRequest::new(&position.to_string(), *kind);
        let columns: Vec<ColumnRequest> = kinds.iter().enumerate().map(column).collect();
        Ok(Self {
            encoding: Encoding::new(&columns)?.with_deltas_for_all_integers(),
            columns,
            parts: BTreeMap::new(),
            folder: temporary_folder()?,
        })
    }

    fn push(&mut self, part: usize, chunk: &Chunk) -> Result<()> {
        let (file, group) = match self.parts.entry(part) {
            Entry::Occupied(begun) => begun.into_mut(),
            Entry::Vacant(new) => {
                let name = format!("{part}.parquet");
                let blamed = std::env::temp_dir();
                let folder = self.folder.path();
                let file = FileWriter::create(folder, Path::new(&name), &blamed, &self.encoding)?;
                new.insert((file, self.encoding.row_group()))
            }
        };
        group.push(&chunk.columns)?;
        if group.rows >= GROUP_ROWS as u64 {
            file.append(std::mem::replace(group, self.encoding.row_group()).finish()?)?;
        }
        Ok(())
    }

    fn finish(self) -> Result<Spilled> {
        let folder = Location::Local(self.folder.path().to_owned());
        let mut files = Vec::new();
        for (mut file, group) in self.parts.into_values() {
            if group.rows > 0 {
                file.append(group.finish()?)?;
            }
            let listing = file.finish_with_block_checksums()?;
            files.push(DataFile {
                table: Arc::new(parquet::Table::new(&folder, &[listing])),
                run: String::new(),
            });
        }
        Ok(Spilled {
            files: Arc::new(files),
            columns: self.columns,
            _folder: self.folder,
        })
    }
}
