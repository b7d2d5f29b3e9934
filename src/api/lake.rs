//! Looks after a lake: which runs it has, and the removal of runs and of unneeded files.

use std::fmt;
use std::path::Path;

use super::destination::Destination;
use super::options::Options;
use crate::cells::{Answer, Value};
use crate::error::Result;
use crate::lake::list::{LakeRun, list};
use crate::lake::remove::remove;
use crate::lake::vacuum::{Vacuumed, vacuum};
use crate::runtime::Context;
use crate::store::Location;

/// A folder or S3 prefix that [`Run::export`](crate::Run::export) has written to.
///
/// [`Options::lake_run`] opens one of its runs, and [`Session::open`](crate::Session::open) all.
pub struct Lake {
    address: Location,
    context: Context,
}

/// Options for [`Lake::remove`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RemoveOptions {
    assumes_ended: bool,
}

impl RemoveOptions {
    /// Refuses while an export of the run may be under way.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the exports that other machines began for dead. Otherwise that takes a day.
    #[must_use]
    pub fn assume_ended(mut self, assume: bool) -> Self {
        self.assumes_ended = assume;
        self
    }
}

/// Options for [`Lake::vacuum`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct VacuumOptions {
    is_dry_run: bool,
    assumes_ended: bool,
}

impl VacuumOptions {
    /// Spares every run of which an export may be under way.
    pub fn new() -> Self {
        Self::default()
    }

    /// Only counts the files.
    #[must_use]
    pub fn dry_run(mut self, is_dry_run: bool) -> Self {
        self.is_dry_run = is_dry_run;
        self
    }

    /// As [`RemoveOptions::assume_ended`].
    #[must_use]
    pub fn assume_ended(mut self, assume: bool) -> Self {
        self.assumes_ended = assume;
        self
    }
}

impl Lake {
    /// `address` is a folder or `s3://BUCKET/PREFIX`. Each call reads the lake as it is then.
    pub fn at(address: impl AsRef<Path>, options: &Options) -> Result<Self> {
        Ok(Self {
            address: crate::lake::address(address)?,
            context: options.context(),
        })
    }

    /// Whether a lake is at this path, rather than captures or nothing.
    pub fn exists(path: impl AsRef<Path>, options: &Options) -> Result<bool> {
        let find = || crate::lake::Lake::find(&Location::parse(path)?);
        Ok(options.context().enter(find)?.is_some())
    }

    /// The oldest first, and unfinished ones last.
    pub fn runs(&self) -> Result<Vec<LakeRun>> {
        self.enter(list)
    }

    /// Writes [`Lake::runs`] as a table.
    pub fn write_runs(&self, to: &Destination) -> Result<()> {
        let names = [
            "run",
            "state",
            "exported_at",
            "ranks",
            "hosts",
            "kernels",
            "tags",
            "note",
        ];
        let table = Answer::new(&names, self.runs()?.into_iter().map(cells).collect());
        self.context
            .enter(|| to.open(&[], &self.context)?.write(&table))
    }

    /// Removes a run, whole or unfinished, and frees its name. False if that was done already.
    pub fn remove(&self, run: &str, options: &RemoveOptions) -> Result<bool> {
        self.enter(|lake| remove(lake, run, options.assumes_ended))
    }

    /// Deletes the files that no run needs. A reader of a replaced or removed run then fails.
    pub fn vacuum(&self, options: &VacuumOptions) -> Result<Vacuumed> {
        self.enter(|lake| vacuum(lake, options.is_dry_run, options.assumes_ended))
    }

    fn enter<R>(&self, work: impl FnOnce(&crate::lake::Lake) -> Result<R>) -> Result<R> {
        self.context
            .enter(|| work(&crate::lake::Lake::open(&self.address)?))
    }
}

impl fmt::Debug for Lake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Lake")
            .field(&self.address.to_string())
            .finish()
    }
}

fn cells(run: LakeRun) -> Vec<Value> {
    let state = if run.is_whole { "whole" } else { "unfinished" };
    vec![
        run.name.into(),
        state.into(),
        run.exported_at.into(),
        run.ranks.into(),
        run.hosts.into(),
        run.kernels.into(),
        run.tags.into(),
        run.note.into(),
    ]
}
