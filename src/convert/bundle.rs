//! The files of one conversion.
//!
//! They only make sense together, so all are built in a staging folder, and none takes its final
//! name until all are whole.

use std::fs::File;
use std::io::BufWriter;
use std::path::{Path, PathBuf};

use crate::error::{ErrorContext, Result};
use crate::package::overwrite::check_file;
use crate::store::disk::companion;
use crate::store::staged::Staged;

pub const BUFFER_BYTES: usize = 1 << 20;

pub struct Bundle<'a> {
    stem: &'a Path,
    inputs: &'a [PathBuf],
    staged: Staged,
    targets: Vec<PathBuf>,
}

impl<'a> Bundle<'a> {
    pub fn new(stem: &'a Path, inputs: &'a [PathBuf]) -> Result<Self> {
        let staged = Staged::new(stem)?;
        std::fs::create_dir(staged.path()).writing(stem)?;
        Ok(Self {
            stem,
            inputs,
            staged,
            targets: Vec::new(),
        })
    }

    pub fn target(&self, ending: &str) -> PathBuf {
        companion(self.stem, ending)
    }

    /// Where to build a file or folder. The caller has made sure that what is at its target may go.
    pub fn add(&mut self, ending: &str) -> PathBuf {
        let target = self.target(ending);
        let path = self
            .staged
            .path()
            .join(target.file_name().unwrap_or_default());
        self.targets.push(target);
        path
    }

    pub fn create(&mut self, ending: &str) -> Result<BufWriter<File>> {
        let target = self.target(ending);
        check_file(&target, self.inputs)?;
        let file = File::create_new(self.add(ending)).writing(target)?;
        Ok(BufWriter::with_capacity(BUFFER_BYTES, file))
    }

    /// In the order in which they were added.
    pub fn commit(self) -> Result<Vec<PathBuf>> {
        self.staged.commit_contents(&self.targets)?;
        Ok(self.targets)
    }
}
