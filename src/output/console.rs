//! Right-aligned columns under a header.
//!
//! Widths are known only once rows have been seen, so the first rows are held back and measured.

use std::io::IsTerminal;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::layout::Layout;
use crate::cells::Cell;
use crate::text::printable;

/// The rows that set the widths. A later, wider cell only pushes its own line out.
const MEASURED_ROWS: usize = 10_000;
const NARROWEST_NAME: usize = 24;
const GAP: &str = "  ";

pub struct Console {
    held: Vec<Vec<String>>,
    widths: Option<Vec<usize>>,
    is_for_reading: bool,
}

fn terminal_width() -> Option<usize> {
    if let Ok(Ok(columns)) = std::env::var("COLUMNS").map(|text| text.parse()) {
        return Some(columns);
    }
    let (width, _) = terminal_size::terminal_size().filter(|_| std::io::stdout().is_terminal())?;
    Some(width.0.into())
}

fn shorten(text: &mut String, width: usize) {
    if text.width() <= width {
        return;
    }
    // The ellipsis takes one column.
    let mut used = 1;
    let fits = |letter: &char| {
        used += letter.width().unwrap_or(0);
        used <= width
    };
    *text = text.chars().take_while(fits).chain(['…']).collect();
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
    pub fn new(names: &[String], is_for_reading: bool) -> Self {
        Self {
            held: vec![
                names
                    .iter()
                    .map(|name| printable(name).into_owned())
                    .collect(),
            ],
            widths: None,
            is_for_reading,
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
        let text = |cell: &Cell<'_>| match cell {
            Cell::Null => "NULL".to_owned(),
            Cell::Real(real) if self.is_for_reading => format!("{real:.2}"),
            other => printable(&other.to_string()).into_owned(),
        };
        let cells: Vec<String> = cells.iter().map(text).collect();
        if let Some(widths) = &self.widths {
            return line(&cells, widths, out);
        }
        self.held.push(cells);
        // A table for reading is a summary, small enough to measure whole.
        if self.held.len() > MEASURED_ROWS && !self.is_for_reading {
            self.release(out);
        }
    }

    fn end(&mut self, out: &mut Vec<u8>) {
        if self.widths.is_none() {
            self.release(out);
        }
    }
}
