//! The chain of work that sets each step's time.
//!
//! It runs back from the step's end, always to what finished last, and at a transfer to the member
//! that arrived last. So it holds no waiting, and its stretches add up to the step.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::graph::{Graph, Place};
use super::node::{Issued, Kind};
use super::step_times::Stopwatch;
use crate::job::interval::Interval;

/// A shorter gap counts towards the kernel after it.
const MIN_GAP_NS: f64 = 20_000.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StretchKind {
    Compute,
    Transfer,
    Host,
}

impl StretchKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Compute => "compute",
            Self::Transfer => "transfer",
            Self::Host => "host",
        }
    }
}

#[derive(Clone)]
pub struct Stretch {
    /// `None` in a trace without steps.
    pub step: Option<i64>,
    /// A position among the model's GPUs.
    pub gpu: usize,
    /// In that GPU's time.
    pub time: Interval,
    pub kind: StretchKind,
    /// Of consecutive kernels, that of the longest.
    pub name: Arc<str>,
}

/// The node of a step that ends last.
#[derive(Clone, Copy)]
struct StepEnd {
    place: Place,
    /// On the common clock.
    time: f64,
    /// The time before the step in which its GPU was not stepping.
    interval: f64,
}

/// In the order of time. Where GPUs are not all linked, it is that of the first that communicates.
pub fn trace(
    graph: &Graph,
    stopwatch: &Stopwatch<'_>,
    is_wanted: impl Fn(Option<i64>) -> bool,
) -> Vec<Stretch> {
    let gpus = &graph.model.gpus;
    let first = gpus
        .iter()
        .find(|gpu| !gpu.parts.is_empty())
        .or(gpus.first());
    let reference = first.map(|gpu| gpu.clock.reference);
    let recorded = |place: Place| stopwatch.recorded(place);
    let mut lasts: BTreeMap<Option<i64>, StepEnd> = BTreeMap::new();
    for gpu in (0..gpus.len()).filter(|gpu| Some(gpus[*gpu].clock.reference) == reference) {
        for (step, place) in stopwatch.last_nodes(gpu, &recorded) {
            let step = step.map(|step| &graph.steps[gpu][step as usize]);
            let own = StepEnd {
                place,
                time: recorded(place),
                interval: step.map_or(0.0, |step| step.interval),
            };
            let number = step.map(|step| stopwatch.steps.number(gpu, step));
            let last = lasts.entry(number).or_insert(own);
            if own.time > last.time {
                *last = own;
            }
        }
    }
    if lasts.len() > 1 {
        lasts.remove(&None);
    }
    let mut stretches = Vec::new();
    let mut before = f64::MIN;
    for (step, last) in lasts {
        if is_wanted(step) {
            let mut walk = Walk {
                graph,
                step,
                place: last.place,
                cursor: graph.node(last.place).time.end,
                left: last.time - before - last.interval,
                stretches: Vec::new(),
            };
            walk.run();
            stretches.extend(walk.stretches.into_iter().rev());
        }
        before = last.time.max(before);
    }
    stretches
}

struct Walk<'g> {
    graph: &'g Graph,
    step: Option<i64>,
    /// The node whose end the path has reached.
    place: Place,
    /// In the time of that node's GPU.
    cursor: f64,
    /// Of the step.
    left: f64,
    stretches: Vec<Stretch>,
}

impl Walk<'_> {
    fn run(&mut self) {
        // Wrong matches can close a circle.
        let nodes = self
            .graph
            .programs
            .iter()
            .map(|program| program.nodes.len());
        for _ in 0..nodes.sum() {
            self.go_to_last_member();
            match self.cross_node() {
                Some(node) if self.left >= 1.0 => self.place.node = node,
                _ => return,
            }
        }
    }

    fn go_to_last_member(&mut self) {
        let graph = self.graph;
        let joins = graph.programs[self.place.gpu as usize].joins(graph.node(self.place));
        let meetings = joins
            .iter()
            .map(|transfer| &graph.meetings[*transfer as usize]);
        let ends = meetings.filter_map(|meeting| {
            let last = meeting.last?;
            let start = graph.common(last.gpu as usize, graph.node(last).time.start);
            Some((start + meeting.length, last))
        });
        if let Some((_, last)) = ends.max_by(|a, b| a.0.total_cmp(&b.0)) {
            let gpus = &graph.model.gpus;
            let line = gpus[self.place.gpu as usize].clock_to(&gpus[last.gpu as usize]);
            let moved = line.map(|line| line.apply(self.cursor).round());
            self.cursor = moved.unwrap_or(graph.node(last).time.end);
            self.place = last;
        }
    }

    /// Goes back through the node and the gap before it. Returns the node that it waited for.
    fn cross_node(&mut self) -> Option<u32> {
        let program = &self.graph.programs[self.place.gpu as usize];
        let node = self.graph.node(self.place);
        let (kind, name) = match node.kind {
            Kind::Compute => (
                StretchKind::Compute,
                Arc::clone(&program.names[node.name as usize]),
            ),
            Kind::Transfer | Kind::Unmatched => (
                StretchKind::Transfer,
                Arc::clone(&program.names[node.name as usize]),
            ),
            Kind::Wait => (StretchKind::Host, "synchronising".into()),
        };
        let is_held_up =
            node.kind == Kind::Compute && node.time.length() - node.busy() > MIN_GAP_NS;
        if let Some(issued) = node.issued.filter(|_| is_held_up) {
            self.add(
                node.time.end - f64::from(issued.tail) * node.busy(),
                kind,
                name,
            );
            return self.cross_host(&issued);
        }
        let before = program.after(node).iter().copied();
        let before = before.max_by(|a, b| program.end(*a).total_cmp(&program.end(*b)));
        let ready = before.map_or(f64::MIN, |before| program.end(before));
        let launched = node
            .issued
            .map_or(f64::MIN, |issued| program.base(&issued) + issued.first);
        let began = ready.max(launched);
        if node.kind != Kind::Wait && node.time.start - began > MIN_GAP_NS {
            self.add(node.time.start, kind, name);
            self.add(began, StretchKind::Host, "unexplained gap".into());
        } else {
            self.add(began, kind, name);
        }
        match node.issued {
            Some(issued) if launched > ready => self.cross_host(&issued),
            _ => before,
        }
    }

    fn cross_host(&mut self, issued: &Issued) -> Option<u32> {
        let base = self.graph.programs[self.place.gpu as usize].base(issued);
        self.add(base, StretchKind::Host, "launching".into());
        issued.wait
    }

    /// Adds the stretch from `start` to the cursor, as far as it lies within the step.
    fn add(&mut self, start: f64, kind: StretchKind, name: Arc<str>) {
        let time = Interval {
            start: start.max(self.cursor - self.left).round(),
            end: self.cursor,
        };
        if time.length() > 0.0 {
            self.left -= time.length();
            self.cursor = time.start;
            self.stretches.push(Stretch {
                step: self.step,
                gpu: self.place.gpu as usize,
                time,
                kind,
                name,
            });
        }
    }
}
