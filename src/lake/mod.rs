//! A folder or S3 prefix with one table for each subject, partitioned by run.

mod delta;
pub mod export;
mod hive;
pub mod piece;
mod statistics;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use futures::TryStreamExt;
use object_store::path::Path as Key;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};

use crate::cells::{ColumnRequest, Kind};
use crate::error::{Error, ErrorContext, Result};
use crate::exec::scan::DataFile;
use crate::parquet::{self, Listing};
use crate::query::catalog::{Catalog, Origin, Table};
use crate::run::schema::TableSchema;
use crate::runtime::bridge::block_on;
use crate::store::{Location, staged};
use crate::text::path_segment;

/// The table in which a run appears once it is whole.
const RUNS: &str = "runs";
const RUN: &str = "run";
const SUBJECTS: &str = include_str!("../../sql/lake.sql");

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
    root: Location,
    format: TableFormat,
    store: Arc<dyn ObjectStore>,
    prefix: Key,
}

/// What a table holds.
#[derive(Default)]
struct Contents {
    /// Without `run`.
    columns: Vec<ColumnRequest>,
    /// Each file's run, and its listing relative to the table.
    files: Vec<(String, Listing)>,
}

/// One run's files for one table, ready in a local folder.
struct Delivery<'d> {
    table: &'d str,
    run: &'d str,
    columns: &'d [ColumnRequest],
    folder: &'d Path,
    files: Vec<Listing>,
}

/// How a table format keeps two exports under one name apart.
trait Ledger {
    /// `None` if there is no such table. With `run`, other runs' files may be left out.
    fn contents(&self, table: &str, run: Option<&str>) -> Result<Option<Contents>>;
    /// Takes a name for a fingerprint, and the run out of `runs` if it replaces. Returns the claim's number.
    fn claim(&self, row: &Delivery<'_>, fingerprint: &str, replace: bool) -> Result<i64>;
    /// Makes these the run's only files in the table, unless a later claim has the name.
    fn publish(&self, delivery: &Delivery<'_>, claim: i64) -> Result<()>;
}

fn name_is_taken(run: &str) -> Error {
    Error::refused(format!(
        "the lake has other data under the run name {run:?}, whole or still being exported; choose another name, or pass --replace"
    ))
}

fn partition_folder(run: &str) -> String {
    format!("{RUN}={}", path_segment(run))
}

impl Lake {
    fn at(root: &Location, format: TableFormat) -> Result<Self> {
        if let Location::S3(address) = root {
            let (store, prefix) = address.open()?;
            return Ok(Self {
                root: root.to_owned(),
                format,
                store,
                prefix,
            });
        }
        let root = root.as_ref().canonicalize().reading(root)?;
        let prefix = Key::parse(
            root.to_str()
                .ok_or_else(|| Error::input(&root, "has a name that is not UTF-8"))?,
        )
        .reading(&root)?;
        Ok(Self {
            root: Location::Local(root),
            format,
            store: Arc::new(object_store::local::LocalFileSystem::new()),
            prefix,
        })
    }

    /// The lake at `path`, if there is one.
    pub fn find(path: &Location) -> Result<Option<Self>> {
        if path
            .local()
            .is_some_and(|folder| !folder.join(RUNS).is_dir())
        {
            return Ok(None);
        }
        let lake = Self::at(path, TableFormat::Delta)?;
        let folders = block_on(
            lake.store
                .list_with_delimiter(Some(&lake.key(Path::new(RUNS))?)),
        )?
        .reading(path)?
        .common_prefixes;
        let has = |start: &str| {
            folders.iter().any(|folder| {
                folder
                    .filename()
                    .is_some_and(|name| name.starts_with(start))
            })
        };
        let format = if has("_delta_log") {
            Some(TableFormat::Delta)
        } else {
            (has("run=") || has(hive::CLAIMS)).then_some(TableFormat::Parquet)
        };
        Ok(format.map(|format| Self { format, ..lake }))
    }

    fn ledger(&self) -> Box<dyn Ledger + '_> {
        match self.format {
            TableFormat::Delta => Box::new(delta::Delta(self)),
            TableFormat::Parquet => Box::new(hive::Hive(self)),
        }
    }

    fn key(&self, inner: &Path) -> Result<Key> {
        Key::parse(format!("{}/{}", self.prefix, inner.display())).reading(self.root.join(inner))
    }

    fn list(&self, inner: &Path) -> Result<Vec<ObjectMeta>> {
        block_on(self.store.list(Some(&self.key(inner)?)).try_collect())?
            .reading(self.root.join(inner))
    }

    /// Gives a finished local file its place in the lake, whole and durable.
    fn place(&self, file: &Path, inner: &Path) -> Result<()> {
        let target = match self.root.join(inner) {
            Location::S3(address) => return address.upload(file),
            Location::Local(path) => path,
        };
        let folder = staged::parent_of(&target);
        std::fs::create_dir_all(folder)
            .and_then(|()| std::fs::File::open(file)?.sync_all())
            .and_then(|()| std::fs::rename(file, &target))
            .writing(&target)?;
        folder
            .ancestors()
            .take(3)
            .try_for_each(staged::sync_folder)
            .writing(&target)
    }

    fn delete(&self, inner: &Path) -> Result<()> {
        match block_on(self.store.delete(&self.key(inner)?))? {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            other => other.writing(self.root.join(inner)),
        }
    }

    fn data_file(&self, table: &str, run: String, listing: Listing) -> DataFile {
        DataFile {
            table: Arc::new(parquet::Table::new(&self.root.join(table), &[listing])),
            run,
        }
    }

    /// The tables, with only the runs that are whole.
    pub fn catalog(&self) -> Result<Catalog> {
        let (ledger, mut tables, mut whole) = (self.ledger(), Vec::new(), HashSet::new());
        for name in [RUNS.to_owned()].into_iter().chain(
            piece::subjects(&Default::default())?
                .into_iter()
                .map(|view| view.name),
        ) {
            let Some(Contents { columns, mut files }) = ledger.contents(&name, None)? else {
                continue;
            };
            if name == RUNS {
                for (run, listing) in &files {
                    whole.extend((listing.rows > 0).then(|| run.clone()));
                }
            }
            files.retain(|(run, _)| whole.contains(run));
            files.sort_by(|a, b| (&a.0, &a.1.path).cmp(&(&b.0, &b.1.path)));
            let files = files
                .into_iter()
                .map(|(run, listing)| self.data_file(&name, run, listing))
                .collect();
            let columns = [(RUN, Kind::Text)].into_iter().chain(
                columns
                    .iter()
                    .map(|column| (column.name.as_str(), column.kind)),
            );
            tables.push(Table {
                schema: TableSchema::plain(&name, columns),
                origin: Origin::Files(Arc::new(files)),
            });
        }
        Ok(Catalog::of_tables(tables))
    }
}
