//! What both SQLite layouts end with: the manifest's tables, the base views and the public views.
//!
//! These go straight into `sqlite_schema`, because `CREATE` is quadratic in the number of tables.

use crate::cells::Value;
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
const UNION: &str = "\nUNION ALL ";

pub fn manifest_tables(
    pages: &PageWriter,
    run: &Run,
    mut manifest: Manifest,
) -> Result<[Entry; 2]> {
    let records = std::mem::take(&mut manifest.partitions);
    let mut rows = Vec::new();
    for (position, (partition, record)) in run.partitions.iter().zip(&records).enumerate() {
        rows.push(listing::row(position, partition, record)?);
    }
    let columns = listing::COLUMNS.map(|(name, kind)| (name, kind.sql()));
    let partitions = write_table(pages, PARTITIONS_TABLE, &columns, &rows)?;

    let fields = serde_json::to_value(&manifest).or_bug()?;
    let fields = fields.as_object().into_iter().flatten();
    let rows: Vec<Vec<Value>> = fields
        .map(|(key, value)| vec![key.as_str().into(), value.to_string().into()])
        .collect();
    let fields = write_table(
        pages,
        MANIFEST_TABLE,
        &[("key", "TEXT"), ("value", "TEXT")],
        &rows,
    )?;
    Ok([fields, partitions])
}

/// `columns` are names with their types.
pub fn write_table(
    pages: &PageWriter,
    name: &str,
    columns: &[(&str, &str)],
    rows: &[Vec<Value>],
) -> Result<Entry> {
    let root = table_of(pages, rows.iter().map(|row| row.iter().map(Value::cell)))?;
    Ok(Entry::table(
        name,
        root,
        create_table(name, columns.iter().copied()),
    ))
}

/// `tables_of` gives the name and definition of each stored table behind a base name.
pub fn views<'d>(
    run: &Run,
    tables_of: impl Fn(&str) -> Vec<(String, &'d Definition)>,
) -> Result<Vec<Entry>> {
    let public = views::public(&run.schema, false)?;
    let mut entries = Vec::new();
    for table in views::base_tables(&run.schema, &public) {
        entries.push(Entry::view(
            &table.base,
            base_view(table, &tables_of(&table.base)),
        ));
    }
    entries.extend(
        public
            .into_iter()
            .map(|view| Entry::view(&view.name, view.sql)),
    );
    Ok(entries)
}

/// The union of all tables with one base name, under the unified schema.
fn base_view(schema: &TableSchema, tables: &[(String, &Definition)]) -> String {
    let term = |(name, definition): &(String, &Definition)| {
        let columns = select_list(schema, |column| definition.has(column));
        format!("SELECT {columns} FROM {}", quote_name(name))
    };
    let mut terms: Vec<String> = tables.iter().map(term).collect();
    if terms.is_empty() {
        terms.push(format!("SELECT {} WHERE 0", select_list(schema, |_| false)));
    }
    while terms.len() > MAX_TERMS {
        let nested = |group: &[String]| format!("SELECT * FROM ({})", group.join(UNION));
        terms = terms.chunks(MAX_TERMS).map(nested).collect();
    }
    format!(
        "CREATE VIEW {} AS\n{}",
        quote_name(&schema.base),
        terms.join(UNION)
    )
}

fn select_list(schema: &TableSchema, has: impl Fn(&str) -> bool) -> String {
    let mut columns = Vec::new();
    for column in &schema.columns {
        let name = quote_name(&column.name);
        columns.push(if has(&column.name) {
            name
        } else {
            format!("NULL AS {name}")
        });
    }
    columns.join(", ")
}
