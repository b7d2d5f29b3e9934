//! The layout for many processes: one indexed table for each base name.
//!
//! A row's rowid holds its process's number above its own, which is how rankfold finds a process again.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use super::catalog;
use crate::cells::{Cell, ColumnRequest, Kind, Value};
use crate::error::{Error, Result};
use crate::exec::{Split, split};
use crate::package::manifest::{Layout, Manifest, PROCESS_METADATA_TABLE};
use crate::partition::TimeColumns;
use crate::run::Run;
use crate::run::schema::TableSchema;
use crate::runtime::parallel;
use crate::source::baseline::{derived_guid, suffix_for};
use crate::source::{FLAT_ROW_BITS, Piece, Table, WHOLE};
use crate::sqlite::build::{LeafWriter, WrittenLeaf, table_of, table_root};
use crate::sqlite::definition::{Definition, create_table, render};
use crate::sqlite::index::{IndexWriter, KeyColumn};
use crate::sqlite::record::Encoder;
use crate::sqlite::schema::Entry;
use crate::sqlite::tokens::quote_name;
use crate::sqlite::writer::PageWriter;

const METADATA: &str = "rocpd_metadata";

struct FlatTable<'r> {
    schema: &'r TableSchema,
    columns: Vec<ColumnRequest>,
    definition: Arc<Definition>,
    name: String,
    groups: Vec<Vec<Split>>,
    /// Whether some row's guid is not its process's.
    has_stray_guid: bool,
}

pub fn write(run: &Run, file: File, name: &Path) -> Result<u64> {
    split::select_rows(run)?;
    let writer = PageWriter::new(file, name);
    let guid = derived_guid(
        run.partitions
            .iter()
            .map(|partition| partition.guid())
            .collect::<String>()
            .as_bytes(),
    );
    let suffix = suffix_for(&guid);
    let mut tables: Vec<FlatTable<'_>> = run
        .schema
        .stored_tables()
        .map(|schema| FlatTable::plan(run, schema, &suffix))
        .collect::<Result<_>>()?;
    let (mut entries, mut rows) = (vec![shared_metadata(&writer, run, &guid, &suffix)?], 0);
    let progress = run.context.progress(
        "merging",
        2 * tables.iter().map(|table| table.groups.len()).sum::<usize>(),
    );
    for table in &mut tables {
        let (mut leaves, mut has_stray_guid) = (Vec::new(), false);
        parallel::pipeline(
            run.context.threads,
            &table.groups,
            |group| table.write_leaves(&writer, group),
            |_, (written, count, stray)| {
                progress.advance(1);
                leaves.extend(written);
                (rows, has_stray_guid) = (rows + count, has_stray_guid || stray);
                Ok(())
            },
        )?;
        table.has_stray_guid = has_stray_guid;
        entries.push(Entry::table(
            &table.name,
            table_root(&writer, &leaves)?,
            render(&table.definition.template.table, &suffix, ""),
        ));
    }
    let indexes: Vec<(&FlatTable<'_>, Vec<&str>)> = tables
        .iter()
        .flat_map(|table| table.index_keys().into_iter().map(move |key| (table, key)))
        .collect();
    entries.extend(parallel::map(
        run.context.threads,
        &indexes,
        |(table, key)| {
            progress.advance(table.groups.len() as u64 / 2);
            table.write_index(&writer, key)
        },
    )?);
    let mut manifest = Manifest {
        partitions: crate::merge::records(run)?,
        ..Manifest::new(Layout::Flat)
    };
    crate::merge::add_shapes(&mut manifest, run);
    entries.extend(catalog::manifest_tables(&writer, run, manifest)?);
    entries.extend(catalog::views(run, |base| {
        tables
            .iter()
            .filter(|table| table.schema.base == base)
            .map(|table| (format!("{base}{suffix}"), &*table.definition))
            .collect()
    })?);
    writer.finish(&entries)?;
    Ok(rows)
}

/// AMD's tool wants exactly one `uuid` row, naming the tables' suffix.
fn shared_metadata(writer: &PageWriter, run: &Run, guid: &str, suffix: &str) -> Result<Entry> {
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
    let newest = run
        .partitions
        .iter()
        .rev()
        .max_by_key(|partition| &partition.facts.version);
    newest.into_iter().try_for_each(|partition| {
        partition.each_row(METADATA, &columns, |cells| {
            let mut row: Vec<Value> = cells.iter().map(|cell| cell.to_value()).collect();
            match cells[position("tag")].as_str() {
                Some("uuid") => row[position("value")] = suffix.into(),
                Some("guid") => row[position("value")] = guid.into(),
                _ => {}
            }
            rows.push(row);
            Ok(())
        })
    })?;
    let (name, root) = (
        format!("{METADATA}{suffix}"),
        table_of(writer, rows.iter().map(|row| row.iter().map(Value::cell)))?,
    );
    Ok(Entry::table(
        &name,
        root,
        create_table(
            &name,
            columns
                .iter()
                .map(|column| (column.name.as_str(), column.kind.sql())),
        ),
    ))
}

impl<'r> FlatTable<'r> {
    fn plan(run: &Run, schema: &'r TableSchema, suffix: &str) -> Result<Self> {
        let base = if schema.base == METADATA {
            PROCESS_METADATA_TABLE
        } else {
            &schema.base
        };
        let declared = schema
            .columns
            .iter()
            .filter(|column| column.is_stored)
            .map(|column| (column.name.as_str(), column.declared.as_str()));
        let definition = Definition::plain(base, declared).map_err(Error::refused)?;
        // Rows are numbered as they are written, so a process's table stays in one piece.
        let whole = |table: &Table| {
            Ok(vec![Piece {
                estimated_rows: table
                    .split(u64::MAX)?
                    .iter()
                    .map(|piece| piece.estimated_rows)
                    .sum(),
                ..WHOLE
            }])
        };
        let groups = split::groups(split::units(run, &schema.base, whole)?);
        Ok(Self {
            schema,
            columns: schema.stored_columns(),
            definition,
            name: format!("{base}{suffix}"),
            groups,
            has_stray_guid: false,
        })
    }

    /// Visits a process's rows under their flat rowids. True if one has another guid.
    fn each_row(
        &self,
        unit: &Split,
        columns: &[ColumnRequest],
        mut visit: impl FnMut(i64, &[Cell<'_>]) -> Result<()>,
    ) -> Result<bool> {
        let first = (unit.position as i64 + 1) << FLAT_ROW_BITS;
        let (mut rowid, mut has_stray_guid) = (first, false);
        for chunk in unit.read(&self.schema.base, columns) {
            let chunk = chunk?;
            if (rowid - first + chunk.rows() as i64) >> FLAT_ROW_BITS != 0 {
                return Err(Error::refused(format!(
                    "{} has too many rows for the flat layout; use --layout per-process",
                    unit.partition.label()
                )));
            }
            has_stray_guid |= chunk
                .odd
                .iter()
                .any(|cell| columns[cell.column].name == "guid");
            chunk.each_row(|_, cells| {
                rowid += 1;
                visit(rowid, cells)
            })?;
        }
        Ok(has_stray_guid)
    }

    fn write_leaves(
        &self,
        writer: &PageWriter,
        group: &[Split],
    ) -> Result<(Vec<WrittenLeaf>, u64, bool)> {
        let (mut leaves, mut encoder, mut has_stray_guid) =
            (LeafWriter::new(writer), Encoder::default(), false);
        for unit in group {
            has_stray_guid |= self.each_row(unit, &self.columns, |rowid, cells| {
                leaves.push_record(rowid, encoder.encode(cells.iter().copied()))
            })?;
            has_stray_guid |= unit
                .partition
                .table(&self.schema.base)
                .is_some_and(|table| !table.definition.has("guid"));
        }
        let rows = leaves.rows;
        Ok((leaves.finish()?, rows, has_stray_guid))
    }

    fn index_keys(&self) -> Vec<Vec<&'static str>> {
        let mut keys = vec![vec!["guid", "id"]];
        keys.extend(TimeColumns::of(&self.definition).map(|times| vec![times.start]));
        keys.retain(|key| key.iter().all(|column| self.definition.has(column)));
        keys
    }

    fn write_index(&self, writer: &PageWriter, key: &[&str]) -> Result<Entry> {
        let columns: Vec<ColumnRequest> = key
            .iter()
            .filter_map(|name| self.definition.position(name))
            .map(|position| self.columns[position].clone())
            .collect();
        let mut units: Vec<&Split> = self.groups.iter().flatten().collect();
        units.sort_by_key(|unit| unit.partition.guid());
        let is_sorted = key[0] == "guid"
            && columns[0].kind == Kind::Text
            && self.schema.is_keyed_by_id
            && !self.has_stray_guid;
        let mut index = IndexWriter::new(
            writer,
            (0..key.len()).map(KeyColumn::ascending).collect(),
            is_sorted,
        );
        units.iter().try_for_each(|unit| {
            self.each_row(unit, &columns, |rowid, cells| index.push(rowid, cells))
                .map(drop)
        })?;
        let (name, quoted) = (
            format!("{}_by_{}", self.schema.base, key.join("_")),
            key.iter()
                .map(|column| quote_name(column))
                .collect::<Vec<_>>(),
        );
        let sql = format!(
            "CREATE INDEX {} ON {} ({})",
            quote_name(&name),
            quote_name(&self.name),
            quoted.join(", ")
        );
        Ok(Entry::index(&name, &self.name, index.finish()?, Some(sql)))
    }
}
