//! Computes all of a graph's times again, with some durations changed.

use super::fix::Fix;
use super::graph::{Graph, Order, Place, Vertex};
use super::node::{Kind, Node};

/// Delays up to here are a stream's own, and stay also where the others are dropped.
const USUAL_DELAY_NS: f64 = 20_000.0;

/// On the common clock.
pub struct Replay<'g> {
    graph: &'g Graph,
    /// For each GPU and node: its end, or its start if it ends with transfers.
    nodes: Vec<Vec<f64>>,
    transfers: Vec<f64>,
}

/// A fix, as it applies to one GPU.
struct Scales {
    compute: f64,
    host: f64,
}

impl<'g> Replay<'g> {
    pub fn of(graph: &'g Graph, order: &Order, fix: &Fix) -> Self {
        let programs = graph.programs.iter();
        let mut replay = Self {
            graph,
            nodes: programs
                .map(|program| vec![f64::MIN; program.nodes.len()])
                .collect(),
            transfers: vec![f64::MIN; graph.meetings.len()],
        };
        let scales = |gpu: usize| Scales {
            compute: 1.0 + fix.compute_growth.get(&gpu).unwrap_or(&0.0),
            host: *fix.host_scales.get(&gpu).unwrap_or(&1.0),
        };
        let scales: Vec<Scales> = (0..graph.programs.len()).map(scales).collect();
        order.each(|vertex| match vertex {
            Vertex::Node(place) => {
                let time = replay.run(place, fix, &scales[place.gpu as usize]);
                replay.nodes[place.gpu as usize][place.node as usize] = time;
            }
            Vertex::Transfer(id) => {
                let meeting = &graph.meetings[id as usize];
                let starts = meeting.arrivals.iter().map(|place| replay.arrival(*place));
                let scale = fix.transfer_scales.get(&(id as usize)).unwrap_or(&1.0);
                let length = if fix.ignores_absent {
                    meeting.bare_length
                } else {
                    meeting.length
                };
                let end = starts.fold(f64::MIN, f64::max) + length * scale;
                replay.transfers[id as usize] = end;
            }
        });
        replay
    }

    pub fn end(&self, place: Place) -> f64 {
        let node = self.graph.node(place);
        let own = self.nodes[place.gpu as usize][place.node as usize];
        if node.joins.is_empty() {
            return own;
        }
        let joins = self.graph.programs[place.gpu as usize].joins(node).iter();
        let ends = joins.map(|transfer| self.transfers[*transfer as usize]);
        ends.fold(own, f64::max) + f64::from(node.fixed)
    }

    fn arrival(&self, place: Place) -> f64 {
        let node = self.graph.node(place);
        let own = self.nodes[place.gpu as usize][place.node as usize];
        if node.joins.is_empty() {
            own - node.busy()
        } else {
            own
        }
    }

    fn run(&self, place: Place, fix: &Fix, scales: &Scales) -> f64 {
        let gpu = place.gpu as usize;
        let program = &self.graph.programs[gpu];
        let node = self.graph.node(place);
        let end_of = |node: u32| self.end(Place { node, ..place });
        let ready = program
            .after(node)
            .iter()
            .copied()
            .map(end_of)
            .fold(f64::MIN, f64::max);
        let mut busy = work(node, fix) * scales.compute + f64::from(node.fixed);
        if fix.ignores_absent && node.kind == Kind::Unmatched {
            busy = busy.min(self.graph.usual_length);
        }
        let mut first = f64::MIN;
        let mut launch_bound_end = f64::MIN;
        if let Some(issued) = node.issued {
            let base = issued
                .wait
                .map_or_else(|| self.graph.common(gpu, program.origin), end_of);
            let paused = f64::from(issued.paused);
            let kept = if fix.ends_pauses { 0.0 } else { paused };
            let at = |since: f64| base + (since - paused) * scales.host + kept;
            first = at(issued.first);
            launch_bound_end = at(issued.critical) + f64::from(issued.tail) * busy;
        }
        let limit = if fix.drops_delays {
            USUAL_DELAY_NS
        } else {
            f64::MAX
        };
        let start = ready.max(first) + f64::from(node.delay).min(limit);
        if node.joins.is_empty() {
            launch_bound_end.max(start + busy)
        } else {
            start
        }
    }
}

fn work(node: &Node, fix: &Fix) -> f64 {
    let recorded = f64::from(node.work);
    let mut work = recorded;
    if fix.evens_batches {
        work -= f64::from(node.unevenness);
    }
    if fix.mends_gpus && recorded > 0.0 {
        work *= 1.0 - f64::from(node.slowness) / recorded;
    }
    work
}
