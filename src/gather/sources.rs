//! Opens every input before anything moves, so that a bad one stops the command or is left behind.

use std::path::{Path, PathBuf};

use crate::error::{Error, ErrorKind, Result};
use crate::partition::{Partition, warn_of_secrets};
use crate::runtime::{Context, parallel};
use crate::source::{self, Input, Resolved};
use crate::sqlite::file::refuse_hot_journal;

pub struct Source {
    /// Absolute, with its folder resolved.
    pub path: PathBuf,
    /// True where the file itself names no host or rank, and a reader takes them from its path.
    pub is_known_by_path: bool,
}

/// The path with its folder resolved. A link to a database stays a link.
pub fn real_location(path: &Path) -> Option<PathBuf> {
    let absolute = std::path::absolute(path).ok()?;
    let folder = absolute.parent()?.canonicalize().ok()?;
    Some(folder.join(path.file_name()?))
}

/// The sound databases, and what was wrong with each input that is left out.
pub fn usable(
    resolved: Resolved,
    skip_bad: bool,
    context: &Context,
) -> Result<(Vec<Source>, Vec<Error>)> {
    let opened = parallel::map(context.threads, &resolved.inputs, |input| {
        Ok(open(input, context))
    })?;
    let mut sources = Vec::new();
    let mut skipped = resolved.faults;
    for (input, result) in resolved.inputs.iter().zip(&opened) {
        match result {
            Ok(partitions) => sources.push(describe(input.path(), partitions)?),
            Err(error) => skipped.push(error.clone()),
        }
    }
    let may_skip = skip_bad && !sources.is_empty();
    if let Some(error) = skipped
        .iter()
        .find(|error| !may_skip || error.kind() != ErrorKind::Input)
    {
        return Err(error.clone());
    }
    for error in &skipped {
        context.warn(format!("skipped {error}"));
    }
    warn_of_secrets(opened.iter().flatten().flatten(), context);
    Ok((sources, skipped))
}

fn describe(path: &Path, partitions: &[Partition]) -> Result<Source> {
    Ok(Source {
        path: real_location(path).ok_or_else(|| Error::input(path, "has vanished"))?,
        is_known_by_path: partitions
            .iter()
            .any(|partition| source::is_known_by_path(&partition.stored)),
    })
}

fn open(input: &Input, context: &Context) -> Result<Vec<Partition>> {
    let Input::Database { path, .. } = input else {
        let cause = "is a Parquet package, and `package` gathers databases; use `merge`";
        return Err(Error::input(input.path(), cause));
    };
    if path.to_str().is_none() {
        return Err(Error::input(
            path,
            "has a name that is not UTF-8, which an index cannot hold",
        ));
    }
    match refuse_hot_journal(path, path) {
        Ok(()) => source::open(input, context)?
            .into_iter()
            .map(Partition::new)
            .collect(),
        Err(error) if error.kind() == ErrorKind::Input => {
            context.warn(format!(
                "{} has a hot journal, which stays with it",
                path.display()
            ));
            Ok(Vec::new())
        }
        Err(error) => Err(error),
    }
}
