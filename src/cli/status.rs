//! The exit statuses, on which scripts depend.

use crate::error::Error;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Done = 0,
    /// The command has already said why.
    Failed = 1,
    Usage = 2,
    /// Done, but without some inputs.
    Skipped = 3,
    Interrupted = 130,
}

impl Status {
    pub fn after(skipped: &[Error]) -> Self {
        if skipped.is_empty() {
            Self::Done
        } else {
            Self::Skipped
        }
    }
}
