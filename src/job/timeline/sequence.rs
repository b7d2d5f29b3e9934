//! A GPU's kernels in the order of their launches, with the host's waits between them.
//!
//! All threads count as one, since a framework's threads launch in turn. Where launches are not
//! traced, or merely follow the GPU, the order is that of the starts and the host takes no time.

use super::kernels::{Device, Kernel};
use super::process::Timeline;
use crate::job::interval::Interval;
use crate::job::median::{mean, median_of};

/// A kernel that starts this soon after its launch was waiting for it.
const PROMPT_NS: f64 = 50_000.0;
/// With this many kernels pending, a launch may be held up by a full queue.
const FULL_QUEUE: usize = 500;
/// A host that goes on this soon after its GPU is done, from a long gap, was waiting for the GPU.
const WAKING_NS: f64 = 150_000.0;

#[derive(Clone, Copy)]
pub enum Action {
    /// A position among the device's kernels.
    Launch(usize),
    /// Until this time.
    Wait(f64),
}

#[derive(Clone, Copy)]
pub struct Issue {
    pub action: Action,
    /// When a launch returned, or a wait began.
    pub at: f64,
    /// The host's own time since the issue before.
    pub gap: f64,
    /// The rest of that time, which a full queue explains.
    pub held: f64,
}

pub struct Sequence {
    pub issues: Vec<Issue>,
    pub is_traced: bool,
}

impl Issue {
    fn new(action: Action, at: f64) -> Self {
        Self {
            action,
            at,
            gap: 0.0,
            held: 0.0,
        }
    }

    pub fn kernel<'d>(&self, device: &'d Device) -> Option<&'d Kernel> {
        match self.action {
            Action::Launch(kernel) => Some(&device.kernels[kernel]),
            Action::Wait(_) => None,
        }
    }

    pub fn is_prompt(&self, kernel: &Kernel) -> bool {
        kernel.time.start - self.at <= PROMPT_NS
    }
}

impl Sequence {
    pub fn of(device: &Device, timeline: &Timeline) -> Self {
        let kernels = device.kernels.iter().enumerate();
        let traced = device.kernels.iter().filter_map(|kernel| kernel.launch);
        if 2 * traced.count() < device.kernels.len() || follows_the_gpu(device) {
            let at_start = |(position, kernel): (usize, &Kernel)| {
                Issue::new(Action::Launch(position), kernel.time.start)
            };
            return Self {
                issues: kernels.map(at_start).collect(),
                is_traced: false,
            };
        }
        let mut latest = f64::INFINITY;
        let mut launches = Vec::with_capacity(device.kernels.len());
        for (position, kernel) in kernels {
            let at = kernel.launch.map_or(latest, |launch| launch.call.end);
            latest = at.min(kernel.time.start);
            launches.push(Issue::new(Action::Launch(position), latest));
        }
        launches.sort_by(|a, b| a.at.total_cmp(&b.at));
        Self {
            issues: with_waits(&launches, &waits(device, timeline), device),
            is_traced: true,
        }
    }
}

/// Each kernel is launched as the one before it ends, so the host was waiting within its calls.
fn follows_the_gpu(device: &Device) -> bool {
    let is_prompt = |kernel: &&Kernel| {
        let launch = kernel.launch;
        launch.is_none_or(|launch| kernel.time.start - launch.call.end <= PROMPT_NS)
    };
    if 10 * device.kernels.iter().filter(is_prompt).count() < 9 * device.kernels.len() {
        return false;
    }
    let pairs = device.kernels.windows(2);
    let usual_gap = median_of(pairs.map(|two| (two[1].time.start - two[0].time.end).abs()));
    usual_gap < 0.1 * mean(device.kernels.iter().map(|kernel| kernel.time.length()))
}

/// Those of the threads that launch on the device, in order.
fn waits(device: &Device, timeline: &Timeline) -> Vec<Interval> {
    let launches = device.kernels.iter().filter_map(|kernel| kernel.launch);
    let mut threads: Vec<i64> = launches.map(|launch| launch.thread).collect();
    threads.dedup();
    threads.sort_unstable();
    let own = timeline.host.waits.iter();
    let own = own.filter(|(thread, _)| threads.binary_search(thread).is_ok());
    let mut waits: Vec<Interval> = own.map(|(_, time)| *time).collect();
    waits.sort_by(|a, b| a.start.total_cmp(&b.start));
    waits
}

fn with_waits(launches: &[Issue], waits: &[Interval], device: &Device) -> Vec<Issue> {
    let gaps = launches.windows(2).map(|two| two[1].at - two[0].at);
    let usual_gap = median_of(gaps.filter(|gap| *gap > 0.0));
    let mut issues = Vec::with_capacity(launches.len() + waits.len());
    let mut waits = waits.iter().copied().peekable();
    let mut now = launches.first().map_or(0.0, |first| first.at);
    let mut all_done = now;
    let mut started = 0;
    for (launched, launch) in launches.iter().enumerate() {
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
                issues.push(Issue {
                    gap: wait.start - now,
                    ..Issue::new(Action::Wait(wait.end), wait.start)
                });
                now = wait.end;
            }
        }
        let later = device.kernels[started..].iter();
        started += later
            .take_while(|kernel| kernel.time.start <= launch.at)
            .count();
        let elapsed = launch.at - now;
        let is_full = launched.saturating_sub(started) >= FULL_QUEUE;
        let gap = if is_full {
            elapsed.min(usual_gap)
        } else {
            elapsed
        };
        issues.push(Issue {
            gap,
            held: elapsed - gap,
            ..*launch
        });
        now = launch.at;
        all_done = all_done.max(launch.kernel(device).map_or(now, |kernel| kernel.time.end));
    }
    issues
}
