//! Opens the inputs, and settles in turn guids, ranks, clocks, the window and redaction.
//!
//! Each step needs those before it: a window in percent, say, is measured on aligned clocks.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::schema::Schema;
use super::window::Window;
use super::{identity, ranks};
use crate::clock::{self, Alignment};
use crate::error::{Error, ErrorKind, Result};
use crate::job::peers::Comparison;
use crate::job::{Model, Settings, Workload};
use crate::partition::{Partition, RankSet};
use crate::runtime::{Cached, Context, parallel};
use crate::source::{self, Input, Resolved, StoredPartition};
use crate::text::{count, some_of};

/// After this, a hint says how to save the wait.
const LONG_PARSE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub window: Window,
    pub ranks: Option<RankSet>,
    pub alignment: Alignment,
    pub settings: Settings,
    pub skip_bad: bool,
    pub refuse_collisions: bool,
    pub redact: bool,
}

#[derive(Clone)]
pub struct Run {
    /// In rank order, whatever the order of the inputs.
    pub partitions: Vec<Arc<Partition>>,
    pub schema: Arc<Schema>,
    /// Every file that was given, also those that were skipped or left out.
    pub files: Arc<Vec<PathBuf>>,
    pub skipped: Vec<Error>,
    /// Also those that `--ranks` leaves out.
    pub all_ranks: Arc<BTreeSet<i64>>,
    pub settings: Arc<Settings>,
    pub context: Context,
    pub(super) job: Job,
}

/// What has been worked out about the job so far.
#[derive(Clone, Default)]
pub(super) struct Job {
    pub model: Cached<Model>,
    pub workloads: Cached<Vec<Workload>>,
    pub comparison: Cached<Comparison>,
}

impl Run {
    pub fn open(resolved: &Resolved, options: &Options, context: &Context) -> Result<Self> {
        let began = Instant::now();
        let (partitions, skipped) = open_inputs(resolved, options.skip_bad, context)?;
        if began.elapsed() > LONG_PARSE
            && partitions
                .iter()
                .any(|each| each.stored.is_named_by_content)
        {
            context.note(
                "every command parses these traces anew; it is far quicker on the package that \
                 `rankfold merge -f parquet` makes of them",
            );
        }
        let mut partitions =
            identity::make_distinct(partitions, options.refuse_collisions, context)?;
        ranks::assign(&mut partitions);
        ranks::check_repeats(&partitions, context)?;
        if let Some(layout) = &options.settings.layout {
            ranks::check_layout(layout, &partitions)?;
        }

        let is_chosen = |partition: &Partition| {
            options
                .ranks
                .as_ref()
                .is_none_or(|ranks| ranks.contains(partition.rank()))
        };
        if let Some(ranks) = &options.ranks {
            ranks::check_choice(ranks, &partitions, context)?;
        }
        clock::apply(
            &mut partitions,
            &options.alignment,
            &options.settings,
            &is_chosen,
            context,
        )?;
        options.window.apply(&mut partitions, &is_chosen, context)?;
        let all_ranks = Arc::new(partitions.iter().map(Partition::rank).collect());
        partitions.retain(is_chosen);
        if options.redact {
            partitions.iter_mut().for_each(Partition::redact);
        }
        let files = resolved
            .inputs
            .iter()
            .map(Input::path)
            .chain(skipped.iter().filter_map(Error::path));
        Ok(Self {
            schema: Arc::new(Schema::of(&partitions)),
            partitions: partitions.into_iter().map(Arc::new).collect(),
            files: Arc::new(files.map(PathBuf::from).collect()),
            skipped,
            all_ranks,
            settings: Arc::new(options.settings.clone()),
            job: Job::default(),
            context: context.clone(),
        })
    }

    /// Partitions that another process has already opened.
    #[cfg(feature = "lake")]
    pub fn of_partitions(
        partitions: Vec<Arc<Partition>>,
        schema: Arc<Schema>,
        context: &Context,
    ) -> Self {
        Self {
            partitions,
            schema,
            files: Arc::default(),
            skipped: Vec::new(),
            all_ranks: Arc::default(),
            settings: Arc::default(),
            job: Job::default(),
            context: context.clone(),
        }
    }

    /// The same run, with its rows taken from a package that it has just been merged into.
    #[cfg(feature = "lake")]
    pub fn read_from(&self, package: &std::path::Path) -> Result<Self> {
        let resolved = source::resolve(&[package.to_owned()], &self.context);
        let (mut copies, _) = open_inputs(&resolved, false, &self.context)?;
        let guids = self.partitions.iter().map(|own| own.guid());
        if !guids.eq(copies.iter().map(Partition::guid)) {
            return Err(Error::internal(
                "a package has other processes than its run",
            ));
        }
        for (copy, own) in copies.iter_mut().zip(&self.partitions) {
            // Messages go on naming the user's files.
            copy.stored.file.clone_from(&own.stored.file);
            copy.record.clone_from(&own.record);
        }
        Ok(self.subset(&Vec::from_iter(copies.into_iter().map(Arc::new))))
    }

    /// The same run with fewer partitions. It keeps all columns, so its views are those of the
    /// whole.
    pub fn subset(&self, partitions: &[Arc<Partition>]) -> Self {
        Self {
            partitions: partitions.to_vec(),
            schema: Arc::clone(&self.schema),
            files: Arc::clone(&self.files),
            skipped: Vec::new(),
            all_ranks: Arc::clone(&self.all_ranks),
            settings: Arc::clone(&self.settings),
            job: Job::default(),
            context: self.context.clone(),
        }
    }

    pub fn versions(&self) -> BTreeSet<&str> {
        self.partitions
            .iter()
            .map(|partition| partition.facts.version.as_str())
            .collect()
    }

    /// How many clocks the run's times come from.
    pub fn timelines(&self) -> usize {
        self.partitions
            .iter()
            .map(|partition| partition.timeline())
            .collect::<BTreeSet<_>>()
            .len()
    }

    /// Compares the checksums of the Parquet files that the run reads.
    pub fn verify_checksums(&self) -> Result<()> {
        let stored = self.partitions.iter().map(|partition| &partition.stored);
        source::verify_checksums(stored, self.context.threads)
    }
}

fn open_inputs(
    resolved: &Resolved,
    skip_bad: bool,
    context: &Context,
) -> Result<(Vec<Partition>, Vec<Error>)> {
    let mut skipped = resolved.faults.clone();
    if let Some(fault) = skipped
        .iter()
        .find(|fault| !skip_bad || fault.kind() != ErrorKind::Input)
    {
        return Err(fault.clone());
    }
    let progress = context.progress("opening", resolved.inputs.len());
    // With fewer files than threads, each file gets several.
    let of_one_file = context.with_threads(context.threads.div_ceil(resolved.inputs.len().max(1)));
    let open = |input: &Input| {
        let stored = source::open(input, &of_one_file)?;
        let describe = |stored: &StoredPartition| Partition::new(stored.clone());
        let partitions = parallel::map(of_one_file.threads, &stored, describe)?;
        // Damage that showed only halfway through a job could no longer be skipped.
        if skip_bad {
            partitions.iter().try_for_each(Partition::read_everything)?;
        }
        Ok(partitions)
    };
    let results = parallel::map(context.threads, &resolved.inputs, |input| {
        progress.advance(1);
        match open(input) {
            Err::<_, Error>(error) if !skip_bad || error.kind() != ErrorKind::Input => Err(error),
            result => Ok(result),
        }
    })?;
    drop(progress);
    let mut partitions = Vec::new();
    for result in results {
        match result {
            Ok(found) => partitions.extend(found),
            Err(error) => skipped.push(error),
        }
    }
    for error in &skipped {
        context.warn(format!("skipped {error}"));
    }
    if partitions.is_empty() {
        let paths = skipped.iter().filter_map(Error::path);
        let names = some_of(paths.map(|path| path.display()));
        return Err(match skipped.len() {
            0 => Error::usage("no inputs were given"),
            bad => Error::refused(format!(
                "no usable input is left after skipping {}: {names}",
                count(bad, "file")
            )),
        });
    }
    Ok((partitions, skipped))
}
