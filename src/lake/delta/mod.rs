//! A lake of Delta tables.
//!
//! A claim on a run's name is a pair of Delta application transactions, which checkpoints and
//! compaction keep: one for the name, and one for the name with the data's fingerprint. Their
//! version is the claim's number. Each table records the claim under which it got the run, so a
//! second export of the same data skips what is done, and an overtaken export stops.
//!
//! A `--replace` of a run that has claim 1 makes these commits:
//!
//! | Table | Commit | rankfold then reads | A join with `runs` reads |
//! |---|---|---|---|
//! | `runs` | Claim 2; the row goes; its note counts | The old run, by the note | Nothing |
//! | Each subject | Claim 2; new files for old | The old run, by the note | Nothing |
//! | `runs` | The new row; no note counts | The new run | The new run |

mod snapshot;
mod sorted;
mod statistics;
mod withdrawn;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::time::Duration;

use deltalake_core::kernel::{Action, Add, Transaction};

use self::snapshot::Snapshot;
use self::withdrawn::Note;
use super::ledger::{
    Delivery, LakeState, Ledger, NewTable, RUN, RUNS, RunFile, TableState, name_is_taken,
    partition_folder,
};
use super::root::Root;
use crate::error::{Error, ErrorKind, Result};
use crate::parquet;
use crate::runtime::cancel;
use crate::store::Location;

/// The folder by which a Delta table is known.
pub const LOG: &str = "_delta_log";
/// How often a commit is tried while other writers keep winning.
const ATTEMPTS: u64 = 100;

pub struct Delta<'r> {
    root: &'r Root,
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
    fn of(delivery: &Delivery<'_>) -> Self {
        Self {
            name: format!("rankfold/run/{}", delivery.run),
            content: format!("rankfold/content/{}/{}", delivery.fingerprint, delivery.run),
        }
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
        let mut notes = withdrawn::read(self.root, &runs)?;
        notes.retain(|run, _| is_asked_for(run) && !listed.contains(run));

        let mut state = LakeState {
            runs: table_state(RUNS, &runs, &listed, &notes)?,
            subjects: Vec::new(),
            withdrawn: notes.keys().cloned().collect(),
        };
        for name in subjects {
            if let Some(table) = Snapshot::load(self.root, name)? {
                state
                    .subjects
                    .push(table_state(name, &table, &listed, &notes)?);
            }
        }
        Ok(state)
    }

    fn publish(&self, delivery: &Delivery<'_>) -> Result<()> {
        let highest_claim = self.prepare_tables(delivery)?;
        let mut uploads = Vec::new();
        for table in delivery.subjects.iter().chain([&delivery.row]) {
            uploads.push(self.upload(delivery, table)?);
        }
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
        columns: table.columns(),
        files,
    })
}

impl<'r> Delta<'r> {
    pub fn new(root: &'r Root) -> Self {
        Self { root }
    }

    /// Checks the tables that exist, and only then makes the others.
    ///
    /// Returns the highest claim on the name that any has seen. `runs` alone cannot tell: it
    /// forgets its transactions when someone makes it anew from its rows.
    fn prepare_tables(&self, delivery: &Delivery<'_>) -> Result<i64> {
        let ids = ClaimIds::of(delivery);
        let mut highest_claim = 0;
        let mut missing = Vec::new();
        for new in delivery.tables() {
            let Some(table) = Snapshot::load(self.root, &new.name)? else {
                missing.push(new);
                continue;
            };
            table.check_writable(new, delivery.may_replace.then_some(delivery.run))?;
            highest_claim = highest_claim.max(table.transaction(&ids.name)?);
        }
        for new in missing {
            Snapshot::create(self.root, new)?.check_writable(new, None)?;
        }
        Ok(highest_claim)
    }

    fn upload<'d>(&self, delivery: &Delivery<'_>, table: &'d NewTable) -> Result<Upload<'d>> {
        let folder = partition_folder(delivery.run);
        let partition_values = HashMap::from([(RUN.to_owned(), Some(delivery.run.to_owned()))]);
        let mut adds = Vec::new();
        for (number, file) in table.files.iter().filter(|file| file.rows > 0).enumerate() {
            let local = delivery.folder.join(&file.path);
            let footer = parquet::footer(&Location::on_disk(&local), file.bytes)?;
            let path = format!("{folder}/part-{number:05}-{}", file.path.display());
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
            let is_ours = latest > 0 && runs.transaction(&ids.content)? == latest;
            let is_whole = !runs.listings_of(delivery.run)?.is_empty();
            if is_ours && latest >= highest_claim && !(is_whole && delivery.may_replace) {
                return Ok(Some(latest));
            }
            let is_taken = is_whole || latest > 0 && !is_ours;
            if is_taken && !delivery.may_replace {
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
            let is_done = table.transaction(&ids.content)? == claim
                && table.listings_of(run)?.is_empty() == upload.adds.is_empty();
            if is_done {
                return self.discard_unlisted(run, upload).map(Some);
            }
            let mut actions: Vec<Action> = upload.adds.iter().cloned().map(Action::Add).collect();
            actions.extend(table.added_columns(&upload.table.columns)?);
            let mut transactions = ids.numbered(claim);
            // Listed before the commit, since the next `--replace` may write a note right after it.
            let mut notes = Vec::new();
            if upload.table.name == RUNS {
                notes = withdrawn::paths(self.root, run)?;
                transactions.push(withdrawn::reset(run));
            }
            if !table.overwrite(run, actions, transactions)? {
                return Ok(None);
            }
            notes
                .iter()
                .try_for_each(|note| self.root.delete(note))
                .map(Some)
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
        let gone = || Error::output(self.root.join(name), "was removed during the export");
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
        let cause = "other writers keep changing the table; run the export again";
        Err(Error::output(self.root.join(name), cause))
    }
}
