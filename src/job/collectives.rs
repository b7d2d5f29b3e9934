//! Finds the collective kernels of each GPU, and numbers them across ranks.
//!
//! A trace does not say which kernels of different ranks are one collective. So every GPU is paired
//! with a reference GPU, by the rhythm of its kernels, and takes the reference's numbers.

use std::collections::BTreeMap;

use super::matching::{self, Failure, Pairs};
use super::names::CollectiveNames;
use super::times::PossibleTimes;
use crate::cells::ColumnRequest;
use crate::error::Result;
use crate::partition::{Partition, RankSet};
use crate::runtime::{Context, parallel};
use crate::time::Span;

/// The collectives of one GPU in one process, in order of their ends.
pub struct GpuCollectives<'p> {
    pub partition: &'p Partition,
    pub starts: Vec<i64>,
    pub ends: Vec<i64>,
}

/// The collectives of every GPU that ran any, in the order of `partitions`.
pub fn lanes<'p>(
    partitions: &[&'p Partition],
    names: &CollectiveNames,
    context: &Context,
) -> Result<Vec<GpuCollectives<'p>>> {
    let by_process = parallel::map(context.threads, partitions, |partition| {
        of_process(partition, names)
    })?;
    Ok(by_process.into_iter().flatten().collect())
}

fn of_process<'p>(
    partition: &'p Partition,
    names: &CollectiveNames,
) -> Result<Vec<GpuCollectives<'p>>> {
    let symbols = names.symbols(partition)?;
    let possible = PossibleTimes::of_kernels(partition)?;
    let columns = ColumnRequest::integers(&["kernel_id", "agent_id", "end", "start"]);
    let mut by_agent: BTreeMap<Option<i64>, Vec<Span>> = BTreeMap::new();
    partition.each_row("rocpd_kernel_dispatch", &columns, |row| {
        if let [symbol, agent, end, start] = row
            && symbol.integer().is_some_and(|id| symbols.contains(id))
            && let Some(span) = possible.span(start.integer(), end.integer())
        {
            by_agent.entry(agent.integer()).or_default().push(span);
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
