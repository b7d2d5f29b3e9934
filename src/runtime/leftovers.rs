//! The temporary folders of this process, for an exit that cannot wait for their owners.
//!
//! Each owner removes its folder when it is dropped. A thread that is deep inside a dependency may
//! not notice a cancellation in time, so the program then removes the folders from this list.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError, RwLock, RwLockReadGuard};

use tempfile::TempDir;

use super::system::lock;
use crate::error::{ErrorContext, Result};

static FOLDERS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
static PUBLISHING: RwLock<()> = RwLock::new(());

/// For a folder with a random name, so that no one else has the name once its owner removed it.
pub fn track(folder: &Path) {
    let mut folders = lock(&FOLDERS);
    if folders.len() == folders.capacity() {
        folders.retain(|folder| folder.exists());
        let room = folders.len();
        folders.reserve(room);
    }
    folders.push(folder.to_owned());
}

/// Holds off [`remove_all`] during renames that must all happen, or none.
pub fn hold_off() -> RwLockReadGuard<'static, ()> {
    PUBLISHING.read().unwrap_or_else(PoisonError::into_inner)
}

/// Only for a process that is about to exit: from now on, no output can take its final name.
pub fn remove_all() {
    std::mem::forget(PUBLISHING.write());
    for folder in lock(&FOLDERS).drain(..) {
        // Once it is renamed, an owner that still runs finds nothing, rather than half its files.
        let mut doomed = folder.clone().into_os_string();
        doomed.push("-removed");
        if fs::rename(&folder, &doomed).is_ok() {
            let _ = fs::remove_dir_all(doomed);
        }
    }
}

/// A new folder in `$TMPDIR`, which is on the list.
pub fn temporary_folder() -> Result<TempDir> {
    let folder = tempfile::Builder::new().prefix("rankfold-").tempdir();
    let folder = folder.writing(std::env::temp_dir())?;
    track(folder.path());
    Ok(folder)
}
