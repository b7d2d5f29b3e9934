//! What both SQLite layouts end with: the manifest's tables, the base views and the public views.

use crate::cells::{Cell, Value};
use crate::error::{ErrorContext, Result};
use crate::package::manifest::{MANIFEST_TABLE, Manifest, PARTITIONS_TABLE};
use crate::run::schema::TableSchema;
use crate::run::{Run, listing};
use crate::sqlite::build::table_of;
use crate::sqlite::definition::{Definition, create_table};
use crate::sqlite::schema::Entry;
use crate::sqlite::tokens::quote_name;
use crate::sqlite::writer::PageWriter;
use crate::views;

/// SQLite takes 500 terms in one compound `SELECT`.
const MAX_TERMS: usize = 250;

pub fn manifest_tables(
    writer: &PageWriter,
    run: &Run,
    mut manifest: Manifest,
) -> Result<[Entry; 2]> {
    let records = std::mem::take(&mut manifest.partitions);
    let rows: Vec<Vec<Value>> = run
        .partitions
        .iter()
        .zip(&records)
        .enumerate()
        .map(|(position, (partition, record))| listing::row(position, partition, record))
        .collect::<Result<_>>()?;
    let partitions_root = table_of(writer, rows.iter().map(|row| row.iter().map(Value::cell)))?;
    let fields = serde_json::to_value(&manifest).or_bug()?;
    let fields: Vec<(&String, String)> = fields
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, value)| (key, value.to_string()))
        .collect();
    let fields_root = table_of(
        writer,
        fields
            .iter()
            .map(|(key, value)| [Cell::text(key), Cell::text(value)]),
    )?;
    Ok([
        Entry::table(
            MANIFEST_TABLE,
            fields_root,
            create_table(MANIFEST_TABLE, [("key", "TEXT"), ("value", "TEXT")]),
        ),
        Entry::table(
            PARTITIONS_TABLE,
            partitions_root,
            create_table(
                PARTITIONS_TABLE,
                listing::COLUMNS.map(|(name, kind)| (name, kind.sql())),
            ),
        ),
    ])
}

/// `tables_of` gives the name and definition of each stored table behind a base name.
pub fn views<'d>(
    run: &Run,
    tables_of: impl Fn(&str) -> Vec<(String, &'d Definition)>,
) -> Result<Vec<Entry>> {
    let public = views::public(&run.schema, false)?;
    let base = views::base_tables(&run.schema, &public)
        .into_iter()
        .map(|table| Entry::view(&table.base, base_view(table, &tables_of(&table.base))));
    Ok(base
        .collect::<Vec<_>>()
        .into_iter()
        .chain(
            public
                .into_iter()
                .map(|view| Entry::view(&view.name, view.sql)),
        )
        .collect())
}

fn base_view(schema: &TableSchema, tables: &[(String, &Definition)]) -> String {
    let select = |has: &dyn Fn(&str) -> bool| {
        let column = |name: &str| {
            if has(name) {
                quote_name(name)
            } else {
                format!("NULL AS {}", quote_name(name))
            }
        };
        format!(
            "SELECT {}",
            schema
                .columns
                .iter()
                .map(|each| column(&each.name))
                .collect::<Vec<_>>()
                .join(", ")
        )
    };
    let mut terms: Vec<String> = tables
        .iter()
        .map(|(name, definition)| {
            format!(
                "{} FROM {}",
                select(&|column| definition.has(column)),
                quote_name(name)
            )
        })
        .collect();
    while terms.len() > MAX_TERMS {
        terms = terms
            .chunks(MAX_TERMS)
            .map(|group| format!("SELECT * FROM ({})", group.join("\nUNION ALL ")))
            .collect();
    }
    let body = if terms.is_empty() {
        format!("{} WHERE 0", select(&|_| false))
    } else {
        terms.join("\nUNION ALL ")
    };
    format!("CREATE VIEW {} AS\n{body}", quote_name(&schema.base))
}
