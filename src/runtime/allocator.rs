//! mimalloc keeps freed memory for a second, and seldom reuses it for blocks of another size. So
//! work that frees much and then builds something else would hold both at once.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use mimalloc as _;

const RELEASE_EVERY: Duration = Duration::from_millis(60);

/// Does nothing in a program with another allocator.
#[expect(unsafe_code, reason = "mimalloc's crate has no such call")]
pub fn release_freed_memory() {
    unsafe extern "C" {
        safe fn mi_collect(force: bool);
    }
    // The call does nothing on a thread that has never allocated.
    drop(std::hint::black_box(Box::new(0)));
    mi_collect(true);
}

/// Runs `work` in less memory, and takes more time for it, since its pages are cleared more often.
pub fn while_releasing_freed_memory<R>(work: impl FnOnce() -> R) -> R {
    std::thread::scope(|scope| {
        let (_until_done, done) = mpsc::channel::<()>();
        let _ = std::thread::Builder::new().spawn_scoped(scope, move || {
            while done.recv_timeout(RELEASE_EVERY) == Err(RecvTimeoutError::Timeout) {
                release_freed_memory();
            }
        });
        work()
    })
}
