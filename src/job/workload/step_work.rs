//! A GPU's steps, and which of them are steady. A kernel belongs to the step that launched it.

use std::ops::Range;

use crate::job::interval::Interval;
use crate::job::median::median_of;
use crate::job::timeline::sequence::Sequence;
use crate::job::timeline::shares::{Occupancy, Shares};
use crate::job::timeline::{Device, Timeline};
use crate::time::Span;

/// A first or last step with fewer of the usual compute kernels is cut short.
const MIN_WHOLE_SHARE: f64 = 0.9;
/// Steps at the start that take this many times the usual are still warm-up.
const MAX_WARM_RATIO: f64 = 2.0;

#[derive(Clone, Copy)]
pub struct StepWork {
    pub number: i64,
    /// Whether the trace gave the number.
    pub is_numbered: bool,
    pub span: Span,
    pub time: Interval,
    /// Within the marker's range.
    pub shares: Shares,
    /// Its first issue in the GPU's sequence, and the one after its last.
    first_issue: usize,
    end_issue: usize,
    /// The time of the compute kernels that it launched.
    pub compute: f64,
    /// The time before it, where that is so long that the job was not stepping.
    pub interval: f64,
    pub is_whole: bool,
    pub is_steady: bool,
}

impl StepWork {
    /// Positions in the GPU's sequence.
    pub fn issues(&self) -> Range<usize> {
        self.first_issue..self.end_issue
    }
}

pub fn of(
    device: &Device,
    timeline: &Timeline,
    sequence: &Sequence,
    occupancy: &Occupancy,
) -> Vec<StepWork> {
    let position = |time: f64| sequence.issues.partition_point(|issue| issue.at < time);
    let mut steps: Vec<StepWork> = Vec::with_capacity(timeline.host.steps.len());
    for step in &timeline.host.steps {
        let time = Interval::since(timeline.origin, step.span);
        let first_issue = position(time.start);
        let mut interval = 0.0;
        if let Some(last) = steps.last_mut() {
            let between = time.start - last.time.end;
            if between > time.length() {
                interval = between;
            } else {
                last.end_issue = first_issue;
            }
        }
        steps.push(StepWork {
            number: step.number,
            is_numbered: step.is_numbered,
            span: step.span,
            time,
            shares: occupancy.within(time),
            first_issue,
            end_issue: position(time.end),
            compute: 0.0,
            interval,
            is_whole: false,
            is_steady: false,
        });
    }
    let mut counts = Vec::new();
    for step in &mut steps {
        let issues = sequence.issues[step.issues()].iter();
        let kernels = issues.filter_map(|issue| issue.kernel(device));
        let compute = kernels.filter(|kernel| !kernel.communicates);
        counts.push(compute.clone().count() as f64);
        step.compute = compute.map(|kernel| kernel.time.length()).sum();
    }
    mark_steady(&mut steps, &counts);
    steps
}

fn mark_steady(steps: &mut [StepWork], counts: &[f64]) {
    let busy = (0..steps.len()).filter(|step| counts[*step] > 0.0);
    let edges = [busy.clone().min(), busy.clone().max()];
    let usual_count = median_of(busy.clone().map(|step| counts[step]));
    let usual_length = median_of(busy.clone().map(|step| steps[step].time.length()));
    let mut is_warm = false;
    for position in busy {
        let is_edge = edges.contains(&Some(position));
        let step = &mut steps[position];
        step.is_whole = !is_edge || counts[position] >= MIN_WHOLE_SHARE * usual_count;
        let is_quick = step.time.length() <= MAX_WARM_RATIO * usual_length;
        is_warm |= Some(position) != edges[0] && is_quick;
        step.is_steady = step.is_whole && is_warm;
    }
    if !steps.iter().any(|step| step.is_steady)
        && let Some(only) = steps.iter_mut().rfind(|step| step.is_whole)
    {
        only.is_steady = true;
    }
}

/// The issues that figures come from: those of each steady step, or else all as one.
pub fn steady_ranges(steps: &[StepWork], sequence: &Sequence) -> Vec<(Range<usize>, f64)> {
    let steady = steps.iter().filter(|step| step.is_steady);
    let mut ranges: Vec<_> = steady.map(|step| (step.issues(), step.interval)).collect();
    if ranges.is_empty() {
        ranges.push((0..sequence.issues.len(), 0.0));
    }
    ranges
}
