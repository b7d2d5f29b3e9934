//! Lets Python follow and stop work that runs without the GIL.
//!
//! Python runs signal handlers only on its main thread, and places a warning by the stack of the
//! thread that gives it. So the work runs on a thread of ours, and leaves its messages in an inbox.
//! The caller wakes at each [`TICK`] to look for Ctrl-C and to hand the inbox to its listener. No
//! thread of ours ever takes the GIL, so none can deadlock with Python or outlive it.

use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pyo3::prelude::*;

use super::owned;
use crate::api::Options;
use crate::error::{Error, Result};
use crate::runtime::parallel::caught;
use crate::runtime::{Cancellation, Message, Progress, lock};
use crate::text::printable;

pub const TICK: Duration = Duration::from_millis(50);
/// Cancelled work gets this long to remove its unfinished output. Then it ends unwatched.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub struct Watch {
    pub cancellation: Cancellation,
    inbox: Arc<Mutex<Inbox>>,
}

#[derive(Default)]
struct Inbox {
    warnings: Vec<String>,
    notes: Vec<String>,
    /// The latest report of each stage.
    stages: Vec<Progress>,
}

impl Watch {
    /// Makes work under `options` report here.
    pub fn follow(&self, options: Options) -> Options {
        let for_messages = Arc::clone(&self.inbox);
        let for_progress = Arc::clone(&self.inbox);
        options
            .cancellation(&self.cancellation)
            .on_message(move |message| lock(&for_messages).add_message(message))
            .on_progress(move |progress| lock(&for_progress).add_progress(progress))
    }

    /// Fails with what a signal handler or the listener raised.
    pub fn tick(&self, listener: &Bound<'_, PyAny>) -> PyResult<()> {
        listener.py().check_signals()?;
        let inbox = std::mem::take(&mut *lock(&self.inbox));
        let fields = |stage: &Progress| (stage.stage, stage.done, stage.total, stage.is_over);
        let stages: Vec<_> = inbox.stages.iter().map(fields).collect();
        listener.call1((inbox.warnings, inbox.notes, stages))?;
        Ok(())
    }

    /// Runs `work` on a thread of its own, and waits for it without the GIL.
    pub fn call<T: Send + 'static>(
        &self,
        listener: &Bound<'_, PyAny>,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        owned::claim()?;
        let (sender, receiver) = channel();
        std::thread::Builder::new()
            .spawn(move || drop(sender.send(caught(work))))
            .map_err(|cause| Error::refused(format!("cannot start a thread: {cause}")))?;
        let receiver: Mutex<Receiver<Result<T>>> = Mutex::new(receiver);
        let py = listener.py();
        let wait = |patience| py.detach(|| lock(&receiver).recv_timeout(patience));
        loop {
            let waited = wait(TICK);
            if let Err(raised) = self.tick(listener) {
                if waited.is_err() {
                    self.cancellation.cancel();
                    drop(wait(GRACE));
                }
                return Err(raised);
            }
            match waited {
                Ok(outcome) => return Ok(outcome?),
                Err(RecvTimeoutError::Timeout) => {}
                Err(lost) => return Err(Error::internal(lost).into()),
            }
        }
    }
}

impl Inbox {
    fn add_message(&mut self, message: Message<'_>) {
        match message {
            Message::Warning(text) => self.warnings.push(printable(text).into_owned()),
            Message::Note(text) => self.notes.push(printable(text).into_owned()),
        }
    }

    fn add_progress(&mut self, progress: Progress) {
        self.stages
            .retain(|earlier| earlier.stage != progress.stage);
        self.stages.push(progress);
    }
}
