//! Plans the layout for many processes: one indexed table for each base name.
//!
//! SQLite takes over a minute to open the tables of 4,096 processes, and no time to open these. A
//! row's rowid holds its process's number above its own, which is how rankfold finds a process
//! again. So every row is encoded, under the unified schema.
//!
//! The indexes come last. That on `(guid, id)` needs no sort if the processes are read in order of
//! their guids, unless writing the table has shown a row with another guid than its process's.

use std::sync::Arc;

use super::catalog;
use super::pages::{IndexBuild, LeafEncode, Rowids};
use super::sink::{Blueprint, BuiltTree, Catalog, Layout, Tree};
use crate::cells::{ColumnRequest, Kind, Value};
use crate::error::{Error, Result};
use crate::exec::operator::{self, Plan};
use crate::exec::split::{self, Split};
use crate::merge::records::manifest_of;
use crate::merge::scan::TableScan;
use crate::merge::window::windowed;
use crate::package::manifest::{self, PROCESS_METADATA_TABLE};
use crate::partition::{Partition, TimeColumns};
use crate::run::Run;
use crate::run::schema::TableSchema;
use crate::source::baseline::{derived_guid, suffix_for};
use crate::source::{METADATA, Piece, Table, WHOLE};

use crate::sqlite::definition::{Definition, render};
use crate::sqlite::index::KeyColumn;
use crate::sqlite::schema::Entry;
use crate::sqlite::tokens::quote_name;
use crate::sqlite::writer::PageWriter;

const REASON: &str = "the flat layout numbers the rows anew";

struct FlatTable {
    /// As the run knows it.
    base: String,
    definition: Arc<Definition>,
    /// The columns of each index.
    index_keys: Vec<Vec<&'static str>>,
}

struct Flat(Vec<FlatTable>);

pub fn plan(run: &Run) -> Result<(Blueprint, Vec<Plan>)> {
    let mut inputs = Vec::new();
    let mut add_input = |plan: Plan, is_index| {
        let partitions = 0..operator::partition_count(&plan);
        inputs.push(plan);
        Tree {
            input: inputs.len() - 1,
            partitions,
            is_index,
        }
    };
    let mut tables = Vec::new();
    let mut trees = Vec::new();
    let mut late_trees = Vec::new();
    for schema in run.schema.stored_tables() {
        let table = FlatTable::new(schema)?;
        let splits = split::splits(run, &schema.base, whole)?;
        let rowids = Rowids::Flat {
            has_stray_guid: Arc::default(),
        };
        trees.push(add_input(plan_leaves(schema, &splits, &rowids)?, false));
        for key in &table.index_keys {
            late_trees.push(add_input(plan_index(schema, key, &splits, &rowids)?, true));
        }
        tables.push(table);
    }
    Ok((
        Blueprint {
            layout: Box::new(Flat(tables)),
            trees,
            late_trees,
        },
        inputs,
    ))
}

/// Rows are numbered as they are written, so a process's table stays in one piece.
fn whole(_: &Partition, table: &Table) -> Result<Vec<Piece>> {
    Ok(vec![Piece {
        estimated_rows: table.estimated_rows()?,
        ..WHOLE
    }])
}

fn plan_leaves(schema: &TableSchema, splits: &[Split], rowids: &Rowids) -> Result<Plan> {
    let parts = split::groups(splits.to_vec());
    let scan = TableScan::new(&schema.base, schema.stored_columns(), parts);
    let encode = LeafEncode {
        base: schema.base.clone(),
        reason: REASON.to_owned(),
        rowids: rowids.clone(),
        rowid_column: None,
    };
    Ok(operator::plan(encode, vec![windowed(scan)?]))
}

fn plan_index(
    schema: &TableSchema,
    key: &[&str],
    splits: &[Split],
    rowids: &Rowids,
) -> Result<Plan> {
    let stored = schema.stored_columns();
    let column = |name: &&str| {
        stored
            .iter()
            .find(|column| column.name.eq_ignore_ascii_case(name))
    };
    let columns: Vec<ColumnRequest> = key.iter().filter_map(column).cloned().collect();
    let mut splits = splits.to_vec();
    splits.sort_by(|a, b| a.partition.guid().cmp(b.partition.guid()));
    let build = IndexBuild {
        base: schema.base.clone(),
        key: (0..key.len()).map(KeyColumn::ascending).collect(),
        rowids: rowids.clone(),
        is_in_order: key[0] == "guid" && columns[0].kind == Kind::Text && schema.is_keyed_by_id,
    };
    let scan = TableScan::new(&schema.base, columns, vec![splits]);
    Ok(operator::plan(build, vec![windowed(scan)?]))
}

impl FlatTable {
    fn new(schema: &TableSchema) -> Result<Self> {
        let name = if schema.base == METADATA {
            PROCESS_METADATA_TABLE
        } else {
            &schema.base
        };
        let stored = schema.columns.iter().filter(|column| column.is_stored);
        let declared = stored.map(|column| (column.name.as_str(), column.declared.as_str()));
        let definition = Definition::plain(name, declared).map_err(Error::refused)?;
        let mut index_keys = vec![vec!["guid", "id"]];
        index_keys.extend(TimeColumns::of(&definition).map(|times| vec![times.start]));
        index_keys.retain(|key| key.iter().all(|column| definition.has(column)));
        Ok(Self {
            base: schema.base.clone(),
            definition,
            index_keys,
        })
    }

    fn name(&self, suffix: &str) -> String {
        format!("{}{suffix}", self.definition.base)
    }

    fn index_entry(&self, key: &[&str], suffix: &str, root: u32) -> Entry {
        let name = format!("{}_by_{}", self.base, key.join("_"));
        let table = self.name(suffix);
        let columns: Vec<String> = key.iter().map(|column| quote_name(column)).collect();
        let sql = format!(
            "CREATE INDEX {} ON {} ({})",
            quote_name(&name),
            quote_name(&table),
            columns.join(", ")
        );
        Entry::index(&name, &table, root, Some(sql))
    }
}

impl Layout for Flat {
    fn name(&self) -> &'static str {
        "flat"
    }

    fn catalog(&self, run: &Run, trees: &[BuiltTree], pages: &PageWriter) -> Result<Catalog> {
        let Self(tables) = self;
        let guids: String = run
            .partitions
            .iter()
            .map(|partition| partition.guid())
            .collect();
        let guid = derived_guid(guids.as_bytes());
        let suffix = suffix_for(&guid);
        let mut entries = vec![shared_metadata(pages, run, &guid, &suffix)?];

        let (table_trees, index_trees) = trees.split_at(tables.len());
        for (table, tree) in tables.iter().zip(table_trees) {
            let sql = render(&table.definition.template.table, &suffix, "");
            entries.push(Entry::table(&table.name(&suffix), tree.root, sql));
        }
        let indexes = tables
            .iter()
            .flat_map(|table| table.index_keys.iter().map(move |key| (table, key)));
        for ((table, key), tree) in indexes.zip(index_trees) {
            entries.push(table.index_entry(key, &suffix, tree.root));
        }

        let manifest = manifest_of(run, manifest::Layout::Flat)?;
        entries.extend(catalog::manifest_tables(pages, run, manifest)?);
        entries.extend(catalog::views(run, |base| {
            let named = tables.iter().filter(|table| table.base == base);
            named
                .map(|table| (format!("{base}{suffix}"), &*table.definition))
                .collect()
        })?);
        Ok(Catalog {
            entries,
            deferred: Vec::new(),
        })
    }
}

/// AMD's tool wants exactly one `uuid` row, naming the tables' suffix. The other tags are those of
/// the first process with the newest schema.
fn shared_metadata(pages: &PageWriter, run: &Run, guid: &str, suffix: &str) -> Result<Entry> {
    let columns = run
        .schema
        .table(METADATA)
        .map(TableSchema::stored_columns)
        .unwrap_or_default();
    let position = |name: &str| {
        columns
            .iter()
            .position(|column| column.name == name)
            .unwrap_or(0)
    };
    let mut rows: Vec<Vec<Value>> = Vec::new();
    let partitions = run.partitions.iter().rev();
    if let Some(newest) = partitions.max_by_key(|partition| &partition.facts.version) {
        newest.each_row(METADATA, &columns, |cells| {
            let mut row: Vec<Value> = cells.iter().map(|cell| cell.to_value()).collect();
            match cells[position("tag")].as_str() {
                Some("uuid") => row[position("value")] = suffix.into(),
                Some("guid") => row[position("value")] = guid.into(),
                _ => {}
            }
            rows.push(row);
            Ok(())
        })?;
    }
    let name = format!("{METADATA}{suffix}");

    let declared = columns
        .iter()
        .map(|column| (column.name.as_str(), column.kind.sql()));
    catalog::write_table(pages, &name, &declared.collect::<Vec<_>>(), &rows)
}
