//! `package`: indexes databases where they are, or gathers them in one folder.
//!
//! Gathering may move the only copy of a capture, so it must survive a kill at any point and a
//! second command beside it. `plan` sees to the first, and a lease on the package to the second.

mod listing;
mod naming;
mod plan;
mod request;
mod sources;
mod transfer;

use std::fs;
use std::path::{Path, PathBuf};

use self::plan::Plan;
pub use self::request::{Mode, Request};
use crate::error::{Error, Result};
use crate::package::index::{self, Index};
use crate::package::manifest::{Layout, Manifest};
use crate::package::{self, EXTENSION};
use crate::runtime::Context;
use crate::source;
use crate::store::Location;
use crate::store::lease::Lease;

pub struct Outcome {
    pub index: PathBuf,
    pub databases: usize,
    pub skipped: Vec<Error>,
}

pub fn package(request: &Request<'_>, context: &Context) -> Result<Outcome> {
    let folder = folder_for(request);
    let lease = Lease::acquire(&folder)?;
    let outcome = |databases, skipped| Outcome {
        index: folder.join(index::FILE_NAME),
        databases,
        skipped,
    };
    if let Some(plan) = Plan::read(&folder) {
        context.note(format!(
            "finishing the interrupted work on {}",
            folder.display()
        ));
        plan.resume(&folder, &lease, context)?;
        if plan.covers(request) {
            return Ok(outcome(plan.databases(), Vec::new()));
        }
    }

    let earlier = earlier_manifest(&folder)?;
    let resolved = source::resolve(request.inputs, context);
    let has_moved_all = request.mode == Mode::Move && resolved.inputs.is_empty();
    if let Some(manifest) = earlier
        && has_moved_all
        && manifest.request == Some(request.digest())
    {
        return Ok(outcome(manifest.databases.len(), Vec::new()));
    }

    let (sources, skipped) = sources::usable(resolved, request.skip_bad, context)?;
    if request.mode == Mode::InPlace {
        let paths: Vec<PathBuf> = sources.iter().map(|source| source.path.clone()).collect();
        if request.folder.is_some() {
            listing::refuse_to_orphan(&folder, &paths)?;
        }
        listing::index_in_place(&folder, &paths, &lease, context)?;
    } else {
        let transfers = naming::name_sources(&folder, &sources)?;
        Plan::new(request, transfers).start(&folder, &lease, context)?;
    }
    Ok(outcome(sources.len(), skipped))
}

/// Without `-d`, a repeat of a killed command finds the package that it began.
fn folder_for(request: &Request<'_>) -> PathBuf {
    if let Some(folder) = request.folder {
        return package::with_extension(folder, EXTENSION);
    }
    if request.mode == Mode::InPlace {
        return PathBuf::from(".");
    }
    let entries = fs::read_dir(".").into_iter().flatten().flatten();
    entries
        .map(|entry| PathBuf::from(entry.file_name()))
        .find(|folder| Plan::read(folder).is_some_and(|plan| plan.is_for(request)))
        .unwrap_or_else(package::timestamped_name)
}

/// Refuses a folder whose index must not be replaced.
fn earlier_manifest(folder: &Path) -> Result<Option<Manifest>> {
    let index = Location::on_disk(folder.join(index::FILE_NAME));
    if !index.exists()? {
        return Ok(None);
    }
    let manifest = Index::read_unchecked(&index)?.manifest;
    if manifest
        .as_ref()
        .is_some_and(|manifest| manifest.layout == Layout::Parquet)
    {
        let cause = "is a Parquet package, whose index must stay; choose another folder";
        return Err(Error::output(folder, cause));
    }
    Ok(manifest)
}
