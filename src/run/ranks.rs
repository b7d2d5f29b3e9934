//! Which rank each process is, and `--ranks`.
//!
//! A rank comes from an earlier merge, or else from the launcher's variables. The processes that
//! have neither are numbered after all others, in order of host and pid, so no input order matters.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};

use crate::error::{Error, Result};
use crate::job::Layout;
use crate::partition::launchers::{CHOSEN_BY_USER, LAUNCHERS, SCHEDULERS};
use crate::partition::{Host, Partition, RankSet};
use crate::runtime::Context;
use crate::source::{RANK_IN_MERGED_TRACE, RANK_IN_TRACE, RANK_IN_TRACE_NAME};
use crate::text::some_of;

const BY_ORDER: &str = "order";

/// Numbers the partitions and sorts them by rank.
pub fn assign(partitions: &mut [Partition]) {
    take_from_variables(partitions);
    partitions.sort_by(|a, b| place(a).cmp(&place(b)));
    number_the_rest(partitions);
    partitions.sort_by_key(Partition::rank);
}

fn place(partition: &Partition) -> (Host<'_>, Option<i64>, &str) {
    (partition.host(), partition.facts.pid, partition.guid())
}

fn take_from_variables(partitions: &mut [Partition]) {
    // Where torchrun runs under mpirun, the variable with more distinct values counts processes.
    let distinct_values = |name: &str| {
        let values = partitions
            .iter()
            .filter_map(|partition| partition.facts.job.get(name));
        values.collect::<HashSet<_>>().len()
    };
    let mut variables = LAUNCHERS.map(|(rank, _)| rank).to_vec();
    variables.sort_by_cached_key(|name| Reverse(distinct_values(name)));
    variables.insert(0, CHOSEN_BY_USER.0);
    variables.extend(SCHEDULERS.map(|(rank, _)| rank));
    for Partition { record, facts, .. } in partitions {
        let found = variables
            .iter()
            .find_map(|name| facts.job.get_key_value(*name));
        if let (None, Some((name, rank))) = (record.rank, found) {
            record.rank = Some(*rank);
            record.rank_source.clone_from(name);
        }
    }
}

fn number_the_rest(partitions: &mut [Partition]) {
    let is_known = |partition: &&mut Partition| {
        partition.record.rank.is_some() && partition.record.rank_source != BY_ORDER
    };
    let (known, mut others): (Vec<_>, Vec<_>) = partitions.iter_mut().partition(is_known);
    let mut taken: BTreeSet<i64> = known.iter().map(|partition| partition.rank()).collect();
    // A number from an earlier merge stays, if it is free.
    others.retain(|partition| !partition.record.rank.is_some_and(|rank| taken.insert(rank)));
    // Numbers within the job's size stay free, so that a missing rank still shows as missing.
    let job_size = known
        .iter()
        .filter_map(|partition| partition.world_size())
        .max();
    let after_last = taken.last().map_or(0, |last| last.saturating_add(1));
    let mut next = after_last.max(job_size.unwrap_or(0));
    for partition in others {
        partition.record.rank = Some(next);
        partition.record.rank_source = BY_ORDER.to_owned();
        next = next.saturating_add(1);
    }
}

/// A profiler's schedule may leave several traces of one rank, and a merged trace repeats the
/// events of its sources. `partitions` are in rank order.
pub fn check_repeats(partitions: &[Partition], context: &Context) -> Result<()> {
    let sources = [RANK_IN_TRACE, RANK_IN_TRACE_NAME, RANK_IN_MERGED_TRACE];
    let is_trace = |each: &&Partition| sources.contains(&each.record.rank_source.as_str());
    let traces: Vec<&Partition> = partitions.iter().filter(is_trace).collect();
    let mut repeated = traces
        .chunk_by(|a, b| a.rank() == b.rank())
        .filter(|same| same.len() > 1);
    let files = |same: &[&Partition]| some_of(same.iter().map(|each| &each.record.source));
    let is_merged = |each: &&Partition| each.record.rank_source == RANK_IN_MERGED_TRACE;
    if let Some(same) = repeated.clone().find(|same| same.iter().any(is_merged)) {
        return Err(Error::refused(format!(
            "rank {} is in a merged trace and in another too ({}); its events would count twice, \
             so give either the merged trace or its sources",
            same[0].rank(),
            files(same)
        )));
    }
    let ranks = RankSet::of(
        repeated
            .clone()
            .map(|same| same[0].rank())
            .collect::<BTreeSet<_>>(),
    );
    if let Some(same) = repeated.next() {
        context.warn(format!(
            "there are several captures of the same rank (ranks {ranks}, as in {}); each counts as \
             a process, so totals cover them all; to compare ranks, give one capture of each",
            files(same)
        ));
    }
    Ok(())
}

/// Processes without a rank of their own, such as a launcher, are no part of a job that has ranks.
pub fn check_layout(layout: &Layout, partitions: &[Partition]) -> Result<()> {
    let all = partitions.iter();
    let ranked = all
        .clone()
        .filter(|each| each.record.rank_source != BY_ORDER);
    let highest = ranked.map(Partition::rank).max();
    let highest = highest.or(all.clone().map(Partition::rank).max());
    let world_size = all.filter_map(Partition::world_size).max();
    layout.check_size(world_size, highest.unwrap_or(0))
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
