//! How fast a host launches, and how long its GPU stood idle for want of a launch.

use super::step_work::{StepWork, steady_ranges};
use crate::cells::FastMap;
use crate::job::median::median_of;
use crate::job::timeline::Device;
use crate::job::timeline::sequence::Sequence;

/// A gap is long from here on, if it is also [`LONG_GAP_RATIO`] times the usual one.
const MIN_LONG_GAP_NS: f64 = 2e6;
const LONG_GAP_RATIO: f64 = 5.0;

/// Within the steady steps.
pub struct Pace {
    pub launches: f64,
    /// From the first launch of each step to its last kernel's end.
    pub elapsed: f64,
    /// All gaps between launches, without waits for the GPU.
    pub own_time: f64,
    pub starved: f64,
    /// The median time from a launch to its kernel's start.
    pub lead: f64,
    /// Gaps from this length on are long.
    pub long_gap: f64,
    pub long_gaps: Vec<LongGap>,
    /// Of each step.
    pub longest_gaps: Vec<f64>,
}

pub struct LongGap {
    /// A position among the steady steps.
    pub step: usize,
    pub length: f64,
    pub starved: f64,
}

impl Pace {
    pub fn of(device: &Device, sequence: &Sequence, steps: &[StepWork]) -> Option<Self> {
        if !sequence.is_traced {
            return None;
        }
        let gaps = sequence.issues.iter().map(|issue| issue.gap);
        let usual_gap = median_of(gaps.filter(|gap| *gap > 0.0));
        let mut pace = Self {
            launches: 0.0,
            elapsed: 0.0,
            own_time: 0.0,
            starved: 0.0,
            lead: 0.0,
            long_gap: MIN_LONG_GAP_NS.max(LONG_GAP_RATIO * usual_gap),
            long_gaps: Vec::new(),
            longest_gaps: Vec::new(),
        };
        let starved = starvation(device, sequence);
        let mut leads = Vec::with_capacity(device.kernels.len());
        for (step, (range, interval)) in steady_ranges(steps, sequence).into_iter().enumerate() {
            let issues = &sequence.issues[range.clone()];
            let mut longest: f64 = 0.0;
            let mut outside = interval;
            let began = issues.first().map_or(0.0, |first| first.at - first.gap) + interval;
            let mut ended = began;
            for (issue, starved) in issues.iter().zip(&starved[range]) {
                let length = (issue.gap - outside).max(0.0);
                let starved = (starved - outside).max(0.0);
                pace.own_time += length;
                pace.starved += starved;
                longest = longest.max(length);
                if length >= pace.long_gap {
                    pace.long_gaps.push(LongGap {
                        step,
                        length,
                        starved,
                    });
                }
                if let Some(kernel) = issue.kernel(device) {
                    leads.push(kernel.time.start - issue.at);
                    ended = ended.max(kernel.time.end);
                    outside = 0.0;
                }
            }
            pace.elapsed += ended - began;
            pace.longest_gaps.push(longest);
        }
        pace.launches = leads.len() as f64;
        pace.lead = median_of(leads.into_iter());
        (pace.elapsed > 0.0).then_some(pace)
    }
}

/// For each issue, how long the GPU had been ready for its kernel when that was launched.
fn starvation(device: &Device, sequence: &Sequence) -> Vec<f64> {
    let mut ends: FastMap<i64, f64> = FastMap::default();
    let mut last_start = None;
    let mut compute_end = f64::MIN;
    let mut starved = vec![0.0; sequence.issues.len()];
    for (issue, starved) in sequence.issues.iter().zip(&mut starved) {
        let Some(kernel) = issue.kernel(device) else {
            continue;
        };
        let start = kernel.time.start;
        if issue.is_prompt(kernel) {
            let ended = ends.values().copied().filter(|end| *end <= start);
            let ready = ended.fold(last_start.unwrap_or(start), f64::max);
            *starved = (issue.at - ready.max(compute_end)).max(0.0);
        }
        ends.insert(kernel.stream, kernel.time.end);
        last_start = Some(start);
        if !kernel.communicates {
            compute_end = compute_end.max(kernel.time.end);
        }
    }
    starved
}
