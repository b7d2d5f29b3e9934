//! Writes the index of gathered databases, and sees that it leaves none of the package's out.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use super::sources::real_location;
use crate::error::{Error, ErrorContext, Result};
use crate::package::index;
use crate::package::manifest::{DatabaseListing, Layout, Manifest};
use crate::runtime::{Context, parallel};
use crate::source;
use crate::store::lease::Lease;
use crate::store::staged::{is_workspace, write_file};
use crate::store::{Location, disk};
use crate::text::some_of;

/// A database that lies in the package but not in its index would be lost to every reader.
pub fn refuse_to_orphan(folder: &Path, listed: &[PathBuf]) -> Result<()> {
    let listed: HashSet<PathBuf> = listed
        .iter()
        .filter_map(|path| real_location(path))
        .collect();
    let is_listed =
        |file: &Path| real_location(&folder.join(file)).is_some_and(|file| listed.contains(&file));
    let mut orphans = disk::files_under(folder).writing(folder)?;
    orphans.retain(|file| {
        source::is_capture(&folder.join(file))
            && !file.ancestors().any(is_workspace)
            && !is_listed(file)
    });
    if orphans.is_empty() {
        return Ok(());
    }
    let names = some_of(orphans.iter().map(|file| file.display()));
    let cause =
        format!("already holds other databases ({names}); to extend it, name it among the inputs");
    Err(Error::output(folder, cause))
}

pub fn index_in_place(
    folder: &Path,
    sources: &[PathBuf],
    lease: &Lease,
    context: &Context,
) -> Result<()> {
    let real = folder.canonicalize().writing(folder)?;
    let entries: Vec<(PathBuf, String)> = sources
        .iter()
        .map(|source| (source.clone(), relative(source, &real)))
        .collect();
    write_index(folder, &entries, None, lease, context)
}

fn relative(path: &Path, folder: &Path) -> String {
    let shared = path
        .components()
        .zip(folder.components())
        .take_while(|(a, b)| a == b)
        .count();
    let up = folder
        .components()
        .skip(shared)
        .map(|_| Component::ParentDir);
    up.chain(path.components().skip(shared))
        .collect::<PathBuf>()
        .to_string_lossy()
        .into_owned()
}

/// `entries` has each file with the path that the index gives it.
pub fn write_index(
    folder: &Path,
    entries: &[(PathBuf, String)],
    request: Option<String>,
    lease: &Lease,
    context: &Context,
) -> Result<()> {
    let listing = |(file, path): &(PathBuf, String)| {
        Ok(DatabaseListing {
            path: path.clone(),
            bytes: disk::size(file)?,
            sha256: Some(Location::on_disk(file).sha256()?),
        })
    };
    let manifest = Manifest {
        databases: parallel::map(context.threads, entries, listing)?,
        request,
        ..Manifest::new(Layout::Gathered)
    };
    lease.confirm()?;
    write_file(
        &folder.join(index::FILE_NAME),
        index::render(&manifest)?.as_bytes(),
    )
}
