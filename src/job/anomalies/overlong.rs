//! Finds kernels whose end was stamped far too late.
//!
//! A hardware queue runs its kernels one after another, apart from brief overlaps. So if whole
//! kernels of its own queue lie within a kernel, its end is wrong. Of 0-900, 10-20 and 20-30, the
//! first is overlong. Of 0-11 and 10-20, neither is.

use super::detector::{Cases, Columns, Detector, KERNELS, Observations};
use super::kind::AnomalyKind;
use crate::cells::{ColumnRequest, FastMap};
use crate::error::Result;
use crate::job::times::PossibleTimes;
use crate::source::Table;
use crate::text::{count, nanoseconds};

const COLUMNS: [&str; 6] = [
    "agent_id",
    "queue_id",
    "stream_id",
    "dispatch_id",
    "start",
    "end",
];
/// Two kernels that a graph runs side by side may well nest, so one is no proof.
const MIN_WITHIN: usize = 2;
/// Only so many of the later kernels are tried, which keeps the search linear.
const MAX_TRIED: usize = 32;
/// Small blocks serve one process after another, where each long list would take fresh memory.
const BLOCK_KERNELS: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Queue {
    agent: Option<i64>,
    id: Option<i64>,
    /// Only where the writer did not know the queue.
    stream: Option<i64>,
}

#[derive(Clone, Copy)]
struct Kernel {
    start: i64,
    end: i64,
    dispatch_id: i64,
}

#[derive(Default)]
struct QueuedKernels {
    full_blocks: Vec<Vec<Kernel>>,
    latest: Vec<Kernel>,
    /// No kernel lies within another as long as each starts and ends after the one before it.
    may_nest: bool,
}

impl QueuedKernels {
    #[inline]
    fn push(&mut self, kernel: Kernel) {
        if let Some(last) = self.latest.last() {
            self.may_nest |= kernel.start < last.start || kernel.end < last.end;
        }
        if self.latest.len() == BLOCK_KERNELS {
            let next = Vec::with_capacity(BLOCK_KERNELS);
            self.full_blocks
                .push(std::mem::replace(&mut self.latest, next));
        }
        self.latest.push(kernel);
    }

    fn by_start(mut self) -> Vec<Kernel> {
        self.full_blocks.push(self.latest);
        let mut kernels = self.full_blocks.concat();
        kernels.sort_unstable_by_key(|kernel| kernel.start);
        kernels
    }
}

pub struct OverlongKernels {
    possible: PossibleTimes,
    queues: FastMap<Queue, QueuedKernels>,
}

impl OverlongKernels {
    pub fn new(possible: PossibleTimes) -> Self {
        Self {
            possible,
            queues: FastMap::default(),
        }
    }
}

impl Detector for OverlongKernels {
    fn columns(&self, table: &Table) -> Vec<ColumnRequest> {
        match table.base() {
            KERNELS => ColumnRequest::integers(&COLUMNS),
            _ => Vec::new(),
        }
    }

    fn add(&mut self, _: &Table, columns: &Columns<'_>) {
        let [agents, queues, streams, dispatches, starts, ends] = columns.integers(COLUMNS);
        let queue_of = |row: usize| {
            let id = queues.get(row).filter(|id| *id != 0);
            Queue {
                agent: agents.get(row),
                id,
                stream: streams.get(row).filter(|_| id.is_none()),
            }
        };
        let mut row = 0;
        while row < columns.rows() {
            let queue = queue_of(row);
            let kernels = self.queues.entry(queue).or_default();
            while row < columns.rows() && queue_of(row) == queue {
                if let Some(span) = self.possible.span(starts.get(row), ends.get(row)) {
                    kernels.push(Kernel {
                        start: span.start,
                        end: span.end,
                        dispatch_id: dispatches.get(row).unwrap_or(0),
                    });
                }
                row += 1;
            }
        }
    }

    fn finish(self: Box<Self>, observations: &mut Observations) -> Result<()> {
        let mut cases = Cases::default();
        for queue in self.queues.into_values().filter(|queue| queue.may_nest) {
            let kernels = queue.by_start();
            for (position, kernel) in kernels.iter().enumerate() {
                let later = &kernels[position + 1..];
                if !is_overlong(kernel, later) {
                    continue;
                }
                let duration = kernel.end.saturating_sub(kernel.start);
                let id = kernel.dispatch_id;
                cases.add(
                    AnomalyKind::OverlongKernel,
                    Some(id),
                    Some(duration),
                    || {
                        let overrun = later.partition_point(|next| next.start < kernel.end);
                        let overrun = count(overrun, "later kernel");
                        let claim = nanoseconds(duration as f64);
                        format!("dispatch {id} claims {claim}, while {overrun} of its queue run")
                    },
                );
            }
        }
        cases.report(observations);
        Ok(())
    }
}

/// `later` is in order of start.
fn is_overlong(kernel: &Kernel, later: &[Kernel]) -> bool {
    let overlapping = later
        .iter()
        .take(MAX_TRIED)
        .take_while(|next| next.start < kernel.end);
    let within = overlapping.filter(|next| next.start > kernel.start && next.end < kernel.end);
    within.count() >= MIN_WITHIN
}
