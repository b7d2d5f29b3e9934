//! One table's rows for some processes.
//!
//! A piece needs nothing else to be written, so any thread or machine can take it.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::files::FileSink;
pub use super::files::TableFiles;
use crate::error::Result;
use crate::partition::Partition;
use crate::query::Setup;
use crate::run::Run;
use crate::run::schema::Schema;
use crate::runtime::{Context, parallel};
use crate::views::{self, View};

/// The view from which each table but `runs` is made.
pub fn subjects(schema: &Schema) -> Result<Vec<View>> {
    views::load(include_str!("../../sql/lake.sql"), schema, &[])
}

pub fn subject_names(schema: &Schema) -> Result<Vec<String>> {
    Ok(subjects(schema)?
        .into_iter()
        .map(|view| view.name)
        .collect())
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

/// Whoever writes the pieces: this process's threads, or a cluster.
pub trait PieceWriter {
    /// How many pieces each table should have.
    fn pieces(&self) -> usize;
    /// One result for each piece, in order.
    fn write_pieces(&self, pieces: Vec<Piece>) -> Result<Vec<TableFiles>>;
}

impl PieceWriter for Context {
    /// Few pieces make few and large files. Tables are written side by side, and each piece keeps
    /// two threads busy.
    fn pieces(&self) -> usize {
        self.threads.div_ceil(4)
    }

    fn write_pieces(&self, pieces: Vec<Piece>) -> Result<Vec<TableFiles>> {
        let progress = self.progress("exporting", pieces.len());
        parallel::map(self.threads, &pieces, |piece| {
            piece.write(self).inspect(|_| progress.advance(1))
        })
    }
}

impl Piece {
    pub fn write(&self, context: &Context) -> Result<TableFiles> {
        let run = Run::of_partitions(
            self.partitions.clone(),
            Arc::clone(&self.schema),
            &context.with_threads(1),
        );
        let setup = Setup::default();
        let mut files = FileSink::new(&self.folder, &self.name, &self.partitions);
        for batch in setup.batches(&run)? {
            setup.session(&batch)?.stream(&self.select, &mut files)?;
        }
        files.finish()
    }
}
