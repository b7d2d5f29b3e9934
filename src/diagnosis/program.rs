//! Works out what each of a GPU's kernels waited for, and folds runs of compute into one node.
//!
//! Waits between streams are rarely recorded, so they are inferred:
//!
//! - A kernel waits for the one before it on its stream.
//! - A transfer waits for the compute that was launched before it.
//! - Compute waits for the transfers launched before it, on streams where those are never hidden.
//! - A kernel that is late beyond all that waits for whatever ended last before it.

use std::collections::VecDeque;

use super::joins::{Joins, LostKernel};
use super::node::{Issued, Kind, Node, Positions, Program};
use crate::cells::FastMap;
use crate::job::interval::Interval;
use crate::job::model::{Member, Model};
use crate::job::timeline::sequence::{Action, Issue, Sequence};
use crate::job::timeline::{Device, Kernel, Timeline};
use crate::job::workload::StepWork;
use crate::job::workload::profile::Names;
use crate::job::workload::streams::HANDOVER_NS;

/// The longest time from a launch's return to the start of its kernel on an idle GPU.
const LAUNCH_LATENCY_NS: f64 = 20_000.0;
/// A longer gap between two kernels ends a run, and so does one between their launches.
const MAX_GAP_IN_RUN_NS: f64 = 20_000.0;
const MAX_LAUNCH_GAP_IN_RUN_NS: f64 = 1e6;
/// How many earlier nodes are tried as the cause of a late start.
const LOOK_BACK: usize = 32;

/// What is known of one GPU beforehand.
pub struct Knowledge<'k> {
    pub gpu: usize,
    pub model: &'k Model,
    pub joins: &'k Joins,
    pub steps: &'k [StepWork],
    pub sequence: &'k Sequence,
    pub blocking_streams: &'k [i64],
    /// The part of a gap between launches that is a pause.
    pub pause: &'k dyn Fn(f64) -> f64,
    /// The slowness and the unevenness of one of the device's kernels.
    pub excess: &'k dyn Fn(usize) -> [f64; 2],
}

pub fn build(
    device: &Device,
    timeline: &Timeline,
    known: &Knowledge<'_>,
    names: &Names,
) -> Program {
    let mut builder = Builder::new(known);
    // Growing would leave copies behind, while room that is never used costs nothing.
    let nodes = builder.program.nodes.to_mut();
    let _ = nodes.try_reserve_exact(known.sequence.issues.len());
    let kernels = (0..).zip(&device.kernels);
    let communicating = kernels.filter(|(_, kernel)| kernel.communicates);
    let communicating: Vec<u32> = communicating.map(|(position, _)| position).collect();
    let mut expected = 0;
    let mut steps = (0..).zip(known.steps).peekable();
    for (position, issue) in known.sequence.issues.iter().enumerate() {
        while steps
            .next_if(|(_, step)| step.issues().end <= position)
            .is_some()
        {}
        let own = steps
            .peek()
            .filter(|(_, step)| step.issues().contains(&position));
        builder.step = own.map(|(number, _)| *number);
        match issue.action {
            Action::Wait(wait) => builder.wait(issue, known.sequence.wait_ends[wait as usize]),
            Action::Launch(at) => {
                let kernel = &device.kernels[at as usize];
                if kernel.communicates {
                    // Kernels are mostly launched in the order in which they start.
                    if communicating.get(expected) != Some(&at) {
                        expected = communicating.partition_point(|position| *position < at);
                    }
                    builder.transfer(issue, kernel, expected as u32);
                    expected += 1;
                } else {
                    builder.compute(issue, kernel, (known.excess)(at as usize));
                }
            }
        }
    }
    let mut program = builder.program;
    let mut numbers = FastMap::default();
    for node in program.nodes.to_mut() {
        node.name = *numbers.entry(node.name).or_insert_with(|| {
            program
                .names
                .push(names.shared(&timeline.names[node.name as usize].text));
            program.names.len() as u32 - 1
        });
    }
    program.nodes.spill();
    program.edges.spill();
    program.joins.spill();
    program.arrivals.spill();
    program
}

/// The host since its last wait.
#[derive(Default)]
struct HostState {
    wait: Option<u32>,
    now: f64,
    /// By a full queue.
    held: f64,
    paused: f64,
}

/// The last node, while more kernels may join it.
struct OpenRun {
    stream: i64,
    longest: f64,
    /// How much of the run came before its critical kernel.
    head: f64,
}

struct Builder<'k> {
    known: &'k Knowledge<'k>,
    is_traced: bool,
    program: Program,
    host: HostState,
    step: Option<u32>,
    run: Option<OpenRun>,
    last_on_stream: FastMap<i64, u32>,
    last_compute: Option<u32>,
    /// The transfers that the next compute waits for.
    blocking: Vec<u32>,
    lost: VecDeque<LostKernel>,
}

impl<'k> Builder<'k> {
    fn new(known: &'k Knowledge<'k>) -> Self {
        let sequence = known.sequence;
        let origin = sequence.issues.first().map_or(0.0, |first| first.at);
        Self {
            known,
            is_traced: sequence.is_traced,
            program: Program {
                origin,
                ..Program::default()
            },
            host: HostState {
                now: origin,
                ..HostState::default()
            },
            step: None,
            run: None,
            last_on_stream: FastMap::default(),
            last_compute: None,
            blocking: Vec::new(),
            lost: known.joins.lost[known.gpu].iter().copied().collect(),
        }
    }

    /// Returns when the issue takes effect, at the latest at `start`.
    fn advance_host(&mut self, issue: &Issue, start: f64) -> Option<f64> {
        if self.is_traced {
            self.host.held += issue.at - self.host.now - issue.gap;
        }
        self.host.now = issue.at;
        self.host.paused += (self.known.pause)(issue.gap);
        self.is_traced
            .then(|| start.min(issue.at + LAUNCH_LATENCY_NS))
    }

    fn issued(&self, time: f64) -> Issued {
        let base = self
            .host
            .wait
            .map_or(self.program.origin, |wait| self.program.end(wait));
        let since = time - base - self.host.held;
        Issued {
            wait: self.host.wait,
            first: since,
            critical: since,
            paused: self.host.paused as f32,
            tail: 1.0,
        }
    }

    /// Of `candidates`, it waits for those that had ended in time.
    fn push(&mut self, mut node: Node, issued: Option<f64>, mut candidates: Vec<u32>) -> u32 {
        let program = &self.program;
        let start = if node.kind == Kind::Wait {
            node.time.end
        } else {
            node.time.start
        };
        let is_over = |earlier: &u32| program.end(*earlier) <= start + HANDOVER_NS;
        candidates.retain(is_over);
        let ends = candidates.iter().map(|earlier| program.end(*earlier));
        let mut ready = ends.chain(issued).fold(f64::MIN, f64::max);
        let number = program.nodes.len() as u32;
        if start - ready > HANDOVER_NS {
            let recent = (0..number).rev().take(LOOK_BACK).filter(is_over);
            let latest = recent.max_by(|a, b| program.end(*a).total_cmp(&program.end(*b)));
            if let Some(latest) = latest.filter(|latest| program.end(*latest) > ready) {
                ready = program.end(latest);
                candidates.push(latest);
            }
        }
        // One that waits for nothing stays where it was.
        let issued = issued.or(candidates.is_empty().then_some(start));
        node.delay = (start - issued.map_or(ready, |issued| ready.max(issued))) as f32;
        node.issued = issued.map(|time| self.issued(time));
        let edges = self.program.edges.to_mut();
        node.after.start = edges.len() as u32;
        candidates.dedup();
        edges.extend(candidates);
        node.after.end = edges.len() as u32;
        self.program.nodes.to_mut().push(node);
        self.run = None;
        number
    }

    fn wait(&mut self, issue: &Issue, until: f64) {
        self.add_lost(until, until);
        let issued = self.advance_host(issue, issue.at);
        let mut candidates = std::mem::take(&mut self.blocking);
        candidates.extend(self.last_on_stream.values());
        candidates.retain(|node| self.program.end(*node) <= until + HANDOVER_NS);
        let time = Interval {
            start: issue.at,
            end: until,
        };
        let number = self.push(
            Node::new(Kind::Wait, time, self.step),
            issued,
            candidates.clone(),
        );
        self.last_on_stream
            .retain(|_, node| !candidates.contains(node));
        self.host = HostState {
            wait: Some(number),
            now: until,
            ..HostState::default()
        };
    }

    fn compute(&mut self, issue: &Issue, kernel: &Kernel, [slowness, unevenness]: [f64; 2]) {
        self.add_lost(kernel.time.start, kernel.time.end);
        let paused_before = self.host.paused;
        let issued = self.advance_host(issue, kernel.time.start);
        let is_prompt = issue.gap < MAX_LAUNCH_GAP_IN_RUN_NS && self.host.paused == paused_before;
        if !(is_prompt && self.extend_run(kernel, issued)) {
            let mut candidates = std::mem::take(&mut self.blocking);
            candidates.extend(self.last_on_stream.get(&kernel.stream));
            let node = Node::new(Kind::Compute, kernel.time, self.step);
            let number = self.push(node, issued, candidates);
            self.last_on_stream.insert(kernel.stream, number);
            self.last_compute = Some(number);
            self.run = Some(OpenRun {
                stream: kernel.stream,
                longest: -1.0,
                head: 0.0,
            });
        }
        let (Some(run), Some(node)) = (&mut self.run, self.program.nodes.to_mut().last_mut())
        else {
            return;
        };
        let length = kernel.time.length();
        node.work += length as f32;
        node.slowness += slowness as f32;
        node.unevenness += unevenness as f32;
        if length > run.longest {
            run.longest = length;
            node.name = kernel.name;
        }
        let tail = 1.0 - run.head / node.busy().max(1.0);
        if let Some(issued) = &mut node.issued {
            issued.tail = tail as f32;
        }
    }

    /// False if the kernel must start a node of its own.
    fn extend_run(&mut self, kernel: &Kernel, issued: Option<f64>) -> bool {
        let own = issued.map(|time| self.issued(time));
        let (Some(run), Some(node)) = (&mut self.run, self.program.nodes.to_mut().last_mut())
        else {
            return false;
        };
        let gap = kernel.time.start - node.time.end;
        let is_next = (-HANDOVER_NS..=MAX_GAP_IN_RUN_NS).contains(&gap);
        if !is_next || run.stream != kernel.stream || node.step != self.step {
            return false;
        }
        let ready = issued.map_or(node.time.end, |issued| issued.max(node.time.end));
        node.fixed += (kernel.time.start - ready) as f32;
        node.time.end = kernel.time.end;
        let head = node.busy();
        if let (Some(own), Some(of_run)) = (own, &mut node.issued)
            && own.first - head > of_run.critical - run.head
        {
            of_run.critical = own.first;
            run.head = head;
        }
        true
    }

    /// `position` is that among the GPU's kernels that communicate.
    fn transfer(&mut self, issue: &Issue, kernel: &Kernel, position: u32) {
        // A lost kernel may have held up the next one on its stream.
        let is_awaited = |lost: &LostKernel| lost.ends_near(kernel.time.start);
        if let Some(position) = self.lost.iter().take(LOOK_BACK).position(is_awaited)
            && let Some(lost) = self.lost.get(position).copied()
            && self
                .program
                .nodes
                .last()
                .is_some_and(|last| !lost.ends_near(last.time.end))
            && self.add_stand_in(&lost, kernel.time.start).is_some()
        {
            self.lost.remove(position);
        }
        let issued = self.advance_host(issue, kernel.time.start);
        // Some traces show a batch of sends and receives as several kernels with the same times.
        let is_twin = |last: &Node| last.kind != Kind::Compute && last.time == kernel.time;
        if !self.program.nodes.last().is_some_and(is_twin) {
            let mut candidates = Vec::from_iter(self.last_compute);
            candidates.extend(self.last_on_stream.get(&kernel.stream));
            let joins = self.program.joins.len() as u32;
            let node = Node {
                name: kernel.name,
                joins: Positions::empty_at(joins),
                fixed: kernel.time.length() as f32,
                ..Node::new(Kind::Unmatched, kernel.time, self.step)
            };
            self.push(node, issued, candidates);
        }
        let number = self.program.nodes.len() as u32 - 1;
        self.last_on_stream.insert(kernel.stream, number);
        if self.known.blocking_streams.contains(&kernel.stream) {
            self.blocking.push(number);
        }
        let Knowledge { model, gpu, .. } = *self.known;
        let parts = &model.gpus[gpu].parts;
        let first = parts.partition_point(|part| part.kernel < position);
        let own = (first..parts.len()).take_while(|part| parts[*part].kernel == position);
        for (part, transfer) in own.filter_map(|part| Some((part, parts[part].transfer?))) {
            let member = Member {
                gpu: gpu as u32,
                part: part as u32,
            };
            self.program.nodes.to_mut()[number as usize].kind = Kind::Transfer;
            self.program.arrivals.to_mut().push((transfer, number));
            if let Some(lag) = self.known.joins.lag(model, member, transfer) {
                self.join(number, transfer, lag);
            }
        }
    }

    /// The node is the last one. It ends `lag` after the latest of its transfers.
    fn join(&mut self, number: u32, transfer: u32, lag: f64) {
        let node = &mut self.program.nodes.to_mut()[number as usize];
        node.fixed = node.fixed.min(lag as f32);
        node.joins.end += 1;
        self.program.joins.to_mut().push(transfer);
    }

    /// Adds stand-ins for the lost kernels that started before some work, which ran from `start`.
    fn add_lost(&mut self, start: f64, end: f64) {
        while let Some(lost) = self.lost.pop_front_if(|lost| lost.latest_start() < end) {
            let stand_in = self.add_stand_in(&lost, start);
            self.blocking
                .extend(stand_in.filter(|_| lost.ends_near(start)));
        }
    }

    /// None is needed if the lost kernel held up neither its partners nor the work at `next_start`.
    fn add_stand_in(&mut self, lost: &LostKernel, next_start: f64) -> Option<u32> {
        let before = self.last_compute?;
        let issued = self.is_traced.then_some(self.host.now);
        let ready = self.program.end(before).max(issued.unwrap_or(f64::MIN));
        let is_awaited = lost.ends_near(next_start);
        if ready > lost.latest_start() || !is_awaited && !lost.came_last {
            return None;
        }
        let time = Interval {
            start: ready,
            end: if is_awaited {
                next_start.max(ready)
            } else {
                lost.end
            },
        };
        let joins = self.program.joins.len() as u32;
        let node = Node {
            joins: Positions::empty_at(joins),
            ..Node::new(Kind::Transfer, time, self.step)
        };
        let number = self.push(node, issued, vec![before]);
        self.join(number, lost.transfer, 0.0);
        self.program.arrivals.to_mut().push((lost.transfer, number));
        self.program.lost.push((lost.transfer, number));
        Some(number)
    }
}
