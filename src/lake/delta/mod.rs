//! A lake of Delta tables.
//!
//! A claim on a run's name is a pair of Delta application transactions, which checkpoints and
//! compaction keep: one for the name, and one for the name with the data's fingerprint. Their
//! version is the claim's number. Each table records the claim under which it got the run, so a
//! second export of the same data joins the first, and an overtaken export stops. A removal is a
//! claim that commits no files.
//!
//! A `--replace` of a run that has claim 1 makes these commits:
//!
//! | Table | Commit | rankfold then reads | A join with `runs` reads |
//! |---|---|---|---|
//! | `runs` | Claim 2; the row goes; its note counts | The old run, by the note | Nothing |
//! | Each subject | Claim 2; new files for old | The old run, by the note | Nothing |
//! | `runs` | The new row; no note counts | The new run | The new run |

mod claims;
mod garbage;
mod publish;
mod snapshot;
mod sorted;
mod statistics;
mod tables;
mod withdrawn;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicI64, Ordering};

use object_store::ObjectMeta;

use self::claims::ClaimIds;
use self::snapshot::Snapshot;
use self::withdrawn::Note;
use super::ledger::{
    Delivery, FIRST_SUBJECT, LakeState, Ledger, REMOVED, RUNS, Removal, RunFile, TableState,
};
use super::root::{READS_AT_ONCE, Root};
use super::ticket::Writer;
use crate::error::Result;
use crate::runtime::parallel;

/// The folder by which a Delta table is known.
pub const LOG: &str = "_delta_log";

pub struct Delta<'r> {
    root: &'r Root,
    /// On the delivery's name, in any table, as `prepare` found it. `runs` alone cannot tell: it
    /// forgets its transactions when someone makes it anew from its rows.
    highest_claim: AtomicI64,
}

impl Ledger for Delta<'_> {
    fn read(&self, subjects: &[String], only: Option<&str>) -> Result<LakeState> {
        let Some(runs) = Snapshot::load(self.root, RUNS)? else {
            return Ok(LakeState::default());
        };
        let is_asked_for = |run: &str| only.is_none_or(|only| only == run);
        let rows = runs
            .files(is_asked_for)?
            .into_iter()
            .filter(|file| file.listing.rows > 0);
        let listed: BTreeSet<String> = rows.map(|file| file.run).collect();
        let mut notes = withdrawn::read(self.root, &runs, only)?;
        notes.retain(|run, _| !listed.contains(run));

        let mut state = LakeState {
            runs: table_state(RUNS, &runs, &listed, &notes)?,
            subjects: Vec::new(),
            withdrawn: notes.keys().cloned().collect(),
            version: Some(runs.version()),
        };
        for table in tables::load_existing(self.root, subjects)? {
            let found = table_state(table.name(), &table, &listed, &notes)?;
            state.subjects.push(found);
        }
        Ok(state)
    }

    fn is_current(&self, state: &LakeState) -> Result<bool> {
        let Some(version) = state.version else {
            return Ok(false);
        };
        let next = snapshot::commit_path(RUNS, version + 1);
        Ok(!self.root.join(next).exists()?)
    }

    fn begun(&self, runs: BTreeSet<String>) -> Result<BTreeSet<String>> {
        if runs.is_empty() {
            return Ok(runs);
        }
        let Some(table) = Snapshot::load(self.root, FIRST_SUBJECT)? else {
            return Ok(BTreeSet::new());
        };
        let files = table.files(|run| runs.contains(run))?;
        Ok(files.into_iter().map(|file| file.run).collect())
    }

    /// Checks the tables that exist, and only then makes the others.
    fn prepare(&self, delivery: &Delivery<'_>, _: &LakeState) -> Result<()> {
        let ids = ClaimIds::of(delivery);
        let tables = Vec::from_iter(delivery.tables());
        let claims = parallel::map(READS_AT_ONCE, &tables, |new| {
            let Some(table) = Snapshot::load(self.root, &new.name)? else {
                return Ok(None);
            };
            table.check_writable(&new.columns, delivery.may_replace.then_some(delivery.run))?;
            table.transaction(&ids.name).map(Some)
        })?;
        for (new, _) in tables
            .iter()
            .zip(&claims)
            .filter(|(_, claim)| claim.is_none())
        {
            Snapshot::create(self.root, new)?.check_writable(&new.columns, None)?;
        }
        let highest_claim = claims.into_iter().flatten().max().unwrap_or(0);
        self.highest_claim.store(highest_claim, Ordering::Relaxed);
        Ok(())
    }

    fn remove(&self, subjects: &[String], run: &str) -> Result<Removal> {
        let ids = ClaimIds::new(run, REMOVED);
        let mut highest_claim = 0;
        let mut has_files = false;
        for table in tables::load_existing(self.root, &[subjects, &[RUNS.to_owned()]].concat())? {
            table.check_removable(run)?;
            highest_claim = highest_claim.max(table.transaction(&ids.name)?);
            has_files |= !table.listings_of(run)?.is_empty();
        }
        if highest_claim == 0 && !has_files {
            return Ok(Removal::NeverThere);
        }
        let (claim, is_repeat) = self.claim_for_removal(run, highest_claim)?;
        // An overtaken export has made all its tables by now, and each must learn of the claim.
        for table in tables::load_existing(self.root, subjects)?.iter().rev() {
            tables::retry(self.root, table.name(), |table| {
                let seen = table.transaction(&ids.name)?;
                let is_done = seen > claim || seen == claim && table.listings_of(run)?.is_empty();
                let is_done = is_done || table.overwrite(run, Vec::new(), ids.numbered(claim))?;
                Ok(is_done.then_some(()))
            })?;
        }
        Ok(if is_repeat && !has_files {
            Removal::RemovedEarlier
        } else {
            Removal::Removed
        })
    }

    fn unneeded(
        &self,
        files: &[ObjectMeta],
        writers: &[Writer],
        _: &LakeState,
    ) -> Result<Vec<ObjectMeta>> {
        garbage::unneeded(self.root, files, writers)
    }

    fn publish(&self, delivery: &Delivery<'_>) -> Result<()> {
        let highest_claim = self.highest_claim.load(Ordering::Relaxed);
        publish::publish(self.root, delivery, highest_claim)
    }
}

/// What the log lists for the `listed` runs, and what their notes list for withdrawn ones.
fn table_state(
    name: &str,
    table: &Snapshot<'_>,
    listed: &BTreeSet<String>,
    notes: &BTreeMap<String, Note>,
) -> Result<TableState> {
    let mut files = BTreeSet::from_iter(table.files(|run| listed.contains(run))?);
    for (run, note) in notes {
        let listings = note.get(name).into_iter().flatten().cloned();
        files.extend(listings.map(|listing| RunFile {
            run: run.clone(),
            listing,
        }));
    }
    Ok(TableState {
        name: name.to_owned(),
        folder: name.into(),
        columns: table.columns(),
        files,
    })
}

impl<'r> Delta<'r> {
    pub fn new(root: &'r Root) -> Self {
        Self {
            root,
            highest_claim: AtomicI64::new(0),
        }
    }

    /// Takes the run out of `runs`. Returns the claim, and whether an earlier removal made it.
    fn claim_for_removal(&self, run: &str, highest_claim: i64) -> Result<(i64, bool)> {
        let ids = ClaimIds::new(run, REMOVED);
        tables::retry(self.root, RUNS, |runs| {
            let latest = runs.transaction(&ids.name)?;
            if latest >= highest_claim
                && ids.has(runs, latest)?
                && runs.listings_of(run)?.is_empty()
            {
                return Ok(Some((latest, true)));
            }
            let claim = latest.max(highest_claim) + 1;
            let notes = withdrawn::paths(self.root, Some(run))?;
            let mut transactions = ids.numbered(claim);
            transactions.push(withdrawn::reset(run));
            if !runs.overwrite(run, Vec::new(), transactions)? {
                return Ok(None);
            }
            withdrawn::delete(self.root, &notes)?;
            Ok(Some((claim, false)))
        })
    }
}
