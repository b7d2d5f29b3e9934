//! The flag by which one thread asks the work of others to stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Stops work from another thread. All clones share one flag.
///
/// Cancelled work fails with [`ErrorKind::Interrupted`](crate::ErrorKind::Interrupted), and removes
/// its unfinished output on the way out.
#[derive(Clone, Debug, Default)]
pub struct Cancellation(Arc<AtomicBool>);

impl Cancellation {
    /// A flag that is not set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Asks the work to stop, and returns at once.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether [`cancel`](Self::cancel) has been called since the last [`reset`](Self::reset).
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Lets later work run again, as a shell does after a cancelled query.
    pub fn reset(&self) {
        self.0.store(false, Ordering::Relaxed);
    }
}
