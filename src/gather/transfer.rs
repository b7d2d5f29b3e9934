//! Moves or copies one database with its log and journal. Every step can be repeated.

use std::fs::{self, File, FileTimes};
use std::io;
use std::path::Path;

use crate::error::{Error, ErrorContext, Result};
use crate::package::overwrite::is_same_file;
use crate::sqlite::file::companion;
use crate::store::staged::{Staged, parent_of};
use crate::store::{Location, disk};

/// The database comes last when it is placed and first when it is removed, so it is never without
/// its log.
const PARTS: [&str; 3] = ["-wal", "-journal", ""];

fn is_equal(a: &Path, b: &Path) -> Result<bool> {
    Ok(is_same_file(a, b)
        || disk::size(a)? == disk::size(b)?
            && Location::on_disk(a).sha256()? == Location::on_disk(b).sha256()?)
}

/// Whether nothing at `target` differs from the same part of `source`.
pub fn is_free_or_equal(source: &Path, target: &Path) -> Result<bool> {
    let source = source.canonicalize().reading(source)?;
    for (from, to) in PARTS.map(|part| (companion(&source, part), companion(target, part))) {
        if to.symlink_metadata().is_ok()
            && !(from.exists() && to.is_file() && is_equal(&from, &to)?)
        {
            return Ok(false);
        }
    }
    Ok(true)
}

/// `may_link` shares the bytes rather than copying them, where the file system can.
pub fn place(source: &Path, target: &Path, may_link: bool) -> Result<()> {
    if target.exists() {
        return Ok(());
    }
    let real = source.canonicalize().reading(source)?;
    for (from, to) in PARTS.map(|part| (companion(&real, part), companion(target, part))) {
        if !from.try_exists().reading(&from)? || to.exists() {
            continue;
        }
        let is_linked = may_link && real == source && fs::hard_link(&from, &to).is_ok();
        if !is_linked {
            copy(&from, &to)?;
        }
    }
    Ok(())
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    let staged = Staged::new(to)?;
    let mut source = File::open(from).reading(from)?;
    let mut copy = staged.create_file()?;
    io::copy(&mut source, &mut copy).writing(to)?;
    let metadata = source.metadata().reading(from)?;
    copy.set_times(FileTimes::new().set_modified(metadata.modified().reading(from)?))
        .writing(to)?;
    copy.set_permissions(metadata.permissions())
        .and_then(|()| copy.sync_all())
        .writing(to)?;
    if !is_equal(from, &staged.path())? {
        return Err(Error::input(
            from,
            "changed while it was being copied; is the profiler still running?",
        ));
    }
    staged.commit()
}

pub fn remove_source(source: &Path, target: &Path) -> Result<()> {
    if is_same_file(parent_of(source), parent_of(target)) {
        return Ok(());
    }
    for (from, to) in PARTS.map(|part| (companion(source, part), companion(target, part))) {
        if from.try_exists().reading(&from)? && !(to.exists() && is_equal(&from, &to)?) {
            return Err(Error::input(
                from,
                format!(
                    "differs from its copy {}, so it stays where it is",
                    to.display()
                ),
            ));
        }
    }
    remove(source).map_err(|error| {
        Error::input(
            source,
            format!("is in the package, but cannot be removed from here: {error}"),
        )
    })
}

pub fn remove(database: &Path) -> io::Result<()> {
    PARTS.iter().rev().chain(&["-shm"]).try_for_each(|part| {
        match fs::remove_file(companion(database, part)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            other => other,
        }
    })
}
