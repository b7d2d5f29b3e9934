//! Delta tables, through the Delta project's own crate.
//!
//! A claim on a run's name is a Delta application transaction, which checkpoints and compaction keep. Its version
//! rises with each claim. Every commit is made against the very snapshot that was checked, or not at all.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use deltalake_core::kernel::transaction::{
    CommitBuilder, CommitProperties, PROTOCOL, TransactionError,
};
use deltalake_core::kernel::{
    Action, Add, DataType, LogicalFileView, MetadataExt, PrimitiveType, StructField, StructType,
    Transaction,
};
use deltalake_core::logstore::{StorageConfig, commit_uri_from_version, default_logstore};
use deltalake_core::operations::create::CreateBuilder;
use deltalake_core::protocol::{DeltaOperation, SaveMode};
use deltalake_core::table::state::DeltaTableState;
use deltalake_core::{DeltaTable, DeltaTableError};
use object_store::ObjectStore;
use object_store::prefix::PrefixStore;
use url::Url;

use super::export::refuse_other_types;
use super::{Contents, Delivery, Lake, Ledger, RUN, name_is_taken, partition_folder, statistics};
use crate::cells::{ColumnRequest, Kind};
use crate::error::{Error, ErrorContext, Result};
use crate::parquet::{self, Listing};
use crate::runtime::bridge::block_on;
use crate::runtime::cancel;
use crate::store::{Location, staged};

/// How often a commit is tried while other writers keep winning.
const ATTEMPTS: u64 = 100;
const TYPES: [(Kind, PrimitiveType); 4] = [
    (Kind::Integer, PrimitiveType::Long),
    (Kind::Real, PrimitiveType::Double),
    (Kind::Text, PrimitiveType::String),
    (Kind::Blob, PrimitiveType::Binary),
];

pub struct Delta<'l>(pub &'l Lake);

/// One version of a table.
struct Snapshot {
    path: Location,
    table: DeltaTable,
    state: DeltaTableState,
}

fn field(name: &str, kind: Kind) -> StructField {
    StructField::nullable(name, DataType::Primitive(TYPES[kind as usize].1.clone()))
}

fn run_of(file: &LogicalFileView) -> String {
    file.partition_values_map()
        .remove(RUN)
        .flatten()
        .unwrap_or_default()
}

fn claim_id(run: &str) -> String {
    format!("rankfold/run/{run}")
}

impl Snapshot {
    fn columns(&self) -> Vec<ColumnRequest> {
        let column = |field: &StructField| {
            let (kind, _) = TYPES
                .iter()
                .find(|(_, known)| *field.data_type() == DataType::Primitive(known.clone()))?;
            (field.name() != RUN).then(|| ColumnRequest::new(field.name(), *kind))
        };
        self.state.schema().fields().filter_map(column).collect()
    }

    fn files_of(&self, run: &str) -> Vec<LogicalFileView> {
        self.state
            .log_data()
            .iter()
            .filter(|file| run_of(file) == run)
            .collect()
    }

    /// 0 if there has been none.
    fn transaction(&self, id: &str) -> Result<i64> {
        Ok(
            block_on(self.state.transaction_version(&*self.table.log_store(), id))?
                .reading(&self.path)?
                .unwrap_or(0),
        )
    }

    /// The action that adds the columns which the table lacks.
    fn evolution(&self, columns: &[ColumnRequest]) -> Result<Option<Action>> {
        refuse_other_types(&self.path, &self.columns(), columns)?;
        let mut fields: Vec<StructField> = self.state.schema().fields().cloned().collect();
        let added: Vec<&ColumnRequest> = columns
            .iter()
            .filter(|column| {
                fields
                    .iter()
                    .all(|field| !field.name().eq_ignore_ascii_case(&column.name))
            })
            .collect();
        if added.is_empty() {
            return Ok(None);
        }
        fields.extend(added.iter().map(|column| field(&column.name, column.kind)));
        let schema = StructType::try_new(fields).writing(&self.path)?;
        Ok(Some(Action::Metadata(
            self.state
                .metadata()
                .clone()
                .with_schema(&schema)
                .writing(&self.path)?,
        )))
    }

    /// False if another writer came first.
    fn commit(
        &self,
        mut actions: Vec<Action>,
        run: &str,
        transactions: Vec<Transaction>,
    ) -> Result<bool> {
        let earlier = self.files_of(run);
        let mode = if earlier.is_empty() {
            SaveMode::Append
        } else {
            SaveMode::Overwrite
        };
        actions.extend(
            earlier
                .iter()
                .map(|file| Action::Remove(file.remove_action(true))),
        );
        let operation = DeltaOperation::Write {
            mode,
            partition_by: Some(vec![RUN.to_owned()]),
            predicate: None,
        };
        let properties = CommitProperties::default()
            .with_max_retries(0)
            .with_application_transactions(transactions);
        let commit = CommitBuilder::from(properties).with_actions(actions).build(
            Some(&self.state),
            self.table.log_store(),
            operation,
        );
        match block_on(commit.into_future())? {
            Ok(done) => sync_log(&self.path, done.version()).map(|()| true),
            Err(
                DeltaTableError::Transaction {
                    source: TransactionError::MaxCommitAttempts(_),
                }
                | DeltaTableError::VersionAlreadyExists(_),
            ) => Ok(false),
            Err(error) => Err(error).writing(&self.path),
        }
    }
}

/// The crate leaves a local commit in the page cache, and `runs` must not outlive what it vouches for.
fn sync_log(table: &Location, version: u64) -> Result<()> {
    let Some(table) = table.local() else {
        return Ok(());
    };
    let entry = table.join(commit_uri_from_version(Some(version)).as_ref());
    std::fs::File::open(&entry)
        .and_then(|file| file.sync_all())
        .and_then(|()| {
            entry
                .ancestors()
                .skip(1)
                .take(3)
                .try_for_each(staged::sync_folder)
        })
        .writing(table)
}

impl Delta<'_> {
    /// The crate gets our store, so it makes no client of its own. It goes by the address only on a disk.
    fn handle(&self, name: &str) -> Result<DeltaTable> {
        let (path, store) = (self.0.root.join(name), Arc::clone(&self.0.store));
        let table = Arc::new(PrefixStore::new(
            Arc::clone(&store),
            self.0.key(Path::new(name))?,
        ));
        let (root, url): (Arc<dyn ObjectStore>, _) = match &path {
            Location::S3(_) => (
                Arc::new(PrefixStore::new(store, self.0.prefix.clone())),
                Url::parse(&format!("memory:///{name}/")).ok(),
            ),
            // The crate decodes an address twice, and would then look in another folder.
            Location::Local(path) => (
                store,
                Url::from_directory_path(path)
                    .ok()
                    .filter(|_| !path.to_string_lossy().contains('%')),
            ),
        };
        let url = url.ok_or_else(|| {
            Error::output(
                &self.0.root,
                "has a % in its path, which Delta's library cannot handle; choose another folder",
            )
        })?;
        Ok(DeltaTable::new(default_logstore(
            table,
            root,
            &url,
            &StorageConfig::default(),
        )))
    }

    fn load(&self, name: &str) -> Result<Option<Snapshot>> {
        let (mut table, path) = (self.handle(name)?, self.0.root.join(name));
        if !block_on(table.verify_deltatable_existence())?.reading(&path)? {
            return Ok(None);
        }
        block_on(table.load())?.reading(&path)?;
        let state = table.snapshot().reading(&path)?.clone();
        PROTOCOL.can_read_from(&state).reading(&path)?;
        let maps_columns = state
            .metadata()
            .configuration()
            .get("delta.columnMapping.mode")
            .is_some_and(|mode| mode != "none");
        if maps_columns || state.metadata().partition_columns()[..] != [RUN] {
            return Err(Error::input(
                &path,
                "is a Delta table that maps its columns or is not partitioned by run alone, which rankfold cannot use",
            ));
        }
        Ok(Some(Snapshot { path, table, state }))
    }

    /// Tries `change` on fresh snapshots until it has a result.
    fn update<T>(
        &self,
        delivery: &Delivery<'_>,
        mut change: impl FnMut(&Snapshot) -> Result<Option<T>>,
    ) -> Result<T> {
        let (path, mut failure) = (self.0.root.join(delivery.table), None);
        for attempt in 0..ATTEMPTS {
            cancel::check()?;
            match self.load(delivery.table)? {
                Some(snapshot) => {
                    if let Some(result) = change(&snapshot)? {
                        return Ok(result);
                    }
                    std::thread::sleep(Duration::from_millis(fastrand::u64(
                        ..=10 * attempt.min(20),
                    )));
                }
                // Where two writers create a table at once, one fails and then finds it.
                None => failure = failure.map_or_else(|| Ok(self.create(delivery).err()), Err)?,
            }
        }
        Err(Error::output(
            path,
            "other writers keep changing the table; run the export again",
        ))
    }

    fn create(&self, delivery: &Delivery<'_>) -> Result<()> {
        let (path, log) = (
            self.0.root.join(delivery.table),
            self.handle(delivery.table)?.log_store(),
        );
        let fields = [field(RUN, Kind::Text)].into_iter().chain(
            delivery
                .columns
                .iter()
                .map(|column| field(&column.name, column.kind)),
        );
        let settings = [("delta.dataSkippingNumIndexedCols", Some("-1"))];
        let create = CreateBuilder::new()
            .with_log_store(log)
            .with_columns(fields)
            .with_partition_columns([RUN])
            .with_configuration(settings);
        block_on(create.into_future())?.writing(&path)?;
        sync_log(&path, 0)
    }

    fn upload(&self, delivery: &Delivery<'_>) -> Result<Vec<Add>> {
        let add = |(number, file): (usize, &Listing)| {
            let (local, path) = (
                delivery.folder.join(&file.path),
                format!(
                    "{}/part-{number:05}-{}",
                    partition_folder(delivery.run),
                    file.path.display()
                ),
            );
            let stats = Some(statistics::of(
                &parquet::footer(&Location::on_disk(&local), file.bytes)?,
                delivery.columns,
            ));
            self.0
                .place(&local, &Path::new(delivery.table).join(&path))?;
            let (partition_values, modification_time) = (
                HashMap::from([(RUN.to_owned(), Some(delivery.run.to_owned()))]),
                chrono::Utc::now().timestamp_millis(),
            );
            Ok(Add {
                path,
                partition_values,
                size: file.bytes as i64,
                modification_time,
                data_change: true,
                stats,
                ..Add::default()
            })
        };
        delivery
            .files
            .iter()
            .filter(|file| file.rows > 0)
            .enumerate()
            .map(add)
            .collect()
    }
}

impl Ledger for Delta<'_> {
    fn contents(&self, table: &str, run: Option<&str>) -> Result<Option<Contents>> {
        let Some(snapshot) = self.load(table)? else {
            return Ok(None);
        };
        let mut files = Vec::new();
        for file in snapshot
            .state
            .log_data()
            .iter()
            .filter(|file| run.is_none_or(|run| run_of(file) == run))
        {
            if file.deletion_vector_descriptor().is_some() {
                return Err(Error::input(
                    &snapshot.path,
                    "has deletion vectors, which rankfold cannot read; purge them with the engine that wrote them",
                ));
            }
            let (path, bytes) = (PathBuf::from(&*file.path()), file.size() as u64);
            let counted = || {
                parquet::footer(&snapshot.path.join(&path), bytes)
                    .map(|footer| footer.file_metadata().num_rows() as usize)
            };
            let rows = file.num_records().map_or_else(counted, Ok)? as u64;
            files.push((run_of(&file), Listing::unverified(path, rows, bytes)));
        }
        Ok(Some(Contents {
            columns: snapshot.columns(),
            files,
        }))
    }

    fn claim(&self, row: &Delivery<'_>, fingerprint: &str, replace: bool) -> Result<i64> {
        let ids = [
            claim_id(row.run),
            format!("rankfold/content/{fingerprint}/{}", row.run),
        ];
        self.update(row, |runs| {
            let (latest, ours, is_whole) = (
                runs.transaction(&ids[0])?,
                runs.transaction(&ids[1])?,
                !runs.files_of(row.run).is_empty(),
            );
            if ours > 0 && ours == latest && !(is_whole && replace) {
                return Ok(Some(ours));
            }
            if (latest > 0 || is_whole) && !replace {
                return Err(name_is_taken(row.run));
            }
            let transactions = ids
                .iter()
                .map(|id| Transaction::new(id, latest + 1))
                .collect();
            Ok(runs
                .commit(Vec::new(), row.run, transactions)?
                .then_some(latest + 1))
        })
    }

    fn publish(&self, delivery: &Delivery<'_>, claim: i64) -> Result<()> {
        let (adds, id) = (self.upload(delivery)?, claim_id(delivery.run));
        self.update(delivery, |table| {
            let (latest, present) = (table.transaction(&id)?, table.files_of(delivery.run));
            if latest > claim || latest == claim && present.is_empty() == adds.is_empty() {
                // A commit whose answer was lost may have landed, so only what the log lacks is removed.
                let listed: HashSet<String> = present
                    .iter()
                    .map(|file| file.path().into_owned())
                    .collect();
                adds.iter()
                    .filter(|add| !listed.contains(&add.path))
                    .try_for_each(|add| {
                        self.0.delete(&Path::new(delivery.table).join(&add.path))
                    })?;
                return if latest > claim {
                    Err(name_is_taken(delivery.run))
                } else {
                    Ok(Some(()))
                };
            }
            let actions = adds
                .iter()
                .cloned()
                .map(Action::Add)
                .chain(table.evolution(delivery.columns)?)
                .collect();
            Ok(table
                .commit(actions, delivery.run, vec![Transaction::new(&id, claim)])?
                .then_some(()))
        })
    }
}
