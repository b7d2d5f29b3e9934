//! The files by which writers say which run they are at work on.
//!
//! A writer has its ticket from before its first file until after its last commit. So whoever
//! lists files, then finds no live ticket for their run, and then reads the tables, knows that no
//! writer is about to use a file that the tables lack.
//!
//! A killed writer leaves its ticket. On its own machine that is known at once. Elsewhere the
//! ticket counts as live for a day, or until a user says otherwise.

use std::path::{Path, PathBuf};

use chrono::{TimeDelta, Utc};
use object_store::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::root::Root;
use crate::error::{Error, ErrorContext, Result};
use crate::store::owner::{self, Liveness};

pub const FOLDER: &str = "_writers";
/// No writer takes this long from its first file to its last commit.
const LONGEST_WORK: TimeDelta = TimeDelta::days(1);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Work {
    pub run: String,
    /// Of the data that an export brings. Empty for other work, as is `package` where none comes.
    pub fingerprint: String,
    pub package: String,
    /// As in `runs`. Empty for other work.
    #[serde(default)]
    pub job_options: String,
}

/// Our own, which goes when it is dropped.
pub struct Ticket<'r> {
    root: &'r Root,
    path: PathBuf,
}

/// The ticket of any writer.
pub struct Writer {
    pub path: PathBuf,
    pub work: Work,
    liveness: Liveness,
    /// It is on another machine, and has expired or a user says so.
    is_presumed_dead: bool,
}

impl<'r> Ticket<'r> {
    pub fn take(root: &'r Root, work: &Work) -> Result<Self> {
        let name = format!("{}{}", owner::tag(), uuid::Uuid::new_v4().simple());
        let ticket = Self {
            root,
            path: Path::new(FOLDER).join(name),
        };
        root.create_new(&ticket.path, &serde_json::to_string(work).or_bug()?)?;
        Ok(ticket)
    }

    /// Fails if another machine has taken this writer for dead, and may have deleted its files.
    pub fn confirm(&self) -> Result<()> {
        let location = self.root.join(&self.path);
        if location.exists()? {
            return Ok(());
        }
        let cause = "is gone, so this export was taken for dead and may have lost files; run it \
                     again with --replace";
        Err(Error::output(location, cause))
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let _ = self.root.delete(&self.path);
    }
}

impl Writer {
    pub fn may_live(&self) -> bool {
        self.liveness != Liveness::Ended && !self.is_presumed_dead
    }
}

pub fn has_expired(file: &ObjectMeta) -> bool {
    Utc::now() - file.last_modified > LONGEST_WORK
}

pub fn writers(root: &Root) -> Result<Vec<Writer>> {
    let mut writers = Vec::new();
    for file in root.list(Path::new(FOLDER))? {
        let path = PathBuf::from(file.location.as_ref());
        let Some(bytes) = root.read(&path)? else {
            continue;
        };
        let liveness = owner::liveness(file.location.filename().unwrap_or_default());
        writers.push(Writer {
            // Only a power cut tears a ticket, and then its writer has put nothing in the lake.
            work: serde_json::from_slice(&bytes).unwrap_or_default(),
            liveness,
            is_presumed_dead: liveness == Liveness::Unknown && has_expired(&file),
            path,
        });
    }
    Ok(writers)
}

pub fn writers_of(root: &Root, run: &str) -> Result<Vec<Writer>> {
    let mut writers = writers(root)?;
    writers.retain(|writer| writer.work.run == run);
    Ok(writers)
}

/// The fingerprints of the data that is on its way to a run.
pub fn arriving(root: &Root, run: &str) -> Result<Vec<String>> {
    let live = writers_of(root, run)?.into_iter().filter(Writer::may_live);
    Ok(live.map(|writer| writer.work.fingerprint).collect())
}

/// Refuses to go on beside a writer of the run.
pub fn refuse_writers(root: &Root, run: &str) -> Result<()> {
    let writers = writers_of(root, run)?;
    let Some(writer) = writers.iter().find(|writer| writer.may_live()) else {
        return Ok(());
    };
    let mut cause = format!("the run {run:?} is being written; try again when that has ended");
    if writer.liveness == Liveness::Unknown {
        cause.push_str(". If that export was killed on its machine, pass --assume-ended");
    }
    Err(Error::refused(cause))
}

/// Exports of the same data share a claim, and so would mix the tables that their options decide.
/// Each calls this once it has its ticket, so at least one of two sees the other.
pub fn refuse_other_options(root: &Root, own: &Work) -> Result<()> {
    let is_rival = |Writer { work, .. }: &&Writer| {
        work.fingerprint == own.fingerprint && work.job_options != own.job_options
    };
    let writers = writers_of(root, &own.run)?;
    let Some(rival) = writers
        .iter()
        .filter(is_rival)
        .find(|rival| rival.may_live())
    else {
        return Ok(());
    };
    let mut cause = format!(
        "the run {:?} is being exported with other options; try again when that has ended",
        own.run
    );
    if rival.liveness == Liveness::Unknown {
        cause.push_str(". If it was killed on its machine, run `lake vacuum --assume-ended`");
    }
    Err(Error::refused(cause))
}

/// A user says that the writers on other machines are dead.
pub fn assume_ended(writers: &mut [Writer]) {
    for writer in writers {
        writer.is_presumed_dead = writer.liveness == Liveness::Unknown;
    }
}

/// Comes before any of their files is deleted, so that one which lives after all finds out.
pub fn revoke_presumed(root: &Root, writers: &[Writer]) -> Result<()> {
    let mut presumed = writers.iter().filter(|writer| writer.is_presumed_dead);
    presumed.try_for_each(|writer| root.delete(&writer.path))
}

pub fn clear_ended(root: &Root, writers: &[Writer]) -> Result<()> {
    let mut ended = writers.iter().filter(|writer| !writer.may_live());
    ended.try_for_each(|writer| root.delete(&writer.path))
}
