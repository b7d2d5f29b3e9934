//! Recognises a lake, and reads which runs it holds while exports may be changing it.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::delta::{self, Delta};
use super::hive::{self, Hive};
use super::ledger::{LakeState, Ledger, RUN, RUNS, TableState};
use super::piece;
use super::root::Root;
use super::runs::{self, RunRow};
use crate::cells::Kind;
use crate::error::{Error, Result};
use crate::exec::scan::DataFile;
use crate::parquet;
use crate::query::catalog::{Catalog, CatalogTable, Origin};
use crate::run::schema::{Schema, TableSchema};
use crate::runtime::cancel;
use crate::store::Location;

/// How often the tables are read while exports keep changing `runs`.
const ATTEMPTS: u64 = 100;

/// How a lake keeps its tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TableFormat {
    /// Delta tables
    Delta,
    /// Plain Parquet files in Hive's run=NAME folders
    Parquet,
}

pub struct Lake {
    pub(super) root: Root,
    pub(super) format: TableFormat,
}

impl Lake {
    /// The lake at `path`, if there is one.
    pub fn find(path: &Location) -> Result<Option<Self>> {
        if path.local().is_some_and(|lake| !lake.join(RUNS).is_dir()) {
            return Ok(None);
        }
        let root = Root::open(path)?;
        let folders = root.entries(Path::new(RUNS))?.common_prefixes;
        let folders: Vec<&str> = folders.iter().filter_map(|key| key.filename()).collect();
        let format = if folders.contains(&delta::LOG) {
            TableFormat::Delta
        } else if hive::is_runs_table(&root, &folders)? {
            TableFormat::Parquet
        } else {
            return Ok(None);
        };
        Ok(Some(Self { root, format }))
    }

    pub(super) fn ledger(&self) -> Box<dyn Ledger + '_> {
        match self.format {
            TableFormat::Delta => Box::new(Delta::new(&self.root)),
            TableFormat::Parquet => Box::new(Hive::new(&self.root)),
        }
    }

    /// The whole runs as they were at one moment, and their rows of `runs`.
    ///
    /// An export changes `runs` before it touches a whole run's files. So if `runs` is the same
    /// before and after, what was read in between belongs together, and an error is no passing one.
    pub(super) fn read(
        &self,
        subjects: &[String],
        only: Option<&str>,
    ) -> Result<(LakeState, Vec<RunRow>)> {
        let ledger = self.ledger();
        let mut before = ledger.read(&[], only)?;
        for attempt in 0..ATTEMPTS {
            let found = runs::read(&self.root, &before.runs)
                .and_then(|rows| Ok((ledger.read(subjects, only)?, rows)));
            let after = ledger.read(&[], only)?;
            let has_changed = !after.has_same_runs(&before)
                || matches!(&found, Ok((state, _)) if !state.has_same_runs(&before));
            if !has_changed {
                return found;
            }
            before = after;
            cancel::check()?;
            std::thread::sleep(Duration::from_millis(attempt));
        }
        let cause = "exports keep changing the lake; try again";
        Err(Error::output(&self.root.location, cause))
    }

    /// The tables, with only the runs that are whole.
    pub fn catalog(&self) -> Result<Catalog> {
        let (state, _) = self.read(&piece::subject_names(&Schema::default())?, None)?;
        let tables = [&state.runs].into_iter().chain(&state.subjects);
        let existing = tables.filter(|table| !table.columns.is_empty());
        Ok(Catalog::of_tables(
            existing.map(|table| self.queryable(table)).collect(),
        ))
    }

    fn queryable(&self, table: &TableState) -> CatalogTable {
        let folder = self.root.join(&table.name);
        let files = table.files.iter().map(|file| DataFile {
            table: Arc::new(parquet::Table::new(
                &folder,
                std::slice::from_ref(&file.listing),
            )),
            run: file.run.clone(),
        });
        let stored = table
            .columns
            .iter()
            .map(|column| (column.name.as_str(), column.kind));
        let columns = [(RUN, Kind::Text)].into_iter().chain(stored);
        CatalogTable {
            schema: TableSchema::plain(&table.name, columns),
            origin: Origin::Files(Arc::new(files.collect())),
        }
    }
}
