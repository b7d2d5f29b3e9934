//! A database file whose header has been checked.
//!
//! No descriptor is kept, so thousands of files fit under any `ulimit -n`. Reads are positioned
//! rather than mapped: a mapped file that shrinks on network storage kills the process.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::layout::{FILE_HEADER_BYTES, MAGIC, u16_at, u32_at};
use crate::error::{Error, ErrorContext, Result};
pub use crate::store::disk::companion;

const JOURNAL_MAGIC: [u8; 8] = [0xd9, 0xd5, 0x05, 0xf9, 0x20, 0xa1, 0x63, 0xd7];
const WAL_HEADER_BYTES: u64 = 32;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Database {
    /// The name for messages. It differs from `path` for a scratch copy.
    pub name: PathBuf,
    pub path: PathBuf,
    pub page_size: usize,
    /// The page size less the bytes that an extension reserves.
    pub usable: usize,
    pub pages: u32,
    pub is_utf8: bool,
    stamp: Stamp,
    #[serde(skip)]
    _scratch: Option<Arc<tempfile::TempDir>>,
}

/// Tells whether a file is still the one that we first saw.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    bytes: u64,
    modified: (i64, i64),
}

impl From<Metadata> for Stamp {
    fn from(metadata: Metadata) -> Self {
        Self {
            bytes: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
        }
    }
}

/// Whether committed rows may lie in a write-ahead log rather than in the file itself.
pub fn has_live_wal(path: &Path) -> bool {
    match fs::metadata(companion(path, "-wal")) {
        Ok(wal) => wal.len() > WAL_HEADER_BYTES,
        // Whoever then reads the log meets the error.
        Err(error) => !means_absent(&error),
    }
}

fn means_absent(error: &io::Error) -> bool {
    use io::ErrorKind::{InvalidFilename, IsADirectory, NotADirectory, NotFound, UnexpectedEof};
    matches!(
        error.kind(),
        NotFound | InvalidFilename | IsADirectory | NotADirectory | UnexpectedEof
    )
}

pub fn refuse_hot_journal(name: &Path, path: &Path) -> Result<()> {
    let mut magic = [0; 8];
    let journal = companion(path, "-journal");
    match File::open(&journal).and_then(|file| file.read_exact_at(&mut magic, 0)) {
        Err(error) if means_absent(&error) => return Ok(()),
        other => other.reading(&journal)?,
    }
    if magic != JOURNAL_MAGIC {
        return Ok(());
    }
    Err(Error::input(
        name,
        "has a hot journal: its writer is still running or was killed mid-transaction. To roll \
         it back, copy the file with its -journal file and run \
         `sqlite3 COPY 'PRAGMA quick_check'`",
    ))
}

impl Database {
    pub fn open(name: &Path, path: &Path) -> Result<Self> {
        let fault = |cause: &str| Error::input(name, cause);
        let metadata = fs::metadata(path).reading(name)?;
        if !metadata.is_file() {
            return Err(fault("is not a regular file"));
        }
        let bytes = metadata.len();
        let mut header = [0; FILE_HEADER_BYTES];
        let present = &mut header[..FILE_HEADER_BYTES.min(bytes as usize)];
        File::open(path)
            .and_then(|file| file.read_exact_at(present, 0))
            .reading(name)?;
        if present.is_empty() {
            return Err(fault("is empty (0 bytes), so it is not a rocpd database"));
        }
        if !present.iter().zip(MAGIC).all(|(a, b)| a == b) {
            return Err(fault("is not a SQLite file, so it is not a rocpd database"));
        }
        if present.len() < FILE_HEADER_BYTES {
            return Err(fault("is truncated: it ends inside its header"));
        }
        let word = |at| u32_at(&header, at).unwrap_or(0);
        let page_size = u16_at(&header, 16).map_or(0, |size| if size == 1 { 65536 } else { size });
        let usable = page_size.saturating_sub(usize::from(header[20]));
        if !page_size.is_power_of_two()
            || usable < 480
            || header[19] > 2
            || header[21..24] != [64, 32, 32]
        {
            return Err(fault("is damaged: its header is not valid"));
        }
        // Very old writers leave the page count stale; the two change counters then differ.
        let counted = word(28) != 0 && word(24) == word(92);
        let pages = if counted {
            u64::from(word(28))
        } else {
            bytes.div_ceil(page_size as u64)
        };
        let expected = pages * page_size as u64;
        if bytes < expected {
            return Err(fault(&format!(
                "is truncated: it has {bytes} of its {expected} bytes"
            )));
        }
        Ok(Self {
            name: name.to_owned(),
            path: path.to_owned(),
            page_size,
            usable,
            pages: u32::try_from(pages).map_err(|_| fault("has more pages than SQLite allows"))?,
            is_utf8: word(56) <= 1,
            stamp: metadata.into(),
            _scratch: None,
        })
    }

    /// Opens a copy that lives in `folder` and goes when the last reader does.
    pub fn open_scratch(name: &Path, path: &Path, folder: tempfile::TempDir) -> Result<Self> {
        Ok(Self {
            _scratch: Some(Arc::new(folder)),
            ..Self::open(name, path)?
        })
    }

    pub fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        Error::input(&self.name, format!("is damaged: {cause}"))
    }
}

/// An open descriptor on a [`Database`].
pub struct Pages {
    pub database: Arc<Database>,
    file: File,
}

impl Pages {
    pub fn open(database: &Arc<Database>) -> Result<Self> {
        let file = File::open(&database.path).reading(&database.name)?;
        let pages = Self {
            database: Arc::clone(database),
            file,
        };
        pages.check_unchanged()?;
        Ok(pages)
    }

    pub fn check_unchanged(&self) -> Result<()> {
        let Database { name, stamp, .. } = &*self.database;
        if Stamp::from(self.file.metadata().reading(name)?) == *stamp {
            return Ok(());
        }
        Err(Error::input(
            name,
            "changed while it was being read; is the profiler still running?",
        ))
    }

    /// Fills `into` with whole pages, from page `first` on.
    pub fn read(&self, first: u32, into: &mut [u8]) -> Result<()> {
        let database = &*self.database;
        let last = u64::from(first) + (into.len() / database.page_size) as u64 - 1;
        if first == 0 || last > u64::from(database.pages) {
            return Err(database.damaged(format!("it refers to page {last} of {}", database.pages)));
        }
        let offset = u64::from(first - 1) * database.page_size as u64;
        self.file.read_exact_at(into, offset).or_else(|error| {
            self.check_unchanged()?;
            Err(error).reading(&database.name)
        })
    }
}
