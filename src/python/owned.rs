//! A value that only the process that made it may use.
//!
//! A forked child inherits a run or a stream without the threads behind it, and perhaps with a lock
//! that one of them held. To use it could hang. To drop it would wait for those threads, and remove
//! temporary files that the parent still reads.

use crate::error::{Error, Result};

pub struct Owned<T> {
    /// `None` only during the drop.
    value: Option<T>,
    process: u32,
}

impl<T> Owned<T> {
    pub fn new(value: T) -> Self {
        Self {
            value: Some(value),
            process: std::process::id(),
        }
    }

    pub fn get(&self) -> Result<&T> {
        let is_ours = self.is_ours();
        self.value.as_ref().filter(|_| is_ours).ok_or_else(forked)
    }

    pub fn get_mut(&mut self) -> Result<&mut T> {
        let is_ours = self.is_ours();
        self.value.as_mut().filter(|_| is_ours).ok_or_else(forked)
    }

    fn is_ours(&self) -> bool {
        self.process == std::process::id()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.is_ours() {
            std::mem::forget(self.value.take());
        }
    }
}

fn forked() -> Error {
    Error::usage("the run was opened before this process was forked; open it again here")
}
