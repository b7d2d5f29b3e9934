//! Recognises a lake, and reads which runs it holds while exports may be changing it.
//!
//! Readers take no lock, so that a lake can be read without the right to write to it. They read
//! `runs` before and after the other tables, and begin again if it has changed.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::delta::{self, Delta};
use super::hive::{self, Hive};
use super::ledger::{LakeState, Ledger, RUN, RUNS, TableState};
use super::root::{Root, WORK};
use super::runs::{self, RunRow};
use super::{analyses, packages, piece, ticket};
use crate::cells::{ColumnRequest, Kind};
use crate::error::{Error, Result};
use crate::exec::scan::DataFile;
use crate::parquet;
use crate::query::catalog::{Catalog, CatalogTable, Origin};
use crate::run::schema::TableSchema;
use crate::runtime::{Context, cancel};
use crate::store::Location;
use crate::text::{nearest, some_of};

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

/// A folder, a `file://` address or `s3://BUCKET/PREFIX`.
pub fn address(text: impl AsRef<Path>) -> Result<Location> {
    let path = text.as_ref();
    let folder = path.to_str().and_then(|text| text.strip_prefix("file://"));
    let lake = Location::parse(folder.map_or(path, Path::new))?;
    if !lake.is_remote() && lake.to_string().contains("://") {
        return Err(Error::usage(format!(
            "{lake} cannot hold a lake; give a folder or an s3:// address"
        )));
    }
    Ok(lake)
}

pub struct Lake {
    pub(super) root: Root,
    pub(super) format: TableFormat,
    footers: hive::Footers,
}

impl Lake {
    pub(super) fn new(root: Root, format: TableFormat) -> Self {
        Self {
            root,
            format,
            footers: hive::Footers::default(),
        }
    }

    /// The lake at `path`, if there is one.
    pub fn find(path: &Location) -> Result<Option<Self>> {
        let lacks_tables =
            |lake: &Path| !lake.join(RUNS).is_dir() && !lake.join(hive::CLAIMS).is_dir();
        if path.local().is_some_and(lacks_tables) {
            return Ok(None);
        }
        let root = Root::open(path)?;
        let format = if root.has_folder(&Path::new(RUNS).join(delta::LOG))? {
            TableFormat::Delta
        } else if hive::is_lake(&root)? {
            TableFormat::Parquet
        } else {
            return Ok(None);
        };
        Ok(Some(Self::new(root, format)))
    }

    /// As `find`, but also the lake whose first export has made no table yet.
    pub fn open(path: &Location) -> Result<Self> {
        if let Some(lake) = Self::find(path)? {
            return Ok(lake);
        }
        let root = Root::open(path)?;
        for folder in [ticket::FOLDER, WORK] {
            if root.has_folder(Path::new(folder))? {
                return Ok(Self::new(root, TableFormat::Delta));
            }
        }
        Err(Error::input(path, "is not a lake: it has no table runs"))
    }

    pub(super) fn ledger(&self) -> Box<dyn Ledger + '_> {
        match self.format {
            TableFormat::Delta => Box::new(Delta::new(&self.root)),
            TableFormat::Parquet => Box::new(Hive::new(&self.root, &self.footers)),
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
        let mut earlier: Option<LakeState> = None;
        for attempt in 0..ATTEMPTS {
            let found = ledger.read(subjects, only).and_then(|state| {
                let rows = runs::read(&self.root, &state.runs)?;
                Ok((state, rows))
            });
            if let Ok((state, _)) = &found
                && ledger.is_current(state)?
            {
                return found;
            }
            let after = ledger.read(&[], only)?;
            let before = found
                .as_ref()
                .map_or(earlier.as_ref(), |(state, _)| Some(state));
            if before.is_some_and(|before| before.has_same_runs(&after)) {
                return found;
            }
            earlier = Some(after);
            cancel::check()?;
            std::thread::sleep(Duration::from_millis(attempt));
        }
        let cause = "exports keep changing the lake; try again";
        Err(Error::output(&self.root.location, cause))
    }

    /// The row of a whole run.
    fn row(&self, run: &str) -> Result<RunRow> {
        if let Some(row) = self.read(&[], Some(run))?.1.pop() {
            return Ok(row);
        }
        Err(self.no_such_run(run)?)
    }

    pub(super) fn no_such_run(&self, run: &str) -> Result<Error> {
        let (_, rows) = self.read(&[], None)?;
        let hint = match nearest(run, rows.iter().map(|row| row.run.as_str())) {
            Some(name) => format!("did you mean {name:?}?"),
            None => "`rankfold lake list` shows its runs".to_owned(),
        };
        let cause = format!("has no whole run {run:?}; {hint}");
        Ok(Error::input(&self.root.location, cause))
    }

    /// The index of a run's package, or what the run lacks if it has none.
    pub fn package_of(&self, run: &str) -> Result<Result<Location>> {
        let row = self.row(run)?;
        Ok(match &row.package {
            Some(id) => Ok(packages::index(&self.root, run, id)),
            None => Err(Error::refused(format!(
                "only query and shell can read the run {run:?}: {}",
                row.what_it_lacks().unwrap_or_default()
            ))),
        })
    }

    /// The tables, with the runs that are whole, or with `only` one of them.
    pub fn catalog(&self, only: Option<&str>, context: &Context) -> Result<Catalog> {
        let (mut state, rows) = self.read(&piece::subject_names()?, only)?;
        // Whoever chose `--events-only` needs no reminder in every query of the lake.
        let lacking = rows.iter().filter(|row| row.package.is_none());
        let lacking = lacking.filter(|row| only.is_some() || !row.is_events_only());
        let names: Vec<&String> = lacking.clone().map(|row| &row.run).collect();
        if let Some(lack) = lacking.filter_map(RunRow::what_it_lacks).next() {
            let quoted = some_of(names.iter().map(|name| format!("{name:?}")));
            context.warn(format!("the run {quoted}: {lack}"));
        }
        // When the first release replaces a run, it leaves the tables that it does not know.
        for table in &mut state.subjects {
            if analyses::TABLES.contains(&table.name.as_str()) {
                table.files.retain(|file| !names.contains(&&file.run));
            }
        }
        // Plain Parquet keeps a table's columns only in its files.
        if state.runs.columns.is_empty() {
            state.runs.name = RUNS.to_owned();
            state.runs.columns = vec![ColumnRequest::new("fingerprint", Kind::Text)];
        }
        let tables = [&state.runs].into_iter().chain(&state.subjects);
        let existing = tables.filter(|table| !table.columns.is_empty());
        Ok(Catalog::of_tables(
            existing.map(|table| self.queryable(table)).collect(),
        ))
    }

    fn queryable(&self, table: &TableState) -> CatalogTable {
        let folder = self.root.join(&table.folder);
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
