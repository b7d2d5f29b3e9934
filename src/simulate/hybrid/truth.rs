//! The right answers about a simulated job, against which tests and benchmarks check rankfold's.

use serde::Serialize;

use super::conditions::pauses;
use super::engine;
use super::fault::Fault;
use super::grid::GroupKind;
use super::job::HybridJob;
use super::record::{Meeting, Record, stack_id};
use super::schedule::{Instruction, Operation};
use crate::error::Result;
use crate::simulate::hosts::{Interval, host_of, hostname};

#[derive(Serialize)]
pub struct Truth {
    parallel: String,
    ranks: usize,
    steps: usize,
    /// From the start of rank 0's first step to the end of its last, in true time.
    span_ns: Interval,
    /// The mean of all steps but the first. Without any, it and the gains are null.
    step_ns: f64,
    /// Of fixing all faults.
    gain_percent: f64,
    faults: Vec<Cause>,
    clocks: Vec<Clock>,
    groups: Vec<Communicator>,
    transfers: Vec<Transfer>,
}

#[derive(Serialize)]
struct Cause {
    fault: String,
    /// As `diagnose` names it.
    kind: &'static str,
    ranks: Vec<usize>,
    gain_percent: f64,
}

/// At the true time `t`, it shows `offset_ns + t + t × drift_ppm / 10^6`.
#[derive(Serialize)]
struct Clock {
    hostname: String,
    offset_ns: i64,
    drift_ppm: f64,
}

#[derive(Serialize)]
struct Communicator {
    name: String,
    kind: GroupKind,
    ranks: Vec<usize>,
}

#[derive(Serialize)]
struct Transfer {
    group: String,
    step: usize,
    /// `exchange` is a send each way, in one kernel on each rank.
    operation: &'static str,
    bytes: i64,
    /// From the last start until the data has moved. Every member ends somewhat later.
    transfer_ns: i64,
    /// The rank and `stack_id` of each kernel that was recorded.
    members: Vec<(usize, i64)>,
    lost: usize,
}

impl Truth {
    /// Simulates the job again without each fault, and without all.
    pub fn new(
        job: &HybridJob,
        schedules: &[Vec<Instruction>],
        record: &Record<'_>,
    ) -> Result<Self> {
        let step_ns = record.steady_step_ns();
        let gain_percent = |fixed: &[Fault]| -> Result<f64> {
            let fixed_ns = engine::run(job, schedules, fixed)?.steady_step_ns();
            Ok(100.0 * (1.0 - fixed_ns / step_ns))
        };
        let mut faults = Vec::new();
        for fault in &job.faults {
            faults.push(cause(job, *fault, gain_percent(&[*fault])?));
        }
        let ranks = job.grid.ranks();
        let steps = &record.ranks[0].steps;
        let meetings = record.meetings.iter();
        Ok(Self {
            parallel: job.layout.clone(),
            ranks,
            steps: job.steps,
            span_ns: [steps[0][0], steps[steps.len() - 1][1]],
            step_ns,
            gain_percent: match &faults[..] {
                [] => 0.0,
                [only] => only.gain_percent,
                _ => gain_percent(&job.faults)?,
            },
            faults,
            clocks: (0..=host_of(ranks - 1))
                .map(|host| clock(job, host))
                .collect(),
            groups: communicators(job),
            transfers: meetings.filter_map(|met| transfer(record, met)).collect(),
        })
    }
}

fn cause(job: &HybridJob, fault: Fault, gain_percent: f64) -> Cause {
    let grid = &job.grid;
    let those = |is_hit: &dyn Fn(usize) -> bool| -> Vec<usize> {
        (0..grid.ranks()).filter(|rank| is_hit(*rank)).collect()
    };
    let (kind, ranks) = match fault {
        Fault::Gpu { rank } => ("slow_gpu", vec![rank]),
        Fault::Host { rank } => ("slow_host", vec![rank]),
        Fault::Stage { stage } => (
            "heavy_stage",
            those(&|rank| grid.pipeline.position(rank) == stage),
        ),
        Fault::Link { host } => ("slow_link", those(&|rank| host_of(rank) == host)),
        Fault::Batch => ("uneven_batches", those(&|_| true)),
        Fault::Pause => {
            let mut ranks: Vec<usize> = pauses(job).iter().map(|pause| pause.rank).collect();
            ranks.sort_unstable();
            ranks.dedup();
            ("host_pauses", ranks)
        }
    };
    Cause {
        fault: fault.to_string(),
        kind,
        ranks,
        gain_percent,
    }
}

fn clock(job: &HybridJob, host: usize) -> Clock {
    let clock = job.clock(host);
    Clock {
        hostname: hostname(host),
        offset_ns: clock.offset_ns,
        drift_ppm: clock.drift * 1e6,
    }
}

fn communicators(job: &HybridJob) -> Vec<Communicator> {
    let grid = &job.grid;
    let begun_by = |rank| {
        let groups = grid.groups_of(rank);
        groups.filter(move |group| group.lowest_rank == rank)
    };
    let groups = (0..grid.ranks()).flat_map(begun_by);
    let described = groups.map(|group| Communicator {
        name: group.name(),
        kind: group.kind,
        ranks: grid.members(group),
    });
    described.collect()
}

fn transfer(record: &Record<'_>, meeting: &Meeting) -> Option<Transfer> {
    let call = |&(rank, position): &(usize, usize)| &record.ranks[rank].calls[position];
    let communication = call(meeting.members.first()?).communication()?;
    let mut members = Vec::new();
    for member in &meeting.members {
        if !call(member).kernel.as_ref()?.is_lost {
            members.push((member.0, stack_id(member.1)));
        }
    }
    Some(Transfer {
        group: meeting.group.name(),
        step: meeting.step,
        operation: match communication.operation {
            Operation::AllGather => "all_gather",
            Operation::ReduceScatter => "reduce_scatter",
            Operation::AllReduce => "all_reduce",
            Operation::Send | Operation::Receive => "send_recv",
            Operation::Exchange => "exchange",
        },
        bytes: communication.bytes,
        transfer_ns: meeting.transfer_ns,
        lost: meeting.members.len() - members.len(),
        members,
    })
}
