//! The share of time that each rank's GPUs computed, over the run, as an SVG picture.
//!
//! A first query finds the run's length, which fixes the time that a column covers. A second one
//! streams the stretches of compute, and each is added to the columns that it overlaps. So memory
//! grows with the ranks, and not with the kernels.

use std::collections::{BTreeMap, HashMap};

use super::totals::positions_by_guid;
use crate::cells::{Chunk, Forward};
use crate::error::Result;
use crate::query::Setup;
use crate::run::Run;
use crate::text::nanoseconds;
use crate::time::Span;
use crate::views;

const COLUMNS: usize = 120;
/// Beyond this, neighbouring ranks share a row.
const MAX_ROWS: usize = 128;
const CELL_WIDTH: usize = 8;
const LABEL_WIDTH: usize = 90;
/// Where the text to the left of the cells ends.
const LABEL_END: usize = LABEL_WIDTH - 6;
const MAP_END: usize = LABEL_WIDTH + COLUMNS * CELL_WIDTH;
const TEXT_HEIGHT: usize = 14;
const LEGEND_STEPS: usize = 20;

const GPU_SPANS: &str = r#"CREATE VIEW gpu_spans AS
    SELECT guid, min(start), max("end") FROM $possible_kernels$ GROUP BY guid, gpu"#;
const STRETCHES: &str = r#"SELECT guid, start, "end" FROM compute_stretches"#;

pub struct HeatMap {
    /// For each process, from 0 to 1.
    shares: Vec<[f64; COLUMNS]>,
    length_ns: f64,
}

/// What turns times into columns, and busy GPUs into shares.
struct Scale {
    /// For each process, the start of the first kernel on its timeline.
    origins: Vec<i64>,
    /// For each process, how many GPUs ran kernels.
    gpus: Vec<f64>,
    /// Of the longest timeline.
    length_ns: f64,
}

impl Scale {
    fn measure(run: &Run, setup: &Setup, positions: &HashMap<&str, usize>) -> Result<Option<Self>> {
        let mut timelines = BTreeMap::new();
        let mut gpus = vec![0.0; run.partitions.len()];
        let statements = views::load(GPU_SPANS, &run.schema, &[])?;
        for row in setup.session(run)?.answer(statements[0].select())?.rows {
            let Some(&process) = row[0].as_str().and_then(|guid| positions.get(guid)) else {
                continue;
            };
            gpus[process] += 1.0;
            if let (Some(start), Some(end)) = (row[1].integer(), row[2].integer()) {
                let timeline = run.partitions[process].timeline();
                let span = timelines.entry(timeline).or_insert(Span { start, end });
                span.start = span.start.min(start);
                span.end = span.end.max(end);
            }
        }
        let lengths = timelines
            .values()
            .map(|span| span.end.saturating_sub(span.start));
        let length = lengths.max().unwrap_or(0);
        if length <= 0 {
            return Ok(None);
        }
        let mut origins = Vec::new();
        for partition in &run.partitions {
            let span = timelines.get(&partition.timeline());
            origins.push(span.map_or(0, |span| span.start));
        }
        Ok(Some(Self {
            origins,
            gpus,
            length_ns: length as f64,
        }))
    }

    /// With a fraction.
    fn column(&self, process: usize, time: Option<i64>) -> f64 {
        let elapsed = time.unwrap_or(0).saturating_sub(self.origins[process]);
        let columns_per_ns = COLUMNS as f64 / self.length_ns;
        elapsed as f64 * columns_per_ns
    }
}

/// Adds what one of `gpus` GPUs computed between two fractional columns.
fn add_stretch(shares: &mut [f64], start: f64, end: f64, gpus: f64) {
    let past_last = shares.len().min(end.ceil() as usize);
    for (column, share) in shares[..past_last]
        .iter_mut()
        .enumerate()
        .skip(start as usize)
    {
        let overlap = end.min(column as f64 + 1.0) - start.max(column as f64);
        *share += overlap / gpus;
    }
}

impl HeatMap {
    /// `None` if no kernel ran. Time counts from the first kernel on each clock.
    pub fn measure(run: &Run, setup: &Setup) -> Result<Option<Self>> {
        let positions = positions_by_guid(run);
        let Some(scale) = Scale::measure(run, setup, &positions)? else {
            return Ok(None);
        };
        let mut shares = vec![[0.0; COLUMNS]; run.partitions.len()];
        for batch in setup.batches(run)? {
            let mut add = |chunk: Option<Chunk>| {
                // No chunk means that the query starts over.
                let Some(chunk) = chunk else {
                    for partition in &batch.partitions {
                        shares[positions[partition.guid()]] = [0.0; COLUMNS];
                    }
                    return Ok(());
                };
                chunk.each_row(|_, row| {
                    if let Some(&process) = row[0].as_str().and_then(|guid| positions.get(guid)) {
                        let start = scale.column(process, row[1].integer());
                        let end = scale.column(process, row[2].integer());
                        add_stretch(&mut shares[process], start, end, scale.gpus[process]);
                    }
                    Ok(())
                })
            };
            setup
                .session(&batch)?
                .stream(STRETCHES, &mut Forward(&mut add))?;
        }
        Ok(Some(Self {
            shares,
            length_ns: scale.length_ns,
        }))
    }

    pub fn ranks_per_row(&self) -> usize {
        self.shares.len().div_ceil(MAX_ROWS)
    }

    /// `is_marked` picks the ranks whose rows get a mark.
    pub fn svg(&self, run: &Run, is_marked: impl Fn(i64) -> bool) -> String {
        let shares_by_row = self.shares.chunks(self.ranks_per_row());
        let partitions_by_row = run.partitions.chunks(self.ranks_per_row());
        let rows = shares_by_row.len();
        let row_height = (400 / rows).clamp(4, 20);
        let rows_per_label = TEXT_HEIGHT.div_ceil(row_height);
        let bottom = rows * row_height;
        let mut svg = format!(
            "<svg viewBox=\"0 0 {} {}\" role=\"img\" aria-label=\"GPU compute by rank and time\" \
             shape-rendering=\"crispEdges\">",
            MAP_END + 20,
            bottom + 44
        );
        for (row, (shares, partitions)) in shares_by_row.zip(partitions_by_row).enumerate() {
            let top = row * row_height;
            let baseline = top + row_height / 2 + 4;
            for column in 0..COLUMNS {
                let sum: f64 = shares.iter().map(|of_rank| of_rank[column]).sum();
                svg += &cell(column, top, row_height, sum / shares.len() as f64);
            }
            if row % rows_per_label == 0 {
                let name = format!("rank {}", partitions[0].rank());
                svg += &label(LABEL_END, baseline.max(10), "end", &name);
            }
            if partitions
                .iter()
                .any(|partition| is_marked(partition.rank()))
            {
                let x = MAP_END + 3;
                svg += &format!(r##"<text x="{x}" y="{baseline}" fill="#c2300d">◀</text>"##);
            }
        }
        svg += &self.time_axis(bottom + TEXT_HEIGHT);
        svg += &legend(bottom + 26);
        svg + "</svg>"
    }

    fn time_axis(&self, baseline: usize) -> String {
        let anchors = ["start", "middle", "middle", "middle", "end"];
        let mut svg = String::new();
        for (quarter, anchor) in anchors.into_iter().enumerate() {
            let x = LABEL_WIDTH + quarter * COLUMNS * CELL_WIDTH / 4;
            let time = nanoseconds(self.length_ns * quarter as f64 / 4.0);
            svg += &label(x, baseline, anchor, &time);
        }
        svg
    }
}

fn legend(top: usize) -> String {
    let mut svg = String::new();
    for step in 0..=LEGEND_STEPS {
        svg += &cell(step, top, 12, step as f64 / LEGEND_STEPS as f64);
    }
    let baseline = top + 10;
    let right = LABEL_WIDTH + (LEGEND_STEPS + 2) * CELL_WIDTH;
    svg += &label(LABEL_END, baseline, "end", "0%");
    svg + &format!(r#"<text x="{right}" y="{baseline}">100% computing</text>"#)
}

fn label(x: usize, y: usize, anchor: &str, text: &str) -> String {
    format!(r#"<text x="{x}" y="{y}" text-anchor="{anchor}">{text}</text>"#)
}

/// One hue from pale to dark, which also reads in grey.
fn cell(column: usize, y: usize, height: usize, share: f64) -> String {
    let x = LABEL_WIDTH + column * CELL_WIDTH;
    let lightness = 97.0 - 75.0 * share.clamp(0.0, 1.0);
    let fill = format!("hsl(212,70%,{lightness:.0}%)");
    format!(r#"<rect x="{x}" y="{y}" width="{CELL_WIDTH}" height="{height}" fill="{fill}"/>"#)
}
