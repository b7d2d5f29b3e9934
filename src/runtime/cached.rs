//! A value that is worked out by the first thread that needs it, while others wait.

use std::fmt;
use std::sync::{Arc, Mutex};

use super::system::lock;
use crate::error::Result;

/// Clones share the value.
pub struct Cached<T>(Arc<Mutex<Option<Arc<T>>>>);

impl<T> Cached<T> {
    pub fn get_or_compute(&self, compute: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let mut known = lock(&self.0);
        if let Some(value) = &*known {
            return Ok(Arc::clone(value));
        }
        Ok(Arc::clone(known.insert(Arc::new(compute()?))))
    }
}

impl<T> Default for Cached<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Clone for Cached<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> fmt::Debug for Cached<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Cached")
    }
}
