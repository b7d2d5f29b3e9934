//! Which rank each process is, and `--ranks`.

use std::collections::{BTreeSet, HashSet};
use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use super::Partition;
use crate::support::context::Context;
use crate::support::error::{Error, Result};

/// Each launcher's rank variable with its world size.
const LAUNCHERS: [(&str, &str); 7] = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("RANK", "WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("PMIX_RANK", "PMIX_SIZE"),
    ("MPI_RANK", "MPI_SIZE"),
    ("MPI_RANKID", "MPI_NRANKS"),
];
/// These often count nodes rather than processes, so they come last.
const SCHEDULERS: [(&str, &str); 3] = [
    ("SLURM_PROCID", "SLURM_NTASKS"),
    ("PALS_RANKID", "PALS_WORLD_SIZE"),
    ("FLUX_TASK_RANK", "FLUX_JOB_SIZE"),
];
const BY_ORDER: &str = "order";

pub fn is_job_variable(name: &str) -> bool {
    LAUNCHERS
        .iter()
        .chain(&SCHEDULERS)
        .any(|(rank, size)| name == *rank || name == *size)
}

/// The size of the job, as the launcher that gave the rank recorded it.
pub fn world_size(partition: &Partition) -> Option<i64> {
    let (_, size) = LAUNCHERS
        .iter()
        .chain(&SCHEDULERS)
        .find(|(rank, _)| *rank == partition.record.rank_source)?;
    partition.facts.job.get(*size).copied()
}

/// Numbers the partitions and sorts them by rank.
pub fn assign(partitions: &mut [Partition]) {
    // Where torchrun runs under mpirun, the variable with more distinct values is the one that counts processes.
    let distinct = |name: &str| {
        partitions
            .iter()
            .filter_map(|partition| partition.facts.job.get(name))
            .collect::<HashSet<_>>()
            .len()
    };
    let mut variables = LAUNCHERS.map(|(rank, _)| rank).to_vec();
    variables.sort_by_cached_key(|name| std::cmp::Reverse(distinct(name)));
    variables.extend(SCHEDULERS.map(|(rank, _)| rank));
    for partition in partitions
        .iter_mut()
        .filter(|partition| partition.record.rank.is_none())
    {
        if let Some((name, rank)) = variables
            .iter()
            .find_map(|name| partition.facts.job.get_key_value(*name))
        {
            (partition.record.rank, partition.record.rank_source) = (Some(*rank), name.clone());
        }
    }
    partitions
        .sort_by(|a, b| (a.host(), a.facts.pid, a.guid()).cmp(&(b.host(), b.facts.pid, b.guid())));
    let is_known = |partition: &&mut Partition| {
        partition.record.rank.is_some() && partition.record.rank_source != BY_ORDER
    };
    let (known, mut others): (Vec<_>, Vec<_>) = partitions.iter_mut().partition(is_known);
    let mut taken: BTreeSet<i64> = known.iter().map(|partition| partition.rank()).collect();
    // Numbers within the job's size stay free, so that a missing rank still shows as missing.
    let job_size = known
        .iter()
        .filter_map(|partition| world_size(partition))
        .max()
        .unwrap_or(0);
    others.retain(|partition| {
        !partition
            .record
            .rank
            .is_some_and(|earlier| taken.insert(earlier))
    });
    let mut next = taken
        .last()
        .map_or(0, |last| last.saturating_add(1))
        .max(job_size);
    for partition in others {
        (partition.record.rank, partition.record.rank_source) = (Some(next), BY_ORDER.to_owned());
        next = next.saturating_add(1);
    }
    partitions.sort_by_key(Partition::rank);
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RankSet(Vec<RangeInclusive<i64>>);

impl RankSet {
    pub fn contains(&self, rank: i64) -> bool {
        self.0.iter().any(|range| range.contains(&rank))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The numbers of `ranges` that are not in `present`.
    pub fn missing(ranges: &[RangeInclusive<i64>], present: &BTreeSet<i64>) -> Self {
        let mut gaps = Vec::new();
        for range in ranges.iter().filter(|range| !range.is_empty()) {
            let mut next = *range.start();
            for &rank in present.range(range.clone()) {
                gaps.push(next..=rank - 1);
                next = rank.saturating_add(1);
            }
            gaps.push(next..=*range.end());
        }
        gaps.retain(|gap| !gap.is_empty());
        Self(gaps)
    }

    pub fn of(ranks: impl IntoIterator<Item = i64>) -> Self {
        let sorted: Vec<i64> = ranks
            .into_iter()
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect();
        Self(
            sorted
                .chunk_by(|a, b| b - a == 1)
                .map(|run| run[0]..=run[run.len() - 1])
                .collect(),
        )
    }

    pub fn iter(&self) -> impl Iterator<Item = i64> {
        self.0.iter().cloned().flatten()
    }

    pub fn check_against(&self, partitions: &[Partition], context: &Context) -> Result<()> {
        let present: BTreeSet<i64> = partitions.iter().map(Partition::rank).collect();
        if !present.iter().any(|rank| self.contains(*rank)) {
            return Err(Error::refused(format!(
                "--ranks {self} selects nothing: the run has ranks {}",
                Self::of(present)
            )));
        }
        let missing = Self::missing(&self.0, &present);
        if !missing.is_empty() {
            context.warn(format!("--ranks names ranks that the run lacks: {missing}"));
        }
        Ok(())
    }
}

impl FromStr for RankSet {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let number = |text: &str| text.trim().parse::<u32>().ok().map(i64::from);
            Some(number(first)?..=number(last)?).filter(|range| !range.is_empty())
        };
        text.split(',')
            .map(range)
            .collect::<Option<_>>()
            .map(Self)
            .ok_or_else(|| Error::usage(format!("{text:?} is not a list of ranks such as 0-7,12")))
    }
}

impl fmt::Display for RankSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = |range: &RangeInclusive<i64>| {
            if range.start() == range.end() {
                range.start().to_string()
            } else {
                format!("{}-{}", range.start(), range.end())
            }
        };
        f.write_str(&self.0.iter().map(part).collect::<Vec<_>>().join(","))
    }
}
