//! A lake of plain Parquet files in Hive's `run=NAME` folders.
//!
//! A claim on a run's name is a numbered file that only one writer can create. Every file carries
//! its claim's number in its name, and a run is made of the files whose number is that of its
//! newest row in `runs`. A file is removed only once a row with a higher number is there.
//!
//! Other readers take every file that they find, so a run's row is hidden from them for as long as
//! its tables hold the files of two claims. It then lies in `_withdrawn`.
//!
//! A `--replace` of a run that has claim 1:
//!
//! | Step | rankfold then reads | A join with `runs` reads |
//! |---|---|---|
//! | Claim 2, and hide row 1 | The old run | Nothing |
//! | Add the files of claim 2 | The old run | Nothing |
//! | Add row 2, hidden | The new run | Nothing |
//! | Remove all of claim 1 | The new run | Nothing |
//! | Show row 2 | The new run | The new run |
//!
//! A removal takes a claim too, and then deletes the rows and the files of all lower numbers.

mod claims;
mod footers;
mod names;
mod publish;
mod tables;
mod widen;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use object_store::ObjectMeta;

use self::claims::Claims;
pub use self::claims::FOLDER as CLAIMS;
pub use self::footers::Footers;
use self::names::{StoredFile, claim_of};
pub use self::tables::Hive;
use super::ledger::{
    Delivery, FIRST_SUBJECT, LakeState, Ledger, REMOVED, RUNS, Removal, RunFile,
    refuse_other_types, run_of_folder,
};
use super::root::Root;
use super::runs::VERSION_COLUMN;
use super::ticket::{self, Writer};
use crate::error::Result;
use crate::runtime::cancel;

/// Captures may lie in `runs/run=3` too.
pub fn is_lake(root: &Root) -> Result<bool> {
    for folder in [claims::FOLDER, claims::EARLIER_FOLDER] {
        if root.has_folder(Path::new(folder))? {
            return Ok(true);
        }
    }
    // A program that copies the tables drops the claims.
    let footers = Footers::default();
    let folders = root.folders(Path::new(RUNS))?;
    for folder in folders
        .iter()
        .filter(|folder| run_of_folder(folder).is_some())
    {
        let objects = root.entries(&Path::new(RUNS).join(folder))?.objects;
        for file in objects.iter().filter_map(StoredFile::of) {
            if let Ok(Some(footer)) = footers.of(root, &file)
                && footer
                    .columns
                    .iter()
                    .any(|column| column.name == VERSION_COLUMN)
            {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// The claim of each whole run. 0 where another program wrote its row.
fn claims_of_rows(state: &LakeState) -> BTreeMap<&str, i64> {
    let claim = |row: &RunFile| {
        let name = row.listing.path.file_name().unwrap_or_default();
        claim_of(&name.to_string_lossy())
    };
    let rows = state.runs.files.iter();
    rows.map(|row| (row.run.as_str(), claim(row))).collect()
}

impl Ledger for Hive<'_> {
    fn read(&self, subjects: &[String], only: Option<&str>) -> Result<LakeState> {
        self.state(subjects, only)
    }

    fn schemas(&self, subjects: &[String]) -> Result<LakeState> {
        self.read(subjects, None)
    }

    fn begun(&self, runs: BTreeSet<String>) -> Result<BTreeSet<String>> {
        let mut begun = BTreeSet::new();
        for run in runs {
            if !self.files(FIRST_SUBJECT, Some(&run))?.is_empty() {
                begun.insert(run);
            }
        }
        Ok(begun)
    }

    fn remove(&self, subjects: &[String], run: &str) -> Result<Removal> {
        let claims = Claims::on(self.root, run);
        let claim = loop {
            cancel::check()?;
            // In this order, every export with a lower number than ours has ended.
            let (latest, content) = claims.latest()?;
            ticket::refuse_writers(self.root, run)?;
            let files = self.files_of_run(subjects, run)?;
            match (files.iter().map(|file| file.claim).max(), latest) {
                (None, 0) => return Ok(Removal::NeverThere),
                (None, _) if content == REMOVED => return Ok(Removal::RemovedEarlier),
                (newest_files, _) => {
                    let claim = latest.max(newest_files.unwrap_or(0)) + 1;
                    if claims.take(claim, REMOVED)? {
                        break claim;
                    }
                }
            }
        };
        // Whoever began to widen the run's files just now has not seen the claim.
        ticket::refuse_writers(self.root, run)?;
        self.delete(subjects, run, |file| file.claim < claim)?;
        Ok(Removal::Removed)
    }

    /// Files of a later claim than the row's are an unfinished run's, and go only if its export is
    /// known to have died. Another program's files never go.
    fn unneeded(
        &self,
        files: &[ObjectMeta],
        writers: &[Writer],
        state: &LakeState,
    ) -> Result<Vec<ObjectMeta>> {
        let claims = claims_of_rows(state);
        let is_unneeded = |file: StoredFile| {
            let mut own = writers.iter().filter(|writer| writer.work.run == file.run);
            if file.claim == 0 || own.clone().any(Writer::may_live) {
                return false;
            }
            let has_died = own.any(|writer| !writer.work.fingerprint.is_empty());
            match claims.get(file.run.as_str()) {
                Some(0) => false,
                Some(&claim) => file.claim < claim || file.claim > claim && has_died,
                None => has_died,
            }
        };
        let unneeded = files
            .iter()
            .filter(|file| StoredFile::of(file).is_some_and(is_unneeded));
        Ok(unneeded.cloned().collect())
    }

    fn tidy(&self, subjects: &[String], workspace: &Path) -> Result<()> {
        claims::move_earlier(self.root)?;
        widen::all_runs(self, subjects, workspace)
    }

    fn prepare(&self, delivery: &Delivery<'_>, known: &LakeState) -> Result<()> {
        for new in delivery.tables() {
            let columns = known
                .table(&new.name)
                .map_or(&[][..], |table| &table.columns);
            refuse_other_types(self.root.join(&new.name), columns, &new.columns)?;
        }
        Ok(())
    }

    fn publish(&self, delivery: &Delivery<'_>) -> Result<()> {
        publish::publish(self, delivery)
    }
}
