//! The job as alignment and all analyses see it: its GPUs, communicators and transfers.
//!
//! It holds only what communicates, so that thousands of ranks fit in memory. `matching` fills it.

use std::sync::Arc;

use super::interval::Interval;
use super::layout::Layout;
use super::line::Line;
use super::operation::Operation;
use super::timeline::labels::Label;
use crate::store::spill::Spillable;

#[derive(Default)]
pub struct Model {
    /// Every GPU of every process that ran a kernel, in the order of the processes.
    pub gpus: Vec<Gpu>,
    pub communicators: Vec<Communicator>,
    /// In order of their ends, as far as clocks are linked.
    pub transfers: Vec<Transfer>,
    /// The one that the user gave.
    pub layout: Option<Layout>,
    /// Why some kernels are not matched.
    pub doubt: Option<String>,
}

pub struct Gpu {
    /// A position among the run's processes.
    pub process: usize,
    pub rank: i64,
    /// Equal for GPUs whose times should be comparable.
    pub timeline: usize,
    /// The time from which the process's are counted.
    pub origin: i64,
    /// From its first kernel to its last.
    pub span: Interval,
    /// In order of their starts.
    pub parts: Spillable<Part>,
    pub labels: Vec<Label>,
    pub clock: RoughClock,
}

/// A GPU's part in one transfer. That is a kernel, or one of those that a kernel batches.
#[derive(Clone, Copy)]
pub struct Part {
    pub time: Interval,
    /// A position among the GPU's kernels that communicate.
    pub kernel: u32,
    pub label: u32,
    /// The low bits of its number in its group.
    pub sequence: Option<u32>,
    pub transfer: Option<u32>,
}

/// Good to some tens of microseconds, which tells transfers apart. `clock` fits far better ones.
#[derive(Clone, Copy, Default)]
pub struct RoughClock {
    /// The first of the GPUs to which this one is linked.
    pub reference: usize,
    pub to_reference: Line,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Trace,
    Layout,
    Timing,
}

pub struct Communicator {
    pub name: String,
    /// Ascending. Where a trace lists none, those that were seen in it.
    pub ranks: Arc<[i64]>,
    pub size: usize,
    pub source: Source,
    /// What it is for, where that is known, such as `dp`.
    pub axes: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Member {
    pub gpu: u32,
    pub part: u32,
}

pub struct Transfer {
    pub communicator: usize,
    /// The two ranks of a send with its receive, ascending. `None` for a collective.
    pub pair: Option<[i64; 2]>,
    /// In the order of the GPUs.
    pub members: Vec<Member>,
    /// Then the shortest kernel is the transfer itself, and the rest of each other is waiting.
    pub ends_together: bool,
}

impl Gpu {
    pub fn label(&self, part: &Part) -> &Label {
        &self.labels[part.label as usize]
    }

    pub fn absolute(&self, time: f64) -> i64 {
        self.origin.saturating_add(time as i64)
    }

    /// From this GPU's times to those of `other`, if any transfers link the two.
    pub fn clock_to(&self, other: &Self) -> Option<Line> {
        let back = other.clock.to_reference.inverse();
        (self.clock.reference == other.clock.reference).then(|| self.clock.to_reference.then(back))
    }
}

impl Model {
    pub fn gpu(&self, member: Member) -> &Gpu {
        &self.gpus[member.gpu as usize]
    }

    pub fn part(&self, member: Member) -> &Part {
        &self.gpu(member).parts[member.part as usize]
    }

    pub fn label(&self, member: Member) -> &Label {
        self.gpu(member).label(self.part(member))
    }

    /// On the clock of the GPUs to which the member's is linked.
    pub fn common_time(&self, member: Member) -> Interval {
        let line = self.gpu(member).clock.to_reference;
        let time = self.part(member).time;
        Interval {
            start: line.apply(time.start),
            end: line.apply(time.end),
        }
    }

    /// Whether its kernels tell the waiting from the transfer itself.
    pub fn shows_waits(&self, transfer: &Transfer) -> bool {
        transfer.ends_together && transfer.members.len() > 1
    }

    /// The positions of a process's GPUs.
    pub fn gpus_of(&self, process: usize) -> std::ops::Range<usize> {
        let first = self.gpus.partition_point(|gpu| gpu.process < process);
        first..self.gpus.partition_point(|gpu| gpu.process <= process)
    }

    /// The ranks that should take part.
    pub fn ranks<'m>(&'m self, transfer: &'m Transfer) -> &'m [i64] {
        match &transfer.pair {
            Some(pair) => pair,
            None => &self.communicators[transfer.communicator].ranks,
        }
    }

    pub fn size(&self, transfer: &Transfer) -> usize {
        let of_group = self.communicators[transfer.communicator].size;
        transfer.pair.map_or(of_group, |pair| pair.len())
    }

    pub fn is_complete(&self, transfer: &Transfer) -> bool {
        transfer.members.len() >= self.size(transfer)
    }

    /// The member with the shortest kernel. Where all end together, it arrived last.
    pub fn shortest(&self, transfer: &Transfer) -> (Member, f64) {
        let timed = |member: &Member| (*member, self.part(*member).time.length());
        let members = transfer.members.iter().map(timed);
        let shortest = members.min_by(|a, b| a.1.total_cmp(&b.1));
        shortest.unwrap_or_else(|| timed(&transfer.members[0]))
    }

    /// As one member did it.
    pub fn operation(&self, member: Member) -> Operation {
        let labelled = self.label(member).operation;
        let transfer = self.part(member).transfer;
        let is_pair = transfer.map(|id| self.transfers[id as usize].pair.is_some());
        match (labelled, is_pair) {
            (Operation::SendReceive, Some(false)) => Operation::AllToAll,
            (Operation::Unknown, Some(true)) => Operation::SendReceive,
            _ => labelled,
        }
    }

    /// The share of the communication kernels that met a partner. 1 unless several GPUs have any.
    pub fn matched_share(&self) -> f64 {
        let all: usize = self.gpus.iter().map(|gpu| gpu.parts.len()).sum();
        let sizes = self.transfers.iter().map(|transfer| transfer.members.len());
        let matched: usize = sizes.filter(|members| *members > 1).sum();
        let communicating = self.gpus.iter().filter(|gpu| !gpu.parts.is_empty());
        if communicating.count() < 2 {
            1.0
        } else {
            matched as f64 / all as f64
        }
    }
}
