//! One typical step across ranks, with the critical path drawn on it.
//!
//! Rows share the model's rough clock, so the picture is right without `--align`. A large job shows
//! a few of its GPUs, and the path runs through one more row while it is on any other.

use std::collections::{BTreeMap, BTreeSet};

use super::markup::{key, section};
use super::plot::{Emphasis, HOST, INK, Plot};
use super::strip::{ACTIVITIES, COLUMNS, Strip};
use crate::diagnosis::{Stretch, StretchKind, Study};
use crate::job::interval::Interval;
use crate::job::line::Line;
use crate::job::steps::JobSteps;
use crate::job::{Model, Workload};
use crate::text::{count, nanoseconds};

const MAX_ROWS: usize = 32;
/// Of each cause, and of the critical path, so that rows remain for their peers.
const ROWS_PER_CAUSE: usize = 2;
const ROWS_FOR_PATH: usize = 16;
const ROW_HEIGHT: usize = 18;
const ROW_GAP: usize = 2;
const PATH_COLOURS: [(&str, &str); 2] = [
    (INK, "Critical path on the GPU"),
    (HOST, "Critical path on the host"),
];

/// A level piece of the drawn path.
struct Visit {
    y: usize,
    start: usize,
    end: usize,
    colour: &'static str,
}

pub struct OneStep {
    /// `None` for the whole of a trace without steps.
    number: Option<i64>,
    path: Vec<Stretch>,
    /// For each of the model's GPUs, from its times to the picture's, which start at 0.
    clocks: Vec<Line>,
    length: f64,
    /// Positions among the model's GPUs.
    shown: BTreeSet<usize>,
    /// How many GPUs ran this step.
    gpus: usize,
    /// Whether transfers relate the clocks of them all.
    is_linked: bool,
}

impl OneStep {
    /// `None` where there is neither such a step nor a critical path.
    pub fn of(
        number: Option<i64>,
        model: &Model,
        workloads: &[Workload],
        numbers: &JobSteps,
        study: Option<&Study>,
    ) -> Option<Self> {
        let path = study.map_or_else(Vec::new, |study| study.path.clone());
        let mut spans: Vec<(usize, Interval)> = Vec::new();
        for (gpu, workload) in workloads.iter().enumerate() {
            let mut steps = workload.steps.iter();
            let step = steps.find(|step| Some(numbers.number(gpu, step)) == number);
            match number {
                Some(_) => spans.extend(step.map(|step| (gpu, step.time))),
                None if !path.is_empty() => spans.push((gpu, model.gpus[gpu].span)),
                None => {}
            }
        }
        // Hosts run ahead of their GPUs, so the path bounds a step's work better than markers do.
        let on_path = path.iter().map(|stretch| (stretch.gpu, stretch.time));
        let mut extents = extents_by_clock(spans.iter().copied(), model);
        extents.extend(extents_by_clock(on_path, model));
        let length = extents.values().map(|extent| extent.length());
        let length = length.reduce(f64::max).filter(|length| *length > 0.0)?;
        let mut clocks = Vec::new();
        for gpu in &model.gpus {
            let extent = extents.get(&gpu.clock.reference);
            let start = extent.map_or(0.0, |extent| extent.start);
            clocks.push(gpu.clock.to_reference.then(Line::shift(-start)));
        }
        let gpus: Vec<usize> = spans.iter().map(|(gpu, _)| *gpu).collect();
        Some(Self {
            number,
            shown: choose_rows(&gpus, &path, model, study),
            path,
            clocks,
            length,
            gpus: gpus.len(),
            is_linked: extents.len() == 1,
        })
    }

    /// What the picture covers, in the GPU's own times. `None` if it has no row.
    pub fn window(&self, gpu: usize) -> Option<Interval> {
        let back = self.clocks[gpu].inverse();
        self.shown.contains(&gpu).then(|| Interval {
            start: back.apply(0.0),
            end: back.apply(self.length),
        })
    }

    pub fn section(
        &self,
        model: &Model,
        strips: &BTreeMap<usize, Strip>,
        suspects: &BTreeSet<i64>,
    ) -> String {
        let has_row = |stretch: &Stretch| strips.contains_key(&stretch.gpu);
        let has_others = !self.path.iter().all(has_row);
        let rows = strips.len() + usize::from(has_others);
        let mut plot = Plot::new(COLUMNS, rows * ROW_HEIGHT);
        let mut has_marks = false;
        for (row, (gpu, strip)) in strips.iter().enumerate() {
            let rank = model.gpus[*gpu].rank;
            let emphasis = Emphasis::marked_if(suspects.contains(&rank));
            has_marks |= emphasis == Emphasis::Marked;
            plot.fill_row(strip, row * ROW_HEIGHT, ROW_HEIGHT - ROW_GAP);
            plot.label_row(middle(row), &format!("rank {rank}"), emphasis);
        }
        if has_others {
            plot.label_row(middle(strips.len()), "others", Emphasis::Plain);
        }
        let row_of = |gpu: usize| strips.keys().position(|shown| *shown == gpu);
        self.draw_path(&mut plot, |gpu| row_of(gpu).unwrap_or(strips.len()));
        plot.time_axis(self.length);

        let is_drawn = |colour: &str| strips.values().any(|strip| strip.contains(&colour));
        let activities = ACTIVITIES
            .into_iter()
            .filter(|(colour, _)| is_drawn(colour));
        let is_used = |colour: &str| self.path.iter().any(|each| path_colour(each) == colour);
        let path = PATH_COLOURS
            .into_iter()
            .filter(|(colour, _)| is_used(colour));
        let title = match self.number {
            Some(_) => "One step across ranks",
            None => "The trace across ranks",
        };
        let mut explanation = self.explanation(model);
        if has_marks {
            explanation += " Ranks in red are named by the diagnosis.";
        }
        let html = plot.finish(title) + &key(activities.chain(path));
        section(title, &explanation, &html)
    }

    /// A stretch that is too short to see joins the next one, which bounds the picture's size.
    fn draw_path(&self, plot: &mut Plot, row_of: impl Fn(usize) -> usize) {
        let column = |gpu: usize, time: f64| {
            let share = self.clocks[gpu].apply(time) / self.length;
            (share * COLUMNS as f64).round() as usize
        };
        let Some(first) = self.path.first() else {
            return;
        };
        let mut start = column(first.gpu, first.time.start);
        let mut visits: Vec<Visit> = Vec::new();
        for stretch in &self.path {
            let end = column(stretch.gpu, stretch.time.end);
            if end <= start {
                continue;
            }
            let y = middle(row_of(stretch.gpu));
            let colour = path_colour(stretch);
            match visits.last_mut() {
                Some(last) if last.y == y && last.colour == colour => last.end = end,
                _ => visits.push(Visit {
                    y,
                    start,
                    end,
                    colour,
                }),
            }
            start = end;
        }
        let hop = |two: &[Visit]| format!("M{} {}V{}", two[0].end, two[0].y, two[1].y);
        plot.stroke(INK, 0.7, &visits.windows(2).map(hop).collect::<String>());
        for (colour, _) in PATH_COLOURS {
            let own = visits.iter().filter(|visit| visit.colour == colour);
            let lines = own.map(|visit| format!("M{} {}H{}", visit.start, visit.y, visit.end));
            plot.stroke(colour, 3.0, &lines.collect::<String>());
        }
    }

    fn explanation(&self, model: &Model) -> String {
        let mut text = match self.number {
            Some(number) => format!("Step {number}, which is of median length."),
            None => "The trace has no steps, so all its work counts as one.".to_owned(),
        };
        text += &self.path_in_words(model);
        if self.shown.len() < self.gpus {
            let gpus = count(self.gpus, "GPU");
            text += &format!(" The rows are {} of {gpus}.", self.shown.len());
        }
        if !self.is_linked {
            text += " Rows whose clocks no transfer links each start on their own.";
        }
        text
    }

    fn path_in_words(&self, model: &Model) -> String {
        let by_rank = longest_first(&self.path, |stretch| model.gpus[stretch.gpu].rank);
        let whole: f64 = by_rank.iter().map(|(_, time)| time).sum();
        let Some((rank, on_rank)) = by_rank.first().filter(|_| whole > 0.0) else {
            return String::new();
        };
        let share = |time: f64| format!("{:.0}%", 100.0 * time / whole);
        let kinds = longest_first(&self.path, |stretch| stretch.kind.name());
        let kinds: Vec<String> = kinds
            .into_iter()
            .map(|(kind, time)| format!("{} {kind}", share(time)))
            .collect();
        let mut text = format!(
            " The critical path is the chain of work that sets its time. It takes {}: {}.",
            nanoseconds(whole),
            kinds.join(", ")
        );
        if by_rank.len() > 1 {
            let share = share(*on_rank);
            text += &format!(" Rank {rank} has the largest part of it, {share}.");
        } else if self.gpus > 1 {
            text += &format!(" All of it lies on rank {rank}.");
        }
        text
    }
}

fn path_colour(stretch: &Stretch) -> &'static str {
    match stretch.kind {
        StretchKind::Host => HOST,
        StretchKind::Compute | StretchKind::Transfer => INK,
    }
}

/// The height of a row's centre.
fn middle(row: usize) -> usize {
    row * ROW_HEIGHT + (ROW_HEIGHT - ROW_GAP) / 2
}

/// For each reference clock, what covers the times of the GPUs that are linked to it.
fn extents_by_clock(
    times: impl Iterator<Item = (usize, Interval)>,
    model: &Model,
) -> BTreeMap<usize, Interval> {
    let mut extents: BTreeMap<usize, Interval> = BTreeMap::new();
    for (gpu, time) in times {
        let clock = model.gpus[gpu].clock;
        let time = Interval {
            start: clock.to_reference.apply(time.start),
            end: clock.to_reference.apply(time.end),
        };
        let extent = extents.entry(clock.reference).or_insert(time);
        *extent = extent.covering(time);
    }
    extents
}

/// The path's time for each key.
fn longest_first<K: Ord>(path: &[Stretch], key: impl Fn(&Stretch) -> K) -> Vec<(K, f64)> {
    let mut times: BTreeMap<K, f64> = BTreeMap::new();
    for stretch in path {
        *times.entry(key(stretch)).or_default() += stretch.time.length();
    }
    let mut times: Vec<(K, f64)> = times.into_iter().collect();
    times.sort_by(|a, b| b.1.total_cmp(&a.1));
    times
}

/// Some of each cause, those with the most of the path, and others from all over the job.
fn choose_rows(
    gpus: &[usize],
    path: &[Stretch],
    model: &Model,
    study: Option<&Study>,
) -> BTreeSet<usize> {
    if gpus.len() <= MAX_ROWS {
        return gpus.iter().copied().collect();
    }
    let mut wanted: Vec<usize> = Vec::new();
    for cause in study.iter().flat_map(|study| &study.diagnosis.causes) {
        let is_named = |gpu: &&usize| cause.ranks.contains(&model.gpus[**gpu].rank);
        wanted.extend(gpus.iter().filter(is_named).take(ROWS_PER_CAUSE));
    }
    let on_path = longest_first(path, |stretch| stretch.gpu).into_iter();
    wanted.extend(on_path.map(|(gpu, _)| gpu).take(ROWS_FOR_PATH));
    wanted.retain(|gpu| gpus.contains(gpu));
    let mut shown: BTreeSet<usize> = wanted.into_iter().take(MAX_ROWS).collect();
    let spare = MAX_ROWS - shown.len();
    shown.extend((0..spare).map(|row| gpus[row * gpus.len() / spare]));
    shown
}
