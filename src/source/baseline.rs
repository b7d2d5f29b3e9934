//! The tables of schema 3.0.0, from `sql/tables.sql`.

use std::sync::LazyLock;

use rusqlite::Connection;

use crate::sqlite::definition::render;
use crate::sqlite::tokens::{split_statements, tokenize};

const SHORTHAND: [(&str, &str); 3] = [
    (
        "$key$",
        "id INTEGER PRIMARY KEY AUTOINCREMENT, guid TEXT NOT NULL DEFAULT '$guid$'",
    ),
    (
        "$process$",
        "nid INTEGER NOT NULL REFERENCES \"rocpd_info_node$suffix$\" (id), \
         pid INTEGER NOT NULL REFERENCES \"rocpd_info_process$suffix$\" (id)",
    ),
    ("$json$", "JSONB NOT NULL DEFAULT '{}'"),
];

static SCRIPT: LazyLock<String> = LazyLock::new(|| {
    SHORTHAND.iter().fold(
        include_str!("../../sql/tables.sql").to_owned(),
        |sql, (short, long)| sql.replace(short, long),
    )
});

/// Each table's base name, with the name and declared type of its columns.
pub fn columns() -> Vec<(String, Vec<(String, String)>)> {
    let table = |statement: &str| {
        let tokens = tokenize(statement);
        let starts = tokens
            .windows(3)
            .enumerate()
            .filter(|(at, three)| *at == 3 || three[0].is(","));
        let columns =
            starts.map(|(_, three)| (three[1].value().into_owned(), three[2].text.to_owned()));
        (render(&tokens[2].value(), "", ""), columns.collect())
    };
    split_statements(&SCRIPT).0.into_iter().map(table).collect()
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

/// Creates one process's tables, empty but for their metadata.
pub fn create(sqlite: &Connection, guid: &str) -> rusqlite::Result<()> {
    let suffix = suffix_for(guid);
    sqlite.execute_batch(&render(&SCRIPT, &suffix, guid))?;
    let rows = "('schema_version', '3'), ('uuid', ?1), ('guid', ?2)";
    sqlite
        .execute(
            &format!("INSERT INTO rocpd_metadata{suffix} (tag, value) VALUES {rows}"),
            [&suffix, guid],
        )
        .map(drop)
}
