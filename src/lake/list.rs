//! The runs of a lake, whole or unfinished.
//!
//! It must stay quick with hundreds of runs, so it reads `runs` and the names of one table's
//! folders. It looks into that table only if a folder belongs to no whole run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::ledger::{FIRST_SUBJECT, run_of_folder};
use super::open::Lake;
use super::runs::RunRow;
use super::ticket;
use crate::error::Result;

/// A run as `lake list` shows it. What an unfinished run has not stored is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LakeRun {
    /// As `--run` takes it.
    pub name: String,
    /// False while its first export or its removal is under way, or after that was cut short.
    pub is_whole: bool,
    /// In UTC, such as `2026-04-12T03:00:00Z`.
    pub exported_at: Option<String>,
    /// How many processes it has.
    pub ranks: Option<i64>,
    /// How many hosts they ran on.
    pub hosts: Option<i64>,
    /// Its rows in the table `kernels`.
    pub kernels: Option<i64>,
    /// A JSON object.
    pub tags: Option<String>,
    /// What it lacks or waits for, in words.
    pub note: Option<String>,
}

/// The oldest first, and unfinished ones last.
pub fn list(lake: &Lake) -> Result<Vec<LakeRun>> {
    // Before `runs`, so that an export which ends meanwhile shows as whole.
    let writers = ticket::writers(&lake.root)?;
    let folders = lake.root.folders(Path::new(FIRST_SUBJECT))?;
    let (state, rows) = lake.read(&[], None)?;
    let is_written = |run: &str| {
        let mut live = writers.iter().filter(|writer| writer.may_live());
        live.any(|writer| writer.work.run == run)
    };

    let mut runs = BTreeMap::new();
    for row in rows {
        let note = match (state.withdrawn.contains(&row.run), is_written(&row.run)) {
            (true, true) => Some("it is being replaced"),
            (true, false) => Some("a --replace was cut short; run it again for other readers"),
            (false, _) => row.what_it_lacks(),
        };
        runs.insert(row.run.clone(), whole(row, note));
    }
    let names = folders.iter().filter_map(|folder| run_of_folder(folder));
    let others: BTreeSet<String> = names.filter(|name| !runs.contains_key(name)).collect();
    let mut unfinished = lake.ledger().begun(others)?;
    unfinished.extend(writers.iter().map(|writer| writer.work.run.clone()));
    for name in unfinished.into_iter().filter(|name| !name.is_empty()) {
        let note = if is_written(&name) {
            "it is being exported"
        } else {
            "an export or a removal was cut short; export it again, or remove it"
        };
        runs.entry(name.clone()).or_insert(LakeRun {
            name,
            note: Some(note.to_owned()),
            ..LakeRun::default()
        });
    }
    let mut runs = Vec::from_iter(runs.into_values());
    runs.sort_by_cached_key(|run| (!run.is_whole, run.exported_at.clone()));
    Ok(runs)
}

fn whole(row: RunRow, note: Option<&str>) -> LakeRun {
    LakeRun {
        name: row.run,
        is_whole: true,
        exported_at: Some(row.exported_at),
        ranks: row.ranks,
        hosts: row.hosts,
        kernels: row.counts.get("kernels").copied(),
        tags: Some(row.tags),
        note: note.map(str::to_owned),
    }
}
