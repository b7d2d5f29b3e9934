//! Lists a lake's files, and tells which of them make up each run.
//!
//! There is no log, so all follows from the claims in the files' names. An export may be moving
//! files meanwhile, which is why the order of the listings matters.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use super::footers::Footers;
use super::names::StoredFile;
use crate::error::Result;
use crate::lake::ledger::{
    LakeState, RUN, RUNS, RunFile, TableState, WITHDRAWN, partition_folders,
};
use crate::lake::root::Root;
use crate::parquet::Listing;

pub struct Hive<'r> {
    pub(super) root: &'r Root,
    pub(super) footers: &'r Footers,
}

impl<'r> Hive<'r> {
    pub fn new(root: &'r Root, footers: &'r Footers) -> Self {
        Self { root, footers }
    }

    pub(super) fn state(&self, subjects: &[String], only: Option<&str>) -> Result<LakeState> {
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

    /// A table's files, or those of `only` one run, whether they count or not.
    pub(super) fn files(&self, table: &str, only: Option<&str>) -> Result<Vec<StoredFile>> {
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
    pub(super) fn counting_rows(&self, only: Option<&str>) -> Result<Vec<StoredFile>> {
        let all_rows = self.files(RUNS, only)?.into_iter();
        let (mut rows, others): (Vec<_>, Vec<_>) = all_rows.partition(StoredFile::is_ours);
        for (file, footer) in self.footers.of_each(self.root, others)? {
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
    pub(super) fn files_under(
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
    pub(super) fn files_of_run(&self, subjects: &[String], run: &str) -> Result<Vec<StoredFile>> {
        let mut files = self.files(RUNS, Some(run))?;
        files.sort_by_key(precedence);
        for table in subjects.iter().rev() {
            files.extend(self.files(table, Some(run))?);
        }
        Ok(files)
    }

    pub(super) fn table_state(&self, name: &str, files: Vec<StoredFile>) -> Result<TableState> {
        let mut table = TableState {
            name: name.to_owned(),
            ..TableState::default()
        };
        for (file, footer) in self.footers.of_each(self.root, files)? {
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

    pub(super) fn delete(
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
