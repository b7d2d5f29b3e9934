//! The options that commands share, defined once.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;

use super::{choices, signals, terminal};
use crate::clock::Alignment;
use crate::error::{Error, Result};
use crate::job::CollectiveNames;
use crate::merge;
use crate::partition::{Marker, RankSet};
use crate::query::{Engine, Setup};
use crate::run::window::{Edge, Window};
use crate::run::{Options, Run};
use crate::runtime::{Context, Resources, Scope};
use crate::source::{self, Resolved};

#[derive(Args)]
pub struct Inputs {
    /// Databases, wildcards, folders, .rpdb packages or YAML indexes
    #[arg(value_name = "INPUT", required_unless_present = "input")]
    pub bare: Vec<PathBuf>,
    /// The same, as rocpd spells it
    #[arg(short, long, num_args = 1.., value_name = "INPUT")]
    input: Vec<PathBuf>,
}

impl Inputs {
    pub fn paths(&self) -> Vec<PathBuf> {
        [&self.input[..], &self.bare].concat()
    }
}

#[derive(Args)]
#[command(next_help_heading = "Running")]
pub struct Running {
    /// Go on without unusable inputs, list them, and exit with status 3
    #[arg(long)]
    pub skip_bad: bool,
    /// Worker threads [default: all cores]
    #[arg(long, value_name = "N", env = "RANKFOLD_THREADS")]
    threads: Option<NonZeroUsize>,
    /// Memory for queries, such as 4G; beyond it, sorts and aggregations spill to $TMPDIR
    #[arg(long, value_name = "SIZE", env = "RANKFOLD_MEMORY_LIMIT", value_parser = size)]
    memory_limit: Option<usize>,
    /// Print only results, warnings and errors
    #[arg(short, long)]
    quiet: bool,
    /// For s3://, ask the cloud's instance metadata service for this machine's role
    #[arg(long)]
    instance_credentials: bool,
}

impl Running {
    pub fn context(&self) -> Context {
        let scope = Scope {
            cancellation: signals::CANCELLATION.clone(),
            allows_instance_credentials: self.instance_credentials,
        };
        scope.adopt();
        let mut resources = Resources {
            threads: self.threads.map(usize::from),
            memory_limit: self.memory_limit,
            scope,
            ..Resources::default()
        };
        let is_quiet = self.quiet;
        resources
            .listeners
            .on_message(move |message| terminal::show_message(message, is_quiet));
        if !is_quiet {
            let bar = terminal::Bar::default();
            resources
                .listeners
                .on_progress(move |progress| bar.show(progress));
        }
        Context::new(&resources)
    }
}

/// Bytes, with an optional K, M, G or T, which count in 1024s.
pub fn size(text: &str) -> Result<usize> {
    let lower = text.trim().to_ascii_lowercase();
    let number = lower.trim_end_matches('b').trim_end_matches('i');
    let unit = ['k', 'm', 'g', 't']
        .into_iter()
        .zip(1..)
        .find_map(|(letter, power)| Some((number.strip_suffix(letter)?, power)));
    let (number, power) = unit.unwrap_or((number, 0));
    let bytes = number
        .trim()
        .parse::<f64>()
        .ok()
        .map(|number| number * 1024f64.powi(power));
    bytes
        .filter(|bytes| (1.0..1e18).contains(bytes))
        .map(|bytes| bytes as usize)
        .ok_or_else(|| Error::usage("give a size such as 512M or 4G"))
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum OnCollision {
    /// Keep both, one under a new guid
    Rename,
    /// Refuse
    Error,
}

#[derive(Args)]
#[command(next_help_heading = "Choosing events")]
pub struct Selection {
    /// Start of the window: nanoseconds, an offset such as +1.5s, or a percentage such as 25%
    #[arg(long, value_name = "TIME", conflicts_with = "start_marker")]
    start: Option<Edge>,
    /// End of the window, in the same forms
    #[arg(long, value_name = "TIME", conflicts_with = "end_marker")]
    end: Option<Edge>,
    /// Start where this marker starts, in each process; NAME#3 is the third of that name
    #[arg(long, value_name = "NAME")]
    start_marker: Option<Marker>,
    /// End where this marker ends
    #[arg(long, value_name = "NAME")]
    end_marker: Option<Marker>,
    /// true keeps events wholly inside the window; false keeps all that overlap it
    #[arg(long, value_name = "BOOL", default_value = "true")]
    inclusive: String,
    /// Only these ranks, such as 0-7,12
    #[arg(long, value_name = "LIST")]
    ranks: Option<RankSet>,
    /// Put all hosts on one clock: none, collectives, marker:NAME, start or offsets:FILE [default: none]
    #[arg(long, value_name = "METHOD")]
    align: Option<Alignment>,
    /// A regular expression for the names of collective kernels [default: RCCL, MSCCL and all-reduce kernels]
    #[arg(long, value_name = "REGEX")]
    collective_pattern: Option<CollectiveNames>,
    /// When two inputs share a guid but hold different data
    #[arg(long, value_enum, value_name = "WHAT", default_value = "rename")]
    on_collision: OnCollision,
}

impl Selection {
    /// Whether any option here drops or moves events.
    pub fn is_used(&self) -> bool {
        self.start.is_some()
            || self.end.is_some()
            || self.start_marker.is_some()
            || self.end_marker.is_some()
            || self.ranks.is_some()
            || self.align.is_some()
    }

    fn window(&self, context: &Context) -> Window {
        let word = self.inclusive.to_ascii_lowercase();
        let inclusive = ["true", "t", "yes", "1"].contains(&word.as_str());
        if !inclusive && !["false", "f", "no", "0"].contains(&word.as_str()) {
            context.warn(format!(
                "--inclusive {word} counts as false, as it does in rocpd"
            ));
        }
        let edge = |time: &Option<Edge>, marker: &Option<Marker>| {
            time.clone().or(marker.clone().map(Edge::Marker))
        };
        Window {
            start: edge(&self.start, &self.start_marker),
            end: edge(&self.end, &self.end_marker),
            inclusive,
        }
    }
}

/// All that a command needs to read events, but for its inputs.
#[derive(Args)]
pub struct Reading {
    #[command(flatten)]
    pub selection: Selection,
    #[command(flatten)]
    pub running: Running,
    /// What runs SQL
    #[arg(long, value_parser = choices::one_of(choices::ENGINES), default_value = "auto")]
    engine: Engine,
    #[cfg(feature = "cluster")]
    #[command(flatten)]
    pub cluster: crate::cli::cluster::Client,
}

impl Reading {
    pub fn options(&self, context: &Context) -> Options {
        let selection = &self.selection;
        Options {
            window: selection.window(context),
            ranks: selection.ranks.clone(),
            alignment: selection.align.clone().unwrap_or_default(),
            collectives: selection.collective_pattern.clone().unwrap_or_default(),
            skip_bad: self.running.skip_bad,
            refuse_collisions: selection.on_collision == OnCollision::Error,
            redact: false,
        }
    }

    pub fn open(&self, paths: &[PathBuf]) -> Result<Run> {
        let context = self.running.context();
        self.open_resolved(
            &source::resolve(paths, &context),
            &self.options(&context),
            &context,
        )
    }

    pub fn open_resolved(
        &self,
        resolved: &Resolved,
        options: &Options,
        context: &Context,
    ) -> Result<Run> {
        let run = Run::open(resolved, options, context)?;
        if self.selection.align.is_none() && run.timelines() > 1 {
            context.note_once(&format!(
                "hint: the {} hosts' clocks differ; --align collectives puts them on one timeline",
                run.timelines()
            ));
        }
        Ok(run)
    }

    pub fn setup(&self) -> Result<Setup> {
        #[cfg(feature = "cluster")]
        let remote = self
            .cluster
            .connect(&self.running.context())?
            .map(|cluster| std::sync::Arc::new(cluster) as _);
        #[cfg(not(feature = "cluster"))]
        let remote = None;
        Ok(Setup {
            engine: self.engine,
            renames_kernels: false,
            remote,
        })
    }

    fn is_distributed(&self) -> bool {
        #[cfg(feature = "cluster")]
        return self.cluster.is_given();
        #[cfg(not(feature = "cluster"))]
        false
    }

    /// The setup for a job that no cluster can take.
    pub fn local_setup(&self, job: &str, context: &Context) -> Setup {
        if self.is_distributed() {
            context.warn(format!(
                "{job} cannot be distributed; it runs on this machine"
            ));
        }
        Setup {
            engine: self.engine,
            ..Setup::default()
        }
    }
}

#[derive(Args)]
pub struct Automerge {
    /// With more than N databases, first merge them into at most N in a new package [default: read in place]
    #[arg(long, value_name = "N")]
    automerge_limit: Option<NonZeroUsize>,
}

impl Automerge {
    /// The package holds the whole run, so that it serves later commands with other windows too.
    pub fn open(&self, reading: &Reading, paths: &[PathBuf]) -> Result<Run> {
        let context = reading.running.context();
        let (resolved, options) = (source::resolve(paths, &context), reading.options(&context));
        let Some(limit) = self
            .automerge_limit
            .map(usize::from)
            .filter(|limit| resolved.inputs.len() > *limit)
        else {
            return reading.open_resolved(&resolved, &options, &context);
        };
        let whole = Options {
            skip_bad: options.skip_bad,
            refuse_collisions: options.refuse_collisions,
            ..Options::default()
        };
        let whole = Run::open(&resolved, &whole, &context)?;
        let package = merge::automerge(&whole, limit)?;
        context.warn(format!(
            "automerged the inputs into {}; name it as the input next time",
            package.display()
        ));
        let merged =
            reading.open_resolved(&source::resolve(&[package], &context), &options, &context)?;
        Ok(Run {
            files: [&whole.files[..], &merged.files].concat().into(),
            skipped: whole.skipped,
            ..merged
        })
    }
}
