//! The temporary file that holds parsed traces until the last run that reads them is dropped.
//!
//! Thousands of traces share one, or each would keep a file open. It has a name, by which a
//! cluster's executors open it.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, Weak};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tempfile::TempDir;

use crate::error::{Error, ErrorContext, Result};
use crate::runtime::{leftovers, lock};

/// Later traces go to a new file, so that a long-lived program gets its space back.
const FULL_BYTES: u64 = 1 << 30;

#[derive(Clone, Debug)]
pub struct Scratch(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    path: PathBuf,
    file: OnceLock<Result<File>>,
    length: AtomicU64,
    /// `None` in a process that only reads.
    _folder: Option<TempDir>,
}

impl Scratch {
    /// The file that this process is filling.
    pub fn current() -> Result<Self> {
        static CURRENT: Mutex<Weak<Shared>> = Mutex::new(Weak::new());
        let mut current = lock(&CURRENT);
        let has_room = |shared: &Arc<Shared>| shared.length.load(Ordering::Relaxed) < FULL_BYTES;
        if let Some(shared) = current.upgrade().filter(has_room) {
            return Ok(Self(shared));
        }
        let folder = leftovers::temporary_folder()?;
        let path = folder.path().join("columns");
        let file = File::create_new(&path).writing(&path)?;
        let shared = Arc::new(Shared {
            path,
            file: OnceLock::from(Ok(file)),
            length: AtomicU64::new(0),
            _folder: Some(folder),
        });
        *current = Arc::downgrade(&shared);
        Ok(Self(shared))
    }

    /// Another process's file, which is opened once, when it is first read.
    fn of_path(path: PathBuf) -> Self {
        static KNOWN: LazyLock<Mutex<HashMap<PathBuf, Weak<Shared>>>> =
            LazyLock::new(Mutex::default);
        let mut known = lock(&KNOWN);
        if let Some(shared) = known.get(&path).and_then(Weak::upgrade) {
            return Self(shared);
        }
        let shared = Arc::new(Shared {
            path: path.clone(),
            file: OnceLock::new(),
            length: AtomicU64::new(0),
            _folder: None,
        });
        known.retain(|_, shared| shared.strong_count() > 0);
        known.insert(path, Arc::downgrade(&shared));
        Self(shared)
    }

    fn file(&self) -> Result<&File> {
        let Shared { path, file, .. } = &*self.0;
        let opened = file.get_or_init(|| File::open(path).reading(path));
        opened.as_ref().map_err(Error::clone)
    }

    /// Returns where the bytes start.
    pub fn append(&self, bytes: &[u8]) -> Result<u64> {
        let offset = self
            .0
            .length
            .fetch_add(bytes.len() as u64, Ordering::Relaxed);
        self.file()?.write_all_at(bytes, offset).map_err(|cause| {
            let cause =
                format!("cannot hold a parsed trace: {cause}; set TMPDIR to a folder with room");
            Error::output(std::env::temp_dir(), cause)
        })?;
        Ok(offset)
    }

    pub fn read(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        self.file()?
            .read_exact_at(bytes, offset)
            .reading(&self.0.path)
    }
}

impl Serialize for Scratch {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        Path::serialize(&self.0.path, to)
    }
}

impl<'de> Deserialize<'de> for Scratch {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        PathBuf::deserialize(from).map(Self::of_path)
    }
}
