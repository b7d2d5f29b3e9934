//! Small operations on local files and folders, on which staged output and leases are built.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use crate::error::{Error, ErrorContext, ErrorKind, Result};

pub fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
}

pub fn size(path: &Path) -> Result<u64> {
    Ok(fs::metadata(path).reading(path)?.len())
}

pub fn read_ranges(path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
    let file = File::open(path).reading(path)?;
    let read = |range: &Range<u64>| {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        file.read_exact_at(&mut bytes, range.start).reading(path)?;
        Ok(bytes.into())
    };
    ranges.iter().map(read).collect()
}

pub fn parent_of(path: &Path) -> &Path {
    path.parent()
        .filter(|parent| !parent.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

pub fn sync_folder(folder: &Path) -> io::Result<()> {
    match File::open(folder)?.sync_all() {
        // Not every file system can sync a folder.
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
        other => other,
    }
}

/// Starts writing a range to disk now, so that the final sync has little left to wait for.
///
/// rustix has no `sync_file_range`.
#[allow(unsafe_code)]
pub fn start_writeback(file: &File, offset: u64, length: usize) {
    #[cfg(target_os = "linux")]
    // SAFETY: the descriptor is open for as long as `file` is borrowed. Failure only costs time.
    unsafe {
        use std::os::fd::AsRawFd;
        libc::sync_file_range(
            file.as_raw_fd(),
            offset as _,
            length as _,
            libc::SYNC_FILE_RANGE_WRITE,
        );
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (file, offset, length);
}

/// Every file under `folder`, relative to it and sorted. Links are not followed.
pub fn files_under(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    let mut pending = vec![PathBuf::new()];
    while let Some(inner) = pending.pop() {
        for entry in fs::read_dir(folder.join(&inner))? {
            let entry = entry?;
            let path = inner.join(entry.file_name());
            if entry.file_type()?.is_dir() {
                pending.push(path);
            } else {
                files.push(path);
            }
        }
    }
    files.sort();
    Ok(files)
}

/// The path with an ending added, such as a database's `-wal`.
pub fn companion(path: &Path, ending: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(ending);
    name.into()
}

/// Folders that we made, deepest first. They go again if they stay empty.
pub struct CreatedFolders(Vec<PathBuf>);

impl CreatedFolders {
    pub fn create(folder: &Path) -> io::Result<Self> {
        let is_missing = |folder: &&Path| !folder.as_os_str().is_empty() && !folder.exists();
        let created = Self(
            folder
                .ancestors()
                .take_while(is_missing)
                .map(Path::to_owned)
                .collect(),
        );
        fs::create_dir_all(folder)?;
        Ok(created)
    }
}

impl Drop for CreatedFolders {
    fn drop(&mut self) {
        for folder in &self.0 {
            let _ = fs::remove_dir(folder);
        }
    }
}

/// Fails if a folder that another machine made is not seen here, or has since been removed.
pub fn require_folder(folder: &Path) -> Result<()> {
    if folder.is_dir() {
        Ok(())
    } else {
        Err(Error::output(folder, "is not there"))
    }
}

/// `None` if nothing has the name. A failing disk is an error, which must not pass for a missing
/// input.
pub fn metadata(path: &Path) -> Result<Option<fs::Metadata>> {
    match fs::metadata(path).reading(path) {
        Err(error) if error.kind() == ErrorKind::Input => Ok(None),
        found => found.map(Some),
    }
}
