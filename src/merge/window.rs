//! A time window as operators over a scan.
//!
//! `TimeFilterExec` evaluates the predicate on each row's times. A window is more than that: an
//! event or an argument has no times, and goes or stays with the rows around it. That is
//! `KeepReferencedExec`. Each process has bounds of its own, and its tables say which rule applies.

use std::collections::HashSet;

use arrow::datatypes::SchemaRef;
use serde::{Deserialize, Serialize};

use super::rows::Rows;
use super::scan::{self, TableScan};
use crate::cells::ColumnRequest;
use crate::error::Result;
use crate::exec::Split;
use crate::exec::operator::{self, Batches, Operator, Plan, Task};
use crate::partition::{Predicate, RowFilter, WindowRule};
use crate::source::position_or_append;

#[derive(Clone, Serialize, Deserialize)]
pub struct WindowFilter {
    rule: WindowRule,
    description: String,
}

/// The scan under the filters that it needs. Columns that only those read are added at its end.
pub fn windowed(mut scan: TableScan) -> Result<Plan> {
    let mut rules = HashSet::new();
    let mut columns = scan.columns.clone();
    for split in scan.splits() {
        let table = split.table(&scan.base)?;
        rules.extend(split.partition.window_rule(table)?);
        for name in split.partition.window_columns(table)? {
            position_or_append(&mut columns, name);
        }
    }
    scan.columns = columns;
    let filters: Vec<WindowFilter> = [WindowRule::Times, WindowRule::References]
        .into_iter()
        .filter(|rule| rules.contains(rule))
        .map(|rule| WindowFilter {
            rule,
            description: describe(rule, &scan),
        })
        .collect();
    let over = |input, filter| operator::plan(filter, vec![input]);
    Ok(filters
        .into_iter()
        .fold(operator::plan(scan, Vec::new()), over))
}

fn describe(rule: WindowRule, scan: &TableScan) -> String {
    match rule {
        WindowRule::Times => predicate_text(scan.splits()),
        WindowRule::References => {
            "the rows that belong to events in the window, or that those refer to".to_owned()
        }
    }
}

pub fn predicate_text<'s>(splits: impl Iterator<Item = &'s Split>) -> String {
    let mut windows = splits.filter_map(|split| split.partition.window());
    match windows.next() {
        Some(first) if windows.all(|other| other == first) => Predicate::new(first).to_string(),
        Some(first) => format!("{}, with each process's own bounds", Predicate::new(first)),
        None => "true".to_owned(),
    }
}

impl Operator for WindowFilter {
    fn name(&self) -> &'static str {
        match self.rule {
            WindowRule::Times => "TimeFilterExec",
            WindowRule::References => "KeepReferencedExec",
        }
    }

    fn describe(&self) -> String {
        self.description.clone()
    }

    fn schema(&self, inputs: &[Plan]) -> SchemaRef {
        inputs[0].schema()
    }

    fn execute(&self, task: Task) -> Result<Batches> {
        let (scan, part) = scan::input_of(&task)?;
        let of_split = |split| self.row_filter(split, &scan.base, scan.columns.clone());
        let filters: Vec<_> = part.splits.iter().map(of_split).collect::<Result<_>>()?;
        let schema = task.inputs[0].schema();
        let batches = scan::rows_of(&task)?.map(move |rows| {
            let Rows { split, mut chunk } = rows?;
            if let Some(filter) = &filters[split] {
                chunk = filter.apply(chunk)?;
            }
            Rows { split, chunk }.into_batch(&schema)
        });
        Ok(Box::new(batches.filter_map(Result::transpose)))
    }
}

impl WindowFilter {
    /// `None` if the split's rows pass, or are left to the other rule.
    fn row_filter(
        &self,
        split: &Split,
        base: &str,
        mut columns: Vec<ColumnRequest>,
    ) -> Result<Option<RowFilter>> {
        let table = split.table(base)?;
        if split.partition.window_rule(table)? != Some(self.rule) {
            return Ok(None);
        }
        split.partition.row_filter(table, &mut columns)
    }
}
