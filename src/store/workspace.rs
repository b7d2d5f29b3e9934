//! The hidden folder in which an output is built, and the removal of those that killed writers
//! left.
//!
//! Its name is `.TARGET.rankfold-partial-OWNER-RANDOM`. It is removed by another process only when
//! its owner has surely ended. For an owner on another machine that cannot be known, so its folder
//! stays until nothing in it has been written for a day.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::disk::{self, CreatedFolders};
use super::owner::{self, Liveness};

const MARK: &str = ".rankfold-partial-";
/// Where a folder that is being replaced waits, on file systems that cannot exchange two names.
pub const DISPLACED: &str = "old";
const EXPIRY: Duration = Duration::from_secs(24 * 3600);
/// With all that is added, a workspace's name must stay within 255 bytes.
const LONGEST_TARGET_NAME: usize = 180;

pub struct Workspace {
    folder: tempfile::TempDir,
    /// Earlier releases go by the lock alone.
    _lock: File,
    _created: CreatedFolders,
}

impl Workspace {
    /// For the target `name` in the folder `parent`, which is created if it is missing.
    pub fn create(parent: &Path, name: &OsStr) -> io::Result<Self> {
        let mut prefix = prefix_for(name);
        for workspace in workspaces_in(parent) {
            let found = workspace.file_name().unwrap_or_default().as_encoded_bytes();
            if found.starts_with(prefix.as_encoded_bytes()) {
                restore_displaced(&workspace, &parent.join(name));
            }
        }
        prefix.push(owner::tag());
        // Another writer that made `parent` and then failed takes it away again while it is empty.
        match Self::create_in(parent, &prefix) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Self::create_in(parent, &prefix)
            }
            other => other,
        }
    }

    fn create_in(parent: &Path, prefix: &OsStr) -> io::Result<Self> {
        let created = CreatedFolders::create(parent)?;
        let folder = tempfile::Builder::new().prefix(prefix).tempdir_in(parent);
        // Without the temporary name, which means nothing to a user.
        let folder = folder.map_err(|error| io::Error::from(error.kind()))?;
        crate::runtime::leftovers::track(folder.path());
        let lock = File::open(folder.path())?;
        let _ = lock.try_lock();
        Ok(Self {
            folder,
            _lock: lock,
            _created: created,
        })
    }

    pub fn join(&self, inner: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(inner)
    }
}

fn prefix_for(name: &OsStr) -> OsString {
    let mut prefix = OsString::from(".");
    if name.len() <= LONGEST_TARGET_NAME {
        prefix.push(name);
    } else {
        prefix.push(format!(
            "{:016x}",
            xxhash_rust::xxh3::xxh3_64(name.as_encoded_bytes())
        ));
    }
    prefix.push(MARK);
    prefix
}

pub fn is_workspace(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.to_string_lossy().contains(MARK))
}

fn workspaces_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .map(|entry| entry.path())
        .filter(|path| is_workspace(path))
}

/// Removes what killed writers left in a folder, also for names that nobody will write again.
pub fn sweep(folder: &Path) {
    for workspace in workspaces_in(folder) {
        if !workspace.join(DISPLACED).exists() {
            remove_if_abandoned(&workspace);
        }
    }
}

/// Puts back an output that a kill left between two renames, and then removes the workspace.
fn restore_displaced(workspace: &Path, target: &Path) {
    let displaced = workspace.join(DISPLACED);
    if displaced.exists() && !target.exists() {
        // Should the owner live on another machine, it fails, and its target is whole.
        if liveness(workspace) == Liveness::Running || fs::rename(&displaced, target).is_err() {
            return;
        }
    }
    remove_if_abandoned(workspace);
}

fn remove_if_abandoned(workspace: &Path) {
    let is_abandoned = match liveness(workspace) {
        Liveness::Running => false,
        Liveness::Ended => true,
        Liveness::Unknown => has_expired(workspace),
    };
    // Renamed first, so that an owner which wakes up cannot commit what is half removed.
    let doomed = workspace.with_added_extension("gone");
    if is_abandoned && fs::rename(workspace, &doomed).is_ok() {
        let _ = fs::remove_dir_all(doomed);
    }
}

fn liveness(workspace: &Path) -> Liveness {
    let lock = File::open(workspace).map(|folder| folder.try_lock());
    if matches!(lock, Ok(Err(fs::TryLockError::WouldBlock))) {
        return Liveness::Running;
    }
    let name = workspace.file_name().unwrap_or_default().to_string_lossy();
    name.rsplit_once(MARK)
        .map_or(Liveness::Unknown, |(_, tagged)| owner::liveness(tagged))
}

fn has_expired(workspace: &Path) -> bool {
    let is_old = |inner: &PathBuf| {
        let modified = workspace
            .join(inner)
            .symlink_metadata()
            .and_then(|file| file.modified());
        modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > EXPIRY))
    };
    is_old(&PathBuf::new()) && disk::files_under(workspace).is_ok_and(|all| all.iter().all(is_old))
}
