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

mod garbage;
mod snapshot;
mod sorted;
mod statistics;
mod withdrawn;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use deltalake_core::kernel::{Action, Add, Transaction};
use object_store::ObjectMeta;

use self::snapshot::Snapshot;
use self::withdrawn::Note;
use super::ledger::{
    Delivery, FIRST_SUBJECT, LakeState, Ledger, NewTable, REMOVED, RUN, RUNS, Removal, RunFile,
    TableState, escaped_folder, name_is_taken, partition_folder,
};
use super::root::{READS_AT_ONCE, Root};
use super::ticket::{self, Writer};
use crate::error::{Error, ErrorKind, Result};
use crate::parquet;
use crate::runtime::{cancel, parallel};
use crate::store::Location;

/// The folder by which a Delta table is known.
pub const LOG: &str = "_delta_log";
/// How often a commit is tried while other writers keep winning.
const ATTEMPTS: u64 = 100;

pub struct Delta<'r> {
    root: &'r Root,
    /// On the delivery's name, in any table, as `prepare` found it. `runs` alone cannot tell: it
    /// forgets its transactions when someone makes it anew from its rows.
    highest_claim: AtomicI64,
}

/// Files that lie in a table's folder, and that no reader sees until its log lists them.
struct Upload<'d> {
    table: &'d NewTable,
    adds: Vec<Add>,
}

/// The ids of the transactions that make up a claim.
struct ClaimIds {
    name: String,
    content: String,
}

impl ClaimIds {
    fn new(run: &str, fingerprint: &str) -> Self {
        Self {
            name: format!("rankfold/run/{run}"),
            content: format!("rankfold/content/{fingerprint}/{run}"),
        }
    }

    fn of(delivery: &Delivery<'_>) -> Self {
        Self::new(delivery.run, delivery.fingerprint)
    }

    /// Whether the claim with this number is for this content.
    fn has(&self, table: &Snapshot<'_>, claim: i64) -> Result<bool> {
        Ok(claim > 0 && table.transaction(&self.content)? == claim)
    }

    fn numbered(&self, claim: i64) -> Vec<Transaction> {
        vec![
            Transaction::new(&self.name, claim),
            Transaction::new(&self.content, claim),
        ]
    }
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
        for table in self.load_existing(subjects)? {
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
        for table in self.load_existing(&[subjects, &[RUNS.to_owned()]].concat())? {
            table.check_removable(run)?;
            highest_claim = highest_claim.max(table.transaction(&ids.name)?);
            has_files |= !table.listings_of(run)?.is_empty();
        }
        if highest_claim == 0 && !has_files {
            return Ok(Removal::NeverThere);
        }
        let (claim, is_repeat) = self.claim_for_removal(run, highest_claim)?;
        // An overtaken export has made all its tables by now, and each must learn of the claim.
        for table in self.load_existing(subjects)?.iter().rev() {
            self.retry(table.name(), |table| {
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
        let tables = Vec::from_iter(delivery.subjects.iter().chain([&delivery.row]));
        let uploads = parallel::map(READS_AT_ONCE, &tables, |table| self.upload(delivery, table))?;
        let mut pending = uploads.iter();
        let landed = self
            .claim(delivery, highest_claim)
            .and_then(|claim| pending.try_for_each(|upload| self.commit(delivery, upload, claim)));
        if landed
            .as_ref()
            .is_err_and(|error| error.kind() == ErrorKind::Refused)
        {
            pending.try_for_each(|upload| self.discard_unlisted(delivery.run, upload))?;
        }
        landed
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

    fn load_existing(&self, names: &[String]) -> Result<Vec<Snapshot<'r>>> {
        let tables = parallel::map(READS_AT_ONCE, names, |name| Snapshot::load(self.root, name))?;
        Ok(tables.into_iter().flatten().collect())
    }

    /// Takes the run out of `runs`. Returns the claim, and whether an earlier removal made it.
    fn claim_for_removal(&self, run: &str, highest_claim: i64) -> Result<(i64, bool)> {
        let ids = ClaimIds::new(run, REMOVED);
        self.retry(RUNS, |runs| {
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

    /// Whether an earlier claim keeps the name: its export is at work, or has left rows.
    fn is_held(&self, runs: &Snapshot<'_>, delivery: &Delivery<'_>, claim: i64) -> Result<bool> {
        let run = delivery.run;
        if claim == 0 || ClaimIds::new(run, REMOVED).has(runs, claim)? {
            return Ok(false);
        }
        for fingerprint in ticket::arriving(self.root, run)? {
            if ClaimIds::new(run, &fingerprint).has(runs, claim)? {
                return Ok(true);
            }
        }
        for table in self.load_existing(&delivery.subject_names())? {
            if table.listings_of(run)?.iter().any(|file| file.rows > 0) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn upload<'d>(&self, delivery: &Delivery<'_>, table: &'d NewTable) -> Result<Upload<'d>> {
        // On S3, polars refuses a Delta table whose paths have letters beyond ASCII.
        let folder = if self.root.location.is_remote() {
            escaped_folder(delivery.run)
        } else {
            partition_folder(delivery.run)
        };
        let partition_values = HashMap::from([(RUN.to_owned(), Some(delivery.run.to_owned()))]);
        let mut adds = Vec::new();
        // Also a file without rows, since a reader of the bare folder fails where it finds none.
        for (number, file) in table.files.iter().enumerate() {
            let local = delivery.folder.join(&file.path);
            let footer = parquet::footer(&Location::on_disk(&local), file.bytes)?;
            let id = file.path.with_extension("");
            let path = format!(
                "{folder}/part-{number:05}-{}{}",
                id.display(),
                garbage::ENDING
            );
            self.root
                .place(&local, &Path::new(&table.name).join(&path))?;
            adds.push(Add {
                path,
                partition_values: partition_values.clone(),
                size: file.bytes as i64,
                modification_time: chrono::Utc::now().timestamp_millis(),
                data_change: true,
                stats: Some(statistics::of(&footer, &table.columns)),
                ..Add::default()
            });
        }
        Ok(Upload { table, adds })
    }

    /// Takes the name, or joins the claim of an export of the same data. Returns its number.
    fn claim(&self, delivery: &Delivery<'_>, highest_claim: i64) -> Result<i64> {
        let ids = ClaimIds::of(delivery);
        self.retry(RUNS, |runs| {
            let latest = runs.transaction(&ids.name)?;
            let is_ours = ids.has(runs, latest)?;
            let is_whole = !runs.listings_of(delivery.run)?.is_empty();
            if is_ours && latest >= highest_claim && !(is_whole && delivery.may_replace) {
                return Ok(Some(latest));
            }
            if !delivery.may_replace
                && (is_whole || !is_ours && self.is_held(runs, delivery, latest)?)
            {
                return Err(name_is_taken(delivery.run));
            }
            let claim = latest.max(highest_claim) + 1;
            let mut transactions = ids.numbered(claim);
            if is_whole {
                transactions.push(withdrawn::write(self.root, runs, delivery)?);
            }
            let has_landed = runs.overwrite(delivery.run, Vec::new(), transactions)?;
            Ok(has_landed.then_some(claim))
        })
    }

    /// Makes these the run's only files in the table, unless a later claim has the name.
    fn commit(&self, delivery: &Delivery<'_>, upload: &Upload<'_>, claim: i64) -> Result<()> {
        let run = delivery.run;
        let ids = ClaimIds::of(delivery);
        self.retry(&upload.table.name, |table| {
            if table.transaction(&ids.name)? > claim {
                return Err(name_is_taken(run));
            }
            // What a killed export has left is not kept: it may have had other options.
            let is_done = ids.has(table, claim)?
                && !table.listings_of(run)?.is_empty()
                && !self.load(RUNS)?.listings_of(run)?.is_empty();
            if is_done {
                return self.discard_unlisted(run, upload).map(Some);
            }
            let mut actions: Vec<Action> = upload.adds.iter().cloned().map(Action::Add).collect();
            actions.extend(table.added_columns(&upload.table.columns)?);
            let mut transactions = ids.numbered(claim);
            // Listed before the commit, since the next `--replace` may write a note right after it.
            let mut notes = Vec::new();
            if upload.table.name == RUNS {
                notes = withdrawn::paths(self.root, Some(run))?;
                transactions.push(withdrawn::reset(run));
            }
            if !table.overwrite(run, actions, transactions)? {
                return Ok(None);
            }
            withdrawn::delete(self.root, &notes).map(Some)
        })
    }

    /// A commit whose answer was lost may have landed, so only what the log lacks is removed.
    fn discard_unlisted(&self, run: &str, upload: &Upload<'_>) -> Result<()> {
        let name = &upload.table.name;
        let listed = self.load(name)?.listings_of(run)?;
        for add in &upload.adds {
            if listed.iter().all(|file| file.path != Path::new(&add.path)) {
                self.root.delete(&Path::new(name).join(&add.path))?;
            }
        }
        Ok(())
    }

    fn load(&self, name: &str) -> Result<Snapshot<'r>> {
        let gone = || {
            Error::output(
                self.root.join(name),
                "was removed while it was being written",
            )
        };
        Snapshot::load(self.root, name)?.ok_or_else(gone)
    }

    /// Tries `change` on fresh snapshots of a table until it has a result.
    fn retry<T>(
        &self,
        name: &str,
        mut change: impl FnMut(&Snapshot<'_>) -> Result<Option<T>>,
    ) -> Result<T> {
        for attempt in 0..ATTEMPTS {
            cancel::check()?;
            if let Some(result) = change(&self.load(name)?)? {
                return Ok(result);
            }
            let longest_pause = 10 * attempt.min(20);
            std::thread::sleep(Duration::from_millis(fastrand::u64(..=longest_pause)));
        }
        let cause = "other writers keep changing the table; run the command again";
        Err(Error::output(self.root.join(name), cause))
    }
}
