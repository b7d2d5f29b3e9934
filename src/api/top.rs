//! Cuts a summary or an analysis to its first few rows.

use std::cmp::Reverse;

use super::table::{Table, Value};
use crate::analysis::Analysis;

/// For each view that comes in the order of ranks, the column in which more is worse.
const MEASURES: [(&str, &str); 5] = [
    ("overlap", "communication_ns"),
    ("operators", "gpu_ns"),
    ("idle", "idle_ns"),
    ("memory", "peak_bytes"),
    ("gpu_timeline", "idle_ns"),
];

fn position(table: &Table, column: &str) -> Option<usize> {
    table.columns.iter().position(|name| name == column)
}

/// A table of totals is sorted already. The list of files is none, and stays whole.
pub fn of_summary(mut table: Table, count: Option<usize>) -> Table {
    let Some((count, name)) = count.zip(position(&table, "Name")) else {
        return table;
    };
    // The columns before the name say which process a row is of.
    let processes = table.rows.chunk_by(|a, b| a[..name] == b[..name]);
    let kept = processes.flat_map(|rows| rows.iter().take(count));
    table.rows = kept.cloned().collect();
    table
}

pub fn of_analysis(mut table: Table, analysis: Analysis, count: usize) -> Table {
    let measure = MEASURES.iter().find(|(view, _)| *view == analysis.view());
    if let Some(column) = measure.and_then(|(_, column)| position(&table, column)) {
        table.rows.sort_by_key(|row| match row[column] {
            Value::Integer(amount) => Reverse(Some(amount)),
            _ => Reverse(None),
        });
    }
    table.rows.truncate(count);
    table
}
