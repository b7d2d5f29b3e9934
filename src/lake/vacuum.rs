//! Deletes the files that no run needs.
//!
//! It lists files, then reads the writers' tickets, and then the tables. In that order, a file of a
//! run without a live writer is either known to the tables or never will be (`ticket`). No file
//! that it deletes counts, so it may stop anywhere.

use std::collections::BTreeSet;
use std::path::Path;

use object_store::ObjectMeta;

use super::ledger::{RUNS, WITHDRAWN};
use super::open::Lake;
use super::root::{self, WORK};
use super::runs::{self, RunRow};
use super::ticket::{self, Writer};
use super::{packages, piece};
use crate::error::Result;
use crate::package::LAKE_FOLDER;
use crate::store::staged::sweep;
use crate::text::path_segment;

/// What a vacuum deleted, or would delete.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Vacuumed {
    /// How many files.
    pub files: u64,
    /// Their size in all.
    pub bytes: u64,
    /// The runs that it left alone, because an export of them may be under way.
    pub spared: Vec<String>,
}

pub fn vacuum(lake: &Lake, is_dry_run: bool, assumes_ended: bool) -> Result<Vacuumed> {
    let root = &lake.root;
    let subjects = piece::subject_names()?;
    let mut files = Vec::new();
    let tables = subjects.iter().map(String::as_str);
    for folder in tables.chain([RUNS, LAKE_FOLDER, WITHDRAWN]) {
        files.extend(root.list(Path::new(folder))?);
    }
    let mut writers = ticket::writers(root)?;
    if assumes_ended {
        ticket::assume_ended(&mut writers);
    }
    // The first export may have chosen the lake's format since it was opened.
    let lake = &Lake::open(&root.location)?;
    let (state, rows) = lake.read(&[], None)?;
    let mut unneeded = lake.ledger().unneeded(&files, &writers, &state)?;
    unneeded.extend(unneeded_packages(lake, files, &writers, &rows)?);

    if !is_dry_run {
        ticket::revoke_presumed(root, &writers)?;
        root.delete_all(&unneeded)?;
        if let Some(folder) = root.location.local() {
            sweep(folder);
            sweep(&folder.join(WORK));
        }
        tidy(lake, &root::workspace(&root.location)?.path())?;
        ticket::clear_ended(root, &writers)?;
    }
    let live = writers.into_iter().filter(Writer::may_live);
    let spared: BTreeSet<String> = live.map(|writer| writer.work.run).collect();
    Ok(Vacuumed {
        files: unneeded.len() as u64,
        bytes: unneeded.iter().map(|file| file.size).sum(),
        spared: spared.into_iter().collect(),
    })
}

/// What follows every change: tables that all readers take, and a cache of `runs`.
pub(super) fn tidy(lake: &Lake, workspace: &Path) -> Result<()> {
    lake.ledger().tidy(&piece::subject_names()?, workspace)?;
    let (state, _) = lake.read(&[], None)?;
    runs::refresh_cache(&lake.root, &state.runs, workspace)
}

/// Those that the run does not need.
pub(super) fn delete_packages_of(lake: &Lake, run: &str) -> Result<()> {
    let root = &lake.root;
    let files = root.list(&Path::new(LAKE_FOLDER).join(path_segment(run)))?;
    let writers = ticket::writers(root)?;
    let (_, rows) = lake.read(&[], Some(run))?;
    root.delete_all(&unneeded_packages(lake, files, &writers, &rows)?)
}

/// A run may have lost its row, or the row its `package`, by another program's mistake. So a
/// package goes only on evidence: the row names another or wants none, its export died, or the run
/// has no rows.
fn unneeded_packages(
    lake: &Lake,
    mut files: Vec<ObjectMeta>,
    writers: &[Writer],
    rows: &[RunRow],
) -> Result<Vec<ObjectMeta>> {
    let row_of = |run: &str| rows.iter().find(|row| row.run == run);
    let owners = files
        .iter()
        .filter_map(|file| packages::owner_of(file.location.as_ref()));
    let rowless = owners
        .map(|(run, _)| run)
        .filter(|run| row_of(run).is_none());
    let unfinished = lake.ledger().begun(rowless.collect())?;
    files.retain(|file| {
        let Some((run, id)) = packages::owner_of(file.location.as_ref()) else {
            return false;
        };
        let mut own_writers = writers.iter().filter(|writer| writer.work.run == run);
        if own_writers.clone().any(Writer::may_live) {
            return false;
        }
        match row_of(&run) {
            Some(row) if row.is_events_only() => true,
            Some(row) => row.package.as_ref().is_some_and(|current| current != id),
            None => !unfinished.contains(&run) || own_writers.any(|dead| dead.work.package == id),
        }
    });
    Ok(files)
}
