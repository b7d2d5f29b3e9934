//! Writes a file for each rank, on all threads, into a folder that appears only when it is whole.

use std::path::{Path, PathBuf};

use crate::error::{ErrorContext, Result};
use crate::runtime::{Context, parallel};
use crate::store::staged::Staged;

/// `files` are relative to `folder`, and in the order of the ranks.
pub fn write_ranks(
    folder: &Path,
    files: &[PathBuf],
    context: &Context,
    write: impl Fn(usize, &Path) -> Result<()> + Sync,
) -> Result<()> {
    let staged = Staged::new(folder)?;
    let progress = context.progress("simulating", files.len());
    let ranks: Vec<usize> = (0..files.len()).collect();
    parallel::map(context.threads, &ranks, |&rank| {
        let path = staged.path().join(&files[rank]);
        if let Some(host_folder) = path.parent() {
            std::fs::create_dir_all(host_folder).writing(folder)?;
        }
        progress.advance(1);
        write(rank, &path)
    })?;
    staged.commit()
}
