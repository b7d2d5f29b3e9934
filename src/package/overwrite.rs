//! Decides whether an output may replace what is there.
//!
//! A file may, unless it is part of an input. A folder may only if an earlier merge wrote all that
//! it holds, since replacing it removes everything in it.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::index::{self, Index};
use super::manifest::{Layout, Manifest};
use crate::error::{Error, ErrorContext, Result};
use crate::parquet::Listing;
use crate::sqlite::file::companion;
use crate::store::Location;
use crate::store::lease::is_lease_file;
use crate::store::staged::{Staged, files_under};
use crate::text::some_of;

pub fn is_same_file(a: &Path, b: &Path) -> bool {
    let identity = |path: &Path| {
        fs::metadata(path)
            .ok()
            .map(|metadata| (metadata.dev(), metadata.ino()))
    };
    identity(a).is_some_and(|first| Some(first) == identity(b))
}

pub fn check_file(target: &Path, inputs: &[PathBuf]) -> Result<()> {
    if target.is_dir() {
        return Err(Error::output(
            target,
            "is a folder; choose another output name",
        ));
    }
    let Ok(real) = target.canonicalize() else {
        return Ok(());
    };
    let is_part_of = |input: &PathBuf| {
        let package = input
            .canonicalize()
            .ok()
            .filter(|input| input.ends_with(index::FILE_NAME));
        let in_package = |index: PathBuf| {
            index
                .parent()
                .is_some_and(|folder| real.starts_with(folder) && real.parent() != Some(folder))
        };
        ["", "-wal", "-journal"]
            .iter()
            .any(|ending| is_same_file(target, &companion(input, ending)))
            || package.is_some_and(in_package)
    };
    if inputs.iter().any(is_part_of) {
        let cause =
            "is also an input, and inputs are never overwritten; choose another output name";
        return Err(Error::output(target, cause));
    }
    Ok(())
}

/// The files that a manifest accounts for, relative to its index.
pub fn listed_files(manifest: &Manifest) -> HashSet<PathBuf> {
    let tables = manifest
        .tables
        .iter()
        .flat_map(|table| &table.files)
        .flat_map(Listing::files)
        .map(|file| file.path.clone());
    let databases = manifest
        .databases
        .iter()
        .map(|database| PathBuf::from(&database.path));
    tables
        .chain(databases)
        .chain([PathBuf::from(index::FILE_NAME)])
        .collect()
}

/// Commits a merged package, unless `package` has put something at its target meanwhile.
pub fn commit_package(staged: Staged, target: &Path, inputs: &[PathBuf]) -> Result<()> {
    staged.commit_leased(|| check_package(target, inputs))
}

/// Only an earlier merge is replaced, and only if it holds nothing else.
pub fn check_package(target: &Path, inputs: &[PathBuf]) -> Result<()> {
    let Ok(real) = target.canonicalize() else {
        return Ok(());
    };
    if !real.is_dir() {
        return Err(Error::output(
            target,
            "exists and is not a folder; choose another output name",
        ));
    }
    if let Some(input) = inputs.iter().find(|input| {
        input
            .canonicalize()
            .is_ok_and(|input| input.starts_with(&real))
    }) {
        return Err(Error::output(
            target,
            format!(
                "holds the input {}, and inputs are never overwritten; choose another output name",
                input.display()
            ),
        ));
    }
    let manifest = Index::read_unchecked(&Location::on_disk(real.join(index::FILE_NAME)))
        .ok()
        .and_then(|index| index.manifest);
    let ours = manifest
        .filter(|manifest| manifest.layout != Layout::Gathered)
        .map(|manifest| listed_files(&manifest))
        .unwrap_or_default();
    let mut foreign = files_under(&real).reading(target)?;
    foreign.retain(|file| !ours.contains(file) && !is_lease_file(file));
    if foreign.is_empty() {
        return Ok(());
    }
    let names = some_of(foreign.iter().map(|file| file.display()));
    Err(Error::output(
        target,
        format!(
            "holds files that no merge wrote ({names}), so it is not replaced; \
             choose another output name"
        ),
    ))
}
