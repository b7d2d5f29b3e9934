//! The share of time that each rank's GPUs computed, over the run.
//!
//! The run's length fixes the time that a column covers. Each process is then reduced to its
//! columns as it is read, so memory grows with the ranks, and not with the kernels.

use std::collections::{BTreeMap, BTreeSet};

use super::markup::{key, section};
use super::plot::{Emphasis, Plot, TEXT_HEIGHT};
use crate::job::interval::{Interval, Union};
use crate::run::Run;
use crate::time::Span;

const COLUMNS: usize = 120;
/// Beyond this, neighbouring ranks share a row.
const MAX_ROWS: usize = 128;

/// Of one process, from 0 to 1.
pub type Columns = [f32; COLUMNS];
pub const NO_COMPUTE: Columns = [0.0; COLUMNS];

/// What turns times into columns. Time counts from the first kernel on each clock.
pub struct Scale {
    /// For each process, the start of the first kernel on its timeline.
    origins: Vec<i64>,
    /// Of the longest timeline.
    length_ns: f64,
}

impl Scale {
    /// From the span of each GPU, with its process. `None` if no kernel took any time.
    pub fn of(spans: &[(usize, Span)], run: &Run) -> Option<Self> {
        let mut timelines = BTreeMap::new();
        for &(process, span) in spans {
            let timeline = run.partitions[process].timeline();
            let whole = timelines.entry(timeline).or_insert(span);
            whole.start = whole.start.min(span.start);
            whole.end = whole.end.max(span.end);
        }
        let length = |span: &Span| span.end.saturating_sub(span.start);
        let length = timelines.values().map(length).max()?;
        let mut origins = Vec::new();
        for partition in &run.partitions {
            let span = timelines.get(&partition.timeline());
            origins.push(span.map_or(0, |span| span.start));
        }
        (length > 0).then_some(Self {
            origins,
            length_ns: length as f64,
        })
    }

    /// `computing` has an entry for each of the process's GPUs, in times that count from `origin`.
    pub fn columns(&self, process: usize, origin: i64, computing: &[Union]) -> Columns {
        let first = self.origins[process].saturating_sub(origin) as f64;
        let width = self.length_ns / COLUMNS as f64;
        let available = width * computing.len().max(1) as f64;
        std::array::from_fn(|column| {
            let start = first + column as f64 * width;
            let end = start + width;
            let gpus = computing.iter();
            let used: f64 = gpus.map(|gpu| gpu.within(Interval { start, end })).sum();
            (used / available) as f32
        })
    }
}

pub struct HeatMap {
    pub scale: Scale,
    pub processes: Vec<Columns>,
}

impl HeatMap {
    pub fn section(&self, run: &Run, slow_ranks: &BTreeSet<i64>) -> String {
        let per_row = self.processes.len().div_ceil(MAX_ROWS);
        let mut explanation =
            String::from("The share of time in kernels other than those that communicate.");
        if !slow_ranks.is_empty() {
            explanation += " ◀ marks a slow rank.";
        }
        if per_row > 1 {
            explanation += &format!(" A row is the mean of up to {per_row} ranks.");
        }
        if run.timelines() > 1 {
            explanation += " Each host's time counts from its own first kernel.";
        }
        let colours = [0.0, 0.25, 0.5, 0.75, 1.0].map(shade);
        let meanings = ["0%", "25%", "50%", "75%", "100% computing"];
        let key = key(colours.iter().map(String::as_str).zip(meanings));
        let html = self.picture(run, per_row, slow_ranks) + &key;
        section("Compute by rank and time", &explanation, &html)
    }

    fn picture(&self, run: &Run, per_row: usize, slow_ranks: &BTreeSet<i64>) -> String {
        let rows = self.processes.chunks(per_row);
        let height = (400 / rows.len()).clamp(4, 20);
        let rows_per_label = TEXT_HEIGHT.div_ceil(height);
        let mut plot = Plot::new(COLUMNS, rows.len() * height);
        for (row, (processes, partitions)) in rows.zip(run.partitions.chunks(per_row)).enumerate() {
            let mean = |column: usize| {
                let sum: f32 = processes.iter().map(|shares| shares[column]).sum();
                sum / processes.len() as f32
            };
            let colours: Vec<String> = (0..COLUMNS).map(mean).map(shade).collect();
            plot.fill_row(&colours, row * height, height);
            let middle = row * height + height / 2;
            if row % rows_per_label == 0 {
                let name = format!("rank {}", partitions[0].rank());
                plot.label_row(middle, &name, Emphasis::Plain);
            }
            let mut ranks = partitions.iter().map(|partition| partition.rank());
            if ranks.any(|rank| slow_ranks.contains(&rank)) {
                plot.mark_row(middle);
            }
        }
        plot.time_axis(self.scale.length_ns);
        plot.finish("GPU compute by rank and time")
    }
}

/// One hue from pale to dark, which also reads in grey.
fn shade(share: f32) -> String {
    let lightness = 97.0 - 75.0 * share.clamp(0.0, 1.0);
    format!("hsl(212,70%,{lightness:.0}%)")
}
