//! One version of one Delta table, through the Delta project's own crate.
//!
//! A commit is made against the very snapshot that the caller has checked, or not at all. The
//! crate's own retries would move it past commits that the caller has not seen.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use deltalake_core::kernel::transaction::{
    CommitBuilder, CommitProperties, PROTOCOL, TransactionError,
};
use deltalake_core::kernel::{
    Action, DataType, LogicalFileView, MetadataExt, PrimitiveType, StructField, StructType,
    Transaction,
};
use deltalake_core::logstore::{StorageConfig, commit_uri_from_version, default_logstore};
use deltalake_core::operations::create::CreateBuilder;
use deltalake_core::protocol::{DeltaOperation, SaveMode};
use deltalake_core::table::state::DeltaTableState;
use deltalake_core::{DeltaTable, DeltaTableError};
use futures::TryStreamExt;
use object_store::prefix::PrefixStore;
use url::Url;

use super::sorted::Sorted;
use crate::cells::{ColumnRequest, Kind};
use crate::error::{Error, ErrorContext, Result};
use crate::lake::ledger::{NewTable, RUN, RunFile, type_differs};
use crate::lake::root::Root;
use crate::parquet::{self, Listing};
use crate::runtime::bridge::block_on;
use crate::store::Location;

/// A reader replays the commits since the last checkpoint. The crate's default is 100.
const COMMITS_PER_CHECKPOINT: &str = "10";

pub struct Snapshot<'r> {
    root: &'r Root,
    name: String,
    table: DeltaTable,
    state: DeltaTableState,
}

fn delta_type(kind: Kind) -> DataType {
    DataType::Primitive(match kind {
        Kind::Integer => PrimitiveType::Long,
        Kind::Real => PrimitiveType::Double,
        Kind::Text => PrimitiveType::String,
        Kind::Blob => PrimitiveType::Binary,
    })
}

fn kind_of(field: &StructField) -> Option<Kind> {
    [Kind::Integer, Kind::Real, Kind::Text, Kind::Blob]
        .into_iter()
        .find(|kind| delta_type(*kind) == *field.data_type())
}

fn field(column: &ColumnRequest) -> StructField {
    StructField::nullable(&column.name, delta_type(column.kind))
}

fn run_of(file: &LogicalFileView) -> String {
    file.partition_values_map()
        .remove(RUN)
        .flatten()
        .unwrap_or_default()
}

/// The crate gets our store, so it makes no client of its own. The address is only a name for the
/// table within that store.
fn handle(root: &Root, name: &str) -> Result<DeltaTable> {
    let url = Url::parse(&format!("memory:///{name}/")).or_bug()?;
    let lake_store = Arc::new(Sorted(Arc::clone(&root.store)));
    let table_store = Arc::new(PrefixStore::new(Sorted(Arc::clone(&root.store)), name));
    let log = default_logstore(table_store, lake_store, &url, &StorageConfig::default());
    Ok(DeltaTable::new(log))
}

pub fn commit_path(table: &str, version: u64) -> PathBuf {
    Path::new(table).join(commit_uri_from_version(Some(version)).as_ref())
}

/// `runs` must not outlive a power cut that the commits it vouches for do not.
fn sync_commit(root: &Root, table: &str, version: u64) -> Result<()> {
    let commit = commit_path(table, version);
    let checkpoint = commit.with_extension("checkpoint.parquet");
    if root.join(&checkpoint).local().is_some_and(Path::exists) {
        root.sync(&checkpoint)?;
    }
    root.sync(&commit)
}

fn write_operation(mode: SaveMode) -> DeltaOperation {
    DeltaOperation::Write {
        mode,
        partition_by: Some(vec![RUN.to_owned()]),
        predicate: None,
    }
}

impl<'r> Snapshot<'r> {
    /// The latest version; `None` if there is no such table.
    pub fn load(root: &'r Root, name: &str) -> Result<Option<Self>> {
        let path = root.join(name);
        let mut table = handle(root, name)?;
        // Asking first would list the whole log, which grows with every run.
        if block_on(table.load())?.is_err() {
            if !block_on(table.verify_deltatable_existence())?.reading(&path)? {
                return Ok(None);
            }
            block_on(table.load())?.reading(&path)?;
        }
        let state = table.snapshot().reading(&path)?.clone();
        PROTOCOL.can_read_from(&state).reading(&path)?;
        let mapping = state
            .metadata()
            .configuration()
            .get("delta.columnMapping.mode");
        let maps_columns = mapping.is_some_and(|mode| mode != "none");
        if maps_columns || state.metadata().partition_columns()[..] != [RUN] {
            let cause = "is a Delta table that maps its columns or is not partitioned by run \
                         alone, which rankfold cannot use";
            return Err(Error::input(&path, cause));
        }
        Ok(Some(Self {
            root,
            name: name.to_owned(),
            table,
            state,
        }))
    }

    /// Makes an empty table, or finds the one that another writer has just made.
    pub fn create(root: &'r Root, new: &NewTable) -> Result<Self> {
        let path = root.join(&new.name);
        let run = ColumnRequest::new(RUN, Kind::Text);
        let create = CreateBuilder::new()
            .with_log_store(handle(root, &new.name)?.log_store())
            .with_columns([&run].into_iter().chain(&new.columns).map(field))
            .with_partition_columns([RUN])
            .with_configuration([
                ("delta.dataSkippingNumIndexedCols", Some("-1")),
                ("delta.checkpointInterval", Some(COMMITS_PER_CHECKPOINT)),
            ]);
        let created = block_on(create.into_future())?.writing(&path);
        let Some(snapshot) = Self::load(root, &new.name)? else {
            created?;
            return Err(Error::output(path, "was removed as soon as it was made"));
        };
        sync_commit(root, &new.name, 0)?;
        Ok(snapshot)
    }

    fn path(&self) -> Location {
        self.root.join(&self.name)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn version(&self) -> u64 {
        self.state.version()
    }

    /// The paths of the files that commits have taken out.
    pub fn removed_files(&self) -> Result<Vec<PathBuf>> {
        let log = self.table.log_store();
        // The stream can only be made inside the runtime.
        let paths = async {
            let files = self.state.all_tombstones(&*log);
            let paths = files.map_ok(|file| PathBuf::from(&*file.path()));
            paths.try_collect::<Vec<_>>().await
        };
        block_on(paths)?.reading(self.path())
    }

    /// Those that have one of our kinds, without `run`.
    pub fn columns(&self) -> Vec<ColumnRequest> {
        let schema = self.state.schema();
        let stored = schema.fields().filter(|field| field.name() != RUN);
        stored
            .filter_map(|field| Some(ColumnRequest::new(field.name(), kind_of(field)?)))
            .collect()
    }

    /// The files of the runs whose names pass a test.
    pub fn files(&self, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<RunFile>> {
        let mut files = Vec::new();
        for file in self.state.log_data().iter() {
            let run = run_of(&file);
            if is_wanted(&run) {
                let listing = self.listing(&file)?;
                files.push(RunFile { run, listing });
            }
        }
        Ok(files)
    }

    fn listing(&self, file: &LogicalFileView) -> Result<Listing> {
        if file.deletion_vector_descriptor().is_some() {
            let cause = "has deletion vectors, which rankfold cannot read; purge them with the \
                         engine that wrote them";
            return Err(Error::input(self.path(), cause));
        }
        let path = PathBuf::from(&*file.path());
        let bytes = file.size() as u64;
        let rows = match file.num_records() {
            Some(rows) => rows as u64,
            None => {
                let footer = parquet::footer(&self.path().join(&path), bytes)?;
                footer.file_metadata().num_rows() as u64
            }
        };
        Ok(Listing::unverified(path, rows, bytes))
    }

    pub fn listings_of(&self, run: &str) -> Result<Vec<Listing>> {
        let files = self.files(|name| name == run)?;
        Ok(files.into_iter().map(|file| file.listing).collect())
    }

    /// The version of an application transaction; 0 if there has been none.
    pub fn transaction(&self, id: &str) -> Result<i64> {
        let log = self.table.log_store();
        let version = block_on(self.state.transaction_version(&*log, id))?;
        Ok(version.reading(self.path())?.unwrap_or(0))
    }

    /// Refuses now what `overwrite` would refuse later: other types, a writer feature that the
    /// crate lacks, and taking `replaced_run` out of an append-only table.
    pub fn check_writable(
        &self,
        columns: &[ColumnRequest],
        replaced_run: Option<&str>,
    ) -> Result<()> {
        self.check_commit(Vec::from_iter(self.added_columns(columns)?), replaced_run)
    }

    pub fn check_removable(&self, run: &str) -> Result<()> {
        self.check_commit(Vec::new(), Some(run))
    }

    fn check_commit(&self, mut actions: Vec<Action>, replaced_run: Option<&str>) -> Result<()> {
        if let Some(run) = replaced_run {
            self.listings_of(run)?;
            actions.extend(self.removals(run));
        }
        let operation = write_operation(SaveMode::Overwrite);
        PROTOCOL
            .can_commit(&self.state, &actions, &operation)
            .writing(self.path())
    }

    /// The action that adds those of `columns` that the table lacks.
    pub fn added_columns(&self, columns: &[ColumnRequest]) -> Result<Option<Action>> {
        let mut fields: Vec<StructField> = self.state.schema().fields().cloned().collect();
        let mut missing: Vec<&ColumnRequest> = columns.iter().collect();
        for known in fields.iter().filter(|field| field.name() != RUN) {
            let is_same = |column: &&ColumnRequest| known.name().eq_ignore_ascii_case(&column.name);
            match missing.iter().position(is_same) {
                Some(position) => self.check_type(known, missing.remove(position))?,
                None if known.is_nullable() => {}
                None => {
                    let cause =
                        format!("requires the column {}, which this run lacks", known.name());
                    return Err(Error::output(self.path(), cause));
                }
            }
        }
        if missing.is_empty() {
            return Ok(None);
        }
        fields.extend(missing.into_iter().map(field));
        let schema = StructType::try_new(fields).writing(self.path())?;
        let metadata = self.state.metadata().clone().with_schema(&schema);
        Ok(Some(Action::Metadata(metadata.writing(self.path())?)))
    }

    fn check_type(&self, known: &StructField, new: &ColumnRequest) -> Result<()> {
        let known_type = match kind_of(known) {
            Some(kind) if kind == new.kind => return Ok(()),
            Some(kind) => kind.sql().to_owned(),
            None => format!("Delta's {}", known.data_type()),
        };
        Err(type_differs(self.path(), &known_type, new))
    }

    fn removals(&self, run: &str) -> Vec<Action> {
        let log = self.state.log_data();
        let files = log.iter().filter(|file| run_of(file) == run);
        files
            .map(|file| Action::Remove(file.remove_action(true)))
            .collect()
    }

    /// Commits `actions` and the removal of the run's files. False if another writer came first.
    pub fn overwrite(
        &self,
        run: &str,
        mut actions: Vec<Action>,
        transactions: Vec<Transaction>,
    ) -> Result<bool> {
        let removals = self.removals(run);
        let mode = if removals.is_empty() {
            SaveMode::Append
        } else {
            SaveMode::Overwrite
        };
        actions.extend(removals);
        let properties = CommitProperties::default()
            .with_max_retries(0)
            .with_application_transactions(transactions);
        let commit = CommitBuilder::from(properties).with_actions(actions).build(
            Some(&self.state),
            self.table.log_store(),
            write_operation(mode),
        );
        match block_on(commit.into_future())? {
            Ok(done) => sync_commit(self.root, &self.name, done.version()).map(|()| true),
            Err(
                DeltaTableError::Transaction {
                    source: TransactionError::MaxCommitAttempts(_),
                }
                | DeltaTableError::VersionAlreadyExists(_),
            ) => Ok(false),
            Err(error) => Err(error).writing(self.path()),
        }
    }
}
