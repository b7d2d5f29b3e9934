//! Each run's own tables, as a Parquet package in `_packages/NAME/ID`. It is what `--run` opens.
//!
//! The lake's tables cannot stand in for it. They lack arguments, samples, mangled names and the
//! ids that join them, and other engines may reorder their rows.
//!
//! No two exports share an id. A package counts while the run's row of `runs` names it.

use std::path::{Path, PathBuf};

use super::root::{READS_AT_ONCE, Root};
use crate::error::{ErrorContext, Result};
use crate::package::{LAKE_FOLDER, index};
use crate::runtime::parallel;
use crate::store::{Location, disk};
use crate::text::{from_path_segment, path_segment};

pub fn new_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

pub fn folder(run: &str, id: &str) -> PathBuf {
    Path::new(LAKE_FOLDER)
        .join(path_segment(run))
        .join(path_segment(id))
}

pub fn index(root: &Root, run: &str, id: &str) -> Location {
    root.join(folder(run, id).join(index::FILE_NAME))
}

/// The run and the id of the package that has this file.
pub fn owner_of(path: &str) -> Option<(String, &str)> {
    let parts: Vec<&str> = path.split('/').collect();
    let [LAKE_FOLDER, run, id, _, ..] = parts[..] else {
        return None;
    };
    let is_ours = uuid::Uuid::try_parse(id).is_ok();
    is_ours.then(|| (from_path_segment(run), id))
}

/// Moves a package from a local folder into the lake.
pub fn place(root: &Root, local: &Path, run: &str, id: &str) -> Result<()> {
    let files = disk::files_under(local).writing(&root.location)?;
    let target = folder(run, id);
    let place = |file: &PathBuf| root.place(&local.join(file), &target.join(file));
    parallel::map(READS_AT_ONCE, &files, place).map(drop)
}

pub fn delete(root: &Root, run: &str, id: &str) -> Result<()> {
    root.delete_all(&root.list(&folder(run, id))?)
}
