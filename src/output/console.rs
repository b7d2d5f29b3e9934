//! Right-aligned columns under a header.

use std::io::IsTerminal;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::Layout;
use crate::cells::Cell;

/// The rows that set the widths. A later, wider cell only pushes its own line out.
const MEASURED_ROWS: usize = 10_000;
const NARROWEST_NAME: usize = 24;
const GAP: &str = "  ";

pub struct Console {
    held: Vec<Vec<String>>,
    widths: Option<Vec<usize>>,
    is_for_reading: bool,
}

/// A trace's text must not steer the terminal.
fn printable(text: &str) -> String {
    if !text.contains(char::is_control) {
        return text.to_owned();
    }
    text.chars()
        .map(|letter| {
            if letter.is_control() {
                letter.escape_default().collect()
            } else {
                letter.to_string()
            }
        })
        .collect()
}

fn terminal_width() -> Option<usize> {
    let measured = || terminal_size::terminal_size().filter(|_| std::io::stdout().is_terminal());
    std::env::var("COLUMNS")
        .ok()
        .and_then(|text| text.parse().ok())
        .or_else(|| Some(usize::from(measured()?.0.0)))
}

fn shorten(text: &mut String, width: usize) {
    if text.width() > width {
        let mut used = 1;
        *text = text
            .chars()
            .take_while(|letter| {
                used += letter.width().unwrap_or(0);
                used <= width
            })
            .chain(['…'])
            .collect();
    }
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
            held: vec![names.iter().map(|name| printable(name)).collect()],
            widths: None,
            is_for_reading,
        }
    }

    fn release(&mut self, out: &mut Vec<u8>) {
        let widest = |column: usize| {
            self.held
                .iter()
                .map(|row| row[column].width())
                .max()
                .unwrap_or(0)
        };
        let mut widths: Vec<usize> = (0..self.held[0].len()).map(widest).collect();
        let total = widths.iter().map(|width| width + GAP.len()).sum::<usize>() - GAP.len();
        if let Some(room) = terminal_width().filter(|room| self.is_for_reading && total > *room)
            && let Some((column, width)) = widths
                .iter_mut()
                .enumerate()
                .max_by_key(|(_, width)| **width)
        {
            *width = width
                .saturating_sub(total - room)
                .max(NARROWEST_NAME)
                .min(*width);
            self.held
                .iter_mut()
                .for_each(|row| shorten(&mut row[column], *width));
        }
        self.held.drain(..).for_each(|row| line(&row, &widths, out));
        self.widths = Some(widths);
    }
}

impl Layout for Console {
    fn row(&mut self, cells: &[Cell<'_>], out: &mut Vec<u8>) {
        let text = |cell: &Cell<'_>| match cell {
            Cell::Null => "NULL".to_owned(),
            Cell::Real(real) if self.is_for_reading => format!("{real:.2}"),
            other => printable(&other.to_string()),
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
