//! Notes that list the files of a run while `--replace` takes it out of the tables.
//!
//! Delta keeps a removed file until a `VACUUM`, so the list is all that we need to read the run.
//! A note counts only while `runs` has an application transaction whose version is the note's
//! number. The commit that withdraws the run sets it, and the one that adds the new run resets it,
//! so a note that a killed export has left means nothing.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use deltalake_core::kernel::Transaction;

use super::snapshot::Snapshot;
use crate::error::{ErrorContext, Result};
use crate::lake::ledger::{Delivery, RUNS, WITHDRAWN};
use crate::lake::root::Root;
use crate::parquet::Listing;
use crate::text::{from_path_segment, path_segment};

/// With the place where earlier releases kept their notes.
const FOLDERS: [&str; 2] = [WITHDRAWN, "runs/_withdrawn"];

/// The run's files in each table.
pub type Note = BTreeMap<String, Vec<Listing>>;

fn transaction_id(run: &str) -> String {
    format!("rankfold/withdrawn/{run}")
}

fn run_of(note: &Path) -> Option<String> {
    Some(from_path_segment(note.parent()?.file_name()?.to_str()?))
}

/// Notes the run that `delivery` replaces. Returns the transaction that makes the note count.
pub fn write(root: &Root, runs: &Snapshot<'_>, delivery: &Delivery<'_>) -> Result<Transaction> {
    let run = delivery.run;
    let mut note = Note::from([(RUNS.to_owned(), runs.listings_of(run)?)]);
    for name in delivery.subject_names() {
        if let Some(table) = Snapshot::load(root, &name)? {
            note.insert(name, table.listings_of(run)?);
        }
    }
    // Exact as a double too, which is how some readers of the log take numbers.
    let number = fastrand::Rng::with_seed(uuid::Uuid::new_v4().as_u64_pair().0).i64(1..1 << 53);
    let path = Path::new(WITHDRAWN)
        .join(path_segment(run))
        .join(number.to_string());
    root.write(delivery.folder, &path, &serde_json::to_vec(&note).or_bug()?)?;
    Ok(Transaction::new(transaction_id(run), number))
}

/// The transaction after which no note of the run counts.
pub fn reset(run: &str) -> Transaction {
    Transaction::new(transaction_id(run), 0)
}

/// All notes, or those of `only` one run, whether they count or not.
pub fn paths(root: &Root, only: Option<&str>) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for folder in FOLDERS {
        let folder = Path::new(folder).join(only.map(path_segment).unwrap_or_default());
        let notes = root.list(&folder)?.into_iter();
        paths.extend(notes.map(|note| PathBuf::from(note.location.as_ref())));
    }
    Ok(paths)
}

/// The run of a note, and whether the note counts.
pub fn judge(runs: &Snapshot<'_>, note: &Path) -> Result<Option<(String, bool)>> {
    let Some(run) = run_of(note) else {
        return Ok(None);
    };
    let counts = note.ends_with(runs.transaction(&transaction_id(&run))?.to_string());
    Ok(Some((run, counts)))
}

/// The notes that count, by the name of their run.
pub fn read(
    root: &Root,
    runs: &Snapshot<'_>,
    only: Option<&str>,
) -> Result<BTreeMap<String, Note>> {
    let mut notes = BTreeMap::new();
    for path in paths(root, only)? {
        if let Some((run, true)) = judge(runs, &path)?
            && let Some(bytes) = root.read(&path)?
        {
            let note = serde_json::from_slice(&bytes).reading(root.join(&path))?;
            notes.insert(run, note);
        }
    }
    Ok(notes)
}

pub fn delete(root: &Root, notes: &[PathBuf]) -> Result<()> {
    notes
        .iter()
        .try_for_each(|note| root.delete_with_folders(note))
}
