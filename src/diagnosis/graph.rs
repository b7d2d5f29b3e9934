//! The programs of all GPUs, joined by their transfers, and an order in which to replay them.
//!
//! A transfer is one vertex, however many members it has, so the graph is linear in the trace.

use std::sync::Arc;

use super::joins::Joins;
use super::node::{Node, Program};
use super::program::{self, Knowledge};
use crate::cells::FastMap;
use crate::error::Result;
use crate::job::Model;
use crate::job::median::median_of;
use crate::job::peers::Comparison;
use crate::job::peers::gpus::Slowness;
use crate::job::timeline::sequence::Sequence;
use crate::job::timeline::shares::Occupancy;
use crate::job::timeline::{Depth, Timeline};
use crate::job::workload::profile::{self, Names};
use crate::job::workload::step_work::{self, StepWork};
use crate::run::Run;
use crate::runtime::{cancel, parallel};
use crate::store::spill::Spillable;

/// The vertices in one piece of an [`Order`].
const PIECE_VERTICES: usize = 1 << 18;

/// A node, by its GPU and its position in that one's program.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Place {
    pub gpu: u32,
    pub node: u32,
}

#[derive(Clone, Copy)]
pub enum Vertex {
    Node(Place),
    Transfer(u32),
}

/// Each vertex after all that it waits for.
#[derive(Default)]
pub struct Order {
    pieces: Vec<Spillable<Vertex>>,
    /// How many circles of waiting had to be cut.
    pub circles: usize,
}

impl Order {
    fn push(&mut self, vertex: Vertex) {
        match self.pieces.last_mut() {
            Some(last) if last.len() < PIECE_VERTICES => last.to_mut().push(vertex),
            full => {
                full.into_iter().for_each(Spillable::spill);
                self.pieces.push(vec![vertex].into());
            }
        }
    }

    pub fn each(&self, visit: impl FnMut(Vertex)) {
        self.pieces.iter().flatten().copied().for_each(visit);
    }
}

pub struct Meeting {
    pub arrivals: Vec<Place>,
    /// As recorded.
    pub last: Option<Place>,
    pub length: f64,
    /// Its length without any waiting for members that the graph lacks.
    pub bare_length: f64,
}

/// What a replay needs to know of each node beyond the trace. The critical path needs none of it.
#[derive(Default)]
pub struct Targets<'t> {
    pub comparison: Option<&'t Comparison>,
    /// By GPU.
    pub slow: FastMap<usize, &'t Slowness>,
    pub blocking_streams: Vec<Vec<i64>>,
    /// By stage and signature, the mean of the kernels whose work varies.
    pub even: FastMap<(usize, u64), f64>,
}

pub struct Graph {
    pub model: Arc<Model>,
    /// These two have an entry for each GPU.
    pub steps: Vec<Spillable<StepWork>>,
    pub programs: Vec<Program>,
    /// For each transfer.
    pub meetings: Vec<Meeting>,
    /// Taken for that of a transfer of which nothing better is known.
    pub usual_length: f64,
}

impl Graph {
    pub fn of(run: &Run, targets: &Targets<'_>, depth: Depth) -> Result<Self> {
        let mut graph = Self {
            model: run.model()?,
            steps: Vec::new(),
            programs: Vec::new(),
            meetings: Vec::new(),
            usual_length: 0.0,
        };
        let joins = Joins::of(&graph.model);
        (graph.programs, graph.steps) =
            graph.read(run, &joins, targets, depth)?.into_iter().unzip();
        let timed = graph.model.transfers.iter().zip(&joins.all);
        let timed = timed.filter(|(transfer, _)| graph.model.shows_waits(transfer));
        graph.usual_length = median_of(timed.map(|(_, join)| join.length));
        graph.meetings = graph.meetings(&joins);
        for program in &mut graph.programs {
            program.arrivals = Spillable::default();
        }
        Ok(graph)
    }

    pub fn node(&self, place: Place) -> &Node {
        &self.programs[place.gpu as usize].nodes[place.node as usize]
    }

    /// From a GPU's time to that of the clock which it shares with those it is linked to.
    pub fn common(&self, gpu: usize, time: f64) -> f64 {
        self.model.gpus[gpu].clock.to_reference.apply(time)
    }

    fn read(
        &self,
        run: &Run,
        joins: &Joins,
        targets: &Targets<'_>,
        depth: Depth,
    ) -> Result<Vec<(Program, Spillable<StepWork>)>> {
        let names = Names::default();
        let processes: Vec<usize> = (0..run.partitions.len()).collect();
        let found = parallel::map(run.context.threads, &processes, |&process| {
            let partition = &run.partitions[process];
            let mut timeline = Timeline::read(partition, &run.settings, depth)?;
            let sequences = Sequence::take_all(&mut timeline);
            let mut gpus = Vec::new();
            let devices = timeline.devices.iter().zip(sequences);
            for (gpu, (device, sequence)) in self.model.gpus_of(process).zip(devices) {
                let steps = step_work::of(device, &timeline, &sequence, &Occupancy::default());
                let host = targets.comparison.and_then(|all| all.hosts[gpu].as_ref());
                let stage = targets.comparison.map_or(0, |all| all.stage_of[gpu]);
                let slow = targets.slow.get(&gpu);
                let mut signatures = Vec::new();
                if slow.is_some() || !targets.even.is_empty() {
                    signatures = profile::signatures(device, &timeline);
                }
                let excess = |kernel: usize| {
                    let Some(&signature) = signatures.get(kernel) else {
                        return [0.0; 2];
                    };
                    let time = device.kernels[kernel].time.length();
                    let ratio = slow.map_or(1.0, |slow| slow.ratio_of(signature));
                    let even = targets.even.get(&(stage, signature));
                    [
                        time - time / ratio,
                        even.map_or(0.0, |even| time - even * ratio),
                    ]
                };
                let known = Knowledge {
                    gpu,
                    model: &self.model,
                    joins,
                    sequence: &sequence,
                    steps: &steps,
                    blocking_streams: targets.blocking_streams.get(gpu).map_or(&[], |own| own),
                    pause: &|gap| host.map_or(0.0, |host| host.pause_in(gap)),
                    excess: &excess,
                };
                let program = program::build(device, &timeline, &known, &names);
                gpus.push((program, Spillable::spilled(steps)));
            }
            Ok(gpus)
        })?;
        Ok(found.into_iter().flatten().collect())
    }

    fn meetings(&self, joins: &Joins) -> Vec<Meeting> {
        let transfers = self.model.transfers.iter().zip(&joins.all);
        let mut meetings: Vec<Meeting> = transfers
            .map(|(transfer, join)| Meeting {
                arrivals: Vec::with_capacity(transfer.members.len()),
                last: None,
                length: join.length,
                bare_length: match join.usual {
                    None => join.length,
                    Some(usual) if usual > 0.0 => usual,
                    Some(_) => join.length.min(self.usual_length),
                },
            })
            .collect();
        for (gpu, program) in (0..).zip(&self.programs) {
            for &(transfer, node) in &program.arrivals {
                let meeting = &mut meetings[transfer as usize];
                meeting.arrivals.push(Place { gpu, node });
                if joins.all[transfer as usize].last.gpu == gpu {
                    meeting.last = Some(Place { gpu, node });
                }
            }
        }
        for (gpu, program) in (0..).zip(&self.programs) {
            for &(transfer, node) in &program.lost {
                let meeting = &mut meetings[transfer as usize];
                let length = program.nodes[node as usize].time.length();
                if length < meeting.length {
                    meeting.length = length;
                    meeting.bare_length = length;
                    meeting.last = Some(Place { gpu, node });
                }
            }
        }
        meetings
    }

    fn each_before(&self, vertex: Vertex, mut visit: impl FnMut(Vertex)) {
        let place = match vertex {
            Vertex::Node(place) => place,
            Vertex::Transfer(transfer) => {
                let arrivals = self.meetings[transfer as usize].arrivals.iter();
                return arrivals.copied().map(Vertex::Node).for_each(visit);
            }
        };
        let program = &self.programs[place.gpu as usize];
        let own = self.node(place);
        let wait = own.issued.and_then(|issued| issued.wait);
        for node in program.after(own).iter().copied().chain(wait) {
            visit(Vertex::Node(Place { node, ..place }));
            for transfer in program.joins(&program.nodes[node as usize]) {
                visit(Vertex::Transfer(*transfer));
            }
        }
    }

    pub fn order(&self) -> Result<Order> {
        #[derive(Clone, Copy, PartialEq)]
        enum State {
            New,
            Open,
            Done,
        }
        let mut firsts = vec![self.meetings.len()];
        for program in &self.programs {
            firsts.push(firsts[firsts.len() - 1] + program.nodes.len());
        }
        let index = |vertex: Vertex| match vertex {
            Vertex::Node(place) => firsts[place.gpu as usize] + place.node as usize,
            Vertex::Transfer(transfer) => transfer as usize,
        };
        let mut states = vec![State::New; firsts[self.programs.len()]];
        let mut order = Order::default();
        // Transfers are in the order of time, so the search from each stays shallow.
        let transfers = (0..self.meetings.len() as u32).map(Vertex::Transfer);
        let nodes = (0..).zip(&self.programs).flat_map(|(gpu, program)| {
            (0..program.nodes.len() as u32).map(move |node| Vertex::Node(Place { gpu, node }))
        });
        let mut pending = Vec::new();
        for (number, root) in transfers.chain(nodes).enumerate() {
            if number % 4096 == 0 {
                cancel::check()?;
            }
            pending.push((root, false));
            while let Some((vertex, is_ready)) = pending.pop() {
                if is_ready {
                    states[index(vertex)] = State::Done;
                    order.push(vertex);
                } else if states[index(vertex)] == State::New {
                    states[index(vertex)] = State::Open;
                    pending.push((vertex, true));
                    self.each_before(vertex, |before| match states[index(before)] {
                        State::New => pending.push((before, false)),
                        State::Open => order.circles += 1,
                        State::Done => {}
                    });
                }
            }
        }
        Ok(order)
    }
}
