//! Finds the partitions in a SQLite file, and refuses look-alikes by name.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use super::{FLAT_ROW_BITS, Storage, StoredPartition, Table, WHOLE, parquet, rpd};
use crate::cells::{Cell, ColumnCells, ColumnRequest, Kind};
use crate::error::{Error, ErrorContext, Result};
use crate::package::manifest::{
    self, Layout, MANIFEST_TABLE, Manifest, PARTITIONS_TABLE, PROCESS_METADATA_TABLE, Record,
};
use crate::runtime::Context;
use crate::sqlite::definition::{Definition, Template, to_template};
use crate::sqlite::file::{self, Database};
use crate::sqlite::schema::{self, Entry};
use crate::sqlite::scratch;
use crate::sqlite::tree::Leaves;
use crate::text::some_of;

const METADATA: &str = "rocpd_metadata";

/// The committed state of a file, as pages that our reader can take.
pub fn open_database(name: &Path) -> Result<Database> {
    // SQLite keeps a journal beside the real file, not beside a link to it.
    let path = name.canonicalize().reading(name)?;
    file::refuse_hot_journal(name, &path)?;
    let database = if file::has_live_wal(&path) {
        scratch::checkpoint(name, &path)?
    } else {
        Database::open(name, &path)?
    };
    let wants_cursor = std::env::var_os("RANKFOLD_READER").is_some_and(|reader| reader == "cursor");
    if database.is_utf8 && !wants_cursor {
        Ok(database)
    } else {
        scratch::normalize(&database)
    }
}

pub fn partitions(name: &Path, context: &Context) -> Result<Vec<StoredPartition>> {
    let database = Arc::new(open_database(name)?);
    let entries = schema::read(&database)?;
    let has = |table: &str| {
        entries
            .iter()
            .any(|entry| entry.is_stored_table() && entry.name == table)
    };
    if has("rocpd_api") && has("rocpd_op") {
        let (converted, record) = rpd::convert(&database, context)?;
        let mut found = File::read(converted)?.partitions(context)?;
        found.iter_mut().for_each(|stored| {
            stored.record = Record {
                original_guid: stored.guid.clone(),
                ..record.clone()
            }
        });
        return Ok(found);
    }
    let found = File {
        database: Arc::clone(&database),
        entries,
    }
    .partitions(context)?;
    if found
        .iter()
        .flat_map(|stored| &stored.tables)
        .all(|table| table.definition.is_plain)
    {
        return Ok(found);
    }
    File::read(scratch::normalize(&database)?)?.partitions(context)
}

struct File {
    database: Arc<Database>,
    entries: Vec<Entry>,
}

impl File {
    fn read(database: Database) -> Result<Self> {
        let database = Arc::new(database);
        Ok(Self {
            entries: schema::read(&database)?,
            database,
        })
    }

    fn fault(&self, cause: impl std::fmt::Display) -> Error {
        Error::input(&self.database.name, cause)
    }

    fn tables(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.is_stored_table())
    }

    fn partitions(&self, context: &Context) -> Result<Vec<StoredPartition>> {
        let manifest = self.manifest()?;
        let uncarried = self
            .entries
            .iter()
            .filter(|entry| entry.kind == "trigger" || entry.kind == "table" && entry.root == 0);
        let uncarried = some_of(uncarried.map(|entry| &entry.name));
        if !uncarried.is_empty() {
            context.warn(format!(
                "{}: triggers and virtual tables are neither run nor carried over: {uncarried}",
                self.database.name.display()
            ));
        }
        let sets = self.table_sets()?;
        if let Some(manifest) = manifest
            .as_ref()
            .filter(|manifest| manifest.layout == Layout::Flat)
        {
            return self.flat_partitions(
                manifest,
                sets.into_iter().flat_map(|(_, tables)| tables).collect(),
            );
        }
        let mut records: HashMap<String, Record> = manifest
            .into_iter()
            .flat_map(|manifest| manifest.partitions)
            .map(|record| (record.suffix.clone(), record))
            .collect();
        let stored = |(suffix, tables): (String, Vec<Table>)| {
            let mut stored = StoredPartition {
                guid: String::new(),
                file: self.database.name.clone(),
                record: Record::default(),
                suffix,
                tables,
            };
            if stored.tables.iter().all(|table| table.definition.is_plain) {
                self.check_version(&stored)?;
                stored.guid = self.guid_of(&stored)?;
            }
            let source = stored.file.display().to_string();
            stored.record = records.remove(&stored.suffix).unwrap_or_else(|| Record {
                original_guid: stored.guid.clone(),
                source,
                ..Record::default()
            });
            Ok(stored)
        };
        sets.into_iter().map(stored).collect()
    }

    /// The tables of each suffix. A table that has none goes with the first.
    fn table_sets(&self) -> Result<Vec<(String, Vec<Table>)>> {
        let suffixes: Vec<&str> = self
            .tables()
            .filter_map(|entry| entry.name.strip_prefix(METADATA))
            .collect();
        if suffixes.is_empty() {
            return Err(self.fault(self.look_alike()));
        }
        let positions: HashMap<&str, usize> = suffixes.iter().copied().zip(0..).collect();
        let mut lengths: Vec<usize> = suffixes
            .iter()
            .map(|suffix| suffix.len())
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect();
        lengths.reverse();
        let owner = |name: &str| {
            let cut = |length: &usize| name.split_at_checked(name.len().checked_sub(*length)?);
            let found = lengths
                .iter()
                .filter_map(cut)
                .find_map(|(base, suffix)| Some((base.to_owned(), *positions.get(suffix)?)));
            found.unwrap_or_else(|| (name.to_owned(), 0))
        };
        let is_manifest =
            |entry: &&Entry| [MANIFEST_TABLE, PARTITIONS_TABLE].contains(&entry.name.as_str());
        let owners: HashMap<String, (String, usize)> = self
            .tables()
            .map(|entry| (entry.name.to_ascii_lowercase(), owner(&entry.name)))
            .collect();
        let mut indexes: HashMap<&str, Vec<&str>> = HashMap::new();
        for entry in self.entries.iter().filter(|entry| entry.kind == "index") {
            indexes
                .entry(&entry.table)
                .or_default()
                .extend(entry.sql.as_deref());
        }
        let mut sets: Vec<(String, Vec<Table>)> = suffixes
            .iter()
            .map(|suffix| (suffix.to_string(), Vec::new()))
            .collect();
        for entry in self.tables().filter(|entry| !is_manifest(entry)) {
            let (base, set) = &owners[&entry.name.to_ascii_lowercase()];
            let base_of = |name: &str| {
                owners
                    .get(&name.to_ascii_lowercase())
                    .filter(|(_, other)| other == set)
                    .map(|(base, _)| base.clone())
            };
            let template = |sql: &str| to_template(sql, suffixes[*set], &base_of);
            let indexes = indexes
                .get(entry.name.as_str())
                .into_iter()
                .flatten()
                .map(|sql| template(sql))
                .collect();
            let definition = Definition::shared(Template {
                table: template(entry.sql.as_deref().unwrap_or("")),
                indexes,
            });
            let definition = definition.map_err(|cause| self.database.damaged(cause))?;
            let tables = &mut sets[*set].1;
            if !definition.base.eq_ignore_ascii_case(base) {
                return Err(self.database.damaged(format!(
                    "table {} is defined under another name",
                    entry.name
                )));
            }
            if tables
                .iter()
                .any(|table| table.base().eq_ignore_ascii_case(base))
            {
                return Err(self.fault(format!("has table {base} both with and without a suffix")));
            }
            tables.push(Table {
                definition,
                storage: Storage::Pages {
                    database: Arc::clone(&self.database),
                    root: entry.root,
                },
            });
        }
        Ok(sets)
    }

    fn look_alike(&self) -> String {
        let has = |start: &str| self.tables().any(|entry| entry.name.starts_with(start));
        let what = if has("compute_") {
            "it is a rocprofiler-compute analysis database; use the files of its profile step"
        } else if has("CUPTI_") || has("StringIds") || has("TARGET_INFO_") || has("NVTX_") {
            "it is an export of NVIDIA Nsight Systems"
        } else if ["KERN", "OPS", "HSA", "HIP", "COPY"].into_iter().any(has) {
            "it comes from rocprof v1; profile again with rocprofv3"
        } else {
            "it has no rocpd_metadata table"
        };
        format!("is not a rocpd database: {what}")
    }

    fn check_version(&self, stored: &StoredPartition) -> Result<()> {
        let version = tag(stored, "schema_version")?
            .ok_or_else(|| self.fault("is not a rocpd database: it has no schema_version"))?;
        if version.split('.').next() != Some("3") {
            return Err(self.fault(format!(
                "has rocpd schema version {version}, and rankfold reads version 3.x only"
            )));
        }
        if stored.table("rocpd_timestamp").is_some() {
            return Err(self.fault(
                "has a rocpd_timestamp table, as schema version 4.x does, and rankfold reads version 3.x only",
            ));
        }
        Ok(())
    }

    /// Rows are trusted over the metadata, where early rocprofiler-systems left a placeholder.
    fn guid_of(&self, stored: &StoredPartition) -> Result<String> {
        let processes = stored
            .table("rocpd_info_process")
            .map(|table| table.values(&["guid"]))
            .transpose()?;
        let guids: BTreeSet<&str> = processes
            .iter()
            .flatten()
            .filter_map(|row| row[0].as_str())
            .collect();
        if guids.len() > 1 {
            return Err(
                self.fault("holds several guids in one set of tables, but no rankfold manifest that tells them apart")
            );
        }
        if let Some(guid) = guids.first() {
            return Ok(guid.to_string());
        }
        for table in stored
            .tables
            .iter()
            .filter(|table| table.definition.has("guid"))
        {
            if let Some(chunk) = table
                .read(&WHOLE, vec![ColumnRequest::new("guid", Kind::Text)], &[])?
                .next()
            {
                return Ok(ColumnCells::new(&chunk?.columns[0]).get(0).to_string());
            }
        }
        let tagged = tag(stored, "guid")?.filter(|guid| guid != "{{guid}}");
        Ok(tagged.unwrap_or_else(|| stored.suffix.trim_start_matches('_').replace('_', "-")))
    }

    fn manifest(&self) -> Result<Option<Manifest>> {
        let root = |name: &str| {
            self.tables()
                .find(|entry| entry.name == name)
                .map(|entry| entry.root)
        };
        let Some(fields_root) = root(MANIFEST_TABLE) else {
            return Ok(None);
        };
        let json =
            |cell: &Cell<'_>| serde_json::from_str::<serde_json::Value>(&cell.to_string()).ok();
        let mut fields = serde_json::Map::new();
        schema::each_record(&self.database, fields_root, |cells| {
            fields.insert(cells.first()?.to_string(), json(cells.get(1)?)?);
            Some(())
        })?;
        manifest::check_version(
            &self.database.name,
            fields
                .get("format_version")
                .and_then(serde_json::Value::as_u64),
        )?;
        let damaged = || {
            self.database
                .damaged("its rankfold manifest cannot be read")
        };
        let mut manifest: Manifest =
            serde_json::from_value(fields.into()).map_err(|_| damaged())?;
        schema::each_record(
            &self.database,
            root(PARTITIONS_TABLE).ok_or_else(damaged)?,
            |cells| {
                manifest
                    .partitions
                    .push(serde_json::from_str(cells.last()?.as_str()?).ok()?);
                Some(())
            },
        )?;
        Ok(Some(manifest))
    }

    fn flat_partitions(
        &self,
        manifest: &Manifest,
        tables: Vec<Table>,
    ) -> Result<Vec<StoredPartition>> {
        let shapes = parquet::shapes(&self.database.name, manifest)?;
        let mut shared = HashMap::new();
        let is_shaped = |base: &str| {
            shapes
                .iter()
                .flatten()
                .any(|definition| definition.base.eq_ignore_ascii_case(base))
        };
        let mut added_later = Vec::new();
        for table in tables.into_iter().filter(|table| table.base() != METADATA) {
            let base = if table.base() == PROCESS_METADATA_TABLE {
                METADATA
            } else {
                table.base()
            }
            .to_ascii_lowercase();
            let Storage::Pages { root, .. } = table.storage else {
                continue;
            };
            if !is_shaped(&base) {
                added_later.push(table);
                continue;
            }
            let beyond = (manifest.partitions.len() as i64 + 1) << FLAT_ROW_BITS;
            for foreign in [i64::MIN..=(1 << FLAT_ROW_BITS) - 1, beyond..=i64::MAX] {
                let mut leaves = Leaves::open(&self.database, root, foreign)?;
                while let Some(leaf) = leaves.next_leaf()? {
                    leaf.each_row(|_| {
                        Err(self.fault(format!(
                            "is a flat merge whose table {base} has been renumbered by another program"
                        )))
                    })?;
                }
            }
            shared.insert(base, (root, table.definition));
        }
        let stored = |(record, process): (&Record, i64)| {
            let table = |definition: &Arc<Definition>| {
                let (root, shared) = shared.get(&definition.base.to_ascii_lowercase())?.clone();
                let storage = Storage::Flat {
                    database: Arc::clone(&self.database),
                    root,
                    shared,
                    process,
                };
                Some(Table {
                    definition: Arc::clone(definition),
                    storage,
                })
            };
            let tables = record.shape.and_then(|shape| {
                shapes
                    .get(shape)?
                    .iter()
                    .map(table)
                    .collect::<Option<Vec<_>>>()
            });
            let mut tables = tables.ok_or_else(|| {
                self.database
                    .damaged("a table that its manifest lists is missing")
            })?;
            tables.append(&mut added_later);
            Ok(parquet::recorded(record, &self.database.name, tables))
        };
        manifest.partitions.iter().zip(1..).map(stored).collect()
    }
}

/// The value of a tag in a partition's `rocpd_metadata`.
pub fn tag(stored: &StoredPartition, name: &str) -> Result<Option<String>> {
    let rows = stored
        .table(METADATA)
        .map(|table| table.values(&["tag", "value"]))
        .transpose()?;
    Ok(rows
        .into_iter()
        .flatten()
        .find(|row| row[0].as_str() == Some(name))
        .map(|row| row[1].to_string()))
}
