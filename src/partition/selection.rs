//! Works out which rows of a partition a window drops, such that no reference is left dangling.
//!
//! 1. Timed rows go by the predicate.
//! 2. An event goes when only dropped rows own it.
//! 3. A follower's rows go with their owners.
//! 4. Whatever a kept row refers to comes back, until nothing more does.
//!
//! So a kernel outside the window takes its event along, and with that its counter values. But if
//! a kept value names a sample that lies outside, the sample stays.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, Int64Array};

use super::dropped::{Dropped, Selection};
use super::predicate::Predicate;
use super::process::{Partition, SAMPLE};
use super::references::{
    EVENT, is_follower, is_referenced, key_column, points_to_owner, references,
};
use super::time_columns::TimeColumns;
use crate::cells::{Chunk, ColumnRequest, IdSet};
use crate::error::Result;
use crate::source::{Table, WHOLE, position_or_append};
use crate::sqlite::definition::ForeignKey;
use crate::time::Bounds;

impl Partition {
    /// `None` without a window. The first call reads the times and keys of all tables.
    pub fn selection(&self) -> Result<Option<Arc<Selection>>> {
        let of_bounds = |bounds| self.selection.get_or_compute(|| select(self, bounds));
        self.window.map(of_bounds).transpose()
    }

    /// `None` if the table loses no row.
    pub fn dropped(&self, table: &Table) -> Result<Option<Dropped>> {
        let selection = self.selection()?;
        Ok(selection.and_then(|selection| selection.get(table.base()).cloned()))
    }
}

fn select(partition: &Partition, bounds: Bounds) -> Result<Selection> {
    let mut selector = Selector {
        partition,
        verdicts: HashMap::new(),
    };
    selector.drop_timed_rows(&Predicate::new(bounds))?;
    selector.drop_samples_in_ticks()?;

    // A follower with one owner, and that nothing refers to, brings nothing back. It can wait.
    let can_wait = |table: &&Table| {
        references(partition, table).len() == 1 && !is_referenced(partition, table)
    };
    let followers = partition
        .tables()
        .iter()
        .filter(|table| is_follower(partition, table));
    let (waiting, entangled): (Vec<_>, Vec<_>) = followers.partition(can_wait);
    for table in &entangled {
        selector.follow_owners(table)?;
    }
    let mut is_first_pass = true;
    while selector.restore_referenced(&waiting, is_first_pass)? {
        is_first_pass = false;
        for table in &entangled {
            selector.restore_with_owners(table)?;
        }
    }
    for table in &waiting {
        selector.follow_owners(table)?;
    }
    Ok(selector.finish())
}

/// What has been decided about one table's rows so far.
struct Verdict {
    dropped: IdSet,
    first_kept: i64,
    last_kept: i64,
}

impl Verdict {
    fn new() -> Self {
        Self {
            dropped: IdSet::default(),
            first_kept: i64::MAX,
            last_kept: i64::MIN,
        }
    }

    #[inline]
    fn record(&mut self, key: i64, is_kept: bool) {
        if is_kept {
            self.first_kept = self.first_kept.min(key);
            self.last_kept = self.last_kept.max(key);
        } else {
            self.dropped.insert(key);
        }
    }

    fn forget_kept_range(&mut self) {
        self.first_kept = i64::MIN;
        self.last_kept = i64::MAX;
    }
}

struct Selector<'p> {
    partition: &'p Partition,
    verdicts: HashMap<&'p str, Verdict>,
}

fn value(column: &Int64Array, row: usize) -> Option<i64> {
    column.is_valid(row).then(|| column.value(row))
}

/// A row belongs to the first owner that it names. A row that names none is kept.
fn is_owner_dropped(owners: &[(&Int64Array, &IdSet)], row: usize) -> bool {
    for (ids, dropped) in owners {
        if let Some(id) = value(ids, row) {
            return dropped.contains(id);
        }
    }
    false
}

impl<'p> Selector<'p> {
    /// Reads integer `columns`, and hands each chunk over with its rows' keys.
    fn scan(
        &self,
        table: &Table,
        columns: &[&str],
        mut visit: impl FnMut(&[i64], &Chunk) -> Result<()>,
    ) -> Result<()> {
        let mut columns = ColumnRequest::integers(columns);
        let key = key_column(&table.definition).map(|key| position_or_append(&mut columns, key));
        for chunk in self.partition.read_rewritten(table, &WHOLE, columns, &[])? {
            let chunk = chunk?;
            let keys = key.map_or(&chunk.rowids, |key| chunk.integers(key));
            visit(keys.values(), &chunk)?;
        }
        Ok(())
    }

    fn dropped(&self, base: &str) -> Option<&IdSet> {
        self.verdicts.get(base).map(|verdict| &verdict.dropped)
    }

    fn drop_timed_rows(&mut self, predicate: &Predicate) -> Result<()> {
        let mut events = Verdict::new();
        let mut kept_events = IdSet::default();
        for table in self.partition.tables() {
            let Some(times) = TimeColumns::of(&table.definition) else {
                continue;
            };
            let in_ticks = self.partition.rows_in_ticks(table)?;
            let columns = [vec!["event_id"], times.names()].concat();
            let mut verdict = Verdict::new();
            self.scan(table, &columns, |keys, chunk| {
                let starts = chunk.integers(1).clone();
                let ends = chunk.integers(columns.len() - 1).clone();
                let are_inside = predicate.evaluate(starts, ends)?;
                let event_ids = chunk.integers(0);
                for (row, (&key, is_inside)) in keys.iter().zip(&are_inside).enumerate() {
                    if in_ticks
                        .as_ref()
                        .is_some_and(|rows| rows.contains(chunk.rowids.value(row)))
                    {
                        continue;
                    }
                    let is_kept = is_inside == Some(true);
                    verdict.record(key, is_kept);
                    match value(event_ids, row) {
                        Some(event) if is_kept => kept_events.insert(event),
                        Some(event) => events.dropped.insert(event),
                        None => false,
                    };
                }
                Ok(())
            })?;
            self.verdicts.insert(table.base(), verdict);
        }
        events.dropped.remove_all(&kept_events);
        events.forget_kept_range();
        self.verdicts.insert(EVENT, events);
        Ok(())
    }

    /// Their stamps say nothing on the host's clock, so they go with their kernels' events.
    fn drop_samples_in_ticks(&mut self) -> Result<()> {
        let Some(table) = self.partition.table(SAMPLE) else {
            return Ok(());
        };
        let Some(in_ticks) = self.partition.rows_in_ticks(table)? else {
            return Ok(());
        };
        let Some(mut verdict) = self.verdicts.remove(table.base()) else {
            return Ok(());
        };
        let none = IdSet::default();
        let dropped_events = self.dropped(EVENT).unwrap_or(&none);
        self.scan(table, &["event_id"], |keys, chunk| {
            let owners = [(chunk.integers(0), dropped_events)];
            for (row, &key) in keys.iter().enumerate() {
                if in_ticks.contains(chunk.rowids.value(row)) {
                    verdict.record(key, !is_owner_dropped(&owners, row));
                }
            }
            Ok(())
        })?;
        self.verdicts.insert(table.base(), verdict);
        Ok(())
    }

    fn verdict_by_owners(&self, table: &Table) -> Result<Verdict> {
        let mut keys = references(self.partition, table);
        keys.retain(|key| points_to_owner(self.partition, key));
        let columns: Vec<&str> = keys.iter().map(|key| key.column.as_str()).collect();
        let none = IdSet::default();
        let mut verdict = Verdict::new();
        self.scan(table, &columns, |row_keys, chunk| {
            let owner = |(column, key): (usize, &ForeignKey)| {
                (
                    chunk.integers(column),
                    self.dropped(&key.table).unwrap_or(&none),
                )
            };
            let owners: Vec<_> = keys.iter().enumerate().map(owner).collect();
            for (row, &key) in row_keys.iter().enumerate() {
                verdict.record(key, !is_owner_dropped(&owners, row));
            }
            Ok(())
        })?;
        Ok(verdict)
    }

    fn follow_owners(&mut self, table: &'p Table) -> Result<()> {
        let verdict = self.verdict_by_owners(table)?;
        self.verdicts.insert(table.base(), verdict);
        Ok(())
    }

    fn restore_with_owners(&mut self, table: &'p Table) -> Result<()> {
        let mut restored = self.dropped(table.base()).cloned().unwrap_or_default();
        restored.remove_all(&self.verdict_by_owners(table)?.dropped);
        self.restore(table.base(), &restored);
        Ok(())
    }

    /// True if any of the rows had been dropped.
    fn restore(&mut self, base: &str, keys: &IdSet) -> bool {
        match self.verdicts.get_mut(base) {
            Some(verdict) if verdict.dropped.intersects(keys) => {
                verdict.dropped.remove_all(keys);
                verdict.forget_kept_range();
                true
            }
            _ => false,
        }
    }

    /// Brings back the dropped rows that kept ones refer to. True if there were any.
    fn restore_referenced(&mut self, skipped: &[&Table], is_first_pass: bool) -> Result<bool> {
        let mut has_restored = false;
        for table in self.partition.tables() {
            if skipped.iter().any(|other| other.base() == table.base()) {
                continue;
            }
            let is_timed = TimeColumns::of(&table.definition).is_some();
            for key in references(self.partition, table) {
                // The events of the rows that the predicate kept were never dropped.
                if is_first_pass && is_timed && key.column == "event_id" {
                    continue;
                }
                let needed = self.targets_of_kept_rows(table, &key.column)?;
                has_restored |= self.restore(&key.table, &needed);
            }
        }
        Ok(has_restored)
    }

    fn targets_of_kept_rows(&self, table: &Table, column: &str) -> Result<IdSet> {
        let dropped = self.dropped(table.base());
        let mut targets = IdSet::default();
        self.scan(table, &[column], |keys, chunk| {
            for (&key, target) in keys.iter().zip(chunk.integers(0)) {
                let is_dropped = dropped.is_some_and(|dropped| dropped.contains(key));
                if let Some(target) = target.filter(|_| !is_dropped) {
                    targets.insert(target);
                }
            }
            Ok(())
        })?;
        Ok(targets)
    }

    fn finish(self) -> Selection {
        let mut selection = Selection::new();
        for (base, verdict) in self.verdicts {
            if !verdict.dropped.is_empty() {
                let kept = verdict.first_kept..=verdict.last_kept;
                let keys = Arc::new(verdict.dropped);
                selection.insert(base.to_owned(), Dropped { keys, kept });
            }
        }
        selection
    }
}
