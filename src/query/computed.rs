//! Small tables that are worked out when a statement first needs them.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};

use super::catalog::{Catalog, Origin};
use crate::cells::{Chunk, Kind, Value};
use crate::error::Result;
use crate::job::collectives;
use crate::package::manifest::PARTITIONS_TABLE;
use crate::run::schema::TableSchema;
use crate::run::{Run, listing};
use crate::sqlite::definition::name_and_columns;
use crate::sqlite::schema::Entry;

/// Stands in for `sqlite_schema`, listing what a per-process merge of the run would hold.
pub const SCHEMA_TABLE: &str = "rankfold_schema";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Computed {
    Partitions,
    /// Each collective kernel, under a number that its counterparts on other ranks share.
    Collectives,
    Schema,
}

impl Computed {
    pub const ALL: [Self; 3] = [Self::Partitions, Self::Collectives, Self::Schema];

    pub fn schema(self) -> TableSchema {
        use Kind::{Integer, Text};
        match self {
            Self::Partitions => TableSchema::plain(PARTITIONS_TABLE, listing::COLUMNS),
            Self::Collectives => TableSchema::plain(
                "rankfold_collectives",
                [
                    ("process", Integer),
                    ("collective", Integer),
                    ("start", Integer),
                    ("end", Integer),
                ],
            ),
            Self::Schema => TableSchema::plain(
                SCHEMA_TABLE,
                [
                    ("type", Text),
                    ("name", Text),
                    ("tbl_name", Text),
                    ("rootpage", Integer),
                    ("sql", Text),
                ],
            ),
        }
    }

    pub fn rows(self, catalog: &Catalog) -> Result<Chunk> {
        let rows: Vec<Vec<Value>> = match (self, &catalog.run) {
            (Self::Collectives, Some(run)) => return numbered_collectives(run),
            (Self::Partitions, Some(run)) => run
                .partitions
                .iter()
                .enumerate()
                .map(|(position, partition)| listing::row(position, partition, &partition.record))
                .collect::<Result<_>>()?,
            (Self::Schema, _) => schema_entries(catalog)
                .iter()
                .map(|entry| entry.cells().map(|cell| cell.to_value()).into())
                .collect(),
            (_, None) => Vec::new(),
        };
        Ok(Chunk::of_rows(
            &self
                .schema()
                .columns
                .iter()
                .map(|column| column.kind)
                .collect::<Vec<_>>(),
            &rows,
        ))
    }
}

fn numbered_collectives(run: &Run) -> Result<Chunk> {
    let lanes = collectives::lanes(
        &run.partitions
            .iter()
            .map(|partition| &**partition)
            .collect::<Vec<_>>(),
        &run.collectives,
        &run.context,
    )?;
    let (mut columns, mut process): ([Vec<i64>; 4], usize) = Default::default();
    for (lane, pairs) in lanes.iter().zip(collectives::number(&lanes, &run.context)?) {
        process += run.partitions[process..]
            .iter()
            .position(|partition| std::ptr::eq(&**partition, lane.partition))
            .unwrap_or(0);
        for (own, collective) in pairs {
            columns
                .iter_mut()
                .zip([
                    process as i64,
                    collective as i64,
                    lane.starts[own],
                    lane.ends[own],
                ])
                .for_each(|(column, value)| column.push(value));
        }
    }
    let rows = columns[0].len();
    Ok(Chunk::of_columns(
        columns
            .map(|column| Arc::new(Int64Array::from(column)) as ArrayRef)
            .into(),
        rows,
    ))
}

fn schema_entries(catalog: &Catalog) -> Vec<Entry> {
    let mut entries = Vec::new();
    for partition in catalog.run.iter().flat_map(|run| &run.partitions) {
        entries.extend(partition.tables().iter().map(|table| {
            Entry::table(
                &partition.table_name(table),
                0,
                partition.render(&table.definition.template.table),
            )
        }));
    }
    for table in catalog.tables() {
        let (name, columns) = (
            &table.schema.base,
            table
                .schema
                .columns
                .iter()
                .map(|column| (column.name.as_str(), column.declared.as_str())),
        );
        let signature = name_and_columns(name, columns);
        entries.push(if matches!(table.origin, Origin::Run(_)) {
            Entry::view(name, format!("CREATE VIEW {signature}"))
        } else {
            Entry::table(name, 0, format!("CREATE TABLE {signature}"))
        });
    }
    entries.extend(
        catalog
            .views
            .iter()
            .map(|view| Entry::view(&view.name, view.sql.clone())),
    );
    entries
}
