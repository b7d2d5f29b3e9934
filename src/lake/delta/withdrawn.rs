//! Notes that list the files of a run while `--replace` takes it out of the tables.
//!
//! Delta keeps a removed file until a `VACUUM`, so the list is all that we need to read the run.
//! A note counts only while `runs` has an application transaction whose version is the note's
//! number. The commit that withdraws the run sets it, and the one that adds the new run resets it,
//! so a note that a killed export has left means nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use deltalake_core::kernel::Transaction;

use super::snapshot::Snapshot;
use crate::error::{ErrorContext, Result};
use crate::lake::ledger::{Delivery, RUNS};
use crate::lake::root::Root;
use crate::parquet::Listing;
use crate::text::{from_path_segment, path_segment};

/// Inside `runs`. Readers and `VACUUM` pass over names that start with an underscore.
const FOLDER: &str = "_withdrawn";

/// The run's files in each table.
pub type Note = BTreeMap<String, Vec<Listing>>;

fn transaction_id(run: &str) -> String {
    format!("rankfold/withdrawn/{run}")
}

fn folder_of(run: &str) -> PathBuf {
    Path::new(RUNS).join(FOLDER).join(path_segment(run))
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
    let path = folder_of(run).join(number.to_string());
    root.write(delivery.folder, &path, &serde_json::to_vec(&note).or_bug()?)?;
    Ok(Transaction::new(transaction_id(run), number))
}

/// The transaction after which no note of the run counts.
pub fn reset(run: &str) -> Transaction {
    Transaction::new(transaction_id(run), 0)
}

/// All notes of a run, whether they count or not.
pub fn paths(root: &Root, run: &str) -> Result<Vec<PathBuf>> {
    let notes = root.list(&folder_of(run))?;
    Ok(notes
        .iter()
        .map(|note| note.location.as_ref().into())
        .collect())
}

/// The notes that count, by the name of their run.
pub fn read(root: &Root, runs: &Snapshot<'_>) -> Result<BTreeMap<String, Note>> {
    let noted: BTreeSet<String> = root
        .list(&Path::new(RUNS).join(FOLDER))?
        .iter()
        .filter_map(|note| {
            note.location
                .as_ref()
                .rsplit('/')
                .nth(1)
                .map(from_path_segment)
        })
        .collect();
    let mut notes = BTreeMap::new();
    for run in noted {
        let number = runs.transaction(&transaction_id(&run))?;
        let path = folder_of(&run).join(number.to_string());
        if let Some(bytes) = root.read(&path)? {
            notes.insert(
                run,
                serde_json::from_slice(&bytes).reading(root.join(&path))?,
            );
        }
    }
    Ok(notes)
}
