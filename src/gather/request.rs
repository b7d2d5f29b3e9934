//! What `package` is asked to do, and the digest by which a repeat of the command is known.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// The names of the variants are stored, in plans and in digests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    InPlace,
    Move,
    Copy,
}

pub struct Request<'a> {
    pub inputs: &'a [PathBuf],
    pub folder: Option<&'a Path>,
    pub mode: Mode,
    pub skip_bad: bool,
}

impl Request<'_> {
    /// Equal for two runs of the same command.
    pub(super) fn digest(&self) -> String {
        let absolute = |path| std::path::absolute(path).unwrap_or_default();
        let inputs: Vec<PathBuf> = self.inputs.iter().map(absolute).collect();
        let command = format!("{:?} {inputs:?}", self.mode);
        format!("{:016x}", xxhash_rust::xxh3::xxh3_64(command.as_bytes()))
    }
}
