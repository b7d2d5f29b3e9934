//! What every layer needs and what knows nothing of profiles: errors, threads, safe output.

pub mod context;
pub mod error;
pub mod id_set;
pub mod interrupt;
pub mod lease;
mod owner;
pub mod parallel;
pub mod runtime;
pub mod s3;
pub mod sorter;
pub mod staged;
pub mod storage;
pub mod text;
pub mod wire;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic elsewhere is reported by the thread that joins it, so poisoning adds nothing.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn hostname() -> String {
    let mut name = [0u8; 256];
    // SAFETY: the buffer is writable for the length given, and its last byte stays 0.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    std::ffi::CStr::from_bytes_until_nul(&name)
        .map(|name| name.to_string_lossy().into_owned())
        .unwrap_or_default()
}
