//! Collective kernels: finding them, numbering them across ranks, and fitting clocks to their ends.

use std::collections::BTreeMap;
use std::str::FromStr;

use regex::Regex;

use super::matching::{self, Failure, Pairs};
use crate::cells::{ColumnRequest, IdSet, Kind};
use crate::error::{Error, Result};
use crate::partition::{Partition, RankSet};
use crate::runtime::{Context, parallel};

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
pub struct Lane<'p> {
    pub partition: &'p Partition,
    pub starts: Vec<i64>,
    pub ends: Vec<i64>,
}

/// The ids of a partition's kernel symbols whose names match.
pub fn symbols(partition: &Partition, pattern: &Regex) -> Result<IdSet> {
    let mut symbols = IdSet::default();
    partition.each_row(
        "rocpd_info_kernel_symbol",
        &[
            ColumnRequest::new("id", Kind::Integer),
            ColumnRequest::new("display_name", Kind::Text),
        ],
        |row| {
            if let (Some(id), true) = (
                row[0].integer(),
                row[1].as_str().is_some_and(|name| pattern.is_match(name)),
            ) {
                symbols.insert(id);
            }
            Ok(())
        },
    )?;
    Ok(symbols)
}

pub fn lanes<'p>(
    partitions: &[&'p Partition],
    names: &CollectiveNames,
    context: &Context,
) -> Result<Vec<Lane<'p>>> {
    let pattern = Regex::new(names.pattern()).map_err(Error::usage)?;
    let of_partition = |&partition: &&'p Partition| {
        let (symbols, mut agents) = (
            symbols(partition, &pattern)?,
            BTreeMap::<_, Vec<(i64, i64)>>::new(),
        );
        partition.each_row(
            "rocpd_kernel_dispatch",
            &ColumnRequest::integers(&["kernel_id", "agent_id", "end", "start"]),
            |row| {
                if row[0]
                    .integer()
                    .is_some_and(|symbol| symbols.contains(symbol))
                {
                    agents
                        .entry(row[1].integer())
                        .or_default()
                        .extend(row[2].integer().zip(row[3].integer()));
                }
                Ok(())
            },
        )?;
        let lane = |mut kernels: Vec<(i64, i64)>| {
            kernels.sort_unstable();
            let (ends, starts) = kernels.into_iter().unzip();
            Lane {
                partition,
                starts,
                ends,
            }
        };
        Ok(agents.into_values().map(lane).collect::<Vec<_>>())
    };
    Ok(parallel::map(context.threads, partitions, of_partition)?
        .into_iter()
        .flatten()
        .collect())
}

/// The first of the longest.
pub fn longest<'l, 'p>(
    lanes: impl DoubleEndedIterator<Item = &'l Lane<'p>>,
) -> Option<&'l Lane<'p>> {
    lanes.rev().max_by_key(|lane| lane.ends.len())
}

pub fn pair_all(
    lanes: &[Lane<'_>],
    reference: &Lane<'_>,
    context: &Context,
) -> Result<Vec<Result<Pairs, Failure>>> {
    parallel::map(context.threads, lanes, |lane| {
        match std::ptr::eq(lane, reference) {
            true => Ok(Ok((0..lane.ends.len())
                .map(|position| (position, position))
                .collect())),
            false => Ok(matching::pair(&lane.ends, &reference.ends)),
        }
    })
}

/// Pairs each lane with the longest one. A lane that cannot be paired is left out, with a warning.
pub fn number(lanes: &[Lane<'_>], context: &Context) -> Result<Vec<Pairs>> {
    let Some(reference) = longest(lanes.iter()) else {
        return Ok(Vec::new());
    };
    let paired = pair_all(lanes, reference, context)?;
    let failed = RankSet::of(
        lanes
            .iter()
            .zip(&paired)
            .filter(|(_, pairs)| pairs.is_err())
            .map(|(lane, _)| lane.partition.rank()),
    );
    if !failed.is_empty() {
        context.warn(format!(
            "the collectives of ranks {failed} do not match those of rank {}, so they are left out",
            reference.partition.rank()
        ));
    }
    Ok(paired.into_iter().map(Result::unwrap_or_default).collect())
}
