//! Ctrl-C as an ordinary error, so that unfinished output is removed on the way out.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::error::{Error, Result};

static REQUESTED: AtomicBool = AtomicBool::new(false);

extern "C" fn on_signal(_: libc::c_int) {
    if REQUESTED.swap(true, Ordering::Relaxed) {
        // SAFETY: `_exit` is async-signal-safe. A second signal means "now".
        unsafe { libc::_exit(130) }
    }
}

/// Only the binary calls this: a library leaves signals to its host.
pub fn install() {
    let handler = on_signal as extern "C" fn(libc::c_int) as libc::sighandler_t;
    // SAFETY: the handler touches one atomic and nothing else.
    unsafe {
        libc::signal(libc::SIGINT, handler);
        libc::signal(libc::SIGTERM, handler);
        // A file size limit then fails the write, as a full disk does.
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
    }
}

pub fn requested() -> bool {
    REQUESTED.load(Ordering::Relaxed)
}

pub fn check() -> Result<()> {
    if requested() {
        Err(Error::interrupted())
    } else {
        Ok(())
    }
}

pub fn clear() {
    REQUESTED.store(false, Ordering::Relaxed);
}

/// Lets clean-up run to its end after Ctrl-C.
pub fn suspended<R>(work: impl FnOnce() -> R) -> R {
    let was_requested = REQUESTED.swap(false, Ordering::Relaxed);
    let result = work();
    REQUESTED.fetch_or(was_requested, Ordering::Relaxed);
    result
}
