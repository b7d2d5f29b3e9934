//! Splits each GPU's communication into lanes: sequences that should belong to one group.
//!
//! Labels say so. Without them, a stream usually carries one group, or one for each operation.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use super::pairing::Beat;
use crate::job::model::{Gpu, Member, Part};
use crate::job::operation::Operation;
use crate::job::timeline::labels::Label;
use crate::store::spill::Spillable;

/// The transfers that all members issue in one order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Channel {
    pub communicator: usize,
    /// The sender and the receiver. `None` for the communicator's collectives.
    pub route: Option<[i64; 2]>,
}

impl Channel {
    fn of(label: &Label, rank: i64) -> Option<Self> {
        let route = match (label.operation, label.peer) {
            (Operation::Send, Some(peer)) => Some([rank, peer]),
            (Operation::Receive, Some(peer)) => Some([peer, rank]),
            (operation, _) if operation.may_be_point_to_point() => return None,
            _ => None,
        };
        Some(Self {
            communicator: label.group?,
            route,
        })
    }
}

/// How finely kernels without labels are split.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Split {
    None,
    ByStream,
    ByStreamAndOperation,
}

pub struct Lane {
    pub gpu: usize,
    pub channel: Option<Channel>,
    /// `Unknown` if it has several.
    pub operation: Operation,
    /// In order of their ends, and not empty.
    pub beats: Spillable<Beat>,
    /// For each beat, a position among the GPU's parts.
    parts: Vec<u32>,
}

impl Lane {
    pub fn member(&self, beat: usize) -> Member {
        Member {
            gpu: self.gpu as u32,
            part: self.parts[beat],
        }
    }

    /// A quick test, which spares most pairs of lanes a search.
    pub fn may_meet(&self, other: &Self) -> bool {
        const MIN_BEATS_FOR_A_RATE: usize = 24;
        let rate = |lane: &Self| {
            let span = lane.beats[lane.beats.len() - 1].time.end - lane.beats[0].time.end;
            lane.beats.len() as f64 / span.max(1.0)
        };
        let is_within = |ratio: f64| (1.0 / 3.0..=3.0).contains(&ratio);
        let has_rates = self.beats.len().min(other.beats.len()) >= MIN_BEATS_FOR_A_RATE;
        let is_alike = is_within(self.beats.len() as f64 / other.beats.len() as f64)
            || has_rates && is_within(rate(self) / rate(other));
        is_alike && self.operation.can_meet(other.operation)
    }
}

#[derive(Default)]
pub struct Lanes {
    pub all: Vec<Lane>,
    /// For each GPU, the positions of its lanes that have no channel.
    pub unlabelled: Vec<Vec<usize>>,
}

impl Lanes {
    pub fn of(gpus: &[Gpu], split: Split) -> Self {
        let mut lanes = Self::default();
        for (position, gpu) in gpus.iter().enumerate() {
            let mut by_key: BTreeMap<_, Vec<u32>> = BTreeMap::new();
            for (number, part) in (0..).zip(&gpu.parts) {
                let label = gpu.label(part);
                let channel = Channel::of(label, gpu.rank);
                let split = channel.map_or(split, |_| Split::None);
                let stream = (split != Split::None).then_some(label.stream);
                let operation = (split == Split::ByStreamAndOperation).then_some(label.operation);
                let key = (channel, stream, operation);
                by_key.entry(key).or_default().push(number);
            }
            let mut unlabelled = Vec::new();
            for ((channel, ..), parts) in by_key {
                unlabelled.extend(channel.is_none().then_some(lanes.all.len()));
                lanes.all.push(lane(position, gpu, channel, parts));
            }
            lanes.unlabelled.push(unlabelled);
        }
        lanes
    }

    pub fn beats(&self, pair: [usize; 2]) -> [&[Beat]; 2] {
        pair.map(|lane| &self.all[lane].beats[..])
    }

    /// The pairs of two GPUs' unlabelled lanes that may be one group's.
    pub fn candidates(&self, [first, second]: [usize; 2]) -> Vec<[usize; 2]> {
        let mut pairs = Vec::new();
        for &own in &self.unlabelled[first] {
            let others = self.unlabelled[second].iter();
            let alike = others.filter(|other| self.all[own].may_meet(&self.all[**other]));
            pairs.extend(alike.map(|&other| [own, other]));
        }
        pairs
    }
}

fn lane(position: usize, gpu: &Gpu, channel: Option<Channel>, mut parts: Vec<u32>) -> Lane {
    let part = |number: u32| &gpu.parts[number as usize];
    parts.sort_by(|a, b| part(*a).time.end.total_cmp(&part(*b).time.end));
    let beats: Vec<Beat> = parts
        .iter()
        .map(|number| beat(part(*number), gpu, channel))
        .collect();
    let first = beats[0].operation;
    let is_uniform = beats.iter().all(|beat| beat.operation == first);
    Lane {
        gpu: position,
        channel,
        operation: if is_uniform {
            first
        } else {
            Operation::Unknown
        },
        beats: Spillable::spilled(beats),
        parts,
    }
}

fn beat(part: &Part, gpu: &Gpu, channel: Option<Channel>) -> Beat {
    let label = gpu.label(part);
    // The members of an all-to-all may each move another amount.
    let bytes = label
        .bytes
        .filter(|_| label.operation != Operation::AllToAll);
    let shared = (bytes, part.sequence);
    let hash = || foldhash::fast::FixedState::default().hash_one(shared) as u32;
    let is_labelled = channel.is_some() && shared != (None, None);
    Beat {
        time: part.time,
        operation: label.operation,
        labels: if is_labelled { hash() } else { 0 },
    }
}
