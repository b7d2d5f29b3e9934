//! How long a GPU's compute kernels take, and how much that changes from step to step.
//!
//! One name may serve several shapes, as a matrix product's does. So kernels go by a signature:
//! their name with those of their neighbours on the stream.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use xxhash_rust::xxh3::xxh3_64;

use super::step_work::{StepWork, steady_ranges};
use crate::cells::FastMap;
use crate::job::median::{mean, median_of};
use crate::job::timeline::sequence::{Action, Sequence};
use crate::job::timeline::{Device, Timeline};
use crate::runtime::lock;

/// So many of the latest steps tell how kernels vary.
const COMPARED_STEPS: usize = 16;

pub struct KernelTimes {
    pub signature: u64,
    pub name: Arc<str>,
    pub count: f64,
    pub total: f64,
    /// The mean without the longest and shortest twentieth.
    pub usual: f64,
    /// The typical relative change of one kernel from a step to the next.
    pub variation: f64,
}

/// Keeps each name once for all processes.
#[derive(Default)]
pub struct Names(Mutex<HashSet<Arc<str>>>);

impl Names {
    pub fn shared(&self, name: &str) -> Arc<str> {
        let mut known = lock(&self.0);
        let shared = known.get(name).cloned().unwrap_or_else(|| name.into());
        known.insert(Arc::clone(&shared));
        shared
    }
}

/// For each of the device's kernels. Communication is nobody's neighbour, since it may be lost.
pub fn signatures(device: &Device, timeline: &Timeline) -> Vec<u64> {
    let names = timeline.names.iter();
    let hashes: Vec<u64> = names.map(|name| xxh3_64(name.text.as_bytes())).collect();
    let hash = |kernel: usize| hashes[device.kernels[kernel].name as usize];
    let mut signatures: Vec<u64> = (0..device.kernels.len()).map(hash).collect();
    let mut last_on_stream = FastMap::default();
    for (position, kernel) in device.kernels.iter().enumerate() {
        if !kernel.communicates
            && let Some(before) = last_on_stream.insert(kernel.stream, position)
        {
            signatures[position] ^= hash(before).rotate_left(21);
            signatures[before] ^= hash(position).rotate_left(43);
        }
    }
    signatures
}

#[derive(Default)]
struct Samples {
    name: u32,
    steady: Vec<f64>,
    /// Those of each step that is compared.
    by_step: Vec<Vec<f64>>,
}

pub fn of(
    device: &Device,
    timeline: &Timeline,
    sequence: &Sequence,
    steps: &[StepWork],
    names: &Names,
) -> Vec<KernelTimes> {
    let signatures = signatures(device, timeline);
    let compute = |range: std::ops::Range<usize>| {
        sequence.issues[range].iter().filter_map(|issue| {
            let Action::Launch(position) = issue.action else {
                return None;
            };
            let position = position as usize;
            let kernel = &device.kernels[position];
            (!kernel.communicates).then_some((signatures[position], kernel))
        })
    };
    let mut samples: FastMap<u64, Samples> = FastMap::default();
    for (range, _) in steady_ranges(steps, sequence) {
        for (signature, kernel) in compute(range) {
            let samples = samples.entry(signature).or_default();
            samples.name = kernel.name;
            samples.steady.push(kernel.time.length());
        }
    }
    let compared = steps.iter().rev().filter(|step| step.is_whole);
    for (position, step) in compared.take(COMPARED_STEPS).enumerate() {
        for (signature, kernel) in compute(step.issues()) {
            if let Some(samples) = samples.get_mut(&signature) {
                samples.by_step.resize(position + 1, Vec::new());
                samples.by_step[position].push(kernel.time.length());
            }
        }
    }
    let sum_up = |(signature, mut samples): (u64, Samples)| KernelTimes {
        signature,
        name: names.shared(&timeline.names[samples.name as usize].text),
        count: samples.steady.len() as f64,
        total: samples.steady.iter().sum(),
        usual: trimmed_mean(&mut samples.steady),
        variation: variation(&samples.by_step),
    };
    let mut kernels: Vec<KernelTimes> = samples.into_iter().map(sum_up).collect();
    kernels.sort_by_key(|kernel| kernel.signature);
    kernels
}

fn trimmed_mean(values: &mut [f64]) -> f64 {
    let trimmed = values.len() / 20;
    let (_, _, longer) = values.select_nth_unstable_by(trimmed, f64::total_cmp);
    if trimmed > 0 {
        longer.select_nth_unstable_by(longer.len() - trimmed, f64::total_cmp);
    }
    mean(values[trimmed..values.len() - trimmed].iter().copied())
}

fn variation(by_step: &[Vec<f64>]) -> f64 {
    let alike = by_step
        .windows(2)
        .filter(|two| two[0].len() == two[1].len());
    let pairs = alike.flat_map(|two| two[0].iter().zip(&two[1]));
    median_of(pairs.map(|(a, b)| 2.0 * (a - b).abs() / (a + b).max(1.0)))
}
