//! An opened run. Each use case adds its methods to [`Run`] in a file of its own.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::inputs::{Inputs, owned};
use super::options::Options;
use crate::error::{Error, Result};
use crate::partition::Partition;
use crate::query::Setup;
use crate::runtime::Context;
use crate::source::{self, Resolved};
use crate::{merge, run};

/// One traced process.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Process {
    /// Distinct for each process of a run. Ids are unique only within it.
    pub guid: String,
    /// From the recorded environment, or else from a stable order.
    pub rank: i64,
    /// Empty if none was recorded.
    pub hostname: String,
    /// The operating system's id.
    pub pid: Option<i64>,
}

/// Any number of processes as one set of tables. Rows stay in the inputs until they are needed.
pub struct Run {
    pub(super) inner: run::Run,
    pub(super) inputs: Arc<Resolved>,
    pub(super) options: Options,
}

impl Run {
    /// Reads the inputs' schemas, and works out ranks, clocks and the window.
    ///
    /// Inputs are never written to.
    pub fn open(inputs: &Inputs, options: &Options) -> Result<Self> {
        #[cfg(feature = "lake")]
        if options.lake_run.is_some() {
            return Err(Error::usage("a lake's run is opened with Run::open_paths"));
        }
        let context = options.context();
        for warning in &inputs.warnings {
            context.warn(warning);
        }
        context.enter(|| Self::open_resolved(Arc::clone(&inputs.resolved), options, &context))
    }

    /// [`Inputs::resolve`] and [`Run::open`] in one, so that `options` apply to the search too.
    pub fn open_paths(
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
        options: &Options,
    ) -> Result<Self> {
        let context = options.context();
        let paths = owned(paths);
        context.enter(|| {
            #[cfg(feature = "lake")]
            if let Some(run) = &options.lake_run {
                let package = only_lake(&paths)?.package_of(run)??;
                return Self::open_in(&[package.into()], options, &context);
            }
            Self::open_in(&paths, options, &context)
        })
    }

    /// The caller has entered `context`.
    pub(super) fn open_in(paths: &[PathBuf], options: &Options, context: &Context) -> Result<Self> {
        Self::open_resolved(Arc::new(source::resolve(paths, context)), options, context)
    }

    fn open_resolved(inputs: Arc<Resolved>, options: &Options, context: &Context) -> Result<Self> {
        let inner = match options.automerge_limit.map(usize::from) {
            Some(limit) if inputs.inputs.len() > limit => {
                automerge(&inputs, limit, &options.run, context)?
            }
            _ => run::Run::open(&inputs, &options.run, context)?,
        };
        let clocks = inner.timelines();
        if clocks > 1 && !options.is_alignment_chosen {
            context.note_once(&format!(
                "hint: the {clocks} hosts' clocks differ; \
                 --align collectives puts them on one timeline"
            ));
        }
        Ok(Self {
            inner,
            inputs,
            options: options.clone(),
        })
    }

    /// The same run, with the cancellation and the callbacks of `options` in place of its own, so
    /// that one call can be followed and stopped apart from others. Nothing is read again.
    #[must_use]
    pub fn watched_by(&self, options: &Options) -> Self {
        let mut inner = self.inner.clone();
        inner.context = inner.context.watched_by(&options.resources);
        Self {
            inner,
            inputs: Arc::clone(&self.inputs),
            options: self.options.clone(),
        }
    }

    /// In rank order.
    pub fn processes(&self) -> Vec<Process> {
        let describe = |partition: &Arc<Partition>| Process {
            guid: partition.guid().to_owned(),
            rank: partition.rank(),
            hostname: partition.record.hostname.clone(),
            pid: partition.record.pid,
        };
        self.inner.partitions.iter().map(describe).collect()
    }

    /// Every file that was given, also those that were skipped. No output may replace one.
    pub fn files(&self) -> &[PathBuf] {
        &self.inner.files
    }

    /// Why each input that [`Options::skip_bad`] left out was unusable.
    pub fn skipped(&self) -> &[Error] {
        &self.inner.skipped
    }

    /// What the command line would have warned of so far. The library prints nothing.
    pub fn warnings(&self) -> Vec<String> {
        self.context().warnings()
    }

    pub(super) fn context(&self) -> &Context {
        &self.inner.context
    }

    /// Enters the context for work that runs SQL, on the cluster if there is one.
    pub(super) fn with_setup<R>(&self, work: impl FnOnce(&Setup) -> Result<R>) -> Result<R> {
        let context = self.context();
        context.enter(|| work(&self.options.setup()?))
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run")
            .field("processes", &self.inner.partitions.len())
            .finish_non_exhaustive()
    }
}

/// The lake that a run was asked of.
#[cfg(feature = "lake")]
pub(super) fn only_lake(paths: &[PathBuf]) -> Result<crate::lake::Lake> {
    let [path] = paths else {
        return Err(Error::usage("with --run, give one lake and no other input"));
    };
    crate::lake::Lake::open(&crate::lake::address(path)?)
}

/// The package holds the whole run, so that it serves later commands with other windows too.
fn automerge(
    inputs: &Resolved,
    limit: usize,
    options: &run::Options,
    context: &Context,
) -> Result<run::Run> {
    let everything = run::Options {
        skip_bad: options.skip_bad,
        refuse_collisions: options.refuse_collisions,
        redact: options.redact,
        ..run::Options::default()
    };
    let whole = run::Run::open(inputs, &everything, context)?;
    let package = merge::automerge(&whole, limit)?;
    context.warn(format!(
        "automerged the inputs into {}; name it as the input next time",
        package.display()
    ));
    let mut merged = run::Run::open(&source::resolve(&[package], context), options, context)?;
    merged.files = [&whole.files[..], &merged.files].concat().into();
    merged.skipped = whole.skipped;
    Ok(merged)
}
