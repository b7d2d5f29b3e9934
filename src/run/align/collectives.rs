//! Collective kernels: finding them, numbering them across ranks, and fitting clocks to their ends.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use regex::Regex;

use super::Fits;
use super::fit::{Anchor, Fit};
use super::matching::{self, Failure, Pairs};
use crate::cells::{Kind, Wanted};
use crate::run::ranks::RankSet;
use crate::run::{Host, Partition};
use crate::support::context::Context;
use crate::support::error::{Error, Result};
use crate::support::id_set::IdSet;
use crate::support::parallel;
use crate::support::text::nanoseconds;

/// RCCL and NCCL, MSCCL, and the all-reduce kernels of PyTorch and vLLM.
const DEFAULT_PATTERN: &str =
    "(?i-u)[nr]ccl(Dev)?Kernel|rccl_main_kernel|msccl|all_?reduce|cross_device_reduce";
const MIN_ANCHORS: usize = 4;
const MAX_RESIDUAL_NS: f64 = 10_000.0;
/// The share of collectives that may seem to end on one rank before they start on another.
const MAX_IMPOSSIBLE: f64 = 0.05;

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
            Wanted::new("id", Kind::Integer),
            Wanted::new("display_name", Kind::Text),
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
            &Wanted::integers(&["kernel_id", "agent_id", "end", "start"]),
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
fn longest<'l, 'p>(lanes: impl DoubleEndedIterator<Item = &'l Lane<'p>>) -> Option<&'l Lane<'p>> {
    lanes.rev().max_by_key(|lane| lane.ends.len())
}

fn pair_all(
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

pub fn fit_hosts<'p>(
    partitions: &'p [Partition],
    names: &CollectiveNames,
    context: &Context,
) -> Result<Fits<'p>> {
    let refuse = |host: Host<'_>, why: String| {
        Error::refused(format!(
            "cannot align host {} by collectives: {why}. Try --align marker:NAME or offsets:FILE",
            host.0
        ))
    };
    let hosts: BTreeSet<Host<'p>> = partitions.iter().map(Partition::host).collect();
    let (home, lanes) = (
        partitions[0].host(),
        lanes(&partitions.iter().collect::<Vec<_>>(), names, context)?,
    );
    let no_kernels = |host| {
        refuse(
            host,
            format!(
                "it has no collective kernels, whose names match {} (see --collective-pattern)",
                names.pattern()
            ),
        )
    };
    let Some(reference) = longest(lanes.iter().filter(|lane| lane.partition.host() == home)) else {
        return if hosts.len() == 1 {
            Ok(Fits::new())
        } else {
            Err(no_kernels(home))
        };
    };
    let paired = pair_all(&lanes, reference, context)?;
    let mut by_host: BTreeMap<Host<'p>, Vec<_>> = BTreeMap::new();
    lanes.iter().zip(&paired).for_each(|(lane, pairs)| {
        by_host
            .entry(lane.partition.host())
            .or_default()
            .push((lane, pairs))
    });
    let mut fits = Fits::new();
    for host in hosts {
        let lanes = by_host.get(&host).ok_or_else(|| no_kernels(host))?;
        let anchors_of = |(lane, pairs): &(&Lane<'_>, &Result<Pairs, Failure>)| -> Vec<Anchor> {
            pairs
                .iter()
                .flatten()
                .filter(|_| !std::ptr::eq(*lane, reference))
                .map(|&(own, other)| (lane.ends[own], reference.ends[other]))
                .collect()
        };
        let mut anchors: Vec<Anchor> = lanes.iter().flat_map(anchors_of).collect();
        if host == home {
            let unmoved = Fit {
                origin_ns: reference.ends[0],
                anchors: (anchors.len() + reference.ends.len()) as u64,
                ..Fit::default()
            };
            fits.insert(
                host,
                Fit {
                    residual_ns: Some(unmoved.residual(&anchors)),
                    ..unmoved
                },
            );
            continue;
        }
        if lanes
            .iter()
            .all(|lane| anchors_of(lane).len() < MIN_ANCHORS)
        {
            return Err(refuse(host, explain(lanes[0].1, reference)));
        }
        let fit = Fit::through(&mut anchors);
        if let Some(worst) = lanes
            .iter()
            .map(|lane| fit.residual(&anchors_of(lane)))
            .find(|residual| *residual > MAX_RESIDUAL_NS)
        {
            return Err(refuse(
                host,
                format!(
                    "the ends of its collectives lie {} from any one clock",
                    nanoseconds(worst)
                ),
            ));
        }
        for (lane, pairs) in lanes.iter().filter(|(_, pairs)| pairs.is_err()) {
            context.warn(format!(
                "rank {} does not help to align its host: {}",
                lane.partition.rank(),
                explain(pairs, reference)
            ));
        }
        fits.insert(host, fit);
    }
    check_order(&lanes, &paired, &fits, reference.ends.len()).map(|()| fits)
}

fn explain(pairs: &Result<Pairs, Failure>, reference: &Lane<'_>) -> String {
    let rank = reference.partition.rank();
    match pairs {
        Ok(pairs) => {
            format!(
                "it shares only {} collectives with rank {rank}, and {MIN_ANCHORS} are needed",
                pairs.len()
            )
        }
        Err(Failure::TooFew(found, chances)) => {
            format!(
                "its collectives do not follow the rhythm of rank {rank}'s (at best {found} of {chances}, loosely)"
            )
        }
        Err(Failure::Ambiguous) => {
            format!(
                "its collectives are so regular that they match rank {rank}'s in more than one way"
            )
        }
    }
}

/// No rank can leave a collective before the last one has entered it.
fn check_order(
    lanes: &[Lane<'_>],
    paired: &[Result<Pairs, Failure>],
    fits: &Fits<'_>,
    collectives: usize,
) -> Result<()> {
    let mut extremes = vec![(i64::MIN, i64::MAX); collectives];
    for (lane, pairs) in lanes.iter().zip(paired) {
        let fit = fits[&lane.partition.host()];
        for &(own, collective) in pairs.iter().flatten() {
            let (last_start, first_end) = &mut extremes[collective];
            (*last_start, *first_end) = (
                (*last_start).max(fit.apply(lane.starts[own])),
                (*first_end).min(fit.apply(lane.ends[own])),
            );
        }
    }
    let slack = 1000
        + 3 * fits
            .values()
            .filter_map(|fit| fit.residual_ns)
            .fold(0.0, f64::max) as i64;
    let impossible = extremes
        .iter()
        .filter(|(last_start, first_end)| last_start.saturating_sub(*first_end) > slack)
        .count();
    if fits.len() > 1 && impossible as f64 > MAX_IMPOSSIBLE * collectives as f64 {
        return Err(Error::refused(format!(
            "cannot align by collectives: {impossible} of {collectives} would end on one rank before they start on another, so the matched kernels are not the same operations"
        )));
    }
    Ok(())
}
