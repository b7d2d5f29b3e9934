//! Gives each source a name in the package that no other file has, also where case is ignored.
//!
//! A database keeps its name where it can, and otherwise gets the name of its folder, which is
//! usually the host's, in front: `node1_results.db`, then `node1_2_results.db`. An `.rpd` file has
//! its host and rank only in its path, so it keeps both its name and its folder's:
//! `node1/trace_0.rpd`, then `2/node1/trace_0.rpd`.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::sources::Source;
use super::transfer;
use crate::error::{ErrorContext, Result};
use crate::package::index;
use crate::store::disk::parent_of;

fn name_of(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

/// Each source with its name, which is relative to `folder`.
pub fn name_sources(folder: &Path, sources: &[Source]) -> Result<Vec<(PathBuf, String)>> {
    let folder = folder.canonicalize().writing(folder)?;
    let mut uses: HashMap<String, usize> = HashMap::new();
    let mut taken = HashSet::from([index::FILE_NAME.to_owned()]);
    for source in sources {
        *uses
            .entry(name_of(&source.path).to_lowercase())
            .or_default() += 1;
        taken.extend(name_inside(&folder, source).map(|name| name.to_lowercase()));
    }
    let mut transfers = Vec::new();
    for source in sources {
        let is_unique = uses[&name_of(&source.path).to_lowercase()] == 1;
        let name = match name_inside(&folder, source) {
            Some(name) => name,
            None => free_name(&folder, source, is_unique, &taken)?,
        };
        taken.insert(name.to_lowercase());
        transfers.push((source.path.clone(), name));
    }
    Ok(transfers)
}

/// The name of a source that has its place in the package already.
fn name_inside(folder: &Path, source: &Source) -> Option<String> {
    let inner = source.path.strip_prefix(folder).ok()?;
    let stays = source.is_known_by_path || inner.components().count() == 1;
    stays.then(|| inner.to_string_lossy().into_owned())
}

fn free_name(
    folder: &Path,
    source: &Source,
    is_unique: bool,
    taken: &HashSet<String>,
) -> Result<String> {
    let name = name_of(&source.path);
    let host = name_of(parent_of(&source.path));
    let mut attempt = if is_unique && !source.is_known_by_path {
        0
    } else {
        1
    };
    loop {
        let candidate = match attempt {
            0 => name.clone(),
            1 if source.is_known_by_path => format!("{host}/{name}"),
            _ if source.is_known_by_path => format!("{attempt}/{host}/{name}"),
            1 => format!("{host}_{name}"),
            _ => format!("{host}_{attempt}_{name}"),
        };
        // The root folder has no name.
        let candidate = candidate.trim_start_matches('/');
        if !taken.contains(&candidate.to_lowercase())
            && transfer::is_free_or_equal(&source.path, &folder.join(candidate))?
        {
            return Ok(candidate.to_owned());
        }
        attempt += 1;
    }
}
