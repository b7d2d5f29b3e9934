//! A static value that a forked child makes anew.
//!
//! A child of Python's `multiprocessing` inherits our memory and files, but none of our threads. It
//! would wait for ever for the parent's runtime, and write over the parent's temporary files.

use std::sync::Mutex;

use super::system::lock;

pub struct PerProcess<T: 'static>(Mutex<Option<(u32, &'static T)>>);

impl<T> PerProcess<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// The parent's value is never dropped, since what it holds is still the parent's.
    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &'static T {
        let process = std::process::id();
        let mut known = lock(&self.0);
        match *known {
            Some((owner, value)) if owner == process => value,
            _ => known.insert((process, Box::leak(Box::new(make())))).1,
        }
    }
}
