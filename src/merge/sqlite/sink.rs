//! The root of a merge to SQLite: runs its inputs, joins their pages to trees, and ends the file.
//!
//! All threads write into one file, so this plan has one partition and never leaves the machine.
//! The sink runs its inputs' partitions in the order of the layout's trees, and not input by input.
//! So each input file is read from front to back, and only a few trees are open at a time.

use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use arrow::datatypes::SchemaRef;
use datafusion::execution::TaskContext;

use super::pages::{Output, pages_in};
use crate::error::{Error, ErrorContext, Result};
use crate::exec::operator::{self, Batches, Operator, Plan, Task};
use crate::exec::{reports, split};
use crate::run::Run;
use crate::runtime::parallel;
use crate::sqlite::build::{WrittenLeaf, table_root};
use crate::sqlite::schema::Entry;
use crate::sqlite::writer::PageWriter;
use crate::text::printable;

/// A table or an index, and the partitions of one input that write its pages.
pub struct Tree {
    pub input: usize,
    /// Not empty.
    pub partitions: Range<usize>,
    pub is_index: bool,
}

pub struct BuiltTree {
    pub root: u32,
    /// `None` for a table without rows.
    pub last_rowid: Option<i64>,
}

/// What goes into `sqlite_schema`.
#[derive(Default)]
pub struct Catalog {
    pub entries: Vec<Entry>,
    /// Statements for indexes on expressions or on part of a table, which only SQLite can fill.
    pub deferred: Vec<String>,
}

/// How a database holds a run.
pub trait Layout: Send + Sync {
    fn name(&self) -> &'static str;

    /// Names the trees, which come in the order in which they were planned.
    fn catalog(&self, run: &Run, trees: &[BuiltTree], pages: &PageWriter) -> Result<Catalog>;
}

/// What a layout's planner gives.
pub struct Blueprint {
    pub layout: Box<dyn Layout>,
    pub trees: Vec<Tree>,
    /// These are few and large, and start only when `trees` are whole.
    pub late_trees: Vec<Tree>,
}

/// Reports the number of rows.
pub struct SqliteSink {
    pub run: Run,
    pub blueprint: Blueprint,
    pub path: PathBuf,
    /// What errors call the file.
    pub name: PathBuf,
}

impl Operator for SqliteSink {
    fn name(&self) -> &'static str {
        "SqliteSinkExec"
    }

    fn describe(&self) -> String {
        format!(
            "file={}, layout={}, processes={}",
            printable(&self.name.to_string_lossy()),
            self.blueprint.layout.name(),
            self.run.partitions.len()
        )
    }

    fn schema(&self, _: &[Plan]) -> SchemaRef {
        reports::schema()
    }

    fn partitions(&self, _: &[Plan]) -> usize {
        1
    }

    fn execute(&self, task: Task) -> Result<Batches> {
        split::select_rows(&self.run)?;
        let file = File::create_new(&self.path).writing(&self.name)?;
        let output = Arc::new(Output {
            pages: PageWriter::new(file, &self.name),
            rows: AtomicU64::new(0),
        });
        let trees = self.build_trees(&task, &output)?;
        let output = Arc::into_inner(output);
        let output = output.ok_or_else(|| Error::internal("a task outlived its merge"))?;
        let catalog = self
            .blueprint
            .layout
            .catalog(&self.run, &trees, &output.pages)?;
        output.pages.finish(&catalog.entries)?;
        self.fill_deferred_indexes(&catalog.deferred)
            .writing(&self.name)?;
        reports::report(&output.rows.into_inner())
    }
}

/// Each partition of each tree.
fn steps_of(trees: &[Tree]) -> Vec<(&Tree, usize)> {
    let steps = trees
        .iter()
        .map(|tree| tree.partitions.clone().map(move |at| (tree, at)));
    steps.flatten().collect()
}

impl SqliteSink {
    fn build_trees(&self, task: &Task, output: &Arc<Output>) -> Result<Vec<BuiltTree>> {
        let config = task
            .context
            .session_config()
            .clone()
            .with_extension(Arc::clone(output));
        let context = Arc::new(TaskContext::default().with_session_config(config));
        let steps = steps_of(&self.blueprint.trees);
        let late_steps = steps_of(&self.blueprint.late_trees);
        let progress = self
            .run
            .context
            .progress("merging", steps.len() + late_steps.len());

        let write = |(tree, partition): &(&Tree, usize)| {
            let mut pages = Vec::new();
            for batch in operator::execute(&task.inputs[tree.input], *partition, &context)? {
                pages.extend(pages_in(&batch?));
            }
            progress.advance(1);
            Ok(pages)
        };
        let mut built = Vec::new();
        let mut pages = Vec::new();
        let mut join = |(tree, partition): &(&Tree, usize), written: Vec<WrittenLeaf>| {
            pages.extend(written);
            if partition + 1 == tree.partitions.end {
                built.push(close(tree, &pages, &output.pages)?);
                pages.clear();
            }
            Ok(())
        };
        let threads = self.run.context.threads;
        parallel::pipeline(threads, &steps, write, &mut join)?;
        parallel::ahead(threads, usize::MAX, &late_steps, write, &mut join)?;
        Ok(built)
    }

    fn fill_deferred_indexes(&self, statements: &[String]) -> rusqlite::Result<()> {
        if statements.is_empty() {
            return Ok(());
        }
        let sqlite = rusqlite::Connection::open(&self.path)?;
        sqlite.execute_batch(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA trusted_schema = OFF",
        )?;
        for statement in statements {
            sqlite.execute(statement, [])?;
        }
        Ok(())
    }
}

fn close(tree: &Tree, pages: &[WrittenLeaf], writer: &PageWriter) -> Result<BuiltTree> {
    let root = match pages {
        [root] if tree.is_index => root.page,
        leaves => table_root(writer, leaves)?,
    };
    Ok(BuiltTree {
        root,
        last_rowid: pages.last().map(|leaf| leaf.last_rowid),
    })
}
