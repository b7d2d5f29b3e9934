//! What a table format must do for a lake: tell which files make up each run, add a run,
//! remove one, and tell which files no run needs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use object_store::ObjectMeta;

use super::ticket::Writer;
use crate::cells::ColumnRequest;
use crate::error::{Error, Result};
use crate::parquet::Listing;
use crate::text::{from_path_segment, path_segment};

/// The table in which a run appears once it is whole.
pub const RUNS: &str = "runs";
/// The column by which every table is partitioned.
pub const RUN: &str = "run";
/// The first table that a run enters and the last that it leaves, so it shows unfinished runs.
pub const FIRST_SUBJECT: &str = "processes";
/// The folder by which rankfold still finds a run that a `--replace` has taken out of `runs`.
pub const WITHDRAWN: &str = "_withdrawn";
/// What a removal's claim has in place of a fingerprint.
pub const REMOVED: &str = "removed";

pub trait Ledger {
    /// The whole runs, in `runs` and in those of `subjects` that exist. With `only`, just that run.
    ///
    /// The tables are read one after another, so the result holds only if `runs` is the same
    /// before and after.
    fn read(&self, subjects: &[String], only: Option<&str>) -> Result<LakeState>;

    /// True if `runs` is surely as it was. It costs less than another `read`.
    fn is_current(&self, _state: &LakeState) -> Result<bool> {
        Ok(false)
    }

    /// Those of `runs` that have files in the first subject's table, whole or not.
    fn begun(&self, runs: BTreeSet<String>) -> Result<BTreeSet<String>>;

    /// The tables whose columns a new run's files must have too, where files alone hold those.
    fn schemas(&self, _subjects: &[String]) -> Result<LakeState> {
        Ok(LakeState::default())
    }

    /// Refuses what does not fit the tables, before anything is placed. `known` is what
    /// `schemas` gave.
    fn prepare(&self, delivery: &Delivery<'_>, known: &LakeState) -> Result<()>;

    /// Wherever this stops, `read` gives the earlier run or the new one.
    fn publish(&self, delivery: &Delivery<'_>) -> Result<()>;

    /// Wherever this stops, `read` gives the whole run or none of it.
    fn remove(&self, subjects: &[String], run: &str) -> Result<Removal>;

    /// Those of `files` that no run needs. `writers` were read after the files were listed, and
    /// `state` after that.
    fn unneeded(
        &self,
        files: &[ObjectMeta],
        writers: &[Writer],
        state: &LakeState,
    ) -> Result<Vec<ObjectMeta>>;

    /// Makes the tables fit for other readers, where the format itself does not see to that.
    fn tidy(&self, _subjects: &[String], _workspace: &Path) -> Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Removal {
    Removed,
    RemovedEarlier,
    NeverThere,
}

#[derive(Default)]
pub struct LakeState {
    pub runs: TableState,
    pub subjects: Vec<TableState>,
    /// Runs that other readers cannot see, because a `--replace` is under way or was cut short.
    pub withdrawn: BTreeSet<String>,
    /// That of `runs`, in a format that has versions.
    pub version: Option<u64>,
}

#[derive(Default)]
pub struct TableState {
    pub name: String,
    /// Within the lake. The paths of the files start here.
    pub folder: PathBuf,
    /// Without `run`.
    pub columns: Vec<ColumnRequest>,
    pub files: BTreeSet<RunFile>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct RunFile {
    pub run: String,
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
    /// It has no rows because they could not be worked out.
    pub is_unknown: bool,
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

impl NewTable {
    pub fn rows(&self) -> u64 {
        self.files.iter().map(|file| file.rows).sum()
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

/// Spark decodes each `%XX` as a letter of its own, so letters beyond ASCII stay as they are.
pub fn partition_folder(run: &str) -> String {
    let mut folder = format!("{RUN}=");
    for (position, letter) in run.char_indices() {
        if letter.is_ascii() && (letter != '.' || position == 0) {
            folder += &path_segment(&letter.to_string());
        } else {
            folder.push(letter);
        }
    }
    folder
}

/// As the first release and delta-rs spell it.
pub fn escaped_folder(run: &str) -> String {
    format!("{RUN}={}", path_segment(run))
}

/// Both spellings, where they differ.
pub fn partition_folders(run: &str) -> Vec<String> {
    let mut folders = vec![escaped_folder(run), partition_folder(run)];
    folders.dedup();
    folders
}

pub fn run_of_folder(folder: &str) -> Option<String> {
    let segment = folder.strip_prefix(RUN)?.strip_prefix('=')?;
    Some(from_path_segment(segment))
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
