//! A GPU's kernels in the order of their launches, with the host's waits between them.
//!
//! All threads count as one, since a framework's threads launch in turn. Where launches are not
//! traced, or merely follow the GPU, the order is that of the starts and the host takes no time.

use std::collections::BTreeSet;

use super::kernels::{Device, Kernel};
use super::launches::Launches;
use super::process::Timeline;
use crate::job::interval::Interval;
use crate::job::median::{mean, median_of};
use crate::store::spill::Spillable;

/// A kernel that starts this soon after its launch was waiting for it.
const PROMPT_NS: f64 = 50_000.0;
/// With this many kernels pending, a launch may be held up by a full queue.
const FULL_QUEUE: usize = 500;
/// A host that goes on this soon after its GPU is done, from a long gap, was waiting for the GPU.
const WAKING_NS: f64 = 150_000.0;

#[derive(Clone, Copy)]
pub enum Action {
    /// A position among the device's kernels.
    Launch(u32),
    /// A position among the sequence's `wait_ends`.
    Wait(u32),
}

#[derive(Clone, Copy)]
pub struct Issue {
    pub action: Action,
    /// When a launch returned, or a wait began.
    pub at: f64,
    /// The host's own time since the issue before. A full queue explains the rest of that time.
    pub gap: f64,
}

pub struct Sequence {
    pub issues: Spillable<Issue>,
    pub wait_ends: Vec<f64>,
    pub is_traced: bool,
}

impl Issue {
    pub fn kernel<'d>(&self, device: &'d Device) -> Option<&'d Kernel> {
        match self.action {
            Action::Launch(kernel) => Some(&device.kernels[kernel as usize]),
            Action::Wait(_) => None,
        }
    }

    pub fn is_prompt(&self, kernel: &Kernel) -> bool {
        kernel.time.start - self.at <= PROMPT_NS
    }
}

impl Sequence {
    pub fn of(device: &Device, timeline: &Timeline) -> Self {
        let kernels = &device.kernels;
        let mut issues = Vec::with_capacity(kernels.len() + timeline.host.waits.len());
        let mut threads = BTreeSet::new();
        let mut traced = 0;
        let mut late = 0;
        let mut latest = f64::INFINITY;
        for (position, kernel) in (0..).zip(kernels) {
            if let Some(launch) = timeline.launch(kernel) {
                latest = launch.call.end;
                threads.insert(launch.thread);
                traced += 1;
                late += usize::from(kernel.time.start - latest > PROMPT_NS);
            }
            latest = latest.min(kernel.time.start);
            issues.push(Issue {
                action: Action::Launch(position),
                at: latest,
                gap: 0.0,
            });
        }
        let mut sequence = Self {
            issues: issues.into(),
            wait_ends: Vec::new(),
            is_traced: 2 * traced >= kernels.len() && !follows_the_gpu(device, late),
        };
        if sequence.is_traced {
            sequence
                .issues
                .to_mut()
                .sort_by(|a, b| a.at.total_cmp(&b.at));
            let passed = sequence.measure_gaps(&waits(&threads, timeline), device);
            sequence.insert(&passed);
        } else {
            for (issue, kernel) in sequence.issues.to_mut().iter_mut().zip(kernels) {
                issue.at = kernel.time.start;
            }
        }
        if timeline.may_spill {
            sequence.issues.spill_if_huge();
        }
        sequence
    }

    /// One for each device. The timeline then forgets its launches, which frees their memory.
    pub fn take_all(timeline: &mut Timeline) -> Vec<Self> {
        let devices = timeline.devices.iter();
        let sequences = devices.map(|device| Self::of(device, timeline)).collect();
        timeline.host.launches = Launches::default();
        sequences
    }

    /// Gives each launch its gap. Returns the waits that held the host up, each with the number of
    /// launches before it.
    fn measure_gaps(&mut self, waits: &[Interval], device: &Device) -> Vec<(usize, Issue)> {
        let gaps = self.issues.windows(2).map(|two| two[1].at - two[0].at);
        let usual_gap = median_of(gaps.filter(|gap| *gap > 0.0));
        let mut holding = Vec::new();
        let mut waits = waits.iter().copied().peekable();
        let mut now = self.issues.first().map_or(0.0, |first| first.at);
        let mut all_done = now;
        let mut started = 0;
        for (launched, launch) in self.issues.to_mut().iter_mut().enumerate() {
            let mut passed = Vec::new();
            while let Some(wait) = waits.next_if(|wait| wait.start < launch.at) {
                // One during which another thread launches holds nothing up.
                passed.extend((wait.end <= launch.at).then_some(wait));
            }
            let is_long = all_done - now > (10.0 * usual_gap).max(1e6);
            if passed.is_empty() && is_long && (0.0..WAKING_NS).contains(&(launch.at - all_done)) {
                passed.push(Interval {
                    start: now,
                    end: all_done,
                });
            }
            for wait in passed {
                if wait.start >= now {
                    let issue = Issue {
                        action: Action::Wait(self.wait_ends.len() as u32),
                        at: wait.start,
                        gap: wait.start - now,
                    };
                    holding.push((launched, issue));
                    self.wait_ends.push(wait.end);
                    now = wait.end;
                }
            }
            let later = device.kernels[started..].iter();
            started += later
                .take_while(|kernel| kernel.time.start <= launch.at)
                .count();
            launch.gap = launch.at - now;
            if launched.saturating_sub(started) >= FULL_QUEUE {
                launch.gap = launch.gap.min(usual_gap);
            }
            now = launch.at;
            all_done = all_done.max(launch.kernel(device).map_or(now, |kernel| kernel.time.end));
        }
        holding
    }

    /// From the back, so that each launch moves once and no second list is needed.
    fn insert(&mut self, waits: &[(usize, Issue)]) {
        let issues = self.issues.to_mut();
        let mut unmoved = issues.len();
        issues.extend(waits.iter().map(|(_, wait)| *wait));
        for (earlier_waits, &(launched, wait)) in waits.iter().enumerate().rev() {
            let place = launched + earlier_waits;
            issues.copy_within(launched..unmoved, place + 1);
            issues[place] = wait;
            unmoved = launched;
        }
    }
}

/// Each kernel is launched as the one before it ends, so the host was waiting within its calls.
/// `late` of the kernels did not start promptly.
fn follows_the_gpu(device: &Device, late: usize) -> bool {
    if 10 * late > device.kernels.len() {
        return false;
    }
    let pairs = device.kernels.windows(2);
    let usual_gap = median_of(pairs.map(|two| (two[1].time.start - two[0].time.end).abs()));
    usual_gap < 0.1 * mean(device.kernels.iter().map(|kernel| kernel.time.length()))
}

/// Those of these threads, in order.
fn waits(threads: &BTreeSet<i64>, timeline: &Timeline) -> Vec<Interval> {
    let all = timeline.host.waits.iter();
    let own = all.filter(|(thread, _)| threads.contains(thread));
    let mut waits: Vec<Interval> = own.map(|(_, time)| *time).collect();
    waits.sort_by(|a, b| a.start.total_cmp(&b.start));
    waits
}
