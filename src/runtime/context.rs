//! The resources that a job may use, and where its messages and progress go.
//!
//! Clones share their warnings, so one that many threads or files would raise is given once.

use std::collections::HashSet;
use std::fmt::{self, Display};
use std::sync::{Arc, Mutex};

use super::progress::{Listeners, Message, Stage};
use super::scope::Scope;
use super::system::lock;

/// Deeply nested statements recurse, and a caller's thread may have as little as 2 MiB.
const STACK_BYTES: usize = 64 << 20;

/// A thread's buffers for reading and writing take some tens of MiB, which no pool counts. With
/// this much of a memory limit for each thread, they fit the quarter that the pool leaves free.
const LIMIT_BYTES_PER_THREAD: usize = 256 << 20;

/// What a caller chooses about how work runs.
#[derive(Clone, Debug, Default)]
pub struct Resources {
    /// `None` is all cores.
    pub threads: Option<usize>,
    pub memory_limit: Option<usize>,
    pub scope: Scope,
    pub listeners: Listeners,
}

#[derive(Clone)]
pub struct Context {
    pub threads: usize,
    pub memory_limit: Option<usize>,
    pub scope: Scope,
    listeners: Listeners,
    said: Arc<Mutex<Said>>,
}

#[derive(Default)]
struct Said {
    messages: HashSet<String>,
    warnings_in_order: Vec<String>,
}

impl Context {
    pub fn new(resources: &Resources) -> Self {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let affordable = resources
            .memory_limit
            .map_or(usize::MAX, |limit| limit / LIMIT_BYTES_PER_THREAD);
        Self {
            threads: resources
                .threads
                .unwrap_or_else(cores)
                .min(affordable)
                .max(1),
            memory_limit: resources.memory_limit,
            scope: resources.scope.clone(),
            listeners: resources.listeners.clone(),
            said: Arc::default(),
        }
    }

    /// Shares this context's warnings.
    pub fn with_threads(&self, threads: usize) -> Self {
        Self {
            threads,
            ..self.clone()
        }
    }

    /// For work that can be cancelled alone. It shares this context's warnings.
    pub fn child(&self) -> Self {
        let mut child = self.clone();
        child.scope.cancellation = self.scope.cancellation.child();
        child
    }

    /// With the cancellation and the listeners of `resources`. It shares this context's warnings.
    pub fn watched_by(&self, resources: &Resources) -> Self {
        let mut watched = self.clone();
        watched.scope.cancellation = resources.scope.cancellation.clone();
        watched.listeners = resources.listeners.clone();
        watched
    }

    /// Runs one call of the API on this thread, in the context's scope and on a stack of our own.
    pub fn enter<R>(&self, work: impl FnOnce() -> R) -> R {
        self.scope
            .enter(|| stacker::maybe_grow(STACK_BYTES / 2, STACK_BYTES, work))
    }

    /// Something that may change what the user concludes.
    pub fn warn(&self, message: impl Display) {
        let message = message.to_string();
        if self.is_new(&message) {
            self.listeners.say(Message::Warning(&message));
            lock(&self.said).warnings_in_order.push(message);
        }
    }

    pub fn note(&self, message: impl Display) {
        self.listeners.say(Message::Note(&message.to_string()));
    }

    /// For a note that each of many files would repeat.
    pub fn note_once(&self, message: &str) {
        if self.is_new(message) {
            self.note(message);
        }
    }

    fn is_new(&self, message: &str) -> bool {
        lock(&self.said).messages.insert(message.to_owned())
    }

    pub fn warnings(&self) -> Vec<String> {
        lock(&self.said).warnings_in_order.clone()
    }

    pub fn progress(&self, stage: &'static str, steps: usize) -> Stage {
        Stage::begin(&self.listeners, stage, steps as u64)
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("threads", &self.threads)
            .finish_non_exhaustive()
    }
}
