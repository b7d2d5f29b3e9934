//! SQLite's own view of a database.

use std::collections::BTreeMap;
use std::path::Path;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};

use super::{Json, Rows, Sandbox, Table, json};

pub fn open(path: impl AsRef<Path>) -> Connection {
    Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY).unwrap()
}

pub fn try_select(sqlite: &Connection, sql: &str) -> rusqlite::Result<Table> {
    let mut statement = sqlite.prepare(sql)?;
    let names: Vec<String> = statement.column_names().map(str::to_owned).collect();
    let cell = |value: ValueRef<'_>| match value {
        ValueRef::Null => Json::Null,
        ValueRef::Integer(number) => json!(number),
        ValueRef::Real(number) => json!(number.clamp(-1e308, 1e308)),
        ValueRef::Text(bytes) => json!(String::from_utf8_lossy(bytes)),
        ValueRef::Blob(bytes) => json!(hex::encode(bytes)),
    };
    let rows = statement
        .query_map([], |row| {
            (0..names.len())
                .map(|column| row.get_ref(column).map(cell))
                .collect()
        })?
        .collect::<Result<_, _>>()?;
    Ok(Table { names, rows })
}

#[track_caller]
pub fn select(sqlite: &Connection, sql: &str) -> Rows {
    try_select(sqlite, sql).unwrap().rows
}

pub fn texts(sqlite: &Connection, sql: &str) -> Vec<String> {
    select(sqlite, sql)
        .iter()
        .map(|row| row[0].as_str().unwrap().to_owned())
        .collect()
}

/// Every row of every process's tables, with each cell's storage class and exact bytes.
pub fn cells(path: impl AsRef<Path>) -> BTreeMap<String, Vec<String>> {
    let sqlite = open(path);
    let tables = texts(
        &sqlite,
        "SELECT name FROM sqlite_master
         WHERE type = 'table' AND name NOT LIKE 'sqlite%' AND name NOT LIKE 'rankfold%'",
    );
    let rows = |table: String| {
        let mut statement = sqlite
            .prepare(&format!("SELECT * FROM \"{table}\""))
            .unwrap();
        let names: Vec<String> = statement.column_names().map(str::to_owned).collect();
        let rows = statement.query_map([], |row| {
            Ok(names
                .iter()
                .enumerate()
                .map(|(at, name)| format!("{name}={:?} ", row.get_ref_unwrap(at)))
                .collect())
        });
        (table, rows.unwrap().map(Result::unwrap).collect())
    };
    tables.into_iter().map(rows).collect()
}

#[track_caller]
pub fn assert_sound(path: impl AsRef<Path>) {
    let sqlite = open(path);
    assert_eq!(texts(&sqlite, "PRAGMA integrity_check"), ["ok"]);
    assert_eq!(select(&sqlite, "PRAGMA foreign_key_check"), Rows::new());
    assert_eq!(texts(&sqlite, "PRAGMA journal_mode"), ["delete"]);
}

impl Sandbox {
    /// SQLite's own answer on a file.
    #[track_caller]
    pub fn select(&self, file: &str, sql: &str) -> Rows {
        select(&open(self.path(file)), sql)
    }

    /// A connection to a capture, and its tables' suffix.
    pub fn writable(&self, file: &str) -> (Connection, String) {
        let sqlite = Connection::open(self.path(file)).unwrap();
        sqlite
            .execute_batch("PRAGMA foreign_keys = OFF; PRAGMA synchronous = OFF")
            .unwrap();
        let suffixes = "SELECT substr(name, 15) FROM sqlite_master
            WHERE type = 'table' AND name LIKE 'rocpd_metadata%'";
        let suffix = texts(&sqlite, suffixes).remove(0);
        (sqlite, suffix)
    }

    /// `@` stands for the suffix.
    #[track_caller]
    pub fn edit(&self, file: &str, sql: &str) {
        let (sqlite, suffix) = self.writable(file);
        sqlite.execute_batch(&sql.replace('@', &suffix)).unwrap();
    }

    pub fn databases(&self, folder: &str) -> Vec<std::path::PathBuf> {
        let names = self
            .snapshot(folder)
            .into_keys()
            .filter(|name| name.extension().is_some_and(|extension| extension == "db"));
        names.map(|name| self.path(folder).join(name)).collect()
    }

    pub fn cells_under(&self, folder: &str) -> BTreeMap<String, Vec<String>> {
        self.databases(folder).into_iter().flat_map(cells).collect()
    }
}
