//! Output that takes its final name only when it is whole and synced.
//!
//! It is built in a workspace beside its target, so that a rename can commit it. Dropping the value
//! removes the workspace, and after a kill the next writer of the same target does. Nothing old
//! goes before the new is on the disk, and a commit that fails puts back what it had moved.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::RwLockReadGuard;

use rustix::fs::{CWD, RenameFlags, renameat_with};

pub use super::disk::{files_under, parent_of, sync_folder};
use super::journals;
use super::lease::Lease;
use super::workspace::{DISPLACED, Workspace};
pub use super::workspace::{is_workspace, sweep};
use crate::error::{Error, ErrorContext, Result};
use crate::runtime::{cancel, leftovers, parallel};

/// Syncs that wait at the same time share one commit of the file system's journal.
const SYNCS_AT_ONCE: usize = 16;

pub struct Staged {
    target: PathBuf,
    workspace: Workspace,
}

/// The renames of a commit so far. Dropping it takes them back, unless they are kept.
struct Moves {
    done: Vec<Move>,
    _no_forced_exit: RwLockReadGuard<'static, ()>,
}

enum Move {
    Renamed { from: PathBuf, to: PathBuf },
    Exchanged(PathBuf, PathBuf),
}

impl Staged {
    pub fn new(target: &Path) -> Result<Self> {
        let Some(name) = target.file_name() else {
            return Err(Error::output(target, "is not a file name"));
        };
        Ok(Self {
            target: target.to_owned(),
            workspace: Workspace::create(parent_of(target), name).writing(target)?,
        })
    }

    /// Where to build the file or folder.
    pub fn path(&self) -> PathBuf {
        self.workspace.join("new")
    }

    pub fn create_file(&self) -> Result<File> {
        File::create_new(self.path()).writing(&self.target)
    }

    /// The caller has made sure that whatever is at the target may go.
    pub fn commit(self) -> Result<()> {
        self.sync()?;
        self.take_name(Moves::begin())
    }

    /// For a SQLite file. An earlier one goes with its log, and is whole until it does.
    pub fn commit_database(self) -> Result<()> {
        self.sync()?;
        journals::fold_into(&self.target)?;
        let mut moves = Moves::begin();
        for (number, companion) in journals::companions(&self.target).iter().enumerate() {
            let aside = self.workspace.join(format!("companion-{number}"));
            match moves.rename(companion, &aside) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                other => other.writing(companion)?,
            }
        }
        self.take_name(moves)
    }

    /// For a folder that other commands may write into. `may_replace` decides on what is at the
    /// target under its lease, so nothing can be put there between the decision and the commit.
    pub fn commit_leased(self, may_replace: impl FnOnce() -> Result<()>) -> Result<()> {
        self.sync()?;
        // This succeeds only where there is nothing to lose: no target, or an empty folder.
        let renamed = fs::rename(self.path(), &self.target);
        if renamed.is_ok() {
            return self.sync_parent();
        }
        if !self.target.is_dir() {
            may_replace()?;
            return renamed.writing(&self.target);
        }
        let lease = Lease::acquire(&self.target)?;
        may_replace()?;
        lease.confirm()?;
        self.take_name(Moves::begin())
    }

    /// For a folder of outputs that belong beside the target, each under its own name.
    ///
    /// On an error all targets stay as they were.
    pub fn commit_contents(self, targets: &[PathBuf]) -> Result<()> {
        self.sync()?;
        let mut moves = Moves::begin();
        for (number, target) in targets.iter().enumerate() {
            let new = self.path().join(target.file_name().unwrap_or_default());
            let aside = self.workspace.join(format!("replaced-{number}"));
            moves.replace(&new, target, &aside).writing(target)?;
        }
        moves.keep();
        self.sync_parent()
    }

    fn take_name(&self, mut moves: Moves) -> Result<()> {
        let new = self.path();
        let moved = if new.is_dir() {
            moves.replace(&new, &self.target, &self.workspace.join(DISPLACED))
        } else {
            fs::rename(&new, &self.target)
        };
        moved.writing(&self.target)?;
        moves.keep();
        self.sync_parent()
    }

    fn sync(&self) -> Result<()> {
        let new = self.path();
        let mut paths = BTreeSet::from([new.clone()]);
        if new.is_dir() {
            for file in files_under(&new).writing(&self.target)? {
                paths.extend(file.ancestors().map(|inner| new.join(inner)));
            }
        }
        let sync = |path: &PathBuf| {
            if path.is_dir() {
                sync_folder(path)
            } else {
                File::open(path)?.sync_all()
            }
        };
        let paths = Vec::from_iter(paths);
        parallel::map(SYNCS_AT_ONCE, &paths, |path| {
            sync(path).writing(&self.target)
        })?;
        cancel::check()
    }

    fn sync_parent(&self) -> Result<()> {
        sync_folder(parent_of(&self.target)).writing(&self.target)
    }
}

impl Moves {
    fn begin() -> Self {
        Self {
            done: Vec::new(),
            _no_forced_exit: leftovers::hold_off(),
        }
    }

    fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)?;
        self.done.push(Move::Renamed {
            from: from.to_owned(),
            to: to.to_owned(),
        });
        Ok(())
    }

    /// What was at `target` ends up in the workspace: at `new`, or else at `aside`.
    fn replace(&mut self, new: &Path, target: &Path, aside: &Path) -> io::Result<()> {
        let is_like_for_like = target.exists() && new.is_dir() == target.is_dir();
        if is_like_for_like {
            if exchange(new, target).is_ok() {
                self.done
                    .push(Move::Exchanged(new.to_owned(), target.to_owned()));
                return Ok(());
            }
            // With a second name, an earlier file is never without its first.
            if fs::hard_link(target, aside).is_ok() {
                fs::rename(new, target)?;
                self.done.push(Move::Renamed {
                    from: target.to_owned(),
                    to: aside.to_owned(),
                });
                return Ok(());
            }
            self.rename(target, aside)?;
        }
        self.rename(new, target)
    }

    fn keep(mut self) {
        self.done.clear();
    }
}

impl Drop for Moves {
    fn drop(&mut self) {
        for done in self.done.iter().rev() {
            let _ = match done {
                Move::Renamed { from, to } => fs::rename(to, from),
                Move::Exchanged(a, b) => exchange(a, b),
            };
        }
    }
}

fn exchange(a: &Path, b: &Path) -> io::Result<()> {
    Ok(renameat_with(CWD, a, CWD, b, RenameFlags::EXCHANGE)?)
}

pub fn write_file(target: &Path, contents: &[u8]) -> Result<()> {
    let staged = Staged::new(target)?;
    fs::write(staged.path(), contents).writing(target)?;
    staged.commit()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_of_files_is_replaced_whole_or_not_at_all() {
        let folder = tempfile::tempdir().unwrap();
        let targets = ["earlier", "added", "blocked"].map(|name| folder.path().join(name));
        fs::write(&targets[0], "old").unwrap();
        fs::create_dir(&targets[2]).unwrap();
        let commit = || {
            let staged = Staged::new(&targets[0]).unwrap();
            fs::create_dir(staged.path()).unwrap();
            for target in &targets {
                fs::write(staged.path().join(target.file_name().unwrap()), "new").unwrap();
            }
            staged.commit_contents(&targets)
        };
        assert_eq!(commit().unwrap_err().path(), Some(&*targets[2]));
        assert_eq!(fs::read_to_string(&targets[0]).unwrap(), "old");
        assert_eq!(files_under(folder.path()).unwrap(), [Path::new("earlier")]);
        fs::remove_dir(&targets[2]).unwrap();
        commit().unwrap();
        assert!(
            targets
                .iter()
                .all(|target| fs::read(target).unwrap() == b"new")
        );
    }

    #[test]
    fn the_longest_name_can_be_staged() {
        let folder = tempfile::tempdir().unwrap();
        let target = folder.path().join("x".repeat(255));
        write_file(&target, b"whole").unwrap();
        assert_eq!(fs::read(target).unwrap(), b"whole");
    }
}
