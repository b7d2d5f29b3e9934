//! Finds the collective kernels of each GPU, and numbers them across ranks.
//!
//! A trace does not say which kernels of different ranks are one collective. So every GPU is paired
//! with a reference GPU, by the rhythm of its kernels, and takes the reference's numbers.

use std::collections::BTreeMap;
use std::str::FromStr;

use regex::Regex;

use super::matching::{self, Failure, Pairs};
use crate::cells::{ColumnRequest, IdSet, Kind};
use crate::error::{Error, Result};
use crate::partition::{Partition, RankSet};
use crate::runtime::{Context, parallel};
use crate::time::Span;

/// RCCL and NCCL, MSCCL, and the all-reduce kernels of PyTorch and vLLM.
const DEFAULT_PATTERN: &str =
    "(?i-u)[nr]ccl(Dev)?Kernel|rccl_main_kernel|msccl|all_?reduce|cross_device_reduce";

/// A regular expression that the names of collective kernels match.
#[derive(Clone, Debug, Default)]
pub struct CollectiveNames(Option<Regex>);

impl FromStr for CollectiveNames {
    type Err = Error;

    fn from_str(pattern: &str) -> Result<Self> {
        Regex::new(pattern)
            .map(|pattern| Self(Some(pattern)))
            .map_err(Error::usage)
    }
}

impl CollectiveNames {
    pub fn pattern(&self) -> &str {
        self.0.as_ref().map_or(DEFAULT_PATTERN, Regex::as_str)
    }
}

/// The collectives of one GPU in one process, in order of their ends.
pub struct GpuCollectives<'p> {
    pub partition: &'p Partition,
    pub starts: Vec<i64>,
    pub ends: Vec<i64>,
}

/// The ids of a partition's kernel symbols whose names match.
pub fn symbols(partition: &Partition, pattern: &Regex) -> Result<IdSet> {
    let columns = [
        ColumnRequest::new("id", Kind::Integer),
        ColumnRequest::new("display_name", Kind::Text),
    ];
    let mut symbols = IdSet::default();
    partition.each_row("rocpd_info_kernel_symbol", &columns, |row| {
        let is_match = row[1].as_str().is_some_and(|name| pattern.is_match(name));
        if is_match && let Some(id) = row[0].integer() {
            symbols.insert(id);
        }
        Ok(())
    })?;
    Ok(symbols)
}

/// The collectives of every GPU that ran any, in the order of `partitions`.
pub fn lanes<'p>(
    partitions: &[&'p Partition],
    names: &CollectiveNames,
    context: &Context,
) -> Result<Vec<GpuCollectives<'p>>> {
    let pattern = Regex::new(names.pattern()).map_err(Error::usage)?;
    let by_process = parallel::map(context.threads, partitions, |partition| {
        of_process(partition, &pattern)
    })?;
    Ok(by_process.into_iter().flatten().collect())
}

fn of_process<'p>(partition: &'p Partition, pattern: &Regex) -> Result<Vec<GpuCollectives<'p>>> {
    let symbols = symbols(partition, pattern)?;
    let columns = ColumnRequest::integers(&["kernel_id", "agent_id", "end", "start"]);
    let mut by_agent: BTreeMap<Option<i64>, Vec<Span>> = BTreeMap::new();
    partition.each_row("rocpd_kernel_dispatch", &columns, |row| {
        if let [symbol, agent, end, start] = row
            && symbol.integer().is_some_and(|id| symbols.contains(id))
        {
            let kernels = by_agent.entry(agent.integer()).or_default();
            if let (Some(start), Some(end)) = (start.integer(), end.integer()) {
                kernels.push(Span { start, end });
            }
        }
        Ok(())
    })?;
    let mut gpus = Vec::new();
    for mut kernels in by_agent.into_values() {
        kernels.sort_unstable_by_key(|kernel| (kernel.end, kernel.start));
        gpus.push(GpuCollectives {
            partition,
            starts: kernels.iter().map(|kernel| kernel.start).collect(),
            ends: kernels.iter().map(|kernel| kernel.end).collect(),
        });
    }
    Ok(gpus)
}

/// The first of the GPUs with the most collectives.
pub fn longest<'g, 'p>(
    gpus: impl DoubleEndedIterator<Item = &'g GpuCollectives<'p>>,
) -> Option<&'g GpuCollectives<'p>> {
    gpus.rev().max_by_key(|gpu| gpu.ends.len())
}

/// `reference` is one of `gpus`, and is paired with itself.
pub fn pair_all(
    gpus: &[GpuCollectives<'_>],
    reference: &GpuCollectives<'_>,
    context: &Context,
) -> Result<Vec<Result<Pairs, Failure>>> {
    let pair = |gpu: &GpuCollectives<'_>| {
        if std::ptr::eq(gpu, reference) {
            let positions = 0..gpu.ends.len();
            return Ok(positions.map(|position| (position, position)).collect());
        }
        matching::pair(&gpu.ends, &reference.ends)
    };
    parallel::map(context.threads, gpus, |gpu| Ok(pair(gpu)))
}

/// Pairs each GPU with the longest one. A GPU that cannot be paired is left out, with a warning.
pub fn number(gpus: &[GpuCollectives<'_>], context: &Context) -> Result<Vec<Pairs>> {
    let Some(reference) = longest(gpus.iter()) else {
        return Ok(Vec::new());
    };
    let paired = pair_all(gpus, reference, context)?;
    let unpaired = gpus.iter().zip(&paired).filter(|(_, pairs)| pairs.is_err());
    let failed = RankSet::of(unpaired.map(|(gpu, _)| gpu.partition.rank()));
    if !failed.is_empty() {
        context.warn(format!(
            "the collectives of ranks {failed} do not match those of rank {}, so they are left out",
            reference.partition.rank()
        ));
    }
    Ok(paired.into_iter().map(Result::unwrap_or_default).collect())
}
