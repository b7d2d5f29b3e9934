//! Checks the rows of one process for dangling keys and for events that end before they start.
//!
//! Scanning a table also collects its ids. Tables mostly follow those that they refer to, so one
//! pass in order rarely reads a table twice. The same pass feeds the detectors of anomalies.

use std::collections::HashMap;

use arrow::array::Int64Array;
use arrow::compute::kernels::cmp;

use crate::cells::{ColumnRequest, IdSet, Kind};
use crate::error::{ErrorContext, Result};
use crate::job::Settings;
use crate::job::anomalies::{Columns, Observations, Subject, Survey, in_reading_order};
use crate::partition::{Partition, TimeColumns};
use crate::source::{Table, WHOLE};

/// A problem that `count` rows of a table have.
pub struct Finding {
    pub table: String,
    pub problem: String,
    pub count: u64,
}

#[derive(Default)]
pub struct Checked {
    pub rows: u64,
    pub findings: Vec<Finding>,
    pub observations: Observations,
}

pub fn check_partition(partition: &Partition) -> Result<Checked> {
    let mut survey = Survey::new(partition, Subject::Everything, &Settings::default())?;
    let mut checked = Checked::default();
    let mut ids_by_table: HashMap<&str, Ids> = HashMap::new();
    for table in in_reading_order(partition) {
        table.verify()?;
        for key in &table.definition.foreign_keys {
            if ids_by_table.contains_key(key.table.as_str()) {
                continue;
            }
            let ids = match partition.table(&key.table) {
                Some(target) => scan(target, Vec::new(), &[], |_, _| Ok(()))?,
                None => Ids::default(),
            };
            ids_by_table.insert(&key.table, ids);
        }
        let ids = checked.add_table(table, &ids_by_table, &mut survey)?;
        ids_by_table.insert(table.base(), ids);
    }
    checked.observations = survey.finish()?;
    Ok(checked)
}

impl Checked {
    /// `ids_by_table` has every table that this one refers to. Returns this one's own ids.
    fn add_table(
        &mut self,
        table: &Table,
        ids_by_table: &HashMap<&str, Ids>,
        survey: &mut Survey<'_>,
    ) -> Result<Ids> {
        let keys = &table.definition.foreign_keys;
        let times = TimeColumns::of(&table.definition);
        let is_interval = times.is_some_and(|times| times.start != times.end);
        let mut names: Vec<&str> = keys.iter().map(|key| key.column.as_str()).collect();
        if is_interval {
            names.extend(["start", "end"]);
        }
        let mut dangling = vec![0; keys.len()];
        let mut reversed = 0;
        let ids = scan(table, survey.columns(table), &names, |all, columns| {
            survey.add(table, all);
            let chunk = all.chunk;
            self.rows += chunk.rows() as u64;
            let (key_columns, time_columns) = columns.split_at(keys.len());
            for (position, key) in keys.iter().enumerate() {
                let values = chunk.integers(key_columns[position]);
                dangling[position] += ids_by_table[key.table.as_str()].count_missing(values);
            }
            if let &[start, end] = time_columns {
                let is_reversed = cmp::lt(chunk.integers(end), chunk.integers(start)).or_bug()?;
                reversed += is_reversed.true_count() as u64;
            }
            Ok(())
        })?;
        for (key, count) in keys.iter().zip(dangling) {
            let problem = format!("foreign key {} has no row in {}", key.column, key.table);
            self.add_finding(table, problem, count);
        }
        self.add_finding(table, "end before start".to_owned(), reversed);
        Ok(ids)
    }

    fn add_finding(&mut self, table: &Table, problem: String, count: u64) {
        if count > 0 {
            self.findings.push(Finding {
                table: table.base().to_owned(),
                problem,
                count,
            });
        }
    }
}

/// Reads `requests` and the integer columns `names`, whose positions `visit` is given.
/// Returns the table's ids.
fn scan(
    table: &Table,
    mut requests: Vec<ColumnRequest>,
    names: &[&str],
    mut visit: impl FnMut(&Columns<'_>, &[usize]) -> Result<()>,
) -> Result<Ids> {
    let mut columns = Vec::new();
    for name in names {
        columns.push(request_once(&mut requests, name, Kind::Integer));
    }
    let id = request_once(&mut requests, "id", Kind::Integer);
    // Reaching a row's last column follows its overflow pages to their end.
    if let Some(last) = table.definition.columns.last() {
        request_once(&mut requests, &last.name, last.kind);
    }
    let mut ids = Ids::default();
    for chunk in table.read(&WHOLE, requests.clone(), &[])? {
        let chunk = chunk?;
        ids.add(chunk.integers(id), table.definition.is_keyed_by_id());
        visit(
            &Columns {
                chunk: &chunk,
                requests: &requests,
            },
            &columns,
        )?;
    }
    Ok(ids)
}

/// Returns the column's position.
fn request_once(requests: &mut Vec<ColumnRequest>, name: &str, kind: Kind) -> usize {
    let is_same = |column: &ColumnRequest| column.name.eq_ignore_ascii_case(name);
    if let Some(position) = requests.iter().position(is_same) {
        return position;
    }
    requests.push(ColumnRequest::new(name, kind));
    requests.len() - 1
}

/// A table's ids. They are mostly one unbroken range, which needs no set.
#[derive(Default)]
struct Ids {
    unbroken: Option<(i64, i64)>,
    others: IdSet,
}

impl Ids {
    /// `is_ascending` says that no id repeats or goes back.
    fn add(&mut self, ids: &Int64Array, is_ascending: bool) {
        let (Some(&first), Some(&last)) = (ids.values().first(), ids.values().last()) else {
            return;
        };
        let is_unbroken = is_ascending && last.abs_diff(first) == ids.len() as u64 - 1;
        match &mut self.unbroken {
            None if is_unbroken => self.unbroken = Some((first, last)),
            Some((_, end)) if is_unbroken && end.checked_add(1) == Some(first) => *end = last,
            _ => {
                for id in ids.iter().flatten() {
                    self.others.insert(id);
                }
            }
        }
    }

    fn count_missing(&self, keys: &Int64Array) -> u64 {
        let (first, last) = self.unbroken.unwrap_or((0, -1));
        let is_in_range = |key: &i64| (first..=last).contains(key);
        // Both margins of a key within the range have no sign bit. Unlike comparisons of 64 bits,
        // these steps are vectorised on any processor.
        let margins = |key: &i64| key.wrapping_sub(first) | last.wrapping_sub(*key);
        let values = keys.values().iter();
        let margin_bits = values.fold(0, |bits, key| bits | margins(key));
        if margin_bits >= 0 {
            return 0;
        }
        let is_missing = |key: &i64| !is_in_range(key) && !self.others.contains(*key);
        keys.iter().flatten().filter(is_missing).count() as u64
    }
}
