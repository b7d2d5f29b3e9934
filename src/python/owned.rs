//! Keeps a forked child away from the engine, once its parent has used that.
//!
//! The child inherits the locks and wait queues of threads that it does not have, also those within
//! our libraries. Any work there could hang or crash. To drop a run would wait for those threads,
//! and remove temporary files that the parent still reads.

use std::sync::OnceLock;

use crate::error::{Error, Result};

/// Whether this process was the first to ask.
pub fn is_owner() -> bool {
    static OWNER: OnceLock<u32> = OnceLock::new();
    *OWNER.get_or_init(std::process::id) == std::process::id()
}

/// Comes before any work.
pub fn claim() -> Result<()> {
    is_owner().then_some(()).ok_or_else(forked)
}

/// A value that a forked child neither uses nor drops.
pub struct Owned<T>(Option<T>);

impl<T> Owned<T> {
    pub fn new(value: T) -> Self {
        Self(Some(value))
    }

    pub fn get(&self) -> Result<&T> {
        self.0.as_ref().filter(|_| is_owner()).ok_or_else(forked)
    }

    pub fn get_mut(&mut self) -> Result<&mut T> {
        self.0.as_mut().filter(|_| is_owner()).ok_or_else(forked)
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !is_owner() {
            std::mem::forget(self.0.take());
        }
    }
}

fn forked() -> Error {
    Error::usage(
        "this process was forked from one that had used rankfold, and lacks its threads; start \
         workers with multiprocessing.get_context(\"spawn\")",
    )
}
