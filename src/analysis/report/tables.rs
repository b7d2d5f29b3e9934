//! The report's tables. They come worst first and are cut short, so they suit any number of ranks.

use super::markup::section;
use crate::cells::{Answer, Cell};
use crate::output::html::Table;
use crate::text::{clipped, nanoseconds};

const SHOWN_ROWS: usize = 16;
const LONGEST_CELL: usize = 300;

pub struct Listing {
    title: &'static str,
    explanation: &'static str,
    /// Each column's name in an answer, and its heading on the page.
    columns: &'static [(&'static str, &'static str)],
}

pub const STRAGGLERS: Listing = Listing {
    title: "Stragglers",
    explanation: "Slow ranks come first, then those that caused the most waiting.",
    columns: &[
        ("rank", "Rank"),
        ("hostname", "Host"),
        ("last_percent", "Arrived last"),
        ("wait_caused_ns", "Wait it caused"),
        ("wait_ns", "Its own wait"),
        ("transfer_ns", "Transfer"),
        ("slow", "Slow"),
    ],
};

pub const KERNELS: Listing = Listing {
    title: "Top kernels",
    explanation: "Summed over the ranks.",
    columns: &[
        ("name", "Kernel"),
        ("total_calls", "Calls"),
        ("total_ns", "Total"),
        ("mean_ns", "Mean"),
        ("share_percent", "Share"),
    ],
};

pub const OVERLAP: Listing = Listing {
    title: "Overlap",
    explanation: "The GPUs with the most communication that no compute hides come first.",
    columns: &[
        ("rank", "Rank"),
        ("hostname", "Host"),
        ("gpu", "GPU"),
        ("compute_ns", "Compute only"),
        ("communication_ns", "Communication only"),
        ("both_ns", "Both"),
        ("neither_ns", "Neither"),
        ("launch_bound_ns", "Of that, launch-bound"),
    ],
};

pub const CLOCKS: Listing = Listing {
    title: "Clock quality",
    explanation: "Where clocks were fitted, the least certain comes first.",
    columns: &[
        ("hostname", "Host"),
        ("method", "Method"),
        ("offset_ns", "Offset"),
        ("drift_ppm", "Drift (ppm)"),
        ("anchors", "Anchors"),
        ("residual_ns", "Residual"),
        ("uncertainty_ns", "Uncertainty"),
    ],
};

impl Listing {
    /// Empty if there is no row.
    pub fn section(&self, answer: &Answer) -> String {
        let mut explanation = self.explanation.to_owned();
        match answer.rows.len() {
            0 => return String::new(),
            1..=SHOWN_ROWS => {}
            all => explanation += &format!(" These are the first {SHOWN_ROWS} of {all}."),
        }
        let headings: Vec<&str> = self.columns.iter().map(|(_, heading)| *heading).collect();
        let mut rows: Vec<Vec<String>> = Vec::new();
        for row in answer.rows.iter().take(SHOWN_ROWS) {
            let names = self.columns.iter().map(|(name, _)| name);
            rows.push(
                names
                    .map(|name| shown(name, answer.get(row, name)))
                    .collect(),
            );
        }
        // Only a kernel's name is long enough to wrap.
        let class = match self.columns[0] {
            ("name", _) => "scrolls names",
            _ => "scrolls",
        };
        let table = Table::of_texts(&headings, &rows);
        let html = format!("<div class=\"{class}\">{table}</div>\n");
        section(self.title, &explanation, &html)
    }
}

/// A column's name tells its unit.
pub fn shown(column: &str, cell: Cell<'_>) -> String {
    match cell.number() {
        Some(number) if column.ends_with("_ns") => nanoseconds(number),
        Some(number) if column.ends_with("_percent") => format!("{number:.1}%"),
        Some(number) if column.ends_with("_ppm") => format!("{number:.3}"),
        Some(number) if column == "slow" => if number == 0.0 { "no" } else { "yes" }.to_owned(),
        None if cell == Cell::Null && matches!(column, "slow" | "launch_bound_ns") => {
            "unknown".to_owned()
        }
        _ => clipped(&cell.to_string(), LONGEST_CELL),
    }
}
