//! Right-aligned columns under a header.
//!
//! Widths are known only once rows have been seen, so the first rows are held back and measured.

use std::io::IsTerminal;

use unicode_width::UnicodeWidthStr;

use super::format::Style;
use super::layout::Layout;
use super::names::shorten;
use crate::cells::Cell;
use crate::text::{count, nanoseconds, printable};

/// The rows that set the widths. A later, wider cell only pushes its own line out.
const MEASURED_ROWS: usize = 10_000;
const NARROWEST_NAME: usize = 24;
const GAP: &str = "  ";
/// Ends the name of a time in a summary, as in `rocpd`.
const SUMMARY_UNIT: &str = " (nsec)";

pub struct Console {
    held: Vec<Vec<String>>,
    widths: Option<Vec<usize>>,
    is_for_reading: bool,
    /// Which columns are shown as lengths of time.
    times: Vec<bool>,
    rows: usize,
    max_rows: usize,
}

/// Only a name that states the unit counts, since a query may divide `duration` and keep its name.
fn is_length_of_time(name: &str, names: &[String]) -> bool {
    let is_summary = || names.iter().any(|name| name.ends_with(SUMMARY_UNIT));
    name.ends_with("_ns") && name != "origin_ns"
        || name.ends_with(SUMMARY_UNIT)
        || name == "STD_DEV" && is_summary()
}

fn rounded(real: f64) -> String {
    if real != 0.0 && real.abs() < 0.005 {
        return format!("{real:.1e}");
    }
    format!("{real:.2}")
}

fn terminal_width() -> Option<usize> {
    if let Ok(Ok(columns)) = std::env::var("COLUMNS").map(|text| text.parse()) {
        return Some(columns);
    }
    let (width, _) = terminal_size::terminal_size().filter(|_| std::io::stdout().is_terminal())?;
    Some(width.0.into())
}

fn line(cells: &[String], widths: &[usize], out: &mut Vec<u8>) {
    for (column, (cell, width)) in cells.iter().zip(widths).enumerate() {
        out.extend_from_slice(if column == 0 { b"" } else { GAP.as_bytes() });
        out.resize(out.len() + width.saturating_sub(cell.width()), b' ');
        out.extend_from_slice(cell.as_bytes());
    }
    out.push(b'\n');
}

impl Console {
    pub fn new(names: &[String], style: &Style) -> Self {
        let is_time = |name: &String| style.is_for_reading && is_length_of_time(name, names);
        let heading = |name: &String| {
            let plain = name.strip_suffix(SUMMARY_UNIT).filter(|_| is_time(name));
            printable(plain.unwrap_or(name)).into_owned()
        };
        Self {
            held: vec![names.iter().map(heading).collect()],
            widths: None,
            is_for_reading: style.is_for_reading,
            times: names.iter().map(is_time).collect(),
            rows: 0,
            max_rows: style.max_rows.unwrap_or(usize::MAX),
        }
    }

    /// Settles the widths, and writes the rows that were held back.
    fn release(&mut self, out: &mut Vec<u8>) {
        let mut widths = vec![0; self.held[0].len()];
        for row in &self.held {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.width().max(*width);
            }
        }
        if self.is_for_reading
            && let Some(room) = terminal_width()
        {
            self.narrow_widest_column(&mut widths, room);
        }
        for row in self.held.drain(..) {
            line(&row, &widths, out);
        }
        self.widths = Some(widths);
    }

    fn narrow_widest_column(&mut self, widths: &mut [usize], room: usize) {
        let gaps = GAP.len() * widths.len().saturating_sub(1);
        let excess = (widths.iter().sum::<usize>() + gaps).saturating_sub(room);
        let Some(column) = (0..widths.len()).max_by_key(|column| widths[*column]) else {
            return;
        };
        let narrowed = widths[column].saturating_sub(excess).max(NARROWEST_NAME);
        widths[column] = widths[column].min(narrowed);
        for row in &mut self.held {
            shorten(&mut row[column], widths[column]);
        }
    }
}

impl Layout for Console {
    fn row(&mut self, cells: &[Cell<'_>], out: &mut Vec<u8>) {
        self.rows += 1;
        if self.rows > self.max_rows {
            return;
        }
        let text = |(cell, &is_time): (&Cell<'_>, &bool)| match cell {
            Cell::Null => "NULL".to_owned(),
            Cell::Integer(time) if is_time => nanoseconds(*time as f64),
            Cell::Real(time) if is_time => nanoseconds(*time),
            Cell::Real(real) if self.is_for_reading => rounded(*real),
            other => printable(&other.to_string()).into_owned(),
        };
        let cells: Vec<String> = cells.iter().zip(&self.times).map(text).collect();
        if let Some(widths) = &self.widths {
            return line(&cells, widths, out);
        }
        self.held.push(cells);
        // A table for reading is a summary or is cut short, so it is measured whole.
        if self.held.len() > MEASURED_ROWS && !self.is_for_reading {
            self.release(out);
        }
    }

    fn end(&mut self, out: &mut Vec<u8>) {
        if self.widths.is_none() {
            self.release(out);
        }
        if self.rows > self.max_rows {
            let left_out = count(self.rows - self.max_rows, "more row");
            out.extend(format!("… and {left_out}\n").bytes());
        }
    }
}
