//! What work tells its caller while it runs. The library prints nothing itself.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};

use super::system::lock;

/// How far one stage of the work has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Such as `opening` or `merging`.
    pub stage: &'static str,
    /// Never falls within a stage, and never passes `total`.
    pub done: u64,
    /// In steps of the stage's own choosing.
    pub total: u64,
    /// True in the stage's last report, whether it succeeded or not.
    pub is_over: bool,
}

/// Something that the work has to say beside its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Message<'a> {
    /// It may change what the user concludes. Each is given once.
    Warning(&'a str),
    /// A hint, or a choice that was made for the user.
    Note(&'a str),
}

/// A caller's function. We keep no state that its panic could leave half changed.
type Callback<F> = Option<Arc<AssertUnwindSafe<Box<F>>>>;

#[derive(Clone, Default)]
pub struct Listeners {
    progress: Callback<dyn Fn(Progress) + Send + Sync>,
    messages: Callback<dyn Fn(Message<'_>) + Send + Sync>,
}

impl Listeners {
    pub fn on_progress(&mut self, callback: impl Fn(Progress) + Send + Sync + 'static) {
        self.progress = Some(Arc::new(AssertUnwindSafe(Box::new(callback))));
    }

    pub fn on_message(&mut self, callback: impl Fn(Message<'_>) + Send + Sync + 'static) {
        self.messages = Some(Arc::new(AssertUnwindSafe(Box::new(callback))));
    }

    pub(super) fn say(&self, message: Message<'_>) {
        if let Some(callback) = &self.messages {
            (callback.0)(message);
        }
    }

    fn report(&self, progress: Progress) {
        if let Some(callback) = &self.progress {
            (callback.0)(progress);
        }
    }
}

impl fmt::Debug for Listeners {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listeners").finish_non_exhaustive()
    }
}

/// Counts the steps of one stage, which is over when this is dropped.
pub struct Stage {
    listeners: Listeners,
    /// Locked during a report, so that those of many threads arrive in order.
    progress: Mutex<Progress>,
}

impl Stage {
    pub(super) fn begin(listeners: &Listeners, stage: &'static str, total: u64) -> Self {
        let progress = Progress {
            stage,
            done: 0,
            total,
            is_over: false,
        };
        listeners.report(progress);
        Self {
            listeners: listeners.clone(),
            progress: Mutex::new(progress),
        }
    }

    pub fn advance(&self, steps: u64) {
        let mut progress = lock(&self.progress);
        progress.done = progress.total.min(progress.done + steps);
        self.listeners.report(*progress);
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        let last = Progress {
            is_over: true,
            ..*lock(&self.progress)
        };
        self.listeners.report(last);
    }
}
