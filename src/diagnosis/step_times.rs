//! How long the steps take, in the recorded times or in replayed ones.
//!
//! On each GPU a step runs from the end of the work of the step before to the end of its own, so no
//! two clocks are compared. Work with no step before it counts from when the last GPU began, which
//! leaves start-up skew out.

use std::collections::BTreeMap;

use super::graph::{Graph, Place};
use super::node::Kind;
use crate::job::median::mean;
use crate::job::steps::JobSteps;

#[derive(Clone)]
pub struct StepTime {
    pub number: i64,
    /// The mean over the GPUs.
    pub ns: f64,
    pub is_steady: bool,
}

pub struct Stopwatch<'g> {
    graph: &'g Graph,
    pub steps: JobSteps,
    /// By the reference of the clocks, when the last of the linked GPUs began.
    last_starts: BTreeMap<usize, f64>,
}

/// When a node ends, on the common clock.
pub type Ends<'e> = &'e dyn Fn(Place) -> f64;

impl<'g> Stopwatch<'g> {
    pub fn new(graph: &'g Graph) -> Self {
        let mut last_starts = BTreeMap::new();
        for (position, gpu) in graph.model.gpus.iter().enumerate() {
            let start = graph.common(position, gpu.span.start);
            let last = last_starts.entry(gpu.clock.reference).or_insert(start);
            if !gpu.parts.is_empty() {
                *last = start.max(*last);
            }
        }
        Self {
            graph,
            steps: JobSteps::of(&graph.model, &graph.steps),
            last_starts,
        }
    }

    pub fn recorded(&self, place: Place) -> f64 {
        self.graph
            .common(place.gpu as usize, self.graph.node(place).time.end)
    }

    /// For each of a GPU's steps with any work, the node that ends last.
    pub fn last_nodes(&self, gpu: usize, ends: Ends<'_>) -> BTreeMap<Option<u32>, Place> {
        let mut lasts = BTreeMap::new();
        let step_of = |place: &Place| self.graph.node(*place).step;
        let mut work = self.work_of(gpu).peekable();
        while let Some(&first) = work.peek() {
            let step = step_of(&first);
            let last = lasts.entry(step).or_insert(first);
            let mut latest = ends(*last);
            while let Some(place) = work.next_if(|place| step_of(place) == step) {
                let end = ends(place);
                if end > latest {
                    latest = end;
                    *last = place;
                }
            }
        }
        lasts
    }

    fn work_of(&self, gpu: usize) -> impl Iterator<Item = Place> + Clone {
        let nodes = (0..).zip(&self.graph.programs[gpu].nodes);
        let work = nodes.filter(|(_, node)| node.kind != Kind::Wait);
        let gpu = gpu as u32;
        work.map(move |(node, _)| Place { gpu, node })
    }

    /// The moment at which the last GPU began, as this GPU has it.
    fn beginning(&self, gpu: usize, not_before: f64, ends: Ends<'_>) -> f64 {
        let last_start = self.last_starts[&self.graph.model.gpus[gpu].clock.reference];
        let moment = last_start.max(self.graph.common(gpu, not_before));
        let earlier = self
            .work_of(gpu)
            .take_while(|place| self.recorded(*place) <= moment);
        let moved = earlier
            .last()
            .map(|place| ends(place) - self.recorded(place));
        moment + moved.unwrap_or(0.0)
    }

    pub fn steps(&self, ends: Ends<'_>) -> Vec<StepTime> {
        let mut times: BTreeMap<i64, Vec<f64>> = BTreeMap::new();
        for (gpu, steps) in self.graph.steps.iter().enumerate() {
            let mut before = None;
            for (step, last) in self.last_nodes(gpu, ends) {
                let Some(step) = step.map(|step| &steps[step as usize]) else {
                    continue;
                };
                let began = match before.replace(last) {
                    Some(before) => ends(before) + step.interval,
                    None => self.beginning(gpu, step.time.start, ends),
                };
                let time = (ends(last) - began).max(0.0);
                times
                    .entry(self.steps.number(gpu, step))
                    .or_default()
                    .push(time);
            }
        }
        let time = |(number, times): (i64, Vec<f64>)| StepTime {
            number,
            ns: mean(times.into_iter()),
            is_steady: self.steps.all.get(&number) == Some(&true),
        };
        times.into_iter().map(time).collect()
    }

    /// The times that prices are shares of: each steady step's, or else that of the whole trace.
    pub fn measure(&self, ends: Ends<'_>) -> Vec<f64> {
        let steady = self.steps(ends).into_iter().filter(|step| step.is_steady);
        let mut times: Vec<f64> = steady.map(|step| step.ns).collect();
        if times.is_empty() {
            let whole = |gpu: usize| {
                let began = self.beginning(gpu, self.graph.model.gpus[gpu].span.start, ends);
                self.work_of(gpu).map(ends).fold(began, f64::max) - began
            };
            times.push(mean((0..self.graph.programs.len()).map(whole)));
        }
        times
    }
}
