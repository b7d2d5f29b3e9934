//! An input that is a SQLite database, with its list of tables.
//!
//! Our page reader takes only a settled UTF-8 file. Any other is first copied through SQLite.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use super::table::VIEWER_PREFIX;
use crate::error::{Error, ErrorContext, Result};
use crate::sqlite::file::{self, Database};
use crate::sqlite::layout::MAGIC;
use crate::sqlite::schema::{self, Entry};
use crate::sqlite::scratch;

pub struct SqliteFile {
    pub database: Arc<Database>,
    /// The rows of `sqlite_schema`.
    pub entries: Vec<Entry>,
}

impl SqliteFile {
    pub fn open(name: &Path) -> Result<Self> {
        Self::read(open_database(name)?)
    }

    pub fn read(database: Database) -> Result<Self> {
        let database = Arc::new(database);
        let entries = schema::read(&database)?;
        Ok(Self { database, entries })
    }

    pub fn tables(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.is_stored_table())
    }

    pub fn table(&self, name: &str) -> Option<&Entry> {
        self.tables().find(|table| table.name == name)
    }

    pub fn fault(&self, cause: impl Display) -> Error {
        Error::input(&self.database.name, cause)
    }
}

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

/// Whether AMD's viewer has added its tables to the file. False for one that cannot be read.
pub fn has_viewer_cache(name: &Path) -> bool {
    let is_cache = |table: &Entry| table.name.starts_with(VIEWER_PREFIX);
    SqliteFile::open(name).is_ok_and(|file| file.tables().any(is_cache))
}

/// False for a trace in another form. Opening that has shown whether it is sound.
pub fn is_database(name: &Path) -> bool {
    let mut start = [0; MAGIC.len()];
    let read = File::open(name).and_then(|mut file| file.read_exact(&mut start));
    read.is_err() || start == *MAGIC
}
