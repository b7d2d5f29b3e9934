//! Output that takes its final name only when it is whole and synced.
//!
//! Work happens in a hidden, locked folder beside the target. Dropping the value removes the
//! folder; after a kill, the next writer of the same target finds it unlocked and removes it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::error::{Error, ErrorContext, Result};
use crate::runtime::{cancel, parallel};

const MARK: &str = ".rankfold-partial-";

pub struct Staged {
    target: PathBuf,
    workspace: tempfile::TempDir,
    _lock: File,
    created: CreatedFolders,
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

impl Staged {
    pub fn new(target: &Path) -> Result<Self> {
        let name = target
            .file_name()
            .ok_or_else(|| Error::output(target, "is not a file name"))?;
        let parent = parent_of(target);
        let created = CreatedFolders::create(parent).writing(parent)?;
        let mut prefix = OsString::from(".");
        prefix.push(name);
        prefix.push(MARK);
        remove_abandoned(parent, &prefix, target);
        let workspace = tempfile::Builder::new().prefix(&prefix).tempdir_in(parent);
        let workspace = workspace
            .map_err(|error| io::Error::from(error.kind()))
            .writing(target)?;
        let lock = File::open(workspace.path()).writing(target)?;
        // Some network file systems have no locks; their leftovers are then never swept.
        let _ = lock.try_lock();
        Ok(Self {
            target: target.to_owned(),
            workspace,
            _lock: lock,
            created,
        })
    }

    /// Where to build the file or folder.
    pub fn path(&self) -> PathBuf {
        self.workspace.path().join("new")
    }

    pub fn create_file(&self) -> Result<File> {
        File::create_new(self.path()).writing(&self.target)
    }

    /// The caller has made sure that whatever is at the target may go.
    pub fn commit(self) -> Result<()> {
        let only = [(self.path(), self.target.clone())];
        self.publish(&only)
    }

    /// For a folder of outputs that belong beside the target, each under its own name.
    pub fn commit_contents(self, targets: &[PathBuf]) -> Result<()> {
        let pair = |target: &PathBuf| {
            (
                self.path().join(target.file_name().unwrap_or_default()),
                target.clone(),
            )
        };
        let pairs: Vec<_> = targets.iter().map(pair).collect();
        self.publish(&pairs)
    }

    fn publish(mut self, pairs: &[(PathBuf, PathBuf)]) -> Result<()> {
        sync_tree(&self.path(), &self.target)?;
        cancel::check()?;
        for (new, target) in pairs {
            if new.is_dir() && target.is_dir() {
                self.replace_folder(new, target)
            } else {
                fs::rename(new, target)
            }
            .writing(target)?;
        }
        self.created.0.clear();
        sync_folder(parent_of(&self.target)).writing(&self.target)
    }

    fn replace_folder(&self, new: &Path, target: &Path) -> io::Result<()> {
        if exchange(new, target).is_ok() {
            return Ok(());
        }
        let old = self.workspace.path().join(if target == self.target {
            "old"
        } else {
            "replaced"
        });
        fs::rename(target, &old)?;
        fs::rename(new, target).inspect_err(|_| drop(fs::rename(&old, target)))
    }
}

pub fn write_file(target: &Path, contents: &[u8]) -> Result<()> {
    let staged = Staged::new(target)?;
    fs::write(staged.path(), contents).writing(target)?;
    staged.commit()
}

pub fn is_workspace(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.to_string_lossy().contains(MARK))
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

/// `name` is what errors call the output.
fn sync_tree(path: &Path, name: &Path) -> Result<()> {
    // Syncs that wait at the same time share one commit of the file system's journal.
    const AT_ONCE: usize = 16;
    let mut paths = std::collections::BTreeSet::from([PathBuf::new()]);
    for file in if path.is_dir() {
        files_under(path).writing(name)?
    } else {
        Vec::new()
    } {
        paths.extend(file.ancestors().map(Path::to_owned));
    }
    let paths: Vec<PathBuf> = paths
        .iter()
        .map(|inner| path.join(inner).components().collect())
        .collect();
    let sync = |path: &PathBuf| {
        if path.is_dir() {
            sync_folder(path)
        } else {
            File::open(path).and_then(|file| file.sync_all())
        }
    };
    parallel::map(AT_ONCE, &paths, |path| sync(path).writing(name)).map(drop)
}

/// Removes what killed writers of files left in a folder, also for names that nobody will write
/// again.
pub fn sweep(folder: &Path) {
    for path in fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
    {
        if is_workspace(&path)
            && !path.join("old").exists()
            && File::open(&path).is_ok_and(|workspace| workspace.try_lock().is_ok())
        {
            let _ = fs::remove_dir_all(path);
        }
    }
}

fn remove_abandoned(parent: &Path, prefix: &OsString, target: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let ours = entry
            .file_name()
            .as_encoded_bytes()
            .starts_with(prefix.as_encoded_bytes());
        if ours && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok()) {
            // A kill between the two renames of `replace_folder` leaves the earlier output here.
            let old = entry.path().join("old");
            if !old.exists() || target.exists() || fs::rename(&old, target).is_ok() {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
    }
}

fn exchange(a: &Path, b: &Path) -> io::Result<()> {
    Ok(renameat_with(CWD, a, CWD, b, RenameFlags::EXCHANGE)?)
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
    let (mut files, mut pending) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(inner) = pending.pop() {
        for entry in fs::read_dir(folder.join(&inner))? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                &mut pending
            } else {
                &mut files
            }
            .push(inner.join(entry.file_name()));
        }
    }
    files.sort();
    Ok(files)
}
