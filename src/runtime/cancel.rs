//! Cancellation as an ordinary error, so that unfinished output is removed on the way out.
//!
//! Any loop that can run for long calls [`check`].

use super::scope::Scope;
use super::token::Cancellation;
use crate::error::{Error, Result};

pub fn requested() -> bool {
    Scope::is_cancelled()
}

pub fn check() -> Result<()> {
    if requested() {
        Err(Error::interrupted())
    } else {
        Ok(())
    }
}

/// Lets clean-up run to its end after a cancellation.
pub fn suspended<R>(work: impl FnOnce() -> R) -> R {
    let uncancelled = Scope {
        cancellation: Cancellation::new(),
        ..Scope::current()
    };
    uncancelled.enter(work)
}
