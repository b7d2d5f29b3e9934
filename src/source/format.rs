//! What an input format must offer.
//!
//! A file's content decides its format, since users rename files. Its extension decides only
//! whether a search of a folder looks at it.

use std::cell::OnceCell;
use std::path::Path;

use super::sqlite_file::SqliteFile;
use super::stored::StoredPartition;
use crate::error::{Error, ErrorContext, Result};
use crate::runtime::Context;

pub trait Format: Sync {
    /// As `info` shows it.
    fn name(&self) -> &'static str;

    /// In lower case, without the dot.
    fn extensions(&self) -> &'static [&'static str];

    /// Whether a search of a folder takes a file that has one of the extensions. A format whose
    /// extension other files share has a look at it.
    fn is_capture(&self, _path: &Path) -> bool {
        true
    }

    /// Whether host and rank come from the file's path, which must then survive a move.
    fn is_known_by_path(&self) -> bool {
        false
    }

    fn recognises(&self, file: &Candidate<'_>) -> Result<bool>;

    /// One partition for each process in the file.
    fn open(&self, file: &Candidate<'_>, context: &Context) -> Result<Vec<StoredPartition>>;
}

/// A file whose format is not yet known.
pub struct Candidate<'p> {
    pub path: &'p Path,
    sqlite: OnceCell<Result<SqliteFile>>,
}

impl<'p> Candidate<'p> {
    pub fn new(path: &'p Path) -> Self {
        Self {
            path,
            sqlite: OnceCell::new(),
        }
    }

    /// Opens the file once for all formats that are built on SQLite. Fails if it is no database.
    pub fn sqlite(&self) -> Result<&SqliteFile> {
        let opened = self.sqlite.get_or_init(|| SqliteFile::open(self.path));
        opened.as_ref().map_err(Error::clone)
    }
}

/// Where a file records no host, the name of its folder stands for that.
pub fn folder_as_host(file: &Path) -> Result<String> {
    let absolute = std::path::absolute(file).reading(file)?;
    let folder = absolute.parent().unwrap_or(&absolute);
    let folder = folder.canonicalize().reading(file)?;
    let name = folder.file_name().unwrap_or("localhost".as_ref());
    Ok(name.to_string_lossy().into_owned())
}
