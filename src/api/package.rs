//! Indexes or gathers databases. This takes paths and no run, since files are moved as they are.

use std::path::{Path, PathBuf};

use super::inputs::owned;
use super::options::Options;
use crate::error::{Error, Result};
use crate::gather::{self, Mode, Request};

/// What happens to the databases of a package.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum PackageMode {
    /// They stay where they are, and only an index is written.
    #[default]
    InPlace,
    /// They move into the package.
    Move,
    /// They are copied into the package.
    Copy,
}

/// Options for [`package`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PackageOptions {
    mode: PackageMode,
    folder: Option<PathBuf>,
}

impl PackageOptions {
    /// Writes `./index.yaml` in place, or else a timestamped package in the current folder.
    pub fn new(mode: PackageMode) -> Self {
        Self { mode, folder: None }
    }

    /// The package to make or extend; `.rpdb` is added.
    #[must_use]
    pub fn folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folder = Some(folder.into());
        self
    }
}

/// What [`package`] wrote.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Packaged {
    /// The `index.yaml`.
    pub index: PathBuf,
    /// How many it lists.
    pub databases: usize,
    /// Why each input that [`Options::skip_bad`] left out was unusable.
    pub skipped: Vec<Error>,
}

/// Indexes databases where they are, or gathers them in a `.rpdb` folder.
///
/// Files are taken whole, so `options` that choose or change events are refused.
pub fn package(
    paths: impl IntoIterator<Item = impl AsRef<Path>>,
    package: &PackageOptions,
    options: &Options,
) -> Result<Packaged> {
    if options.chooses_events() || options.run.redact {
        return Err(Error::usage(
            "a package holds whole files; merge to window, align, choose ranks or redact",
        ));
    }
    let request = Request {
        inputs: &owned(paths),
        folder: package.folder.as_deref(),
        mode: match package.mode {
            PackageMode::InPlace => Mode::InPlace,
            PackageMode::Move => Mode::Move,
            PackageMode::Copy => Mode::Copy,
        },
        skip_bad: options.run.skip_bad,
    };
    let context = options.context();
    let outcome = context.enter(|| gather::package(&request, &context))?;
    Ok(Packaged {
        index: outcome.index,
        databases: outcome.databases,
        skipped: outcome.skipped,
    })
}
