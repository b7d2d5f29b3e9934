//! How long each transfer itself takes, and where one of its kernels was lost.
//!
//! A transfer that lacks a member would keep that one's lateness as its own length, and the member
//! would keep its waiting as a fixed delay. Either hides what a fix gains, so a stand-in is put
//! where the lost kernel must have run.

use std::collections::HashMap;

use crate::job::Model;
use crate::job::median::lower_median;
use crate::job::model::{Member, Transfer};
use crate::job::operation::Operation;

/// A transfer that takes this many times the usual was waiting for a lost member.
const LATE_RATIO: f64 = 1.2;

#[derive(Clone, Copy)]
pub struct Join {
    /// From the last member's start to the first end.
    pub length: f64,
    pub last: Member,
    /// For one that lacks a member, what such a transfer takes when none waits. 0 if unknown.
    pub usual: Option<f64>,
    /// On the common clock. Only where that was needed to tell who waits.
    last_start: Option<f64>,
}

/// On the clock of the GPU that lost it.
#[derive(Clone, Copy)]
pub struct LostKernel {
    pub transfer: u32,
    pub end: f64,
    /// What such a transfer usually takes.
    pub usual: f64,
    pub came_last: bool,
}

impl LostKernel {
    /// How far it may have ended from the members that were recorded.
    fn tolerance(&self) -> f64 {
        40_000.0 + 0.03 * self.usual
    }

    pub fn latest_start(&self) -> f64 {
        self.end.min(self.end - self.usual + self.tolerance())
    }

    pub fn ends_near(&self, time: f64) -> bool {
        (time - self.end).abs() <= self.tolerance()
    }
}

pub struct Joins {
    /// For each transfer.
    pub all: Vec<Join>,
    /// For each GPU, in order of when they must have started.
    pub lost: Vec<Vec<LostKernel>>,
}

impl Joins {
    pub fn of(model: &Model) -> Self {
        let mut all: Vec<Join> = model
            .transfers
            .iter()
            .map(|each| join(model, each))
            .collect();
        Self {
            lost: lost_kernels(model, &mut all),
            all,
        }
    }

    /// For a member that ends only after all have started, how long after the transfer it does.
    pub fn lag(&self, model: &Model, member: Member, transfer: u32) -> Option<f64> {
        let join = &self.all[transfer as usize];
        let Some(last_start) = join.last_start else {
            return Some(0.0);
        };
        let since = model.common_time(member).end - last_start;
        (since >= 0.0).then_some(since - join.length)
    }
}

/// Whether its kernel also serves another transfer, so that it may end with that one.
fn is_batched(model: &Model, member: Member) -> bool {
    let parts = &model.gpu(member).parts;
    let own = member.part as usize;
    let neighbours = [own.wrapping_sub(1), own + 1].map(|position| parts.get(position));
    neighbours
        .into_iter()
        .flatten()
        .any(|part| part.time == parts[own].time)
}

fn join(model: &Model, transfer: &Transfer) -> Join {
    let members = transfer.members.iter().copied();
    let (shortest, length) = model.shortest(transfer);
    let reference = model.gpu(shortest).clock.reference;
    let is_linked = members
        .clone()
        .all(|each| model.gpu(each).clock.reference == reference);
    let is_plain = transfer.ends_together && !members.clone().any(|each| is_batched(model, each));
    if is_plain || !is_linked {
        return Join {
            length,
            last: shortest,
            usual: None,
            last_start: (!transfer.ends_together).then_some(f64::INFINITY),
        };
    }
    let start = |member: &Member| model.common_time(*member).start;
    let last = members.clone().max_by(|a, b| start(a).total_cmp(&start(b)));
    let last = last.unwrap_or(shortest);
    let lengths = members.map(|member| model.common_time(member).end - start(&last));
    Join {
        length: lengths
            .filter(|length| *length >= 0.0)
            .fold(f64::INFINITY, f64::min),
        last,
        usual: None,
        last_start: Some(start(&last)),
    }
}

/// What complete transfers take. A group that always lacks a rank goes by groups of its shape.
struct UsualLengths<'m>(HashMap<Class<'m>, f64>);

#[derive(PartialEq, Eq, Hash)]
struct Class<'m> {
    /// `None` for all groups of the shape.
    channel: Option<(usize, Option<[i64; 2]>)>,
    shape: (usize, &'m str),
    operation: Operation,
    bytes: Option<i64>,
}

/// The narrower first.
fn classes<'m>(model: &'m Model, transfer: &Transfer) -> [Class<'m>; 2] {
    let label = model.label(transfer.members[0]);
    let axes = &model.communicators[transfer.communicator].axes;
    [Some((transfer.communicator, transfer.pair)), None].map(|channel| Class {
        channel,
        shape: (model.size(transfer), axes),
        operation: label.operation.undirected(),
        bytes: label.bytes,
    })
}

impl<'m> UsualLengths<'m> {
    fn of(model: &'m Model, joins: &[Join]) -> Self {
        let mut lengths: HashMap<_, Vec<f64>> = HashMap::new();
        for (transfer, join) in model.transfers.iter().zip(joins) {
            // Of a large group, hardly a transfer is without a lost kernel.
            let is_nearly_whole = 10 * transfer.members.len() >= 9 * model.size(transfer);
            if model.shows_waits(transfer) && is_nearly_whole {
                for class in classes(model, transfer) {
                    lengths.entry(class).or_default().push(join.length);
                }
            }
        }
        let usual = |(class, lengths): (_, Vec<f64>)| (class, lower_median(lengths.into_iter()));
        Self(lengths.into_iter().map(usual).collect())
    }

    fn get(&self, model: &'m Model, transfer: &Transfer) -> f64 {
        let found = classes(model, transfer)
            .into_iter()
            .find_map(|class| self.0.get(&class));
        found.copied().unwrap_or(0.0)
    }
}

fn lost_kernels(model: &Model, joins: &mut [Join]) -> Vec<Vec<LostKernel>> {
    let mut lost = vec![Vec::new(); model.gpus.len()];
    let is_lacking = |transfer: &Transfer| transfer.ends_together && !model.is_complete(transfer);
    if !model.transfers.iter().any(is_lacking) {
        return lost;
    }
    let usual = UsualLengths::of(model, joins);
    let communicating = model
        .gpus
        .iter()
        .enumerate()
        .filter(|(_, gpu)| !gpu.parts.is_empty());
    let gpu_by_rank: HashMap<i64, usize> = communicating.map(|(at, gpu)| (gpu.rank, at)).collect();
    for (id, transfer) in (0..)
        .zip(&model.transfers)
        .filter(|(_, each)| is_lacking(each))
    {
        let join = &mut joins[id as usize];
        let usual = usual.get(model, transfer).min(join.length);
        join.usual = Some(usual);
        for &gpu in model
            .ranks(transfer)
            .iter()
            .filter_map(|rank| gpu_by_rank.get(rank))
        {
            let present = transfer
                .members
                .binary_search_by_key(&gpu, |each| each.gpu as usize);
            let line = model.gpu(join.last).clock_to(&model.gpus[gpu]);
            if let Some(line) = line.filter(|_| present.is_err()) {
                lost[gpu].push(LostKernel {
                    transfer: id,
                    end: line.apply(model.part(join.last).time.end),
                    usual,
                    came_last: join.length > LATE_RATIO * usual,
                });
            }
        }
    }
    for kernels in &mut lost {
        kernels.sort_by(|a, b| (a.end - a.usual).total_cmp(&(b.end - b.usual)));
    }
    lost
}
