//! Works out when everything happens, from what it waits for.
//!
//! A host makes one call after another, and waits for its GPU only where it synchronises. A kernel
//! starts once it is launched, its stream is free, and the compute before it is done. A transfer
//! ends once its last member has arrived and the data has moved.
//!
//! Each rank is followed until it reaches a transfer. The member that gets there last ends it for
//! all, and they go on. A rank draws the same random numbers whichever faults are fixed, so two
//! runs differ by those faults alone.

use std::ops::Range;

use fastrand::Rng;

use super::conditions::{Conditions, random};
use super::fault::Fault;
use super::grid::{Group, GroupKind};
use super::job::HybridJob;
use super::record::{Call, Launched, Meeting, RankRecord, Record};
use super::schedule::{Communication, Instruction, Operation, Work};
use crate::cells::FastMap;
use crate::error::{Error, Result};
use crate::runtime::cancel;

pub const STREAMS: u8 = 6;
const COMPUTE_STREAM: u8 = 0;
const BEGINNING_NS: i64 = 2_000_000_000;
const CALL_NS: Range<i64> = 3_500..6_500;
/// From a call's return until an idle GPU starts its kernel.
const DISPATCH_NS: Range<i64> = 2_000..4_000;
/// From the end of what a kernel waits for until its start.
const HANDOVER_NS: Range<i64> = 1_800..3_200;
const BETWEEN_STEPS_NS: i64 = 25_000;
/// How long a member's kernel runs on after the data has moved. As on real GPUs, a receive ends
/// well after its send, and some ranks are always a little later than others.
const COLLECTIVE_LAG_NS: Range<i64> = 0..32_000;
const SEND_LAG_NS: Range<i64> = 0..8_000;
const RECEIVE_LAG_NS: Range<i64> = 25_000..75_000;
const HABITUAL_LAG_NS: Range<i64> = 0..4_000;
/// How far a time may be from the usual one, as a share of it.
const COMPUTE_JITTER: f64 = 0.025;
const TRANSFER_JITTER: f64 = 0.06;
const HOST_JITTER: f64 = 0.3;

/// `schedules` has a step of each stage.
pub fn run<'s>(
    job: &HybridJob,
    schedules: &'s [Vec<Instruction>],
    fixed: &[Fault],
) -> Result<Record<'s>> {
    let rank = |number| {
        let stage = job.grid.pipeline.position(number);
        Rank::new(job, number, &schedules[stage])
    };
    let mut engine = Engine {
        job,
        conditions: Conditions::new(job, fixed),
        ranks: (0..job.grid.ranks()).map(rank).collect(),
        runnable: (0..job.grid.ranks()).collect(),
        waiting: FastMap::default(),
        meetings: Vec::new(),
    };
    while let Some(rank) = engine.runnable.pop() {
        cancel::check()?;
        if let Some(arrival) = engine.ranks[rank].advance(job, &engine.conditions) {
            engine.arrive(arrival);
        }
    }
    if !engine.waiting.is_empty() {
        return Err(Error::internal("the simulated ranks wait for each other"));
    }
    Ok(Record {
        ranks: engine.ranks.into_iter().map(|rank| rank.record).collect(),
        meetings: engine.meetings,
    })
}

/// A communication kernel that has started.
struct Arrival {
    rank: usize,
    step: usize,
    communication: Communication,
    stream: u8,
    start: i64,
    lag_ns: i64,
    /// That of the lowest rank counts.
    jitter: f64,
}

struct Engine<'j, 's> {
    job: &'j HybridJob,
    conditions: Conditions<'j>,
    ranks: Vec<Rank<'s>>,
    runnable: Vec<usize>,
    /// By group, and for neighbours in a pipeline by the earlier stage.
    waiting: FastMap<(Group, Option<usize>), Vec<Arrival>>,
    meetings: Vec<Meeting>,
}

impl Engine<'_, '_> {
    fn arrive(&mut self, arrival: Arrival) {
        let grid = &self.job.grid;
        let group = grid.group(arrival.communication.group, arrival.rank);
        let stage = grid.pipeline.position(arrival.rank);
        let pair = arrival.communication.peer_stage.map(|peer| peer.min(stage));
        let size = pair.map_or(grid.size(group.kind), |_| 2);
        let arrivals = self.waiting.entry((group, pair)).or_default();
        arrivals.push(arrival);
        if arrivals.len() == size
            && let Some(arrivals) = self.waiting.remove(&(group, pair))
        {
            self.meet(group, arrivals);
        }
    }

    fn meet(&mut self, group: Group, mut arrivals: Vec<Arrival>) {
        arrivals.sort_unstable_by_key(|arrival| arrival.rank);
        let ranks: Vec<usize> = arrivals.iter().map(|arrival| arrival.rank).collect();
        let first = &arrivals[0];
        let usual_ns = self.conditions.transfer_ns(&first.communication, &ranks);
        let transfer_ns = (usual_ns * first.jitter) as i64;
        let starts = arrivals.iter().map(|arrival| arrival.start);
        let moved = starts.fold(first.start, i64::max) + transfer_ns;
        let mut members = Vec::with_capacity(ranks.len());
        for arrival in &arrivals {
            let rank = &mut self.ranks[arrival.rank];
            members.push((arrival.rank, rank.record.calls.len() - 1));
            rank.leave(arrival, moved + arrival.lag_ns);
        }
        self.meetings.push(Meeting {
            group,
            step: first.step,
            members,
            transfer_ns,
        });
        self.runnable.extend(ranks);
    }
}

struct Rank<'s> {
    number: usize,
    schedule: &'s [Instruction],
    /// Of the next instruction.
    position: usize,
    step_began: i64,
    /// The host's time.
    now: i64,
    /// When each stream has done all that it was given. That of compute includes what it awaits.
    free: [i64; STREAMS as usize],
    collectives: [u32; GroupKind::ALL.len()],
    habitual_lag_ns: i64,
    random: Rng,
    record: RankRecord<'s>,
}

impl<'s> Rank<'s> {
    fn new(job: &HybridJob, number: usize, schedule: &'s [Instruction]) -> Self {
        let mut random = random(job, "rank", number);
        let late_ns = random.f64() * f64::from(job.late_ms) * 1e6;
        let now = BEGINNING_NS + late_ns as i64;
        Self {
            number,
            schedule,
            position: 0,
            step_began: now,
            now,
            free: [0; STREAMS as usize],
            collectives: [0; GroupKind::ALL.len()],
            habitual_lag_ns: random.i64(HABITUAL_LAG_NS),
            random,
            record: RankRecord::default(),
        }
    }

    /// To the next transfer, or else to the job's end.
    fn advance(&mut self, job: &HybridJob, conditions: &Conditions<'_>) -> Option<Arrival> {
        let schedule = self.schedule;
        while self.record.steps.len() < job.steps {
            let step = self.record.steps.len();
            let Some(instruction) = schedule.get(self.position) else {
                self.end_step();
                continue;
            };
            self.now += conditions.pause_ns(self.number, step, self.position, schedule.len());
            self.position += 1;
            let host_ns = conditions.host_ns(self.number, step) * self.jitter(HOST_JITTER);
            let call_start = self.now + host_ns as i64;
            let call = [call_start, call_start + self.random.i64(CALL_NS)];
            match instruction.work {
                Work::Compute(_) | Work::Surplus(_) => {
                    let usual_ns = conditions.compute_ns(self.number, step, instruction);
                    self.compute(instruction, call, usual_ns);
                }
                Work::Communicate(communication) => {
                    return Some(self.communicate(job, instruction, call, communication));
                }
                Work::AwaitGradients => self.free[usize::from(COMPUTE_STREAM)] = self.all_free(),
                Work::Synchronize => {
                    let returned = call[1].max(self.all_free() + self.random.i64(CALL_NS));
                    self.call(instruction, [call_start, returned], None);
                }
            }
        }
        None
    }

    fn jitter(&mut self, spread: f64) -> f64 {
        1.0 + spread * (self.random.f64() - self.random.f64())
    }

    fn all_free(&self) -> i64 {
        self.free.into_iter().fold(0, i64::max)
    }

    fn call(&mut self, instruction: &'s Instruction, time: [i64; 2], kernel: Option<Launched>) {
        self.now = time[1];
        self.record.calls.push(Call {
            instruction,
            time,
            kernel,
        });
    }

    fn kernel_start(&mut self, stream: u8, launched: i64) -> i64 {
        let awaited = self.free[usize::from(stream)].max(self.free[usize::from(COMPUTE_STREAM)]);
        let dispatched = launched + self.random.i64(DISPATCH_NS);
        dispatched.max(awaited + self.random.i64(HANDOVER_NS))
    }

    fn compute(&mut self, instruction: &'s Instruction, call: [i64; 2], usual_ns: f64) {
        // Drawn even for a kernel that does not run, since a fix may add it.
        let start = self.kernel_start(COMPUTE_STREAM, call[1]);
        let end = start + (usual_ns * self.jitter(COMPUTE_JITTER)) as i64;
        if end > start {
            self.free[usize::from(COMPUTE_STREAM)] = end;
            let kernel = Launched {
                time: [start, end],
                stream: COMPUTE_STREAM,
                sequence: 0,
                is_lost: false,
            };
            self.call(instruction, call, Some(kernel));
        }
    }

    fn communicate(
        &mut self,
        job: &HybridJob,
        instruction: &'s Instruction,
        call: [i64; 2],
        communication: Communication,
    ) -> Arrival {
        // PyTorch gives a group one stream, and unbatched sends one for each peer.
        let stage = job.grid.pipeline.position(self.number);
        let stream = match communication.peer_stage {
            Some(peer) if peer < stage && !job.batches_sends => STREAMS - 1,
            _ => 1 + communication.group as u8,
        };
        let start = self.kernel_start(stream, call[1]);
        self.collectives[communication.group as usize] += 1;
        let kernel = Launched {
            time: [start, start],
            stream,
            sequence: self.collectives[communication.group as usize],
            is_lost: self.random.f64() < job.lost_share,
        };
        self.call(instruction, call, Some(kernel));
        let lag_ns = self.random.i64(match communication.operation {
            Operation::Send => SEND_LAG_NS,
            Operation::Receive | Operation::Exchange => RECEIVE_LAG_NS,
            _ => COLLECTIVE_LAG_NS,
        });
        Arrival {
            rank: self.number,
            step: self.record.steps.len(),
            communication,
            stream,
            start,
            lag_ns: lag_ns + self.habitual_lag_ns,
            jitter: self.jitter(TRANSFER_JITTER),
        }
    }

    /// Ends the kernel of the latest call.
    fn leave(&mut self, arrival: &Arrival, end: i64) {
        let latest = self.record.calls.last_mut();
        if let Some(kernel) = latest.and_then(|call| call.kernel.as_mut()) {
            kernel.time[1] = end;
        }
        self.free[usize::from(arrival.stream)] = end;
        if !arrival.communication.overlaps {
            self.free[usize::from(COMPUTE_STREAM)] = end;
        }
    }

    fn end_step(&mut self) {
        let end = self.now + self.random.i64(CALL_NS);
        self.record.steps.push([self.step_began, end]);
        self.now = end + BETWEEN_STEPS_NS;
        self.step_began = self.now;
        self.position = 0;
    }
}
