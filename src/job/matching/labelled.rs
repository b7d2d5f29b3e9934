//! Matches the kernels whose labels name their group.
//!
//! Members issue a group's collectives in one order, and the k-th send from A to B meets B's k-th
//! receive from A. Numbers settle the matter where all have them. Otherwise one lost event would
//! shift all that follow, so time decides.

use std::collections::BTreeMap;

use super::gather::gather;
use super::lanes::{Channel, Lane, Lanes};
use super::links::{Link, star};
use super::pairing::Beat;
use crate::error::Result;
use crate::job::model::{Gpu, Transfer};
use crate::runtime::{Context, parallel};

/// Each channel with its lanes, the longest first.
pub struct Channels(Vec<(Channel, Vec<usize>)>);

impl Channels {
    pub fn of(lanes: &Lanes) -> Self {
        let mut channels: BTreeMap<Channel, Vec<usize>> = BTreeMap::new();
        for (position, lane) in lanes.all.iter().enumerate() {
            if let Some(channel) = lane.channel {
                channels.entry(channel).or_default().push(position);
            }
        }
        for members in channels.values_mut() {
            members.sort_by_key(|lane| std::cmp::Reverse(lanes.all[*lane].beats.len()));
        }
        Self(channels.into_iter().collect())
    }

    pub fn links(&self, lanes: &Lanes, gpus: &[Gpu]) -> Vec<Link> {
        let gpu = |lane: usize| lanes.all[lane].gpu;
        let link = |pair: [usize; 2]| Link {
            lanes: Some(pair),
            ..Link::between(pair.map(gpu), 0)
        };
        let pairs = |members: &[usize]| star(members, |lane| gpus[gpu(lane)].timeline);
        let channels = self.0.iter();
        channels
            .flat_map(|(_, members)| pairs(members))
            .map(link)
            .collect()
    }

    pub fn transfers(
        &self,
        lanes: &Lanes,
        gpus: &[Gpu],
        context: &Context,
    ) -> Result<Vec<Transfer>> {
        let found = parallel::map(context.threads, &self.0, |(channel, members)| {
            let members: Vec<&Lane> = members.iter().map(|lane| &lanes.all[*lane]).collect();
            let pair = channel.route.map(|[from, to]| [from.min(to), from.max(to)]);
            let numbered = by_number(&members, gpus, channel.communicator);
            Ok(numbered.unwrap_or_else(|| gather(&members, gpus, channel.communicator, pair)))
        })?;
        Ok(found.into_iter().flatten().collect())
    }
}

/// `None` unless every kernel has a number. Those whose labels contradict each other are left out.
fn by_number(lanes: &[&Lane], gpus: &[Gpu], communicator: usize) -> Option<Vec<Transfer>> {
    let mut found: BTreeMap<(u32, u32), (&Beat, Option<Transfer>)> = BTreeMap::new();
    for lane in lanes {
        // One call may launch several kernels.
        let mut repeats: BTreeMap<u32, u32> = BTreeMap::new();
        for (position, beat) in lane.beats.iter().enumerate() {
            let member = lane.member(position);
            let number = gpus[lane.gpu].parts[member.part as usize].sequence?;
            let repeat = repeats.entry(number).and_modify(|count| *count += 1);
            let key = (number, *repeat.or_default());
            let empty = || Transfer {
                communicator,
                pair: None,
                members: Vec::with_capacity(lanes.len()),
                ends_together: !beat.operation.has_root(),
            };
            let (first, transfer) = found.entry(key).or_insert_with(|| (beat, Some(empty())));
            match transfer {
                Some(transfer) if first.can_meet(beat) => transfer.members.push(member),
                _ => *transfer = None,
            }
        }
    }
    let transfers = found.into_values();
    Some(transfers.filter_map(|(_, transfer)| transfer).collect())
}
