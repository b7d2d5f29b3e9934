//! What the code on a thread must know of the call that it serves.
//!
//! A page decoder or a callback of SQLite lies many calls below the API, and has no other use for a
//! `Context`. So each call enters its scope, and each thread that we start inherits the scope of
//! the thread that starts it. Two runs in one process thus share nothing.

use std::cell::RefCell;

use super::token::Cancellation;

#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub cancellation: Cancellation,
    /// Whether S3 clients may ask the cloud's instance metadata service for credentials.
    pub allows_instance_credentials: bool,
}

thread_local! {
    static CURRENT: RefCell<Scope> = RefCell::default();
}

/// Puts the earlier scope back, also after a panic.
struct Entered(Scope);

impl Drop for Entered {
    fn drop(&mut self) {
        CURRENT.with_borrow_mut(|current| std::mem::swap(current, &mut self.0));
    }
}

impl Scope {
    pub fn current() -> Self {
        CURRENT.with_borrow(Self::clone)
    }

    pub fn is_cancelled() -> bool {
        CURRENT.with_borrow(|scope| scope.cancellation.is_cancelled())
    }

    pub fn enter<R>(&self, work: impl FnOnce() -> R) -> R {
        let _entered = Entered(CURRENT.replace(self.clone()));
        work()
    }

    /// For a new thread, which stays in the scope until it ends.
    pub fn adopt(&self) {
        CURRENT.set(self.clone());
    }
}
