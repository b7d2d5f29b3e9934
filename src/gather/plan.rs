//! Carries out a move or copy so that a kill at any point loses nothing.
//!
//! 1. The plan is written into the package.
//! 2. Every database gets a second, whole copy there: a hard link where it can, or its bytes.
//! 3. The index is written.
//! 4. For a move, each source is compared with its copy and removed.
//! 5. The plan is removed.
//!
//! Each step can be repeated, so the next command that finds a plan starts again at step 2.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::listing::{refuse_to_orphan, write_index};
use super::request::{Mode, Request};
use super::sources::real_location;
use super::transfer;
use crate::error::{ErrorContext, Result};
use crate::runtime::{Context, parallel};
use crate::store::disk::sync_folder;
use crate::store::lease::Lease;
use crate::store::staged::{sweep, write_file};

const FILE_NAME: &str = ".rankfold-unfinished.json";

#[derive(Serialize, Deserialize)]
pub struct Plan {
    /// The digest of the command.
    request: String,
    mode: Mode,
    /// Each source with its name in the package.
    transfers: Vec<(PathBuf, String)>,
}

impl Plan {
    pub fn new(request: &Request<'_>, transfers: Vec<(PathBuf, String)>) -> Self {
        Self {
            request: request.digest(),
            mode: request.mode,
            transfers,
        }
    }

    /// The plan that an interrupted command left in a package.
    pub fn read(folder: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(folder.join(FILE_NAME)).ok()?).ok()
    }

    pub fn databases(&self) -> usize {
        self.transfers.len()
    }

    pub fn is_for(&self, request: &Request<'_>) -> bool {
        self.request == request.digest()
    }

    /// Whether the plan does all that `request` asks for. After a killed move, a shell's wildcard
    /// matches fewer files, but only ones that the plan had.
    pub fn covers(&self, request: &Request<'_>) -> bool {
        let is_planned = |input: &PathBuf| {
            let input = real_location(input);
            self.transfers
                .iter()
                .any(|(source, _)| Some(source) == input.as_ref())
        };
        let has_same_effect = self.mode == request.mode || self.mode == Mode::Move;
        self.is_for(request) || has_same_effect && request.inputs.iter().all(is_planned)
    }

    /// A failure before the index is written takes back all that was added.
    pub fn start(&self, folder: &Path, lease: &Lease, context: &Context) -> Result<()> {
        let mut targets: Vec<PathBuf> = self
            .transfers
            .iter()
            .map(|(_, name)| folder.join(name))
            .collect();
        refuse_to_orphan(folder, &targets)?;
        targets.retain(|target| !target.exists());
        let file = folder.join(FILE_NAME);
        write_file(&file, &serde_json::to_vec(self).writing(&file)?)?;
        let index = folder.join(crate::package::index::FILE_NAME);
        let earlier_index = fs::read(&index).ok();
        if let Err(error) = self.place(folder, lease, context) {
            // A sync can fail after the index has taken its name, and it then lists the copies.
            if fs::read(&index).ok() == earlier_index {
                self.take_back(folder, &targets, lease);
            }
            return Err(error);
        }
        self.finish(folder, lease, context)
    }

    pub fn resume(&self, folder: &Path, lease: &Lease, context: &Context) -> Result<()> {
        self.place(folder, lease, context)?;
        self.finish(folder, lease, context)
    }

    /// The package and the folders within it that get files, the deepest first.
    fn folders(&self, package: &Path) -> Vec<PathBuf> {
        let names = self.transfers.iter().map(|(_, name)| Path::new(name));
        let inner: BTreeSet<&Path> = names.flat_map(|name| name.ancestors().skip(1)).collect();
        inner
            .iter()
            .rev()
            .map(|inner| package.join(inner))
            .collect()
    }

    fn place(&self, folder: &Path, lease: &Lease, context: &Context) -> Result<()> {
        let folders = self.folders(folder);
        for inner in &folders {
            fs::create_dir_all(inner).writing(inner)?;
        }
        let progress = context.progress("gathering", self.transfers.len());
        let entries = parallel::map(context.threads, &self.transfers, |(source, name)| {
            progress.advance(1);
            let target = folder.join(name);
            transfer::place(source, &target, self.mode == Mode::Move)?;
            Ok((target, name.clone()))
        })?;
        for inner in &folders {
            sync_folder(inner).writing(inner)?;
        }
        write_index(folder, &entries, Some(self.request.clone()), lease, context)
    }

    /// Only if every source is still there can the copies go.
    fn take_back(&self, folder: &Path, added: &[PathBuf], lease: &Lease) {
        let has_sources = self.transfers.iter().all(|(source, _)| source.exists());
        if lease.confirm().is_err() || !has_sources {
            return;
        }
        for target in added {
            let _ = transfer::remove(target);
        }
        let _ = fs::remove_file(folder.join(FILE_NAME));
        for inner in self.folders(folder) {
            // This fails for any that is not empty.
            let _ = fs::remove_dir(inner);
        }
    }

    fn finish(&self, folder: &Path, lease: &Lease, context: &Context) -> Result<()> {
        if self.mode == Mode::Move {
            parallel::map(context.threads, &self.transfers, |(source, name)| {
                lease.confirm()?;
                transfer::remove_source(source, &folder.join(name))
            })?;
        }
        lease.confirm()?;
        for inner in self.folders(folder) {
            sweep(&inner);
        }
        fs::remove_file(folder.join(FILE_NAME)).writing(folder)?;
        sync_folder(folder).writing(folder)
    }
}
