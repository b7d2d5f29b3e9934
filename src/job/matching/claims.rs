//! Tests what a user's layout claims against the trace's own groups, and against what was matched.
//!
//! A wrong layout would give each rank the wrong peers, also where every transfer is matched right.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::Result;
use crate::job::layout::{Axis, Layout};
use crate::job::median::median_of;
use crate::job::model::{Model, Transfer};
use crate::partition::RankSet;

/// A pipeline fills and drains, so a stage waits at times for this share of its usual period.
const MIN_BUBBLE: f64 = 0.2;

/// Each group of the layout must be one that the trace has, if it has any with that rank.
pub fn check_groups(layout: &Layout, model: &Model) -> Result<()> {
    let groups = model.communicators.iter();
    let parts = groups
        .clone()
        .filter(|group| (2..layout.ranks()).contains(&(group.size as i64)));
    let Some(rank) = parts.filter_map(|group| group.ranks.first()).min() else {
        return Ok(());
    };
    // Sends and receives may go through the group of all ranks.
    for axis in layout.axes.iter().filter(|axis| !axis.is_pipeline()) {
        let ranks: Vec<i64> = axis.group(*rank).collect();
        if !groups.clone().any(|group| *group.ranks == ranks[..]) {
            let ranks = RankSet::of(ranks);
            let name = axis.name;
            let why = format!("the traces have no group of the ranks {ranks}, as {name} needs");
            return Err(layout.misfit(why));
        }
    }
    Ok(())
}

pub fn check_pipeline(layout: &Layout, model: &Model) -> Result<()> {
    let mut by_pair: BTreeMap<[i64; 2], Vec<&Transfer>> = BTreeMap::new();
    for transfer in &model.transfers {
        if let Some(pair) = transfer.pair {
            by_pair.entry(pair).or_default().push(transfer);
        }
    }
    let Some(axis) = layout.pipeline() else {
        let exchanges: usize = by_pair.values().map(Vec::len).sum();
        let may_exchange = layout.axes.iter().any(|axis| axis.may_exchange());
        if !may_exchange && 10 * exchanges > model.transfers.len() {
            return Err(layout.misfit("it has no pp, and the ranks send to each other"));
        }
        return Ok(());
    };
    let communicating = model.gpus.iter().filter(|gpu| !gpu.parts.is_empty());
    let ranks: BTreeSet<i64> = communicating.map(|gpu| gpu.rank).collect();
    // For each stage, its neighbours in the next: how many there are, and those that are none.
    let mut boundaries: BTreeMap<i64, (usize, Vec<[i64; 2]>)> = BTreeMap::new();
    for pair in neighbours(axis, &ranks) {
        let (all, failing) = boundaries.entry(axis.position(pair[0])).or_default();
        *all += 1;
        if !by_pair
            .get(&pair)
            .is_some_and(|transfers| are_of_a_pipeline(transfers, model))
        {
            failing.push(pair);
        }
    }
    match boundaries
        .values()
        .find(|(all, failing)| 2 * failing.len() > *all)
    {
        Some((_, failing)) => Err(layout.misfit(format!(
            "ranks {} and {} do not send to each other as the stages of a pipeline do",
            failing[0][0], failing[0][1]
        ))),
        None => Ok(()),
    }
}

fn neighbours(axis: Axis, ranks: &BTreeSet<i64>) -> impl Iterator<Item = [i64; 2]> {
    let before_last = ranks
        .iter()
        .filter(move |rank| axis.position(**rank) + 1 < axis.size);
    let pairs = before_last.map(move |rank| [*rank, rank + axis.stride]);
    pairs.filter(|[_, next]| ranks.contains(next))
}

/// Without labels, the collectives of two ranks look like their sends but for the waiting.
fn are_of_a_pipeline(transfers: &[&Transfer], model: &Model) -> bool {
    let is_labelled = |each: &&Transfer| model.label(each.members[0]).operation.is_directed();
    let end = |transfer: &Transfer| model.common_time(transfer.members[0]).end;
    let period = median_of(transfers.windows(2).map(|two| end(two[1]) - end(two[0])));
    let waits_long = |transfer: &&Transfer| {
        let (_, shortest) = model.shortest(transfer);
        let mut lengths = transfer
            .members
            .iter()
            .map(|each| model.part(*each).time.length());
        lengths.any(|length| length - shortest > MIN_BUBBLE * period)
    };
    // The first wait may be start-up skew.
    let later = &transfers[usize::from(transfers.len() > 2)..];
    transfers.iter().any(is_labelled) || later.iter().any(waits_long)
}
