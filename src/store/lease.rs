//! One writer at a time for a folder, also among machines that share no locks.
//!
//! A writer announces itself with a file of its own, and then looks for those of others. If it sees
//! none, any later writer will see its file, so it goes ahead. Otherwise it withdraws and tries
//! again. No file is ever taken over, so there is no race for a dead writer's place.
//!
//! A killed writer leaves its file. On its own machine that is known at once. Elsewhere it is known
//! when the file has not been touched for [`EXPIRY`], and so a writer that was suspended for that
//! long must [`Lease::confirm`] before it removes or replaces anything.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::disk::CreatedFolders;
use super::owner::{self, Liveness};
use crate::error::{Error, ErrorContext, Result};
use crate::runtime::cancel;

const PREFIX: &str = ".rankfold-lock-";
const HEARTBEAT: Duration = Duration::from_secs(5);
/// Above the minute for which NFS may cache a file's time.
const EXPIRY: Duration = Duration::from_secs(120);
/// Long enough for two writers that start together to settle which goes first.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Lease {
    file: tempfile::TempPath,
    /// Dropping it ends the heartbeat.
    _heartbeat: mpsc::Sender<()>,
    /// The folder goes again if it was made for the lease and nothing was put in it.
    _created: CreatedFolders,
}

impl Lease {
    /// Creates the folder if it is missing. Refuses if another writer stays at work in it.
    pub fn acquire(folder: &Path) -> Result<Self> {
        let began = Instant::now();
        loop {
            let is_patient = began.elapsed() <= PATIENCE;
            let attempt =
                Self::announce(folder).and_then(|lease| Ok((lease.rival(folder)?, lease)));
            match attempt {
                Ok((None, lease)) => return Ok(lease),
                Ok((Some(rival), _)) if !is_patient => return Err(is_taken(folder, &rival)),
                Ok((Some(_), withdrawn)) => drop(withdrawn),
                // A rival has replaced the folder, or has withdrawn and taken the empty one along.
                Err(error) if error.kind() == io::ErrorKind::NotFound && is_patient => {}
                Err(error) => return Err(error).writing(folder),
            }
            cancel::check()?;
            std::thread::sleep(Duration::from_millis(fastrand::u64(5..50)));
        }
    }

    /// Fails if another machine has taken this writer for dead.
    pub fn confirm(&self) -> Result<()> {
        if self.file.exists() {
            return Ok(());
        }
        let cause = "is gone, so another command may be writing here; run this one again";
        Err(Error::output(&self.file, cause))
    }

    fn announce(folder: &Path) -> io::Result<Self> {
        let created = CreatedFolders::create(folder)?;
        let prefix = format!("{PREFIX}{}", owner::tag());
        let (handle, file) = tempfile::Builder::new()
            .prefix(&prefix)
            .tempfile_in(folder)?
            .into_parts();
        let (heartbeat, ended) = mpsc::channel();
        std::thread::Builder::new().spawn(move || beat(&handle, &ended))?;
        Ok(Self {
            file,
            _heartbeat: heartbeat,
            _created: created,
        })
    }

    /// The file of another writer that may be alive. Those of dead writers are removed.
    fn rival(&self, folder: &Path) -> io::Result<Option<PathBuf>> {
        // The file system's clock, which is the one that stamped the other files too.
        let now = fs::metadata(&self.file)?.modified()?;
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let name = entry.file_name();
            let Some(tagged) = name.to_str().and_then(|name| name.strip_prefix(PREFIX)) else {
                continue;
            };
            if self.file.file_name() == Some(&name) {
                continue;
            }
            let touched = entry.metadata().and_then(|other| other.modified());
            let has_expired = touched.is_ok_and(|touched| touched + EXPIRY < now);
            match owner::liveness(tagged) {
                Liveness::Ended => {}
                Liveness::Unknown if has_expired => {}
                Liveness::Running | Liveness::Unknown => return Ok(Some(entry.path())),
            }
            let _ = fs::remove_file(entry.path());
        }
        // The folder that was just listed must still be the one that holds our file.
        fs::metadata(&self.file)?;
        Ok(None)
    }
}

/// Whether the file is a lease's, and so no part of the folder's contents.
pub fn is_lease_file(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(PREFIX.as_bytes()))
}

/// A write, unlike setting a time, is stamped by the file server's clock.
fn beat(file: &File, ended: &mpsc::Receiver<()>) {
    while ended.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
        let _ = file.write_all_at(b"\n", 0).and_then(|()| file.sync_data());
    }
}

fn is_taken(folder: &Path, rival: &Path) -> Error {
    let cause = format!(
        "another rankfold command is writing here, so nothing was changed; try again when it has \
         ended. If it was killed on another machine, wait {} s or remove {}",
        EXPIRY.as_secs(),
        rival.display()
    );
    Error::output(folder, cause)
}
