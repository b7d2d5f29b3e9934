//! Which files in the folders of Delta tables no run needs.
//!
//! A file that no log has ever listed may be that of a commit which another engine is about to
//! make. So such a file goes only if its name says that rankfold wrote it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use object_store::ObjectMeta;

use super::snapshot::Snapshot;
use super::withdrawn;
use crate::error::Result;
use crate::lake::ledger::{RUNS, WITHDRAWN, run_of_folder};
use crate::lake::root::Root;
use crate::lake::ticket::{self, Writer};

/// Of the files whose writer had a ticket.
pub const ENDING: &str = ".rankfold.parquet";

pub fn unneeded(root: &Root, files: &[ObjectMeta], writers: &[Writer]) -> Result<Vec<ObjectMeta>> {
    let is_written = |run: &str| {
        let mut live = writers.iter().filter(|writer| writer.may_live());
        live.any(|writer| writer.work.run == run)
    };
    let mut by_table: BTreeMap<&str, Vec<&ObjectMeta>> = BTreeMap::new();
    let mut notes = Vec::new();
    for file in files {
        let parts: Vec<&str> = file.location.as_ref().split('/').collect();
        match parts[..] {
            [WITHDRAWN, _, _] => notes.push(file),
            [table, folder, _] if run_of_folder(folder).is_some_and(|run| !is_written(&run)) => {
                by_table.entry(table).or_default().push(file);
            }
            _ => {}
        }
    }
    let mut unlisted = Vec::new();
    for (name, files) in by_table {
        if let Some(table) = Snapshot::load(root, name)? {
            unlisted.extend(unlisted_in(&table, files)?);
        }
    }

    // Last, since a `--replace` notes a file before it takes that out of a table.
    let Some(runs) = Snapshot::load(root, RUNS)? else {
        return Ok(Vec::new());
    };
    let noted = withdrawn::read(root, &runs, None)?.into_values();
    let noted = names(
        noted
            .flat_map(|note| note.into_values().flatten())
            .map(|file| file.path),
    );
    unlisted.retain(|file| !is_among(file, &noted));
    for note in notes {
        let judged = withdrawn::judge(&runs, Path::new(note.location.as_ref()))?;
        if judged.is_some_and(|(run, counts)| !counts && !is_written(&run)) {
            unlisted.push(note.clone());
        }
    }
    Ok(unlisted)
}

fn unlisted_in(table: &Snapshot<'_>, mut files: Vec<&ObjectMeta>) -> Result<Vec<ObjectMeta>> {
    let listed = names(
        table
            .files(|_| true)?
            .into_iter()
            .map(|file| file.listing.path),
    );
    files.retain(|file| !is_among(file, &listed));
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let removed = table.removed_files()?.into_iter();
    let removed = BTreeSet::from_iter(removed.map(|path| Path::new(table.name()).join(path)));
    files.retain(|file| {
        let name = file.location.filename().unwrap_or_default();
        name.ends_with(ENDING)
            || removed.contains(Path::new(file.location.as_ref()))
            || is_of_first_release(name) && ticket::has_expired(file)
    });
    Ok(files.into_iter().cloned().collect())
}

/// Without their folders, which another engine's log may spell in any way.
fn names(paths: impl Iterator<Item = PathBuf>) -> BTreeSet<OsString> {
    paths
        .filter_map(|path| Some(path.file_name()?.to_owned()))
        .collect()
}

fn is_among(file: &ObjectMeta, names: &BTreeSet<OsString>) -> bool {
    names.contains(&OsString::from(
        file.location.filename().unwrap_or_default(),
    ))
}

/// `part-NUMBER-UUID.parquet`. That release took no tickets.
fn is_of_first_release(name: &str) -> bool {
    let inner = name
        .strip_prefix("part-")
        .and_then(|rest| rest.strip_suffix(".parquet"));
    let id = inner.and_then(|inner| inner.split_once('-'));
    id.is_some_and(|(_, id)| uuid::Uuid::try_parse(id).is_ok())
}
