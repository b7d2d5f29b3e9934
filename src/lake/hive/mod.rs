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
mod names;
mod widen;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use object_store::ObjectMeta;

use self::claims::Claims;
pub use self::claims::FOLDER as CLAIMS;
use self::names::{CHECKSUM_DIGITS, StoredFile, claim_of, data_name, hidden_name};
use super::ledger::{
    Delivery, FIRST_SUBJECT, LakeState, Ledger, REMOVED, RUN, RUNS, Removal, RunFile, TableState,
    WITHDRAWN, name_is_taken, partition_folder, partition_folders, refuse_other_types,
    run_of_folder,
};
use super::root::{READS_AT_ONCE, Root};
use super::runs::VERSION_COLUMN;
use super::ticket::{self, Ticket, Work, Writer};
use crate::cells::ColumnRequest;
use crate::error::{ErrorContext, Result};
use crate::parquet::{self, Listing};
use crate::runtime::{cancel, lock, parallel};

pub struct Hive<'r> {
    root: &'r Root,
    footers: &'r Footers,
}

/// Those that have been read, by the path and the size of their file.
#[derive(Default)]
pub struct Footers(Mutex<HashMap<(PathBuf, u64), Footer>>);

#[derive(Clone)]
struct Footer {
    columns: Vec<ColumnRequest>,
    rows: u64,
    /// Of the file, which may have been widened since it was listed.
    bytes: u64,
}

/// Captures may lie in `runs/run=3` too.
pub fn is_lake(root: &Root) -> Result<bool> {
    for folder in [claims::FOLDER, claims::EARLIER_FOLDER] {
        if root.has_folder(Path::new(folder))? {
            return Ok(true);
        }
    }
    // A program that copies the tables drops the claims.
    let footers = Footers::default();
    let hive = Hive::new(root, &footers);
    let folders = root.folders(Path::new(RUNS))?;
    for folder in folders
        .iter()
        .filter(|folder| run_of_folder(folder).is_some())
    {
        let objects = root.entries(&Path::new(RUNS).join(folder))?.objects;
        for file in objects.iter().filter_map(StoredFile::of) {
            if let Ok(Some(footer)) = hive.footer(&file)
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

fn folder_of(table: &str, run: &str) -> PathBuf {
    Path::new(table).join(partition_folder(run))
}

/// Of a run's rows, the one that counts is the greatest by this.
fn precedence(row: &StoredFile) -> (i64, bool) {
    (row.claim, !row.is_hidden)
}

/// Keeps those of a table's files that belong to the run whose row is `row`.
fn keep_files_of(row: &StoredFile, files: &mut Vec<StoredFile>) {
    let has_own = files.iter().any(|file| file.claim == row.claim);
    files.retain(|file| match (row.is_hidden, row.claim, file.claim) {
        _ if file.claim == row.claim => true,
        // Another program rewrote the row, and no export has touched the run since.
        (false, 0, _) => true,
        // Another program's file. Beside ours and under a hidden row, it is the old run's.
        (_, _, 0) => !(row.is_hidden && has_own),
        _ => false,
    });
}

fn run_file(file: StoredFile, rows: u64, bytes: u64) -> RunFile {
    RunFile {
        run: file.run,
        listing: Listing::unverified(file.path, rows, bytes),
    }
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
        let mut row_files = self.counting_rows(only)?;
        let hidden = row_files.iter().filter(|row| row.is_hidden);
        let mut state = LakeState {
            withdrawn: hidden.map(|row| row.run.clone()).collect(),
            ..LakeState::default()
        };
        for name in subjects {
            let files = self.files_under(&row_files, name, only)?;
            state.subjects.push(self.table_state(name, files)?);
        }
        // Our own rows are one to a file, so a list of the runs need not open hundreds of files.
        let needs_no_footer = |row: &mut StoredFile| subjects.is_empty() && row.is_ours();
        let unopened: Vec<StoredFile> = row_files.extract_if(.., needs_no_footer).collect();
        state.runs = self.table_state(RUNS, row_files)?;
        for row in unopened {
            let bytes = row.bytes;
            state.runs.files.insert(run_file(row, 1, bytes));
        }
        Ok(state)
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
        let rows = self.counting_rows(None)?;
        let mut narrow: BTreeMap<String, Vec<_>> = BTreeMap::new();
        for table in subjects.iter().map(String::as_str).chain([RUNS]) {
            let mut files = match table {
                RUNS => rows.clone(),
                _ => self.files_under(&rows, table, None)?,
            };
            let columns = self.table_state(table, files.clone())?.columns;
            files.retain(StoredFile::is_ours);
            for (file, footer) in self.with_footers(files)? {
                if widen::is_narrower(&footer.columns, &columns) {
                    let of_run = narrow.entry(file.run.clone()).or_default();
                    of_run.push((file, columns.clone()));
                }
            }
        }
        let mut runs = narrow.into_iter();
        runs.try_for_each(|(run, files)| self.widen_run(run, &files, workspace))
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
        let run = delivery.run;
        let subjects = delivery.subject_names();
        let present = self.files_of_run(&subjects, run)?;
        let newest_files = present.iter().map(|file| file.claim).max().unwrap_or(0);
        let Some(claim) = self.claim(delivery, newest_files)? else {
            return Ok(());
        };
        self.hide_rows(delivery, claim, newest_files)?;
        if let Err(error) = self.add_subjects(delivery, claim) {
            // No row has our number, so no reader misses these.
            let _ = self.delete(&subjects, run, |file| file.claim == claim);
            return Err(error);
        }
        self.add_row(delivery, claim)?;

        // A later export may have tidied up before we were done.
        let rows = self.files(RUNS, Some(run))?;
        if rows.iter().any(|row| row.claim > claim) {
            self.delete(&subjects, run, |file| file.claim == claim)?;
        }
        Ok(())
    }
}

impl<'r> Hive<'r> {
    pub fn new(root: &'r Root, footers: &'r Footers) -> Self {
        Self { root, footers }
    }

    /// A table's files, or those of `only` one run, whether they count or not.
    fn files(&self, table: &str, only: Option<&str>) -> Result<Vec<StoredFile>> {
        // A row moves between the two folders, and in this order it is found in one.
        let places: &[&str] = match table {
            RUNS => &[WITHDRAWN, RUNS, WITHDRAWN],
            _ => &[table],
        };
        let mut files = Vec::new();
        for place in places {
            for folder in only.map_or(vec![String::new()], partition_folders) {
                let objects = self.root.list(&Path::new(place).join(folder))?;
                files.extend(objects.iter().filter_map(StoredFile::of));
            }
        }
        files.sort_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
        files.dedup_by(|a, b| a.path.as_os_str() == b.path.as_os_str());
        Ok(files)
    }

    /// The files of `runs` that make their runs whole.
    fn counting_rows(&self, only: Option<&str>) -> Result<Vec<StoredFile>> {
        let all_rows = self.files(RUNS, only)?.into_iter();
        let (mut rows, others): (Vec<_>, Vec<_>) = all_rows.partition(StoredFile::is_ours);
        for (file, footer) in self.with_footers(others)? {
            rows.extend((footer.rows > 0).then_some(file));
        }
        rows.sort_by(|a, b| {
            (&a.run, precedence(b), &a.name).cmp(&(&b.run, precedence(a), &b.name))
        });
        // An earlier release may have hidden the same row in its own place.
        rows.dedup_by(|later, first| {
            let is_outranked = precedence(later) != precedence(first);
            later.run == first.run && (is_outranked || later.is_hidden && later.name == first.name)
        });
        Ok(rows)
    }

    /// The files of a table that belong to these rows.
    fn files_under(
        &self,
        rows: &[StoredFile],
        table: &str,
        only: Option<&str>,
    ) -> Result<Vec<StoredFile>> {
        let rows: HashMap<&str, &StoredFile> = rows.iter().map(|row| (&*row.run, row)).collect();
        let mut by_run: BTreeMap<String, Vec<StoredFile>> = BTreeMap::new();
        for file in self.files(table, only)? {
            by_run.entry(file.run.clone()).or_default().push(file);
        }
        let mut whole = Vec::new();
        for (run, mut files) in by_run {
            if let Some(row) = rows.get(&*run) {
                keep_files_of(row, &mut files);
                whole.extend(files);
            }
        }
        Ok(whole)
    }

    /// In the order in which they can go: the rows first, of those the one that counts last, and
    /// then the tables from the last to the first.
    fn files_of_run(&self, subjects: &[String], run: &str) -> Result<Vec<StoredFile>> {
        let mut files = self.files(RUNS, Some(run))?;
        files.sort_by_key(precedence);
        for table in subjects.iter().rev() {
            files.extend(self.files(table, Some(run))?);
        }
        Ok(files)
    }

    /// `None` if an export has removed the file since it was listed.
    fn footer(&self, file: &StoredFile) -> Result<Option<Footer>> {
        let key = (file.path.clone(), file.bytes);
        if let Some(known) = lock(&self.footers.0).get(&key) {
            return Ok(Some(known.clone()));
        }
        let location = self.root.join(&file.path);
        let read = |bytes| Ok((parquet::footer(&location, bytes)?, bytes));
        let found: Result<_> = read(file.bytes).or_else(|_| read(location.size()?));
        let (metadata, bytes) = match found {
            Err(_) if !location.exists()? => return Ok(None),
            other => other?,
        };
        let footer = Footer {
            columns: parquet::columns(&metadata),
            rows: metadata.file_metadata().num_rows() as u64,
            bytes,
        };
        lock(&self.footers.0).insert(key, footer.clone());
        Ok(Some(footer))
    }

    fn with_footers(&self, files: Vec<StoredFile>) -> Result<Vec<(StoredFile, Footer)>> {
        let footers = parallel::map(READS_AT_ONCE, &files, |file| self.footer(file))?;
        let pairs = files.into_iter().zip(footers);
        Ok(pairs
            .filter_map(|(file, footer)| Some((file, footer?)))
            .collect())
    }

    fn table_state(&self, name: &str, files: Vec<StoredFile>) -> Result<TableState> {
        let mut table = TableState {
            name: name.to_owned(),
            ..TableState::default()
        };
        for (file, footer) in self.with_footers(files)? {
            for column in footer
                .columns
                .into_iter()
                .filter(|column| column.name != RUN)
            {
                let mut known = table.columns.iter_mut();
                match known.find(|known| known.name.eq_ignore_ascii_case(&column.name)) {
                    Some(known) => known.kind = known.kind.widen(column.kind),
                    None => table.columns.push(column),
                }
            }
            table
                .files
                .insert(run_file(file, footer.rows, footer.bytes));
        }
        Ok(table)
    }

    /// The number of the latest claim, and whether it is for the same data. 0 if there is none.
    fn latest_claim(&self, delivery: &Delivery<'_>) -> Result<(i64, bool)> {
        let (latest, content) = Claims::on(self.root, delivery.run).latest()?;
        Ok((latest, content == delivery.fingerprint))
    }

    /// Whether a claim with this content keeps the name: its export is at work, or has left files.
    fn is_held(&self, delivery: &Delivery<'_>, content: &str) -> Result<bool> {
        if content.is_empty() || content == REMOVED {
            return Ok(false);
        }
        let arriving = ticket::arriving(self.root, delivery.run)?;
        Ok(arriving.iter().any(|fingerprint| fingerprint == content)
            || !self
                .files_of_run(&delivery.subject_names(), delivery.run)?
                .is_empty())
    }

    /// Takes the name. `None` if an export of the same data has just done all the work.
    ///
    /// No two exports share a number, since equal data may still be cut into other files.
    fn claim(&self, delivery: &Delivery<'_>, newest_files: i64) -> Result<Option<i64>> {
        let claims = Claims::on(self.root, delivery.run);
        loop {
            cancel::check()?;
            // In this order, a row that is found has a claim that is found too.
            let rows = self.files(RUNS, Some(delivery.run))?;
            let (latest, content) = claims.latest()?;
            if !delivery.may_replace {
                let is_ours = content == delivery.fingerprint;
                if !is_ours && (!rows.is_empty() || self.is_held(delivery, &content)?) {
                    return Err(name_is_taken(delivery.run));
                }
                if rows.iter().any(|row| row.claim == latest && !row.is_hidden) {
                    return Ok(None);
                }
            }
            let claim = latest.max(newest_files) + 1;
            if claims.take(claim, delivery.fingerprint)? {
                return Ok(Some(claim));
            }
        }
    }

    /// A row that another program wrote gets the number of the files that it stood for.
    fn hide_rows(&self, delivery: &Delivery<'_>, claim: i64, newest_files: i64) -> Result<()> {
        let mut rows = self.files(RUNS, Some(delivery.run))?;
        rows.retain(|row| !row.is_hidden && row.claim < claim);
        for row in &rows {
            let number = if row.claim == 0 {
                newest_files
            } else {
                row.claim
            };
            // A removal may be deleting its files, so it must not come back as a hidden row.
            if Claims::on(self.root, delivery.run).has_removal_between(number, claim)? {
                continue;
            }
            let hidden = folder_of(WITHDRAWN, &row.run).join(hidden_name(number, &row.name));
            if let Some(bytes) = self.root.read(&row.path)? {
                self.root.write(delivery.folder, &hidden, &bytes)?;
            }
        }
        rows.iter()
            .try_for_each(|row| self.root.delete_with_folders(&row.path))
    }

    fn add_subjects(&self, delivery: &Delivery<'_>, claim: i64) -> Result<()> {
        for table in &delivery.subjects {
            let folder = folder_of(&table.name, delivery.run);
            for (number, file) in table.files.iter().enumerate() {
                cancel::check()?;
                let name = data_name(claim, number, &file.sha256[..CHECKSUM_DIGITS]);
                self.root
                    .place(&delivery.folder.join(&file.path), &folder.join(name))?;
            }
        }
        // Of two exports that bring other types at once, at least one sees the other's files.
        for table in &delivery.subjects {
            let mut others = self.files(&table.name, None)?;
            others.retain(|file| file.run != delivery.run);
            let known = self.table_state(&table.name, others)?.columns;
            refuse_other_types(self.root.join(&table.name), &known, &table.columns)?;
        }
        let (latest, is_same_data) = self.latest_claim(delivery)?;
        if latest > claim && !is_same_data {
            return Err(name_is_taken(delivery.run));
        }
        Ok(())
    }

    fn add_row(&self, delivery: &Delivery<'_>, claim: i64) -> Result<()> {
        let file = &delivery.row.files[0];
        let row = delivery.folder.join(&file.path);
        let folder = folder_of(RUNS, delivery.run);
        let name = data_name(claim, 0, &file.sha256[..CHECKSUM_DIGITS]);
        let hidden = folder_of(WITHDRAWN, delivery.run).join(hidden_name(claim, &name));
        let subjects = delivery.subject_names();
        let present = self.files_of_run(&subjects, delivery.run)?;
        if present.iter().any(|file| file.claim != claim) {
            let bytes = std::fs::read(&row).writing(&self.root.location)?;
            self.root.write(delivery.folder, &hidden, &bytes)?;
            self.delete(&subjects, delivery.run, |file| file.claim < claim)?;
        }
        self.root.place(&row, &folder.join(name))?;
        // A later export is at work, and has looked for rows to hide before ours was there.
        let (latest, is_same_data) = self.latest_claim(delivery)?;
        if latest > claim && !is_same_data {
            return self.hide_rows(delivery, latest, claim);
        }
        if latest == claim {
            self.root.delete_with_folders(&hidden)?;
        }
        Ok(())
    }

    fn delete(
        &self,
        subjects: &[String],
        run: &str,
        goes: impl Fn(&StoredFile) -> bool,
    ) -> Result<()> {
        for file in self
            .files_of_run(subjects, run)?
            .iter()
            .filter(|file| goes(file))
        {
            self.root.delete_with_folders(&file.path)?;
        }
        Ok(())
    }

    /// Each file comes with the columns of its table.
    fn widen_run(
        &self,
        run: String,
        files: &[(StoredFile, Vec<ColumnRequest>)],
        workspace: &Path,
    ) -> Result<()> {
        let claims = Claims::on(self.root, &run);
        let work = Work {
            run,
            ..Work::default()
        };
        let _ticket = Ticket::take(self.root, &work)?;
        for (file, columns) in files {
            // The run is being replaced or removed, and its files must not come back.
            if claims.latest()?.0 > file.claim {
                return Ok(());
            }
            widen::widen(self.root, &file.path, columns, workspace)?;
            let rows = self.files(RUNS, Some(&work.run))?;
            if rows.iter().any(|row| row.claim > file.claim) {
                return self.root.delete_with_folders(&file.path);
            }
        }
        Ok(())
    }
}
