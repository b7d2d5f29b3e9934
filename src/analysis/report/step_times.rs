//! The time of each step over the run, as bars.

use std::collections::BTreeMap;

use super::markup::{key, section};
use super::plot::{COMPUTE, Emphasis, IDLE, Plot, Rectangle};
use crate::diagnosis::{StepTime, Study};
use crate::job::Workload;
use crate::job::median::{lower_median, mean};
use crate::job::steps::JobSteps;
use crate::text::{count, nanoseconds};

/// Beyond this, neighbouring steps share a bar.
const MAX_BARS: usize = 240;
/// A run of few steps leaves room, or its bars would be as wide as the page.
const MIN_SLOTS: usize = 12;
const SLOT_WIDTH: usize = 8;
const HEIGHT: usize = 120;
/// A warm-up can take a hundred steps' time, and would flatten all other bars.
const MAX_TIMES_STEADY: f64 = 3.0;
const LONGEST: &str = "#c3d8f0";
const UNSTEADY: &str = "#a3abb6";

pub struct StepTimes {
    /// In order.
    steps: Vec<StepTime>,
}

impl StepTimes {
    /// Without a diagnosis, a step's time is that of its marker ranges.
    pub fn of(study: Option<&Study>, workloads: &[Workload], numbers: &JobSteps) -> Self {
        if let Some(study) = study {
            let steps = study.step_times.clone();
            return Self { steps };
        }
        let mut lengths: BTreeMap<i64, Vec<f64>> = BTreeMap::new();
        for (gpu, workload) in workloads.iter().enumerate() {
            for step in &workload.steps {
                let of_step = lengths.entry(numbers.number(gpu, step)).or_default();
                of_step.push(step.time.length());
            }
        }
        let over_gpus = |(number, lengths): (i64, Vec<f64>)| StepTime {
            number,
            ns: mean(lengths.into_iter()),
            is_steady: numbers.all.get(&number) == Some(&true),
        };
        let steps = lengths.into_iter().map(over_gpus).collect();
        Self { steps }
    }

    pub fn typical_number(steps: &[StepTime]) -> Option<i64> {
        let steps = steps.to_vec();
        Self { steps }.typical().map(|step| step.number)
    }

    fn has_steady(&self) -> bool {
        self.steps.iter().any(|step| step.is_steady)
    }

    /// The steady steps, or if there is none, all.
    fn usual(&self) -> impl Iterator<Item = &StepTime> {
        let has_steady = self.has_steady();
        let steps = self.steps.iter();
        steps.filter(move |step| step.is_steady || !has_steady)
    }

    /// The usual step of median length.
    pub fn typical(&self) -> Option<&StepTime> {
        let median = lower_median(self.usual().map(|step| step.ns));
        self.usual().find(|step| step.ns == median)
    }

    /// Empty unless there are steps to compare.
    pub fn section(&self) -> String {
        let Some(typical) = self.typical().filter(|_| self.steps.len() > 1) else {
            return String::new();
        };
        let longest_usual = longest(self.usual());
        let top = longest(&self.steps).min(MAX_TIMES_STEADY * longest_usual);
        let per_bar = self.steps.len().div_ceil(MAX_BARS);
        let noun = if self.has_steady() {
            "steady step"
        } else {
            "step"
        };
        let mut explanation = format!(
            "A step's time is the mean over its GPUs. \
             Over {}, the median is {}, the shortest {} and the longest {}.",
            count(self.usual().count(), noun),
            nanoseconds(typical.ns),
            nanoseconds(shortest(self.usual())),
            nanoseconds(longest_usual)
        );
        if top < longest(&self.steps) {
            let longest = nanoseconds(longest(&self.steps));
            explanation += &format!(" Bars that reach the top are cut off, from up to {longest}.");
        }
        let shortest_of = format!("Shortest of up to {per_bar} steps");
        let mut meanings = match per_bar {
            1 => vec![(COMPUTE, "Step")],
            _ => vec![(COMPUTE, shortest_of.as_str()), (LONGEST, "Longest")],
        };
        if self.steps.iter().any(|step| !step.is_steady) {
            meanings.push((UNSTEADY, "Not steady: warm-up, or not whole on every rank"));
        }
        let mut html = self.picture(per_bar, top);
        if meanings.len() > 1 {
            html += &key(meanings);
        }
        section("Step time", &explanation, &html)
    }

    fn picture(&self, per_bar: usize, top: f64) -> String {
        let bars = self.steps.chunks(per_bar);
        let slots = bars.len().max(MIN_SLOTS);
        let bars_per_label = slots.div_ceil(MIN_SLOTS);
        // Gaps between narrow bars would only flicker.
        let gap = usize::from(slots <= MAX_BARS / 4);
        let mut plot = Plot::new(slots * SLOT_WIDTH, HEIGHT);
        for y in [0, HEIGHT / 2, HEIGHT] {
            let time = nanoseconds(top * (HEIGHT - y) as f64 / HEIGHT as f64);
            plot.label_row(y, &time, Emphasis::Plain);
        }
        plot.stroke(IDLE, 1.0, &format!("M0 {HEIGHT}h{}", slots * SLOT_WIDTH));
        let pixels = |ns: f64| (HEIGHT as f64 * (ns / top).min(1.0)).round() as usize;
        for (slot, steps) in bars.enumerate() {
            let between = |low: usize, high: usize| Rectangle {
                x: slot * SLOT_WIDTH,
                y: HEIGHT - high,
                width: SLOT_WIDTH - gap,
                height: high.saturating_sub(low),
            };
            let steady = || steps.iter().filter(|step| step.is_steady);
            let high = pixels(longest(steady()));
            let low = pixels(shortest(steady())).min(high);
            plot.fill(COMPUTE, between(0, low));
            plot.fill(LONGEST, between(low, high));
            plot.fill(UNSTEADY, between(high, pixels(longest(steps))));
            let number = steps[0].number;
            if let [step] = steps {
                let time = nanoseconds(step.ns);
                plot.tooltip(between(0, HEIGHT), &format!("Step {number}: {time}"));
            }
            if slot % bars_per_label == 0 {
                let emphasis = match slot / bars_per_label % 2 {
                    0 => Emphasis::Plain,
                    _ => Emphasis::Minor,
                };
                let middle = (slot as f64 + 0.5) * SLOT_WIDTH as f64;
                plot.label_column(middle, &number.to_string(), emphasis);
            }
        }
        plot.finish("The time of each step")
    }
}

fn longest<'s>(steps: impl IntoIterator<Item = &'s StepTime>) -> f64 {
    steps.into_iter().map(|step| step.ns).fold(0.0, f64::max)
}

fn shortest<'s>(steps: impl Iterator<Item = &'s StepTime>) -> f64 {
    steps.map(|step| step.ns).fold(f64::INFINITY, f64::min)
}
