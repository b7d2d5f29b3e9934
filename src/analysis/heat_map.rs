//! The share of time that each rank's GPUs computed, over the run, as an SVG picture.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;

use crate::cells::Forward;
use crate::error::Result;
use crate::query::Setup;
use crate::run::Run;
use crate::text::nanoseconds;
use crate::time::Span;

const COLUMNS: usize = 120;
/// Beyond this, neighbouring ranks share a row.
const MAX_ROWS: usize = 128;
const CELL_WIDTH: usize = 8;
const LABEL_WIDTH: usize = 90;

pub struct HeatMap {
    /// For each process, from 0 to 1.
    shares: Vec<[f64; COLUMNS]>,
    length: f64,
}

impl HeatMap {
    /// `None` if no kernel ran. Time counts from the first kernel on each clock.
    pub fn measure(run: &Run, setup: &Setup) -> Result<Option<Self>> {
        let positions: HashMap<&str, usize> = run
            .partitions
            .iter()
            .enumerate()
            .map(|(at, partition)| (partition.guid(), at))
            .collect();
        let (mut spans, mut gpus) = (BTreeMap::new(), vec![0.0; run.partitions.len()]);
        let extents =
            r#"SELECT guid, min(start), max("end") FROM kernels GROUP BY guid, agent_abs_index"#;
        for row in setup.session(run)?.answer(extents)?.rows {
            let Some(&process) = row[0].as_str().and_then(|guid| positions.get(guid)) else {
                continue;
            };
            let known = spans
                .entry(run.partitions[process].timeline())
                .or_insert(None);
            *known = Span::covering([
                *known,
                row[1]
                    .integer()
                    .zip(row[2].integer())
                    .map(|(start, end)| Span { start, end }),
            ]);
            gpus[process] += 1.0;
        }
        let Some(length) = spans
            .values()
            .flatten()
            .map(|span| span.end.saturating_sub(span.start))
            .max()
            .filter(|length| *length > 0)
        else {
            return Ok(None);
        };
        let origin = |process: usize| {
            spans
                .get(&run.partitions[process].timeline())
                .copied()
                .flatten()
                .map_or(0, |span| span.start)
        };
        let origins: Vec<i64> = (0..gpus.len()).map(origin).collect();
        let (mut shares, columns_per_ns) = (
            vec![[0.0; COLUMNS]; gpus.len()],
            COLUMNS as f64 / length as f64,
        );
        for batch in setup.batches(run)? {
            let mut add = |chunk: Option<crate::cells::Chunk>| {
                let Some(chunk) = chunk else {
                    batch
                        .partitions
                        .iter()
                        .for_each(|partition| shares[positions[partition.guid()]] = [0.0; COLUMNS]);
                    return Ok(());
                };
                chunk.each_row(|_, row| {
                    let Some(&process) = row[0].as_str().and_then(|guid| positions.get(guid))
                    else {
                        return Ok(());
                    };
                    let [start, end] = [1, 2].map(|at| {
                        row[at]
                            .integer()
                            .unwrap_or(0)
                            .saturating_sub(origins[process]) as f64
                            * columns_per_ns
                    });
                    for (column, share) in shares[process]
                        .iter_mut()
                        .enumerate()
                        .take(end.ceil() as usize)
                        .skip(start as usize)
                    {
                        *share += (end.min(column as f64 + 1.0) - start.max(column as f64))
                            / gpus[process];
                    }
                    Ok(())
                })
            };
            setup.session(&batch)?.stream(
                r#"SELECT guid, start, "end" FROM compute_stretches"#,
                &mut Forward(&mut add),
            )?;
        }
        Ok(Some(Self {
            shares,
            length: length as f64,
        }))
    }

    pub fn ranks_per_row(&self) -> usize {
        self.shares.len().div_ceil(MAX_ROWS)
    }

    /// `is_marked` picks the ranks whose rows get a mark.
    pub fn svg(&self, run: &Run, is_marked: impl Fn(i64) -> bool) -> String {
        let rows = self.shares.len().div_ceil(self.ranks_per_row());
        let row_height = (400 / rows).clamp(4, 20);
        let (width, height) = (LABEL_WIDTH + COLUMNS * CELL_WIDTH, rows * row_height);
        let mut svg = format!(
            r#"<svg viewBox="0 0 {} {}" role="img" aria-label="GPU compute by rank and time" shape-rendering="crispEdges">"#,
            width + 20,
            height + 44
        );
        for (row, (shares, partitions)) in self
            .shares
            .chunks(self.ranks_per_row())
            .zip(run.partitions.chunks(self.ranks_per_row()))
            .enumerate()
        {
            let (y, middle) = (row * row_height, row * row_height + row_height / 2 + 4);
            for column in 0..COLUMNS {
                let share =
                    shares.iter().map(|of_rank| of_rank[column]).sum::<f64>() / shares.len() as f64;
                svg += &cell(LABEL_WIDTH + column * CELL_WIDTH, y, row_height, share);
            }
            if row % 14usize.div_ceil(row_height) == 0 {
                let _ = write!(
                    svg,
                    r#"<text x="{}" y="{}" text-anchor="end">rank {}</text>"#,
                    LABEL_WIDTH - 6,
                    middle.max(10),
                    partitions[0].rank()
                );
            }
            if partitions
                .iter()
                .any(|partition| is_marked(partition.rank()))
            {
                let _ = write!(
                    svg,
                    r##"<text x="{}" y="{middle}" fill="#c2300d">◀</text>"##,
                    width + 3
                );
            }
        }
        for (quarter, anchor) in ["start", "middle", "middle", "middle", "end"]
            .into_iter()
            .enumerate()
        {
            let (x, time) = (
                LABEL_WIDTH + quarter * COLUMNS * CELL_WIDTH / 4,
                nanoseconds(self.length * quarter as f64 / 4.0),
            );
            let _ = write!(
                svg,
                r#"<text x="{x}" y="{}" text-anchor="{anchor}">{time}</text>"#,
                height + 14
            );
        }
        svg.extend((0..=20).map(|step| {
            cell(
                LABEL_WIDTH + step * CELL_WIDTH,
                height + 26,
                12,
                step as f64 / 20.0,
            )
        }));
        let (left, right, y) = (LABEL_WIDTH - 6, LABEL_WIDTH + 22 * CELL_WIDTH, height + 36);
        svg + &format!(
            r#"<text x="{left}" y="{y}" text-anchor="end">0%</text><text x="{right}" y="{y}">100% computing</text></svg>"#
        )
    }
}

/// One hue from pale to dark, which also reads in grey.
fn cell(x: usize, y: usize, height: usize, share: f64) -> String {
    let lightness = 97.0 - 75.0 * share.clamp(0.0, 1.0);
    format!(
        r#"<rect x="{x}" y="{y}" width="{CELL_WIDTH}" height="{height}" fill="hsl(212,70%,{lightness:.0}%)"/>"#
    )
}
