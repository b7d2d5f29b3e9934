//! What a merge has written, in any format.

use std::path::PathBuf;

#[derive(Clone, Debug)]
pub struct Outcome {
    pub path: PathBuf,
    pub processes: usize,
    pub rows: u64,
    pub bytes: u64,
}
