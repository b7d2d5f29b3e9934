//! Two calls that every layer makes the same way.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic elsewhere is reported by the thread that joins it, so poisoning adds nothing.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn hostname() -> String {
    let system = rustix::system::uname();
    system.nodename().to_string_lossy().into_owned()
}
