//! One table's rows for some processes.
//!
//! A piece needs nothing else to be written, so any thread or machine can take it.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use serde::{Deserialize, Serialize};

use super::files::FileSink;
pub use super::files::TableFiles;
use crate::error::Result;
use crate::exec::operator::{self, Batches, Operator, Plan, Task};
use crate::exec::{Remote, reports};
use crate::partition::Partition;
use crate::query::Setup;
use crate::run::Run;
use crate::run::schema::Schema;
use crate::runtime::Context;
use crate::store::disk;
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

/// The only node of an export's plan. Each partition writes a piece, and reports its files.
pub struct Export {
    pub pieces: Vec<Piece>,
    pub context: Context,
}

impl Operator for Export {
    fn name(&self) -> &'static str {
        "LakeExportExec"
    }

    fn describe(&self) -> String {
        format!("partitions={}", self.pieces.len())
    }

    fn schema(&self, _: &[Plan]) -> SchemaRef {
        reports::schema()
    }

    fn partitions(&self, _: &[Plan]) -> usize {
        self.pieces.len()
    }

    /// An executor has nobody to warn, so the warnings go into the report.
    fn execute(&self, task: Task) -> Result<Batches> {
        let piece = &self.pieces[task.partition];
        disk::require_folder(&piece.folder)?;
        let files = piece.write(&self.context)?;
        reports::report(&(files, self.context.warnings()))
    }
}

/// How many pieces each table should have. Few make few and large files. Here, tables are written
/// side by side, and each piece keeps two threads busy.
pub fn pieces_per_table(remote: Option<&dyn Remote>, context: &Context) -> usize {
    remote.map_or(context.threads.div_ceil(4), Remote::slots)
}

/// The files of each piece, in order.
pub fn write_all(
    pieces: Vec<Piece>,
    remote: Option<&dyn Remote>,
    context: &Context,
) -> Result<Vec<TableFiles>> {
    let progress = context.progress("exporting", pieces.len());
    let plan = operator::plan(
        Export {
            pieces,
            context: context.clone(),
        },
        Vec::new(),
    );
    let reports = reports::collect(&plan, remote, context, || progress.advance(1))?;
    let (files, warnings): (_, Vec<Vec<String>>) = reports.into_iter().unzip();
    for warning in warnings.iter().flatten() {
        context.warn(warning);
    }
    Ok(files)
}

impl Piece {
    fn write(&self, context: &Context) -> Result<TableFiles> {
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
