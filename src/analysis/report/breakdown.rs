//! What each GPU's time went to, as a stacked bar for each, arranged as the job is.
//!
//! Each pipeline stage starts a new line, and gaps part its tensor groups, or else its hosts. So a
//! heavy stage shows as a line that differs, and a slow GPU as one bar among its peers.

use std::collections::BTreeMap;

use super::facts::Facts;
use super::markup::{self, key};
use super::plot::{Emphasis, MARK, Plot, Rectangle};
use super::verdict::PARTS;
use crate::job::Workload;
use crate::job::model::Gpu;
use crate::run::Run;

/// More than these are GPUs whose peers are unknown.
const MAX_STAGES: usize = 128;
/// A longer stage wraps.
const BARS_PER_LINE: usize = 128;
/// Few bars leave room, or they would be as wide as the page.
const MIN_BARS: usize = 8;
const LABELS_PER_LINE: usize = 16;
const BAR_PITCH: usize = 8;
const BLOCK_GAP: usize = 4;
const MARK_HEIGHT: usize = 3;

struct Bar {
    rank: i64,
    /// Equal for bars that stand together.
    block: i64,
    /// Of the parts, from 0 to 1.
    shares: [f64; PARTS.len()],
    is_marked: bool,
}

/// Empty where the job has no model.
pub fn section(run: &Run, facts: &Facts) -> String {
    let suspects = facts.suspects();
    let stage_of = stage_of_gpus(facts);
    let mut axes = facts.model.layout.iter().flat_map(|layout| &layout.axes);
    let tensor = axes.find(|axis| axis.is_tensor() && axis.stride == 1);
    let mut hosts = BTreeMap::new();
    let mut stages: BTreeMap<Option<i64>, Vec<Bar>> = BTreeMap::new();
    for (position, workload) in facts.workloads.iter().enumerate() {
        let gpu = &facts.model.gpus[position];
        let next = hosts.len() as i64;
        let host = *hosts
            .entry(run.partitions[gpu.process].host())
            .or_insert(next);
        stages.entry(stage_of[position]).or_default().push(Bar {
            rank: gpu.rank,
            block: tensor.map_or(host, |axis| gpu.rank / axis.size),
            shares: shares(workload),
            is_marked: suspects.contains(&gpu.rank),
        });
    }
    if stages.is_empty() {
        return String::new();
    }
    let workloads = facts.workloads.iter();
    let stepping = workloads.filter(|workload| workload.steady_steps().next().is_some());
    let extent = match stepping.count() {
        0 => "from its first kernel to its last",
        gpus if gpus == facts.workloads.len() => "over its steady steps",
        _ => "over its steady steps, or without any, from its first kernel to its last",
    };
    let mut explanation = format!("A bar for each GPU, {extent}.");
    let has_gap = |bars: &Vec<Bar>| bars.iter().any(|bar| bar.block != bars[0].block);
    if stages.values().any(has_gap) {
        let blocks = tensor.map_or("hosts", |_| "tensor groups");
        explanation += &format!(" Gaps part the {blocks}.");
    }
    let marks = (!suspects.is_empty()).then_some((MARK, "Named by the diagnosis"));
    let html = lines(&stages) + &key(PARTS.into_iter().chain(marks));
    markup::section("Time by rank", &explanation, &html)
}

/// For each of the model's GPUs, its pipeline stage, if the job is known to have several.
fn stage_of_gpus(facts: &Facts) -> Vec<Option<i64>> {
    let model = &facts.model;
    if let Some(layout) = &model.layout {
        let stage = |gpu: &Gpu| Some(layout.pipeline()?.position(gpu.rank));
        return model.gpus.iter().map(stage).collect();
    }
    let sends = |gpu: &usize| {
        let mut transfers = model.gpus[*gpu]
            .parts
            .iter()
            .filter_map(|part| part.transfer);
        transfers.any(|id| model.transfers[id as usize].pair.is_some())
    };
    let peers = facts.study.iter().flat_map(|study| &study.stages);
    let stages: Vec<_> = peers.filter(|gpus| gpus.iter().any(sends)).collect();
    let mut stage_of = vec![None; model.gpus.len()];
    if (2..=MAX_STAGES).contains(&stages.len()) {
        for (number, gpus) in (0..).zip(stages) {
            for gpu in gpus {
                stage_of[*gpu] = Some(number);
            }
        }
    }
    stage_of
}

fn shares(workload: &Workload) -> [f64; PARTS.len()] {
    let mut times = workload.shares.parts();
    if workload.steady_steps().next().is_some() {
        let steady = workload.steady_steps().map(|step| step.shares.parts());
        times = std::array::from_fn(|part| steady.clone().map(|parts| parts[part]).sum());
    }
    let whole = times.iter().sum::<f64>().max(1.0);
    times.map(|time| time / whole)
}

fn lines(stages: &BTreeMap<Option<i64>, Vec<Bar>>) -> String {
    let mut lines: Vec<(Option<i64>, &[Bar])> = Vec::new();
    for (stage, bars) in stages {
        lines.extend(bars.chunks(BARS_PER_LINE).map(|line| (*stage, line)));
    }
    let ends = lines.iter().filter_map(|(_, bars)| lefts(bars).pop());
    let width = (ends.max().unwrap_or(0) + BAR_PITCH).max(MIN_BARS * BAR_PITCH);
    let height = (320 / lines.len()).clamp(32, 80);
    let draw = |(stage, bars): &(Option<i64>, &[Bar])| line(*stage, bars, width, height);
    lines.iter().map(draw).collect()
}

/// Where each bar starts.
fn lefts(bars: &[Bar]) -> Vec<usize> {
    let mut lefts = Vec::new();
    for (gaps, block) in bars.chunk_by(|a, b| a.block == b.block).enumerate() {
        for _ in block {
            lefts.push(lefts.len() * BAR_PITCH + gaps * BLOCK_GAP);
        }
    }
    lefts
}

fn line(stage: Option<i64>, bars: &[Bar], width: usize, height: usize) -> String {
    let mut plot = Plot::new(width, height + 1 + MARK_HEIGHT);
    let name = stage.map_or("ranks".to_owned(), |stage| format!("stage {stage}"));
    plot.label_row(height / 2, &name, Emphasis::Plain);
    let bars_per_label = bars.len().div_ceil(LABELS_PER_LINE).next_power_of_two();
    let bars_per_plain_label = bars.len().div_ceil(MIN_BARS).next_power_of_two();
    for (position, (bar, x)) in bars.iter().zip(lefts(bars)).enumerate() {
        let from = |y: usize, height: usize| Rectangle {
            x,
            y,
            width: BAR_PITCH - usize::from(bars.len() <= BARS_PER_LINE / 2),
            height,
        };
        let mut below = 0.0;
        let mut words = Vec::new();
        for ((colour, name), share) in PARTS.into_iter().zip(bar.shares) {
            let pixels = |share: f64| ((share * height as f64).round() as usize).min(height);
            let top = pixels(below + share);
            plot.fill(
                colour,
                from(height - top, top.saturating_sub(pixels(below))),
            );
            below += share;
            words.push(format!("{name} {:.1}%", 100.0 * share));
        }
        plot.tooltip(
            from(0, height),
            &format!("Rank {}: {}", bar.rank, words.join(", ")),
        );
        if bar.is_marked {
            plot.fill(MARK, from(height + 1, MARK_HEIGHT));
        }
        if position % bars_per_label == 0 {
            let emphasis = match position % bars_per_plain_label {
                0 => Emphasis::marked_if(bar.is_marked),
                _ => Emphasis::Minor,
            };
            let middle = (x + BAR_PITCH / 2) as f64;
            plot.label_column(middle, &bar.rank.to_string(), emphasis);
        }
    }
    plot.finish(&format!("Time by rank: {name}"))
}
