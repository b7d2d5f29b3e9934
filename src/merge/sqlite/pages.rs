//! The operators that write b-tree pages into the sink's file, and pass on only where they are.
//!
//! | Operator | Reads | Writes |
//! |---|---|---|
//! | `PageCopyExec` | An input's own pages | A table's leaves, without decoding a row |
//! | `LeafEncodeExec` | A scan | A table's leaves |
//! | `IndexBuildExec` | A scan | A whole index |
//!
//! The file comes with the task and not with the plan, so planning writes nothing.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use crate::cells::{Cell, Chunk};
use crate::error::{Error, ErrorContext, Result};
use crate::exec::Split;
use crate::exec::operator::{self, Batches, Operator, Plan, Task};
use crate::merge::rows::Rows;
use crate::merge::scan;
use crate::merge::window::predicate_text;
use crate::source::FLAT_ROW_BITS;
use crate::sqlite::build::{LeafWriter, WrittenLeaf};
use crate::sqlite::index::{IndexWriter, KeyColumn};
use crate::sqlite::record::Encoder;
use crate::sqlite::writer::PageWriter;
use crate::text::printable;

/// The database in the making, which the sink puts into its inputs' session.
pub struct Output {
    pub pages: PageWriter,
    pub rows: AtomicU64,
}

fn output_of(task: &Task) -> Result<Arc<Output>> {
    let output = task.context.session_config().get_extension();
    output.ok_or_else(|| Error::internal("pages were written without a sink"))
}

/// A row for each leaf of a table, or one for the root of an index.
static PAGES: LazyLock<SchemaRef> = LazyLock::new(|| {
    let fields = ["page", "last_rowid"].map(|name| Field::new(name, DataType::Int64, false));
    Arc::new(Schema::new(fields.to_vec()))
});

fn batch_of(pages: &[WrittenLeaf]) -> Result<Batches> {
    let column = |value: fn(&WrittenLeaf) -> i64| -> ArrayRef {
        Arc::new(Int64Array::from_iter_values(pages.iter().map(value)))
    };
    let columns = vec![
        column(|leaf| leaf.page.into()),
        column(|leaf| leaf.last_rowid),
    ];
    Ok(operator::single(
        RecordBatch::try_new(Arc::clone(&PAGES), columns).or_bug()?,
    ))
}

pub fn pages_in(batch: &RecordBatch) -> impl Iterator<Item = WrittenLeaf> {
    let [pages, rowids]: [&Int64Array; 2] = [0, 1].map(|at| batch.column(at).as_primitive());
    let pairs = pages.values().iter().zip(rowids.values());
    pairs.map(|(&page, &last_rowid)| WrittenLeaf {
        page: page as u32,
        last_rowid,
    })
}

fn finish_leaves(leaves: LeafWriter<'_>, output: &Output) -> Result<Batches> {
    output.rows.fetch_add(leaves.rows, Ordering::Relaxed);
    batch_of(&leaves.finish()?)
}

/// Has a partition for each split.
pub struct PageCopy {
    pub base: String,
    pub splits: Vec<Split>,
}

impl Operator for PageCopy {
    fn name(&self) -> &'static str {
        "PageCopyExec"
    }

    fn describe(&self) -> String {
        let is_thinned = |split: &Split| {
            let rule = split
                .table(&self.base)
                .and_then(|table| split.partition.window_rule(table));
            matches!(rule, Ok(Some(_)))
        };
        let rows = if self.splits.iter().any(is_thinned) {
            let predicate = predicate_text(self.splits.iter());
            format!("the rows that the window keeps are unchanged; window: {predicate}")
        } else {
            "its rows are unchanged".to_owned()
        };
        let table = printable(&self.base);
        format!(
            "table={table}, partitions={}, copied: {rows}",
            self.splits.len()
        )
    }

    fn schema(&self, _: &[Plan]) -> SchemaRef {
        Arc::clone(&PAGES)
    }

    fn partitions(&self, _: &[Plan]) -> usize {
        self.splits.len()
    }

    fn execute(&self, task: Task) -> Result<Batches> {
        let split = &self.splits[task.partition];
        let table = split.table(&self.base)?;
        let dropped = split.partition.dropped(table)?;
        let mut rowids = split.piece.range.clone();
        if let Some(dropped) = &dropped {
            let first = *rowids.start().max(dropped.kept.start());
            let last = *rowids.end().min(dropped.kept.end());
            rowids = first..=last;
        }
        let output = output_of(&task)?;
        let mut leaves = LeafWriter::new(&output.pages);
        if !rowids.is_empty() {
            let dropped = dropped.as_ref().map(|dropped| &*dropped.keys);
            let copied = leaves.copy(table.own_pages(rowids)?, dropped);
            copied.map_err(|error| error.within(format!("table {}", table.base())))?;
        }
        finish_leaves(leaves, &output)
    }
}

/// How the rows of the output are numbered.
#[derive(Clone)]
pub enum Rowids {
    /// As in the process's own table.
    Own,
    /// From 1 in each process, below the process's number. A split must be a whole table.
    Flat {
        /// Set once some row's guid is seen not to be its process's.
        has_stray_guid: Arc<AtomicBool>,
    },
}

impl Rowids {
    /// Visits the rows that reach a task, under their rowids in the output.
    fn each_row(
        &self,
        task: &Task,
        mut visit: impl FnMut(i64, &[Cell<'_>]) -> Result<()>,
    ) -> Result<()> {
        let Self::Flat { has_stray_guid } = self else {
            return scan::rows_of(task)?.try_for_each(|rows| rows?.chunk.each_row(&mut visit));
        };
        let (scan, part) = scan::input_of(task)?;
        let is_stray = |chunk: &Chunk| {
            chunk
                .odd
                .iter()
                .any(|odd| scan.columns[odd.column].name == "guid")
        };
        let mut counts = vec![0; part.splits.len()];
        for rows in scan::rows_of(task)? {
            let Rows { split, chunk } = rows?;
            let Split {
                partition,
                position,
                ..
            } = &part.splits[split];
            let mut rowid = ((*position as i64 + 1) << FLAT_ROW_BITS) + counts[split];
            counts[split] += chunk.rows() as i64;
            if counts[split] >> FLAT_ROW_BITS != 0 {
                return Err(Error::refused(format!(
                    "{} has too many rows for the flat layout; use --layout per-process",
                    partition.label()
                )));
            }
            has_stray_guid.fetch_or(is_stray(&chunk), Ordering::Relaxed);
            chunk.each_row(|_, cells| {
                rowid += 1;
                visit(rowid, cells)
            })?;
        }
        Ok(())
    }
}

pub struct LeafEncode {
    pub base: String,
    /// Why the pages cannot be copied.
    pub reason: String,
    pub rowids: Rowids,
    /// The `INTEGER PRIMARY KEY`, for which SQLite stores NULL.
    pub rowid_column: Option<usize>,
}

impl Operator for LeafEncode {
    fn name(&self) -> &'static str {
        "LeafEncodeExec"
    }

    fn describe(&self) -> String {
        format!("table={}, encoded: {}", printable(&self.base), self.reason)
    }

    fn schema(&self, _: &[Plan]) -> SchemaRef {
        Arc::clone(&PAGES)
    }

    fn execute(&self, task: Task) -> Result<Batches> {
        let output = output_of(&task)?;
        let mut leaves = LeafWriter::new(&output.pages);
        let mut encoder = Encoder::default();
        self.rowids.each_row(&task, |rowid, cells| {
            let stored = cells.iter().enumerate().map(|(column, cell)| {
                if Some(column) == self.rowid_column {
                    Cell::Null
                } else {
                    *cell
                }
            });
            leaves.push_record(rowid, encoder.encode(stored))
        })?;
        finish_leaves(leaves, &output)
    }
}

/// Each partition is one index.
pub struct IndexBuild {
    pub base: String,
    /// Over the columns of the scan.
    pub key: Vec<KeyColumn>,
    pub rowids: Rowids,
    /// Whether the scan gives the rows in the key's order, if no guid strays. That saves a sort.
    pub is_in_order: bool,
}

impl Operator for IndexBuild {
    fn name(&self) -> &'static str {
        "IndexBuildExec"
    }

    fn describe(&self) -> String {
        format!(
            "table={}, input_sorted={}",
            printable(&self.base),
            self.is_in_order
        )
    }

    fn schema(&self, _: &[Plan]) -> SchemaRef {
        Arc::clone(&PAGES)
    }

    fn execute(&self, task: Task) -> Result<Batches> {
        let has_stray_guid = match &self.rowids {
            Rowids::Own => false,
            Rowids::Flat { has_stray_guid } => has_stray_guid.load(Ordering::Relaxed),
        };
        let output = output_of(&task)?;
        let is_sorted = self.is_in_order && !has_stray_guid;
        let mut index = IndexWriter::new(&output.pages, self.key.clone(), is_sorted);
        self.rowids
            .each_row(&task, |rowid, cells| index.push(rowid, cells))?;
        batch_of(&[WrittenLeaf {
            page: index.finish()?,
            last_rowid: 0,
        }])
    }
}
