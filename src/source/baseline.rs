//! The tables of rocpd schema 3.0.0, from `sql/tables.sql`.
//!
//! Converted and simulated captures are written into them, and the views take from them the columns
//! that no input has.

use std::sync::{Arc, LazyLock};

use rusqlite::Connection;

use crate::error::{Error, Result};
use crate::sqlite::definition::{Definition, Template};
use crate::sqlite::parameters::fill;
use crate::sqlite::tokens::{split_statements, tokenize};

/// A table's base name, with the name and declared type of each column.
pub type Columns = (String, Vec<(String, String)>);

/// Creates one process's tables, empty but for their metadata.
pub fn create(sqlite: &Connection, guid: &str) -> rusqlite::Result<()> {
    let suffix = suffix_for(guid);
    sqlite.execute_batch(&script(&suffix, guid))?;
    let rows = "('schema_version', '3'), ('uuid', ?1), ('guid', ?2)";
    let insert = format!("INSERT INTO rocpd_metadata{suffix} (tag, value) VALUES {rows}");
    sqlite.execute(&insert, [&suffix, guid])?;
    Ok(())
}

#[expect(
    clippy::expect_used,
    reason = "the script and its parameters are constants"
)]
fn script(suffix: &str, guid: &str) -> String {
    let key = format!("id INTEGER PRIMARY KEY AUTOINCREMENT, guid TEXT NOT NULL DEFAULT '{guid}'");
    let process = format!(
        "nid INTEGER NOT NULL REFERENCES \"rocpd_info_node{suffix}\" (id), \
         pid INTEGER NOT NULL REFERENCES \"rocpd_info_process{suffix}\" (id)"
    );
    let parameters = [
        ("suffix", suffix),
        ("guid", guid),
        ("key", &key),
        ("process", &process),
        ("json", "JSONB NOT NULL DEFAULT '{}'"),
    ];
    fill(include_str!("../../sql/tables.sql"), &parameters).expect("all parameters are given")
}

/// The tables of a trace: those of the schema, and one for what that has no place for.
pub fn trace_definitions() -> Result<&'static [Arc<Definition>]> {
    static DEFINITIONS: LazyLock<Result<Vec<Arc<Definition>>, String>> = LazyLock::new(|| {
        let script = script("$suffix$", "$guid$") + include_str!("../../sql/trace_tables.sql");
        let definition = |table: &str| {
            Definition::shared(Template {
                table: table.to_owned(),
                indexes: Vec::new(),
            })
        };
        split_statements(&script)
            .0
            .into_iter()
            .map(definition)
            .collect()
    });
    DEFINITIONS.as_deref().map_err(Error::internal)
}

/// Reads the script's tokens, as running it would cost every command a few milliseconds.
pub fn columns() -> Vec<Columns> {
    /// After `CREATE TABLE`.
    const NAME: usize = 2;
    let script = script("", "");
    let mut tables = Vec::new();
    for statement in split_statements(&script).0 {
        let tokens = tokenize(statement);
        let mut columns = Vec::new();
        for (position, three) in tokens.windows(3).enumerate() {
            let starts_a_column = position == NAME + 1 || three[0].is(",");
            if starts_a_column {
                columns.push((three[1].value().into_owned(), three[2].text.to_owned()));
            }
        }
        tables.push((tokens[NAME].value().into_owned(), columns));
    }
    tables
}

pub fn suffix_for(guid: &str) -> String {
    format!(
        "_{}",
        guid.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")
    )
}

/// A guid in the usual shape that depends on `seed` alone.
pub fn derived_guid(seed: &[u8]) -> String {
    uuid::Builder::from_custom_bytes(xxhash_rust::xxh3::xxh3_128(seed).to_be_bytes())
        .into_uuid()
        .to_string()
}
