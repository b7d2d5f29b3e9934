//! One table's rows for some processes.
//!
//! A piece needs nothing else to be written, so any thread or machine can take it.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use serde::{Deserialize, Serialize};

use super::files::FileSink;
pub use super::files::TableFiles;
use super::{analyses, statements};
use crate::cells::ColumnRequest;
use crate::error::Result;
use crate::exec::operator::{self, Batches, Operator, Plan, Task};
use crate::exec::{Remote, reports, split};
use crate::partition::Partition;
use crate::query::{Session, Setup};
use crate::run::Run;
use crate::run::schema::Schema;
use crate::runtime::Context;
use crate::store::disk;
use crate::views::{self, View};

/// The tables whose statements hold all the counter values that they read in memory.
const OF_COUNTER_VALUES: [&str; 2] = ["counters", "readings"];
const COUNTER_VALUES: &str = "rocpd_pmc_event";
/// How many of those a statement gets at a time.
const SLICE_ROWS: u64 = 1 << 17;
/// A slice skips the row groups of other events. Where those are mixed it scans the whole table,
/// and time would then grow with the square of its size.
const MAX_SLICES: u64 = 256;

/// The view from which each table of events is made.
pub fn subjects(schema: &Schema) -> Result<Vec<View>> {
    views::load(include_str!("../../sql/lake.sql"), schema, &[])
}

/// All tables but `runs`, in the order in which a run enters them.
pub fn subject_names() -> Result<Vec<String>> {
    let of_events = subjects(&Schema::default())?.into_iter();
    let names = of_events.map(|view| view.name);
    Ok(names.chain(analyses::TABLES.map(String::from)).collect())
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Piece {
    pub select: String,
    /// Those that the table's other files have.
    pub columns: Vec<ColumnRequest>,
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
        let batches = setup.batches(&run)?;
        let sink = || {
            FileSink::new(&self.folder, &self.name, &self.partitions).leading_with(&self.columns)
        };
        statements::write(sink, |add| {
            for batch in &batches {
                let mut session = setup.session(batch)?;
                for statement in self.slices(batch, &mut session)? {
                    add(&mut session, &statement)?;
                }
            }
            Ok(())
        })
    }

    /// Statements that together give the rows of a batch, each in bounded memory.
    fn slices(&self, batch: &Run, session: &mut Session) -> Result<Vec<String>> {
        let select = &self.select;
        let whole = vec![select.clone()];
        if !OF_COUNTER_VALUES
            .iter()
            .any(|name| self.name.ends_with(name))
        {
            return Ok(whole);
        }
        let sizes = split::sizes(batch, |table| table.base() == COUNTER_VALUES)?;
        let rows: u64 = sizes.iter().sum();
        let slices = rows.div_ceil(SLICE_ROWS).min(MAX_SLICES);
        if slices < 2 {
            return Ok(whole);
        }
        let ends = format!("SELECT min(event_id), max(event_id) FROM {COUNTER_VALUES}");
        let ends = session.answer(&ends)?.rows.concat();
        let (Some(first), Some(last)) = (ends[0].integer(), ends[1].integer()) else {
            return Ok(whole);
        };
        let width = last.abs_diff(first) / slices + 1;
        let starts = (first..=last).step_by(width as usize);
        let slice = |start: i64| {
            let end = start.saturating_add_unsigned(width - 1);
            format!("SELECT * FROM ({select}) WHERE event_id >= {start} AND event_id <= {end}")
        };
        Ok(starts.map(slice).collect())
    }
}
