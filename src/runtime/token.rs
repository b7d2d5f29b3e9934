//! The flag by which one thread asks the work of others to stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Stops work from another thread. All clones share one flag.
///
/// Cancelled work fails with [`ErrorKind::Interrupted`](crate::ErrorKind::Interrupted), and removes
/// its unfinished output on the way out.
#[derive(Clone, Debug, Default)]
pub struct Cancellation(Arc<Flag>);

#[derive(Debug, Default)]
struct Flag {
    is_set: AtomicBool,
    parent: Option<Cancellation>,
}

impl Cancellation {
    /// A flag that is not set.
    pub fn new() -> Self {
        Self::default()
    }

    /// A flag that this one sets too, but that can be set without this one.
    pub(super) fn child(&self) -> Self {
        Self(Arc::new(Flag {
            is_set: AtomicBool::new(false),
            parent: Some(self.clone()),
        }))
    }

    /// Asks the work to stop, and returns at once.
    pub fn cancel(&self) {
        self.0.is_set.store(true, Ordering::Relaxed);
    }

    /// Whether [`cancel`](Self::cancel) has been called since the last [`reset`](Self::reset).
    pub fn is_cancelled(&self) -> bool {
        let parent = self.0.parent.as_ref();
        self.0.is_set.load(Ordering::Relaxed) || parent.is_some_and(Self::is_cancelled)
    }

    /// Lets later work run again, as a shell does after a cancelled query.
    pub fn reset(&self) {
        self.0.is_set.store(false, Ordering::Relaxed);
    }
}
