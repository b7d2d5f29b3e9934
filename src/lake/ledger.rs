//! What a table format must do for a lake: tell which files make up each run, and add a run.

use std::collections::BTreeSet;
use std::path::Path;

use crate::cells::ColumnRequest;
use crate::error::{Error, Result};
use crate::parquet::Listing;
use crate::text::path_segment;

/// The table in which a run appears once it is whole.
pub const RUNS: &str = "runs";
/// The column by which every table is partitioned.
pub const RUN: &str = "run";

pub trait Ledger {
    /// The whole runs, in `runs` and in those of `subjects` that exist. With `only`, just that run.
    ///
    /// The tables are read one after another, so the result holds only if `runs` is the same
    /// before and after.
    fn read(&self, subjects: &[String], only: Option<&str>) -> Result<LakeState>;

    /// Wherever this stops, `read` gives the earlier run or the new one.
    fn publish(&self, delivery: &Delivery<'_>) -> Result<()>;
}

#[derive(Default)]
pub struct LakeState {
    pub runs: TableState,
    pub subjects: Vec<TableState>,
    /// Runs that other readers cannot see, because a `--replace` is under way or was cut short.
    pub withdrawn: BTreeSet<String>,
}

#[derive(Default)]
pub struct TableState {
    pub name: String,
    /// Without `run`.
    pub columns: Vec<ColumnRequest>,
    pub files: BTreeSet<RunFile>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct RunFile {
    pub run: String,
    /// Relative to the table.
    pub listing: Listing,
}

/// A run whose files are ready in a local folder.
pub struct Delivery<'d> {
    pub run: &'d str,
    pub fingerprint: &'d str,
    pub may_replace: bool,
    pub folder: &'d Path,
    pub subjects: Vec<NewTable>,
    /// The run's one row of `runs`.
    pub row: NewTable,
}

/// One run's part of a table. It has a file even without rows.
pub struct NewTable {
    pub name: String,
    pub columns: Vec<ColumnRequest>,
    pub files: Vec<Listing>,
}

impl LakeState {
    pub fn has_same_runs(&self, other: &Self) -> bool {
        self.runs.files == other.runs.files && self.withdrawn == other.withdrawn
    }

    pub fn table(&self, name: &str) -> Option<&TableState> {
        let mut tables = self.subjects.iter().chain([&self.runs]);
        tables.find(|table| table.name == name)
    }
}

impl Delivery<'_> {
    pub fn tables(&self) -> impl Iterator<Item = &NewTable> {
        [&self.row].into_iter().chain(&self.subjects)
    }

    pub fn subject_names(&self) -> Vec<String> {
        self.subjects
            .iter()
            .map(|table| table.name.clone())
            .collect()
    }
}

pub fn partition_folder(run: &str) -> String {
    format!("{RUN}={}", path_segment(run))
}

pub fn name_is_taken(run: &str) -> Error {
    Error::refused(format!(
        "the lake has other data under the run name {run:?}, whole or still being exported; \
         choose another name, or pass --replace"
    ))
}

pub fn refuse_other_types(
    table: impl AsRef<Path>,
    known: &[ColumnRequest],
    new: &[ColumnRequest],
) -> Result<()> {
    for column in new {
        let clash = known.iter().find(|known| {
            known.name.eq_ignore_ascii_case(&column.name) && known.kind != column.kind
        });
        if let Some(known) = clash {
            return Err(type_differs(table, known.kind.sql(), column));
        }
    }
    Ok(())
}

pub fn type_differs(table: impl AsRef<Path>, known_type: &str, new: &ColumnRequest) -> Error {
    let cause = format!(
        "has the column {} as {known_type}, and this run has it as {}",
        new.name,
        new.kind.sql()
    );
    Error::output(table, cause)
}
