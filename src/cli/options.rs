//! The flags that commands share, and how they become the library's `Options`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::Args;

use super::{choices, signals, terminal};
#[cfg(feature = "cluster")]
use crate::api::Cluster;
use crate::api::words::{self, set, size};
use crate::api::{Engine, Options, Run, Session, Window};
#[cfg(feature = "lake")]
use crate::error::Error;
use crate::error::Result;
use crate::runtime::Message;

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

/// Inputs, or a lake with the name of one of its runs.
#[derive(Args)]
pub struct Source {
    #[command(flatten)]
    inputs: Inputs,
    /// Read this run of the lake that INPUT names
    #[cfg(feature = "lake")]
    #[arg(long, value_name = "NAME")]
    run: Option<String>,
}

impl Source {
    pub fn open(&self, options: Options) -> Result<Run> {
        Run::open_paths(self.inputs.paths(), &self.apply(options))
    }

    pub fn session(&self, options: Options) -> Result<Session> {
        Session::open(self.inputs.paths(), &self.apply(options))
    }

    fn apply(&self, options: Options) -> Options {
        #[cfg(feature = "lake")]
        if let Some(run) = &self.run {
            return options.lake_run(run);
        }
        options
    }
}

/// The runs to take from a command's two inputs, where those are lakes.
#[derive(Args)]
pub struct RunPair {
    /// Read this run of the first input, which is a lake; a second --run is that of the second
    #[cfg(feature = "lake")]
    #[arg(long, value_name = "NAME")]
    run: Vec<String>,
}

impl RunPair {
    pub fn open(&self, paths: [&Path; 2], options: &Options) -> Result<[Run; 2]> {
        let options = [options.clone(), options.clone()];
        #[cfg(feature = "lake")]
        let options = self.apply(options)?;
        let earlier = Run::open_paths([paths[0]], &options[0])?;
        Ok([earlier, Run::open_paths([paths[1]], &options[1])?])
    }

    #[cfg(feature = "lake")]
    fn apply(&self, [earlier, later]: [Options; 2]) -> Result<[Options; 2]> {
        match &self.run[..] {
            [] => Ok([earlier, later]),
            [old] => Ok([earlier.lake_run(old), later]),
            [old, new] => Ok([earlier.lake_run(old), later.lake_run(new)]),
            _ => Err(Error::usage("give --run at most once for each input")),
        }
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
    /// Memory for all queries together, such as 4G; sorts then spill to $TMPDIR, and each thread
    /// needs 256M of it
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
    pub fn options(&self) -> Options {
        let is_quiet = self.quiet;
        let mut options = Options::new()
            .skip_bad(self.skip_bad)
            .instance_credentials(self.instance_credentials)
            .cancellation(&signals::CANCELLATION)
            .on_message(move |message| terminal::show_message(message, is_quiet));
        if let Some(threads) = self.threads {
            options = options.threads(threads.into());
        }
        if let Some(bytes) = self.memory_limit {
            options = options.memory_limit(bytes);
        }
        if !is_quiet {
            let bar = terminal::Bar::default();
            options = options.on_progress(move |progress| bar.show(progress));
        }
        options
    }

    pub fn note(&self, text: &str) {
        terminal::show_message(Message::Note(text), self.quiet);
    }
}

/// Lets the library's `setter` judge a value while clap still knows which flag to blame.
fn judged_by<T: Default + 'static>(
    setter: fn(T, &str) -> Result<T>,
) -> impl Fn(&str) -> Result<String> + Clone + Send + Sync {
    move |text| setter(T::default(), text).map(|_| text.to_owned())
}

#[derive(Args)]
#[command(next_help_heading = "Choosing events")]
pub struct Selection {
    /// Start of the window: nanoseconds, an offset such as +1.5s, or a percentage such as 25%
    #[arg(long, value_name = "TIME", conflicts_with = "start_marker")]
    #[arg(value_parser = judged_by(Window::start))]
    start: Option<String>,
    /// End of the window, in the same forms
    #[arg(long, value_name = "TIME", conflicts_with = "end_marker")]
    #[arg(value_parser = judged_by(Window::end))]
    end: Option<String>,
    /// Start where this marker starts, in each process; NAME#3 is the third of that name
    #[arg(long, value_name = "NAME")]
    #[arg(value_parser = judged_by(Window::start_marker))]
    start_marker: Option<String>,
    /// End where this marker ends
    #[arg(long, value_name = "NAME")]
    #[arg(value_parser = judged_by(Window::end_marker))]
    end_marker: Option<String>,
    /// true keeps events wholly inside the window; false keeps all that overlap it
    #[arg(long, value_name = "BOOL", default_value = "true")]
    inclusive: String,
    /// Only these ranks, such as 0-7,12
    #[arg(long, value_name = "LIST")]
    #[arg(value_parser = judged_by(Options::ranks))]
    ranks: Option<String>,
    /// Put all hosts on one clock: none, collectives, marker:NAME, start or offsets:FILE
    /// [default: none]
    #[arg(long, value_name = "METHOD")]
    #[arg(value_parser = judged_by(Options::align))]
    align: Option<String>,
    /// A regular expression for the names of collective kernels [default: those of RCCL, NCCL,
    /// MSCCL and DeepEP, and all-reduce kernels]
    #[arg(long, value_name = "REGEX")]
    #[arg(value_parser = judged_by(Options::collective_pattern))]
    collective_pattern: Option<String>,
    /// The job's layout, innermost first, such as tp=4,dp=2,pp=3; for traces that name no groups
    #[arg(long, value_name = "LAYOUT")]
    #[arg(value_parser = judged_by(Options::parallel))]
    parallel: Option<String>,
    /// The name of the marker ranges that are steps [default: step and ProfilerStep#N]
    #[arg(long, value_name = "NAME")]
    step_marker: Option<String>,
    /// When two inputs share a guid but hold different data
    #[arg(long = "on-collision", value_name = "WHAT", default_value = "rename")]
    #[arg(action = clap::ArgAction::Set, value_parser = choices::one_of(words::ON_COLLISION))]
    refuses_collisions: bool,
}

impl Selection {
    fn apply(&self, mut options: Options) -> Result<Options> {
        options = set(options, Options::ranks, self.ranks.as_deref())?;
        options = set(options, Options::align, self.align.as_deref())?;
        options = set(
            options,
            Options::collective_pattern,
            self.collective_pattern.as_deref(),
        )?;
        options = set(options, Options::parallel, self.parallel.as_deref())?;
        if let Some(name) = &self.step_marker {
            options = options.step_marker(name);
        }
        options = options.refuse_collisions(self.refuses_collisions);
        Ok(options.window(self.window()?))
    }

    fn window(&self) -> Result<Window> {
        let mut window = Window::new().inclusive(self.is_inclusive());
        window = set(window, Window::start, self.start.as_deref())?;
        window = set(window, Window::end, self.end.as_deref())?;
        window = set(window, Window::start_marker, self.start_marker.as_deref())?;
        set(window, Window::end_marker, self.end_marker.as_deref())
    }

    fn is_inclusive(&self) -> bool {
        match self.inclusive.to_ascii_lowercase().as_str() {
            "true" | "t" | "yes" | "1" => true,
            "false" | "f" | "no" | "0" => false,
            word => {
                terminal::warn(&format!(
                    "--inclusive {word} counts as false, as it does in rocpd"
                ));
                false
            }
        }
    }
}

#[cfg(feature = "cluster")]
#[derive(Args)]
pub struct Secret {
    /// A file with the cluster's shared secret [default: the variable RANKFOLD_CLUSTER_TOKEN]
    #[arg(long, value_name = "FILE", env = "RANKFOLD_CLUSTER_TOKEN_FILE")]
    token_file: Option<PathBuf>,
}

#[cfg(feature = "cluster")]
impl Secret {
    pub fn cluster(&self, scheduler: &str) -> Cluster {
        let cluster = Cluster::new(scheduler);
        match &self.token_file {
            Some(file) => cluster.token_file(file),
            None => cluster,
        }
    }
}

/// All that a command needs to read events, but for its inputs.
#[derive(Args)]
pub struct Reading {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    pub running: Running,
    /// What runs SQL
    #[arg(long, value_parser = choices::one_of(words::ENGINES), default_value = "auto")]
    engine: Engine,
    /// Run on the cluster whose scheduler is here
    #[cfg(feature = "cluster")]
    #[arg(long, value_name = "HOST:PORT")]
    cluster: Option<String>,
    #[cfg(feature = "cluster")]
    #[command(flatten)]
    secret: Secret,
}

impl Reading {
    pub fn options(&self) -> Result<Options> {
        let options = self.running.options().engine(self.engine);
        #[cfg(feature = "cluster")]
        let options = match &self.cluster {
            Some(scheduler) => options.cluster(self.secret.cluster(scheduler)),
            None => options,
        };
        self.selection.apply(options)
    }

    pub fn open(&self, inputs: &Inputs) -> Result<Run> {
        Run::open_paths(inputs.paths(), &self.options()?)
    }
}

#[derive(Args)]
pub struct Automerge {
    /// With more than N databases, first merge them into at most N in a new package
    /// [default: read in place]
    #[arg(long, value_name = "N")]
    automerge_limit: Option<NonZeroUsize>,
}

impl Automerge {
    pub fn apply(&self, options: Options) -> Options {
        match self.automerge_limit {
            Some(limit) => options.automerge_limit(limit),
            None => options,
        }
    }
}
