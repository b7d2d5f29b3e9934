//! Finds ranks that start long after the others.
//!
//! The others wait for them in the first collective, once, and then all keep pace. Only each GPU's
//! first few collectives are kept and paired. As for stragglers, a kernel's length tells when its
//! rank arrived, so no clocks are compared.

use std::collections::BTreeMap;

use super::detector::{Columns, Detector, KERNELS, Observations};
use super::kind::{Anomaly, AnomalyKind};
use crate::cells::{ColumnRequest, IdSet};
use crate::error::Result;
use crate::job::interval::Interval;
use crate::job::matching::{Beat, rhythm};
use crate::job::median::median;
use crate::job::times::PossibleTimes;
use crate::source::Table;
use crate::text::nanoseconds;
use crate::time::Span;

const COLUMNS: [&str; 4] = ["kernel_id", "agent_id", "start", "end"];
const KEPT_COLLECTIVES: usize = 64;
/// The first wait must be this many times the later ones, and the time between collectives.
const MIN_RATIO: i64 = 10;

pub struct FirstCollectives {
    possible: PossibleTimes,
    symbols: IdSet,
    has_kernels: bool,
    by_agent: BTreeMap<Option<i64>, Vec<Span>>,
}

impl FirstCollectives {
    pub fn new(symbols: IdSet, possible: PossibleTimes) -> Self {
        Self {
            possible,
            symbols,
            has_kernels: false,
            by_agent: BTreeMap::new(),
        }
    }
}

impl Detector for FirstCollectives {
    fn columns(&self, table: &Table) -> Vec<ColumnRequest> {
        match table.base() {
            KERNELS => ColumnRequest::integers(&COLUMNS),
            _ => Vec::new(),
        }
    }

    fn add(&mut self, _: &Table, columns: &Columns<'_>) {
        let [symbols, agents, starts, ends] = columns.integers(COLUMNS);
        for row in 0..columns.rows() {
            self.has_kernels = true;
            if symbols.get(row).is_some_and(|id| self.symbols.contains(id))
                && let Some(span) = self.possible.span(starts.get(row), ends.get(row))
            {
                self.by_agent.entry(agents.get(row)).or_default().push(span);
            }
        }
        for kernels in self.by_agent.values_mut() {
            kernels.sort_unstable_by_key(|kernel| kernel.end);
            kernels.truncate(KEPT_COLLECTIVES);
        }
    }

    fn finish(self: Box<Self>, observations: &mut Observations) -> Result<()> {
        observations.lacks_collectives = self.has_kernels && self.by_agent.is_empty();
        for mut kernels in self.by_agent.into_values() {
            kernels.shrink_to_fit();
            observations.first_collectives.push(kernels);
        }
        Ok(())
    }
}

/// One GPU's part in a collective.
#[derive(Clone, Copy)]
struct Member {
    process: usize,
    duration: i64,
}

/// Gives the anomaly to the process that came last. `processes` are all those of a job.
pub fn add_start_skew(processes: &mut [Observations]) {
    if let Some((process, skew)) = start_skew(processes) {
        let lateness = nanoseconds(skew as f64);
        let example = format!(
            "start-up skew: it reached the first collective {lateness} after the earliest rank"
        );
        processes[process].anomalies.push(Anomaly {
            example_ns: Some(skew),
            ..Anomaly::new(AnomalyKind::StartSkew, 1, example)
        });
    }
}

fn start_skew(processes: &[Observations]) -> Option<(usize, i64)> {
    let gpus = processes
        .iter()
        .flat_map(|process| &process.first_collectives);
    let reference = gpus.rev().max_by_key(|kernels| kernels.len())?;
    let collectives = shared_collectives(processes, reference);
    let (first, later) = collectives.split_first()?;
    let later_waits = later.iter().map(|members| longest_wait(members));
    let mean_later_wait = later_waits
        .fold(0, i64::saturating_add)
        .checked_div(later.len() as i64)?;
    let gaps = reference
        .windows(2)
        .map(|two| two[1].end.saturating_sub(two[0].end));
    let period = median(&mut gaps.collect::<Vec<_>>());
    let skew = longest_wait(first);
    let last = first.iter().min_by_key(|member| member.duration)?;
    (skew / MIN_RATIO > mean_later_wait.max(period)).then_some((last.process, skew))
}

/// The members of each collective of `reference` that several GPUs have.
fn shared_collectives(processes: &[Observations], reference: &[Span]) -> Vec<Vec<Member>> {
    let reference = beats(reference);
    let mut collectives = vec![Vec::new(); reference.len()];
    for (process, observations) in processes.iter().enumerate() {
        for kernels in &observations.first_collectives {
            for [own, collective] in rhythm::pair_beyond_doubt([&beats(kernels), &reference]) {
                let duration = kernels[own].end.saturating_sub(kernels[own].start);
                collectives[collective].push(Member { process, duration });
            }
        }
    }
    collectives.retain(|members| members.len() > 1);
    collectives
}

fn beats(kernels: &[Span]) -> Vec<Beat> {
    let beat = |kernel: &Span| Beat {
        time: Interval::since(kernels[0].end, *kernel),
        ..Beat::default()
    };
    kernels.iter().map(beat).collect()
}

fn longest_wait(members: &[Member]) -> i64 {
    let durations = members.iter().map(|member| member.duration);
    let shortest = durations.clone().min().unwrap_or(0);
    durations.max().unwrap_or(0).saturating_sub(shortest)
}
