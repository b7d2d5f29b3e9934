//! Private copies, made through SQLite, of the files that the page reader declines.
//!
//! Even a read-only connection creates and writes `-shm` files beside a database in WAL mode. So
//! SQLite sees an input only as an immutable file, or as a copy in a temporary folder.

use std::fs;
use std::path::Path;

use rusqlite::{Connection, ErrorCode, OpenFlags, ffi};

use super::definition::{Definition, Template, create_table};
use super::file::{Database, Stamp, companion};
use super::tokens::quote_name;
use crate::cells::Cell;
use crate::error::{Error, ErrorContext, ErrorKind, Result};
use crate::runtime::cancel;
use crate::runtime::leftovers::temporary_folder;
use crate::text::path_segment;

/// A new database in a temporary folder.
pub struct Scratch {
    pub sqlite: Connection,
    folder: tempfile::TempDir,
}

const FILE_NAME: &str = "copy.db";

/// Who is at fault when a copy of the input `name` fails. A lack of room must not make a sound file
/// count as bad, which `--skip-bad` would then leave out.
pub fn copy_fault(name: &Path, error: rusqlite::Error) -> Error {
    match error
        .sqlite_error()
        .map(|failure| (failure.code, failure.extended_code.get()))
    {
        Some((_, ffi::SQLITE_IOERR_SHORT_READ)) => Error::input(name, error),
        Some((_, ffi::SQLITE_IOERR_READ) | (ErrorCode::OutOfMemory, _)) => {
            Error::system(name, error)
        }
        Some((ErrorCode::DiskFull | ErrorCode::SystemIoFailure, _)) => Error::output(
            std::env::temp_dir(),
            format!(
                "cannot hold a copy of {}: {error}; set TMPDIR to a folder with room",
                name.display()
            ),
        ),
        // SQLite reports EIO as damage, and does not say why a file would not open.
        Some((code, _)) => match read_through(name) {
            Err(failed) if failed.kind() == ErrorKind::System => failed,
            _ if code == ErrorCode::DatabaseCorrupt => {
                Error::input(name, format!("is damaged: {error}"))
            }
            _ => Error::input(name, error),
        },
        None => Error::input(name, error),
    }
}

fn read_through(path: &Path) -> Result<u64> {
    let mut file = fs::File::open(path).reading(path)?;
    std::io::copy(&mut file, &mut std::io::sink()).reading(path)
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let folder = temporary_folder()?;
        let mut sqlite = Connection::open(folder.path().join(FILE_NAME)).writing(folder.path())?;
        let settings = "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; \
                        PRAGMA foreign_keys = OFF; PRAGMA ignore_check_constraints = ON; \
                        PRAGMA trusted_schema = OFF";
        sqlite.execute_batch(settings).writing(folder.path())?;
        sqlite
            .progress_handler(100_000, Some(cancel::requested))
            .or_bug()?;
        Ok(Self { sqlite, folder })
    }

    /// `name` is the input that the copy stands for.
    pub fn finish(self, name: &Path) -> Result<Database> {
        self.sqlite
            .close()
            .map_err(|(_, error)| error)
            .writing(self.folder.path())?;
        Database::open_scratch(name, &self.folder.path().join(FILE_NAME), self.folder)
    }
}

/// A URI under which SQLite neither locks nor writes the file.
pub fn immutable_uri(path: &Path) -> String {
    let segments: Vec<String> = path
        .to_string_lossy()
        .split('/')
        .map(path_segment)
        .collect();
    format!("file:{}?immutable=1", segments.join("/"))
}

pub fn open_immutable(database: &Database) -> Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let mut sqlite = Connection::open_with_flags(immutable_uri(&database.path), flags)
        .map_err(|error| copy_fault(&database.name, error))?;
    sqlite
        .progress_handler(100_000, Some(cancel::requested))
        .or_bug()?;
    sqlite
        .execute_batch("PRAGMA trusted_schema = OFF")
        .reading(&database.name)?;
    Ok(sqlite)
}

/// The committed state of a database that has a write-ahead log.
pub fn checkpoint(name: &Path, path: &Path) -> Result<Database> {
    let stamp = || fs::metadata(path).map(Stamp::from).reading(name);
    for _ in 0..5 {
        let folder = temporary_folder()?;
        let copy = folder.path().join(FILE_NAME);
        let before = stamp()?;
        for ending in ["", "-wal"] {
            let mut from = fs::File::open(companion(path, ending)).reading(name)?;
            let mut to = fs::File::create(companion(&copy, ending)).writing(&copy)?;
            std::io::copy(&mut from, &mut to).writing(&copy)?;
        }
        // A log that grows meanwhile is harmless. A checkpoint is not, and it shows in the main
        // file.
        if stamp()? == before {
            let sqlite = Connection::open(&copy).writing(&copy)?;
            sqlite
                .execute_batch("PRAGMA synchronous = OFF; PRAGMA journal_mode = DELETE")
                .map_err(|error| copy_fault(name, error))?;
            drop(sqlite);
            return Database::open_scratch(name, &copy, folder);
        }
    }
    Err(Error::input(
        name,
        "keeps changing while it is being read; is the profiler still running?",
    ))
}

/// The same rows in UTF-8, in ordinary rowid tables, copied through SQLite's cursor.
pub fn normalize(database: &Database) -> Result<Database> {
    let source = open_immutable(database)?;
    let scratch = Scratch::new()?;
    let copied = copy_tables(&source, &scratch.sqlite, database);
    cancel::check()?;
    copied?;
    scratch.finish(&database.name)
}

fn copy_tables(source: &Connection, target: &Connection, database: &Database) -> Result<()> {
    let fault = |error: rusqlite::Error| match error.sqlite_error_code() {
        // The copy has the source's own constraints. A cycle of pages breaks them, by giving rows
        // twice.
        Some(ErrorCode::ConstraintViolation) => database.damaged(error),
        _ => copy_fault(&database.name, error),
    };
    let listed = |sql: &str| -> rusqlite::Result<Vec<(String, String)>> {
        source
            .prepare(sql)?
            .query_map([], |row| row.try_into())?
            .collect()
    };
    let tables = listed(
        "SELECT name, sql FROM sqlite_schema \
         WHERE type = 'table' AND rootpage > 0 AND name NOT GLOB 'sqlite_*'",
    );
    let indexes =
        listed("SELECT tbl_name, sql FROM sqlite_schema WHERE type = 'index' AND sql IS NOT NULL")
            .map_err(fault)?;
    target.execute_batch("BEGIN").or_bug()?;
    for (table, sql) in tables.map_err(fault)? {
        let indexes = indexes
            .iter()
            .filter(|(on, _)| *on == table)
            .map(|(_, sql)| sql.clone())
            .collect();
        let definition = Definition::try_from(Template {
            table: sql,
            indexes,
        })
        .map_err(|cause| database.damaged(cause))?;
        copy_table(source, target, &table, &definition).map_err(fault)?;
    }
    target.execute_batch("COMMIT").map_err(fault)
}

fn copy_table(
    source: &Connection,
    target: &Connection,
    table: &str,
    definition: &Definition,
) -> rusqlite::Result<()> {
    let columns = || {
        definition
            .columns
            .iter()
            .map(|column| (column.name.as_str(), column.declared.as_str()))
    };
    let create = if definition.is_plain {
        definition.template.table.clone()
    } else {
        create_table(table, columns())
    };
    target.execute(&create, [])?;
    let mut names: Vec<String> = columns().map(|(name, _)| quote_name(name)).collect();
    if definition.is_plain && definition.rowid_column.is_none() {
        // A flat file tells its processes apart by rowid.
        names.push("_rowid_".to_owned());
    }
    let table = quote_name(table);
    let list = names.join(", ");
    let marks = vec!["?"; names.len()].join(", ");
    let mut insert = target.prepare(&format!("INSERT INTO {table} ({list}) VALUES ({marks})"))?;
    let mut select = source.prepare(&format!("SELECT {list} FROM {table} NOT INDEXED"))?;
    let mut rows = select.query([])?;
    while let Some(row) = rows.next()? {
        for column in 0..names.len() {
            insert.raw_bind_parameter(column + 1, Cell::from(row.get_ref(column)?))?;
        }
        insert.raw_execute()?;
    }
    definition
        .template
        .indexes
        .iter()
        .try_for_each(|index| target.execute(index, []).map(drop))
}
