//! A lake of plain Parquet files in Hive's `run=NAME` folders.
//!
//! A claim on a run's name is a numbered file that only one writer can create. Every file carries
//! its claim's number in its name, and a run is made of the files whose number is that of its
//! newest row in `runs`. A file is removed only once a row with a higher number is there.
//!
//! Other readers take every file that they find, so a run's row is hidden from them for as long as
//! its tables hold the files of two claims. A `--replace` of a run that has claim 1:
//!
//! | Step | rankfold then reads | A join with `runs` reads |
//! |---|---|---|
//! | Claim 2, and hide row 1 | The old run | Nothing |
//! | Add the files of claim 2 | The old run | Nothing |
//! | Add row 2, hidden | The new run | Nothing |
//! | Remove all of claim 1 | The new run | Nothing |
//! | Show row 2 | The new run | The new run |

mod names;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use self::names::{CHECKSUM_DIGITS, ROW_TAG, StoredFile, data_name, hidden_name};
use super::ledger::{
    Delivery, LakeState, Ledger, RUN, RUNS, RunFile, TableState, name_is_taken, partition_folder,
    refuse_other_types,
};
use super::root::{READS_AT_ONCE, Root};
use super::runs::VERSION_COLUMN;
use crate::cells::ColumnRequest;
use crate::error::{ErrorContext, Result};
use crate::parquet::{self, Listing};
use crate::runtime::{cancel, lock, parallel};
use crate::text::path_segment;

/// Inside `runs`. Readers pass over names that start with an underscore.
const CLAIMS: &str = "_claims";

pub struct Hive<'r> {
    root: &'r Root,
    footers: Mutex<HashMap<PathBuf, Footer>>,
}

#[derive(Clone)]
struct Footer {
    columns: Vec<ColumnRequest>,
    rows: u64,
}

/// Whether `runs`, which has these folders, is a lake's. Captures may lie in `runs/run=3` too.
pub fn is_runs_table(root: &Root, folders: &[&str]) -> Result<bool> {
    if folders.contains(&CLAIMS) {
        return Ok(true);
    }
    // A program that rewrites or copies the table drops the claims.
    let hive = Hive::new(root);
    let prefix = format!("{RUN}=");
    for folder in folders.iter().filter(|folder| folder.starts_with(&prefix)) {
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

fn claims_of(run: &str) -> PathBuf {
    Path::new(RUNS).join(CLAIMS).join(path_segment(run))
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

impl Ledger for Hive<'_> {
    fn read(&self, subjects: &[String], only: Option<&str>) -> Result<LakeState> {
        let mut row_files = Vec::new();
        for (file, footer) in self.with_footers(self.files(RUNS, only)?)? {
            row_files.extend((footer.rows > 0).then_some(file));
        }
        row_files.sort_by_key(precedence);
        let rows: BTreeMap<String, StoredFile> = row_files
            .iter()
            .map(|row| (row.run.clone(), row.clone()))
            .collect();
        row_files.retain(|file| precedence(file) == precedence(&rows[&file.run]));

        let hidden = rows.values().filter(|row| row.is_hidden);
        let mut state = LakeState {
            runs: self.table_state(RUNS, row_files)?,
            subjects: Vec::new(),
            withdrawn: hidden.map(|row| row.run.clone()).collect(),
        };
        for name in subjects {
            let mut by_run: BTreeMap<String, Vec<StoredFile>> = BTreeMap::new();
            for file in self.files(name, only)? {
                by_run.entry(file.run.clone()).or_default().push(file);
            }
            let mut whole = Vec::new();
            for (run, mut files) in by_run {
                if let Some(row) = rows.get(&run) {
                    keep_files_of(row, &mut files);
                    whole.extend(files);
                }
            }
            state.subjects.push(self.table_state(name, whole)?);
        }
        Ok(state)
    }

    fn publish(&self, delivery: &Delivery<'_>) -> Result<()> {
        let run = delivery.run;
        let known = self.read(&delivery.subject_names(), None)?;
        for new in delivery.tables() {
            let columns = known
                .table(&new.name)
                .map_or(&[][..], |table| &table.columns);
            refuse_other_types(self.root.join(&new.name), columns, &new.columns)?;
        }
        let present = self.files_of_run(delivery)?;
        let newest_files = present.iter().map(|file| file.claim).max().unwrap_or(0);
        let Some(claim) = self.claim(delivery, newest_files)? else {
            return Ok(());
        };
        self.hide_rows(delivery, claim, newest_files)?;
        if let Err(error) = self.add_subjects(delivery, claim) {
            // No row has our number, so no reader misses these.
            let _ = self.remove(delivery, |file| file.claim == claim);
            return Err(error);
        }
        self.add_row(delivery, claim)?;

        // A later export may have tidied up before we were done.
        let rows = self.files(RUNS, Some(run))?;
        if rows.iter().any(|row| row.claim > claim) {
            self.remove(delivery, |file| file.claim == claim)?;
        }
        Ok(())
    }
}

impl<'r> Hive<'r> {
    pub fn new(root: &'r Root) -> Self {
        Self {
            root,
            footers: Mutex::default(),
        }
    }

    /// A table's files, or those of `only` one run, whether they count or not.
    fn files(&self, table: &str, only: Option<&str>) -> Result<Vec<StoredFile>> {
        let folder = only.map_or(table.into(), |run| folder_of(table, run));
        let objects = self.root.list(&folder)?;
        let mut files: Vec<StoredFile> = objects.iter().filter_map(StoredFile::of).collect();
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(files)
    }

    /// In all tables, with those of `runs` first.
    fn files_of_run(&self, delivery: &Delivery<'_>) -> Result<Vec<StoredFile>> {
        let mut files = Vec::new();
        for table in delivery.tables() {
            files.extend(self.files(&table.name, Some(delivery.run))?);
        }
        Ok(files)
    }

    /// `None` if an export has removed the file since it was listed.
    fn footer(&self, file: &StoredFile) -> Result<Option<Footer>> {
        if let Some(known) = lock(&self.footers).get(&file.path) {
            return Ok(Some(known.clone()));
        }
        let location = self.root.join(&file.path);
        let metadata = match parquet::footer(&location, file.bytes) {
            Err(_) if !location.exists()? => return Ok(None),
            other => other?,
        };
        let footer = Footer {
            columns: parquet::columns(&metadata),
            rows: metadata.file_metadata().num_rows() as u64,
        };
        lock(&self.footers).insert(file.path.clone(), footer.clone());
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
            let path = file.path.strip_prefix(name).or_bug()?.to_owned();
            let listing = Listing::unverified(path, footer.rows, file.bytes);
            table.files.insert(RunFile {
                run: file.run,
                listing,
            });
        }
        Ok(table)
    }

    /// The number of the latest claim, and whether it is for the same data. 0 if there is none.
    fn latest_claim(&self, delivery: &Delivery<'_>) -> Result<(i64, bool)> {
        let folder = claims_of(delivery.run);
        let claims = self.root.list(&folder)?;
        let numbers = claims
            .iter()
            .filter_map(|claim| claim.location.filename()?.parse().ok());
        let latest: i64 = numbers.max().unwrap_or(0);
        let fingerprint = self.root.read(&folder.join(latest.to_string()))?;
        Ok((
            latest,
            fingerprint.is_some_and(|found| found == delivery.fingerprint),
        ))
    }

    /// Takes the name. `None` if an export of the same data has just done all the work.
    ///
    /// No two exports share a number, since equal data may still be cut into other files.
    fn claim(&self, delivery: &Delivery<'_>, newest_files: i64) -> Result<Option<i64>> {
        loop {
            cancel::check()?;
            // In this order, a row that is found has a claim that is found too.
            let rows = self.files(RUNS, Some(delivery.run))?;
            let (latest, is_ours) = self.latest_claim(delivery)?;
            if !delivery.may_replace {
                if !is_ours && (latest > 0 || !rows.is_empty()) {
                    return Err(name_is_taken(delivery.run));
                }
                if rows.iter().any(|row| row.claim == latest && !row.is_hidden) {
                    return Ok(None);
                }
            }
            let claim = latest.max(newest_files) + 1;
            let path = claims_of(delivery.run).join(claim.to_string());
            if self.root.create_new(&path, delivery.fingerprint)? {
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
            let hidden = row.path.with_file_name(hidden_name(number, &row.name));
            if let Some(bytes) = self.root.read(&row.path)? {
                self.root.write(delivery.folder, &hidden, &bytes)?;
            }
        }
        rows.iter().try_for_each(|row| self.root.delete(&row.path))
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
        let row = delivery.folder.join(&delivery.row.files[0].path);
        let folder = folder_of(RUNS, delivery.run);
        let name = data_name(claim, 0, ROW_TAG);
        let hidden = folder.join(hidden_name(claim, &name));
        if self
            .files_of_run(delivery)?
            .iter()
            .any(|file| file.claim != claim)
        {
            let bytes = std::fs::read(&row).writing(&self.root.location)?;
            self.root.write(delivery.folder, &hidden, &bytes)?;
            self.remove(delivery, |file| file.claim < claim)?;
        }
        self.root.place(&row, &folder.join(name))?;
        // A later export is at work, and has looked for rows to hide before ours was there.
        let (latest, is_same_data) = self.latest_claim(delivery)?;
        if latest > claim && !is_same_data {
            return self.hide_rows(delivery, latest, claim);
        }
        if latest == claim {
            self.root.delete(&hidden)?;
        }
        Ok(())
    }

    fn remove(&self, delivery: &Delivery<'_>, goes: impl Fn(&StoredFile) -> bool) -> Result<()> {
        let files = self.files_of_run(delivery)?;
        files
            .iter()
            .filter(|file| goes(file))
            .try_for_each(|file| self.root.delete(&file.path))
    }
}
