//! The options that all commands share. Text is parsed as the command line's option of that name.

use std::num::NonZeroUsize;

#[cfg(feature = "cluster")]
use super::cluster::Cluster;
use crate::error::Result;
use crate::job::StepNames;
use crate::query::{Engine, Setup};
use crate::run;
use crate::run::window::Edge;
use crate::runtime::{Cancellation, Context, Message, Progress, Resources};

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

/// Which events are read, and how the work runs.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(super) run: run::Options,
    /// Tells `align("none")` from no choice, which earns a hint.
    pub(super) is_alignment_chosen: bool,
    pub(super) renames_kernels: bool,
    pub(super) automerge_limit: Option<NonZeroUsize>,
    #[cfg(feature = "cluster")]
    pub(super) cluster: Option<Cluster>,
    #[cfg(feature = "lake")]
    pub(super) lake_run: Option<String>,
    engine: Engine,
    pub(super) resources: Resources,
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
        self.is_alignment_chosen = true;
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
        self.resources.threads = Some(threads);
        self
    }

    /// Beyond this many bytes, a query's sorts and aggregations spill to the temporary folder.
    #[must_use]
    pub fn memory_limit(mut self, bytes: usize) -> Self {
        self.resources.memory_limit = Some(bytes);
        self
    }

    /// A regular expression for the names of collective kernels, in place of the built-in one.
    pub fn collective_pattern(mut self, pattern: &str) -> Result<Self> {
        self.run.settings.collectives = pattern.parse()?;
        Ok(self)
    }

    /// How the ranks are spread over the kinds of parallelism, innermost first, such as
    /// `tp=4,dp=2,pp=3`. Traces that name their groups need none.
    pub fn parallel(mut self, layout: &str) -> Result<Self> {
        self.run.settings.layout = Some(layout.parse()?);
        Ok(self)
    }

    /// The name of the marker ranges that are steps, in place of `step` and `ProfilerStep#N`.
    #[must_use]
    pub fn step_marker(mut self, name: impl Into<String>) -> Self {
        self.run.settings.steps = StepNames(Some(name.into()));
        self
    }

    /// Fails when two inputs share a guid but hold different data. By default one is renamed.
    #[must_use]
    pub fn refuse_collisions(mut self, refuse: bool) -> Self {
        self.run.refuse_collisions = refuse;
        self
    }

    /// In queries and conversions, names each kernel after its marker range, where it has one.
    #[must_use]
    pub fn rename_kernels(mut self, rename: bool) -> Self {
        self.renames_kernels = rename;
        self
    }

    /// With more databases than this, first merges them into at most as many, in a new package in
    /// the current folder. By default they are read in place.
    #[must_use]
    pub fn automerge_limit(mut self, databases: NonZeroUsize) -> Self {
        self.automerge_limit = Some(databases);
        self
    }

    /// Reads this run of a lake, whose address is then the only path that is opened.
    #[cfg(feature = "lake")]
    #[must_use]
    pub fn lake_run(mut self, name: impl Into<String>) -> Self {
        self.lake_run = Some(name.into());
        self
    }

    /// What runs SQL.
    #[must_use]
    pub fn engine(mut self, engine: Engine) -> Self {
        self.engine = engine;
        self
    }

    /// Sends queries, analyses, Parquet merges and exports to a cluster.
    #[cfg(feature = "cluster")]
    #[must_use]
    pub fn cluster(mut self, cluster: Cluster) -> Self {
        self.cluster = Some(cluster);
        self
    }

    /// For `s3://`, lets the client ask the cloud's instance metadata service for credentials.
    #[must_use]
    pub fn instance_credentials(mut self, allow: bool) -> Self {
        self.resources.scope.allows_instance_credentials = allow;
        self
    }

    /// Stops the opening, and any later work on what was opened, once `cancellation` is set.
    #[must_use]
    pub fn cancellation(mut self, cancellation: &Cancellation) -> Self {
        self.resources.scope.cancellation = cancellation.clone();
        self
    }

    /// Is told how far each stage has come, on any thread.
    #[must_use]
    pub fn on_progress(mut self, callback: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.resources.listeners.on_progress(callback);
        self
    }

    /// Is given each warning and note as it arises, on any thread.
    #[must_use]
    pub fn on_message(mut self, callback: impl Fn(Message<'_>) + Send + Sync + 'static) -> Self {
        self.resources.listeners.on_message(callback);
        self
    }

    /// Whether any option drops or moves events.
    pub(super) fn chooses_events(&self) -> bool {
        let window = &self.run.window;
        window.start.is_some()
            || window.end.is_some()
            || self.run.ranks.is_some()
            || self.is_alignment_chosen
    }

    /// A new one, with no warnings yet.
    pub(super) fn context(&self) -> Context {
        Context::new(&self.resources)
    }

    /// For work that a cluster can take. It connects, if there is one.
    pub(super) fn setup(&self) -> Result<Setup> {
        let local = Setup {
            engine: self.engine,
            ..Setup::default()
        };
        #[cfg(feature = "cluster")]
        if let Some(cluster) = &self.cluster {
            let remote = std::sync::Arc::new(cluster.connect()?);
            return Ok(Setup {
                remote: Some(remote),
                ..local
            });
        }
        Ok(local)
    }

    /// For a `job` that no cluster can take.
    pub(super) fn local_setup(&self, job: &str, context: &Context) -> Setup {
        self.warn_if_distributed(job, context);
        Setup {
            engine: self.engine,
            ..Setup::default()
        }
    }

    pub(super) fn warn_if_distributed(&self, job: &str, context: &Context) {
        #[cfg(feature = "cluster")]
        if self.cluster.is_some() {
            context.warn(format!(
                "{job} cannot be distributed; it runs on this machine"
            ));
        }
    }
}
