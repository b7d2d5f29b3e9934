//! Writes one table's rows for some processes. A piece needs nothing else, so any machine can take it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::cells::{Chunk, ColumnRequest, Kind, Sink};
use crate::error::{Error, Result};
use crate::parquet::{Encoding, FileWriter, GROUP_ROWS, Listing};
use crate::partition::Partition;
use crate::query::Setup;
use crate::run::Run;
use crate::run::schema::Schema;
use crate::runtime::{Context, parallel};
use crate::views::{self, View};

/// Where a new file begins.
const FILE_BYTES: u64 = 256 << 20;

pub fn subjects(schema: &Schema) -> Result<Vec<View>> {
    views::load(crate::lake::SUBJECTS, schema, &[])
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Piece {
    pub select: String,
    pub partitions: Vec<Arc<Partition>>,
    pub schema: Arc<Schema>,
    pub folder: PathBuf,
    /// What errors call the output.
    pub name: PathBuf,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Written {
    pub columns: Vec<ColumnRequest>,
    pub files: Vec<Listing>,
}

/// Whoever writes the pieces: this process's threads, or a cluster.
pub trait PieceWriter {
    /// How many pieces each table should have.
    fn pieces(&self) -> usize;
    /// One result for each piece, in order.
    fn write_pieces(&self, pieces: Vec<Piece>) -> Result<Vec<Written>>;
}

impl PieceWriter for Context {
    /// Few pieces make few and large files. Tables are written side by side, and each piece keeps two threads busy.
    fn pieces(&self) -> usize {
        self.threads.div_ceil(4)
    }

    fn write_pieces(&self, pieces: Vec<Piece>) -> Result<Vec<Written>> {
        let progress = self.progress("exporting", pieces.len());
        parallel::map(self.threads, &pieces, |piece| {
            piece.write(self).inspect(|_| progress.advance(1))
        })
    }
}

impl Piece {
    pub fn write(&self, context: &Context) -> Result<Written> {
        let run = Run::of_partitions(
            self.partitions.clone(),
            Arc::clone(&self.schema),
            &context.with_threads(1),
        );
        let (setup, mut files) = (Setup::default(), Files::new(&self.folder, &self.name));
        for batch in setup.batches(&run)? {
            setup.session(&batch)?.stream(&self.select, &mut files)?;
        }
        files.finish()
    }
}

/// Parquet files under names that no other writer has.
pub struct Files<'f> {
    folder: &'f Path,
    name: &'f Path,
    encoding: Option<Encoding>,
    open: Option<FileWriter>,
    held: Vec<Chunk>,
    written: Written,
}

impl<'f> Files<'f> {
    pub fn new(folder: &'f Path, name: &'f Path) -> Self {
        Self {
            folder,
            name,
            encoding: None,
            open: None,
            held: Vec::new(),
            written: Written::default(),
        }
    }

    fn flush(&mut self, is_last: bool) -> Result<()> {
        let Some(encoding) = &self.encoding else {
            return Ok(());
        };
        if !self.held.is_empty() || is_last && self.written.files.is_empty() {
            // The export removes its folder when it is cancelled, which is how a cluster's task learns of that.
            if !self.folder.is_dir() {
                return Err(Error::output(self.folder, "is not there"));
            }
            let path = PathBuf::from(format!("{}.parquet", uuid::Uuid::new_v4()));
            let mut file = self.open.take().map_or_else(
                || FileWriter::create(self.folder, &path, self.name, encoding),
                Ok,
            )?;
            file.append(
                encoding.encode_arrays(self.held.drain(..).map(|chunk| Ok(chunk.columns)))?,
            )?;
            self.open = Some(file);
        }
        let full = self
            .open
            .take_if(|file| is_last || file.bytes() >= FILE_BYTES);
        self.written
            .files
            .extend(full.map(FileWriter::finish).transpose()?);
        Ok(())
    }

    /// There is a file even without rows.
    pub fn finish(mut self) -> Result<Written> {
        self.flush(true).map(|()| self.written)
    }
}

impl Sink for Files<'_> {
    fn begin(&mut self, names: &[String], kinds: &[Kind]) -> Result<()> {
        if self.encoding.is_none() {
            self.written.columns = names
                .iter()
                .zip(kinds)
                .map(|(name, kind)| ColumnRequest::new(name, *kind))
                .collect();
            self.encoding = Some(Encoding::new(&self.written.columns)?);
        }
        Ok(())
    }

    fn chunk(&mut self, mut chunk: Chunk) -> Result<()> {
        for (column, wanted) in self.written.columns.iter().enumerate() {
            if Kind::of_arrow(chunk.columns[column].data_type()) != Some(wanted.kind) {
                chunk.rewrite(column, wanted.kind, |_, _| None);
            }
        }
        if let Some(odd) = chunk.odd.first() {
            let column = &self.written.columns[odd.column];
            return Err(Error::refused(format!(
                "the {} column {} cannot hold the value {}",
                column.kind.sql(),
                column.name,
                odd.value
            )));
        }
        self.held.push(chunk);
        if self.held.iter().map(Chunk::rows).sum::<usize>() >= GROUP_ROWS {
            self.flush(false)
        } else {
            Ok(())
        }
    }

    fn needs_settled_kinds(&self) -> bool {
        true
    }

    fn restart(&mut self) -> Result<bool> {
        Ok(false)
    }
}
