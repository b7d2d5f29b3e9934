//! A result as one Parquet file. Rows are held until they fill a row group.

use std::collections::BTreeSet;
use std::io::{BufWriter, Write};
use std::path::Path;

use crate::cells::{Chunk, ColumnRequest, Kind};
use crate::error::Result;
use crate::parquet::{Encoding, FileWriter, GROUP_ROWS};
use crate::runtime::Context;
use crate::text::some_of;

type Out = Box<dyn Write + Send>;

pub struct Writer {
    columns: Vec<ColumnRequest>,
    encoding: Encoding,
    file: FileWriter<BufWriter<Out>>,
    held: Vec<Chunk>,
    /// The columns in which some values were cast.
    widened: BTreeSet<usize>,
}

impl Writer {
    pub fn new(out: BufWriter<Out>, name: &Path, names: &[String], kinds: &[Kind]) -> Result<Self> {
        let columns: Vec<ColumnRequest> = names
            .iter()
            .zip(kinds)
            .map(|(name, kind)| ColumnRequest::new(name, *kind))
            .collect();
        let encoding = Encoding::new(&columns)?;
        let file = FileWriter::new(out, name, &encoding)?;
        Ok(Self {
            columns,
            encoding,
            file,
            held: Vec::new(),
            widened: BTreeSet::new(),
        })
    }

    pub fn add(&mut self, chunk: Chunk) -> Result<()> {
        self.widened
            .extend(chunk.odd.iter().map(|cell| cell.column));
        self.held.push(chunk);
        if self.held.iter().map(Chunk::rows).sum::<usize>() >= GROUP_ROWS {
            self.flush()
        } else {
            Ok(())
        }
    }

    fn flush(&mut self) -> Result<()> {
        let arrays = self.held.drain(..).map(|chunk| Ok(chunk.columns));
        self.file.append(self.encoding.encode_arrays(arrays)?)
    }

    pub fn finish(mut self, context: &Context) -> Result<()> {
        if !self.widened.is_empty() {
            let columns = self.widened.iter().map(|&at| {
                format!(
                    "{} as {}",
                    self.columns[at].name,
                    self.columns[at].kind.sql()
                )
            });
            context.warn(format!(
                "a Parquet column has one type, so mixed values were cast: {}",
                some_of(columns)
            ));
        }
        self.flush()?;
        self.file.finish().map(drop)
    }
}
