//! Which rank each process is, and `--ranks`.

use std::collections::{BTreeSet, HashSet};

use crate::error::{Error, Result};
use crate::partition::launchers::{LAUNCHERS, SCHEDULERS};
use crate::partition::{Partition, RankSet};
use crate::runtime::Context;

const BY_ORDER: &str = "order";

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

/// Refuses a choice of ranks that selects nothing, and warns of those that the run lacks.
pub fn check_choice(chosen: &RankSet, partitions: &[Partition], context: &Context) -> Result<()> {
    let present: BTreeSet<i64> = partitions.iter().map(Partition::rank).collect();
    if !present.iter().any(|rank| chosen.contains(*rank)) {
        return Err(Error::refused(format!(
            "--ranks {chosen} selects nothing: the run has ranks {}",
            RankSet::of(present)
        )));
    }
    let missing = RankSet::missing(chosen.ranges(), &present);
    if !missing.is_empty() {
        context.warn(format!("--ranks names ranks that the run lacks: {missing}"));
    }
    Ok(())
}
