//! How a run is opened. Text is parsed as the command line's option of the same name.

use crate::error::Result;
use crate::run;
use crate::run::window::Edge;

/// A stretch of time. A side that is not given is open.
#[derive(Clone, Debug, Default)]
pub struct Window(run::window::Window);

impl Window {
    /// All of time.
    pub fn new() -> Self {
        Self::default()
    }

    /// Nanoseconds, an offset from the first event such as `+1.5s`, or a percentage such as `25%`.
    pub fn start(mut self, time: &str) -> Result<Self> {
        self.0.start = Some(time.parse()?);
        Ok(self)
    }

    /// As for [`Window::start`].
    pub fn end(mut self, time: &str) -> Result<Self> {
        self.0.end = Some(time.parse()?);
        Ok(self)
    }

    /// Starts where a marker starts, in each process. `step#3` is the third named `step`.
    pub fn start_marker(mut self, marker: &str) -> Result<Self> {
        self.0.start = Some(Edge::Marker(marker.parse()?));
        Ok(self)
    }

    /// Ends where a marker ends, in each process.
    pub fn end_marker(mut self, marker: &str) -> Result<Self> {
        self.0.end = Some(Edge::Marker(marker.parse()?));
        Ok(self)
    }

    /// True, the default, keeps the events that lie wholly inside; false keeps all that overlap.
    #[must_use]
    pub fn inclusive(mut self, inclusive: bool) -> Self {
        self.0.inclusive = inclusive;
        self
    }
}

/// Options for [`Run::open`](crate::Run::open).
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(super) run: run::Options,
    pub(super) threads: Option<usize>,
    pub(super) memory_limit: Option<usize>,
}

impl Options {
    /// Every event of every process, on all cores.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps only the events of a window.
    #[must_use]
    pub fn window(mut self, window: Window) -> Self {
        self.run.window = window.0;
        self
    }

    /// Keeps only some ranks, such as `0-7,12`.
    pub fn ranks(mut self, ranks: &str) -> Result<Self> {
        self.run.ranks = Some(ranks.parse()?);
        Ok(self)
    }

    /// `none`, `collectives`, `marker:NAME`, `start` or `offsets:FILE`.
    pub fn align(mut self, method: &str) -> Result<Self> {
        self.run.alignment = method.parse()?;
        Ok(self)
    }

    /// Goes on without unusable inputs, which [`Run::skipped`](crate::Run::skipped) then lists.
    #[must_use]
    pub fn skip_bad(mut self, skip: bool) -> Self {
        self.run.skip_bad = skip;
        self
    }

    /// Removes environment values that look secret.
    #[must_use]
    pub fn redact(mut self, redact: bool) -> Self {
        self.run.redact = redact;
        self
    }

    /// The number of worker threads.
    #[must_use]
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// Beyond this many bytes, a query's sorts and aggregations spill to the temporary folder.
    #[must_use]
    pub fn memory_limit(mut self, bytes: usize) -> Self {
        self.memory_limit = Some(bytes);
        self
    }
}
