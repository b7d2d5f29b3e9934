//! Python's keyword arguments as the library's options. Text is parsed as the flag of that name.
//!
//! Each struct is read from a dict that has all of its keys.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use pyo3::prelude::*;

use crate::api::words::{self, Choices, set};
use crate::api::{
    Cluster, ConvertOptions, DiffOptions, ExportOptions, HybridDemoOptions, MergeOptions, Options,
    SummaryOptions, Window,
};
use crate::error::{Error, Result};

fn choose<T: Copy>(choices: Choices<T>, argument: &str, typed: &str) -> Result<T> {
    words::find(choices, typed).ok_or_else(|| {
        let all: Vec<&str> = choices.iter().map(|(_, word, _)| *word).collect();
        Error::usage(format!(
            "{argument} is one of {}, not {typed:?}",
            all.join(", ")
        ))
    })
}

fn choose_each<T: Copy>(choices: Choices<T>, argument: &str, typed: &[String]) -> Result<Vec<T>> {
    typed
        .iter()
        .map(|word| choose(choices, argument, word))
        .collect()
}

/// Names the argument in an error.
fn blame<T>(argument: &str, parsed: Result<T>) -> Result<T> {
    parsed.map_err(|error| Error::usage(format!("{argument}: {error}")))
}

fn parse<T>(
    argument: &str,
    text: Option<&str>,
    parser: fn(&str) -> Result<T>,
) -> Result<Option<T>> {
    blame(argument, text.map(parser).transpose())
}

fn positive(text: &str) -> Result<NonZeroUsize> {
    text.parse()
        .map_err(|_| Error::usage("give a whole number above 0"))
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Open {
    start: Option<String>,
    end: Option<String>,
    start_marker: Option<String>,
    end_marker: Option<String>,
    inclusive: bool,
    ranks: Option<String>,
    align: Option<String>,
    collective_pattern: Option<String>,
    parallel: Option<String>,
    step_marker: Option<String>,
    on_collision: String,
    skip_bad: bool,
    redact: bool,
    pub kernel_rename: bool,
    pub run: Option<String>,
    automerge_limit: Option<String>,
    threads: Option<String>,
    memory_limit: Option<String>,
    engine: String,
    cluster: Option<String>,
    token_file: Option<PathBuf>,
    instance_credentials: bool,
}

type Setter<T> = fn(T, &str) -> Result<T>;

fn set_all<T>(target: T, arguments: [(&str, Setter<T>, &Option<String>); 4]) -> Result<T> {
    arguments
        .into_iter()
        .try_fold(target, |target, (argument, setter, text)| {
            blame(argument, set(target, setter, text.as_deref()))
        })
}

impl Open {
    pub fn options(&self) -> Result<Options> {
        let refuses_collisions = choose(words::ON_COLLISION, "on_collision", &self.on_collision)?;
        let mut options = self
            .running()?
            .window(self.window()?)
            .refuse_collisions(refuses_collisions)
            .redact(self.redact)
            .rename_kernels(self.kernel_rename);
        if let Some(name) = &self.step_marker {
            options = options.step_marker(name);
        }
        if let Some(name) = &self.run {
            options = options.lake_run(name);
        }
        if let Some(limit) = parse("automerge_limit", self.automerge_limit.as_deref(), positive)? {
            options = options.automerge_limit(limit);
        }
        set_all(
            options,
            [
                ("ranks", Options::ranks, &self.ranks),
                ("align", Options::align, &self.align),
                ("parallel", Options::parallel, &self.parallel),
                (
                    "collective_pattern",
                    Options::collective_pattern,
                    &self.collective_pattern,
                ),
            ],
        )
    }

    fn window(&self) -> Result<Window> {
        if self.start.is_some() && self.start_marker.is_some()
            || self.end.is_some() && self.end_marker.is_some()
        {
            return Err(Error::usage(
                "give each side of the window a time or a marker, not both",
            ));
        }
        set_all(
            Window::new().inclusive(self.inclusive),
            [
                ("start", Window::start, &self.start),
                ("end", Window::end, &self.end),
                ("start_marker", Window::start_marker, &self.start_marker),
                ("end_marker", Window::end_marker, &self.end_marker),
            ],
        )
    }

    fn running(&self) -> Result<Options> {
        let mut options = Options::new()
            .skip_bad(self.skip_bad)
            .instance_credentials(self.instance_credentials)
            .engine(choose(words::ENGINES, "engine", &self.engine)?);
        if let Some(threads) = parse("threads", self.threads.as_deref(), positive)? {
            options = options.threads(threads.into());
        }
        if let Some(bytes) = parse("memory_limit", self.memory_limit.as_deref(), words::size)? {
            options = options.memory_limit(bytes);
        }
        if let Some(scheduler) = &self.cluster {
            let cluster = Cluster::new(scheduler);
            options = options.cluster(self.token_file.iter().fold(cluster, Cluster::token_file));
        }
        Ok(options)
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Merge {
    format: String,
    layout: String,
    check: bool,
}

impl Merge {
    pub fn options(&self) -> Result<MergeOptions> {
        let is_parquet = choose(words::MERGE_FORMATS, "format", &self.format)?;
        let layout = choose(words::LAYOUTS, "layout", &self.layout)?;
        Ok(MergeOptions::new(words::merge_format(is_parquet, layout)?).check(self.check))
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Summary {
    by_rank: bool,
    domain_summary: bool,
    top: Option<String>,
    categories: Vec<String>,
    mangled_kernels: bool,
    truncate_kernels: bool,
}

impl Summary {
    pub fn options(&self, renames_kernels: bool) -> Result<SummaryOptions> {
        let names =
            words::kernel_names(self.mangled_kernels, self.truncate_kernels, renames_kernels);
        Ok(SummaryOptions::new()
            .by_rank(self.by_rank)
            .domain_summary(self.domain_summary)
            .top(parse("top", self.top.as_deref(), positive)?.map(usize::from))
            .categories(&self.categories)
            .kernel_names(names))
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Diff {
    fail_above: Option<String>,
    by: String,
    ignore_below: Option<String>,
    only: Vec<String>,
}

impl Diff {
    pub fn options(&self) -> Result<DiffOptions> {
        let mut options = DiffOptions::new()
            .by(choose(words::MEASURES, "by", &self.by)?)
            .only(choose_each(words::COMPARED, "only", &self.only)?);
        if let Some(percent) = parse("fail_above", self.fail_above.as_deref(), words::percent)? {
            options = options.fail_above(percent)?;
        }
        if let Some(time) = parse(
            "ignore_below",
            self.ignore_below.as_deref(),
            words::length_of_time,
        )? {
            options = options.ignore_below(time);
        }
        Ok(options)
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Convert {
    format: Vec<String>,
    agent_index: String,
    group_by_queue: bool,
    annotate_args: bool,
    annotate_pmc: bool,
    split_size: Option<String>,
    exact_text: bool,
}

impl Convert {
    pub fn options(&self) -> Result<ConvertOptions> {
        if self.format.is_empty() {
            return Err(Error::usage("format: give at least one"));
        }
        let options = ConvertOptions::new(choose_each(words::CONVERSIONS, "format", &self.format)?)
            .agent_index(choose(
                words::AGENT_INDEXES,
                "agent_index",
                &self.agent_index,
            )?)
            .group_by_queue(self.group_by_queue)
            .annotate_arguments(self.annotate_args)
            .annotate_counters(self.annotate_pmc)
            .exact_text(self.exact_text);
        match parse("split_size", self.split_size.as_deref(), words::size)? {
            Some(bytes) => options.split_size(bytes),
            None => Ok(options),
        }
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Export {
    to: String,
    run: String,
    tags: BTreeMap<String, String>,
    table_format: Option<String>,
    replace: bool,
    keep_secrets: bool,
    skip_analyses: bool,
    events_only: bool,
}

impl Export {
    pub fn options(&self) -> Result<ExportOptions> {
        let mut options = ExportOptions::new(&self.to, &self.run)?
            .replace(self.replace)
            .keep_secrets(self.keep_secrets)
            .skip_analyses(self.skip_analyses)
            .events_only(self.events_only);
        for (key, value) in &self.tags {
            options = options.tag(key, value)?;
        }
        if let Some(format) = &self.table_format {
            options = options.table_format(choose(words::TABLE_FORMATS, "table_format", format)?);
        }
        Ok(options)
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Demo {
    parallel: String,
    faults: Vec<String>,
    steps: usize,
    seed: u64,
    format: String,
}

impl Demo {
    pub fn options(&self) -> Result<HybridDemoOptions> {
        let job = HybridDemoOptions::new(&self.parallel, self.steps)?
            .seed(self.seed)
            .format(choose(words::DEMO_FORMATS, "format", &self.format)?);
        self.faults
            .iter()
            .try_fold(job, |job, fault| job.fault(fault))
    }
}
