//! The files that some paths stand for, found before any of them is opened.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::options::Options;
use crate::error::{Error, Result};
use crate::source::{self, Input, Resolved};

/// The databases and packages that some paths stand for.
pub struct Inputs {
    pub(super) resolved: Arc<Resolved>,
    pub(super) warnings: Vec<String>,
}

impl Inputs {
    /// Expands files, wildcards, folders, `.rpdb` packages and YAML indexes, as commands do.
    ///
    /// Fails if nothing is found. Where only some paths are at fault,
    /// [`Run::open`](crate::Run::open) reports or skips them.
    pub fn resolve(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self> {
        let context = Options::new().context();
        let resolved = context.enter(|| source::resolve(&owned(paths), &context));
        if resolved.inputs.is_empty() {
            let first_fault = resolved.faults.into_iter().next();
            return Err(first_fault.unwrap_or_else(|| Error::usage("no inputs were given")));
        }
        Ok(Self {
            resolved: Arc::new(resolved),
            warnings: context.warnings(),
        })
    }

    /// Each database, and the index of each Parquet package.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.resolved.inputs.iter().map(Input::path)
    }
}

impl fmt::Debug for Inputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.files()).finish()
    }
}

pub(super) fn owned(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<PathBuf> {
    let paths = paths.into_iter();
    paths.map(|path| path.as_ref().to_owned()).collect()
}
