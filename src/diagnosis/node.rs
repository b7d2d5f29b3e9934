//! One GPU's trace as a list of nodes, each of which waits only for earlier ones and for transfers.
//!
//! A node starts once it is launched and all that it waits for has ended. Whatever else lay before
//! its recorded start is kept as a fixed delay, so unchanged durations replay to the recorded
//! times.

use std::sync::Arc;

use crate::job::interval::Interval;
use crate::store::spill::Spillable;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Consecutive kernels of one stream, which wait for nothing else.
    Compute,
    Transfer,
    /// A communication kernel that belongs to no known transfer.
    Unmatched,
    /// The host waits for the GPU.
    Wait,
}

/// When the host issues a node. It counts from the host's last wait, so it moves with that.
#[derive(Clone, Copy)]
pub struct Issued {
    /// Without one, it counts from the program's origin.
    pub wait: Option<u32>,
    pub first: f64,
    /// That of the kernel whose launch is likeliest to hold a run of them up.
    pub critical: f64,
    /// The part of both that is pauses.
    pub paused: f32,
    /// The share of the run that comes from the critical kernel on.
    pub tail: f32,
}

/// Positions in one of a program's lists.
#[derive(Clone, Copy, Default)]
pub struct Positions {
    pub start: u32,
    pub end: u32,
}

impl Positions {
    pub fn empty_at(start: u32) -> Self {
        Self { start, end: start }
    }

    pub fn is_empty(self) -> bool {
        self.start == self.end
    }

    fn of(self, list: &[u32]) -> &[u32] {
        &list[self.start as usize..self.end as usize]
    }
}

#[derive(Clone, Copy)]
pub struct Node {
    pub kind: Kind,
    /// As recorded.
    pub time: Interval,
    /// A position among its GPU's steps.
    pub step: Option<u32>,
    /// That of its longest kernel.
    pub name: u32,
    pub issued: Option<Issued>,
    /// In the program's edges.
    pub after: Positions,
    /// In the program's joins. Without any, its end is its own affair.
    pub joins: Positions,
    pub delay: f32,
    /// The time of compute kernels.
    pub work: f32,
    /// Time that no fix changes, such as the gaps within a run, or all of an unmatched transfer.
    pub fixed: f32,
    /// The parts of `work` that are due to a slow GPU, and to a batch above the mean.
    pub slowness: f32,
    pub unevenness: f32,
}

#[derive(Default)]
pub struct Program {
    /// In the order of their launches.
    pub nodes: Spillable<Node>,
    pub edges: Spillable<u32>,
    /// The transfers that nodes end with.
    pub joins: Spillable<u32>,
    /// Each transfer that waits for a node to start, with that node.
    pub arrivals: Spillable<(u32, u32)>,
    /// Those of the arrivals that stand in for lost kernels.
    pub lost: Vec<(u32, u32)>,
    /// When its first node was issued.
    pub origin: f64,
    /// Those that its nodes have.
    pub names: Vec<Arc<str>>,
}

impl Node {
    pub fn new(kind: Kind, time: Interval, step: Option<u32>) -> Self {
        Self {
            kind,
            time,
            step,
            name: 0,
            issued: None,
            after: Positions::default(),
            joins: Positions::default(),
            delay: 0.0,
            work: 0.0,
            fixed: 0.0,
            slowness: 0.0,
            unevenness: 0.0,
        }
    }

    pub fn busy(&self) -> f64 {
        f64::from(self.work) + f64::from(self.fixed)
    }
}

impl Program {
    pub fn after(&self, node: &Node) -> &[u32] {
        node.after.of(&self.edges)
    }

    pub fn joins(&self, node: &Node) -> &[u32] {
        node.joins.of(&self.joins)
    }

    pub fn end(&self, node: u32) -> f64 {
        self.nodes[node as usize].time.end
    }

    /// The recorded time from which an issue counts.
    pub fn base(&self, issued: &Issued) -> f64 {
        issued.wait.map_or(self.origin, |wait| self.end(wait))
    }
}
