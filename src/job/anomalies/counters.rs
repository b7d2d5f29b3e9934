//! Finds counter values that belong to nothing.
//!
//! A value shares its event with a dispatch, a poll's sample, or the region of a driver event.
//! Nearly all are of the first sort, so the other two tables are read only if some are left over.

use std::sync::Arc;

use super::detector::{COUNTER_VALUES, Columns, Detector, KERNELS, Observations, REGIONS, SAMPLES};
use super::kind::{Anomaly, AnomalyKind};
use crate::cells::{ColumnRequest, FastMap, IdSet};
use crate::error::Result;
use crate::partition::{Partition, Watch};
use crate::source::Table;
use crate::text::shown;

/// Follows a statement that joins counter values to dispatches, and so reads what the detector
/// would. Reading that twice would double the statement's time.
pub struct CounterWatch {
    pub partition: Arc<Partition>,
    dispatches: Arc<Watch>,
    values: Arc<Watch>,
}

impl CounterWatch {
    pub fn new(partition: &Arc<Partition>) -> Self {
        Self {
            partition: Arc::clone(partition),
            dispatches: partition.watches.add(KERNELS, "event_id"),
            values: partition.watches.add(COUNTER_VALUES, "event_id"),
        }
    }

    /// Whether every value was read, and its dispatch too. If not, the detector must look.
    pub fn rules_out_orphans(&self) -> Result<bool> {
        let Some(table) = self.partition.table(COUNTER_VALUES) else {
            return Ok(true);
        };
        let mut values = self.values.take();
        values.ids.remove_all(&self.dispatches.take().ids);
        Ok(values.ids.is_empty() && !values.has_null && values.is_all_of(table)?)
    }
}

/// The values of one event.
struct Values {
    first_id: i64,
    count: u64,
}

pub struct OrphanedCounters<'p> {
    partition: &'p Partition,
    dispatch_events: IdSet,
    /// By event.
    left_over: FastMap<Option<i64>, Values>,
}

impl<'p> OrphanedCounters<'p> {
    /// `None` if the process has no counter values.
    pub fn new(partition: &'p Partition) -> Result<Option<Self>> {
        let values = partition
            .table(COUNTER_VALUES)
            .map(Table::estimated_rows)
            .transpose()?;
        let detector = Self {
            partition,
            dispatch_events: IdSet::default(),
            left_over: FastMap::default(),
        };
        Ok((values > Some(0)).then_some(detector))
    }
}

impl Detector for OrphanedCounters<'_> {
    fn columns(&self, table: &Table) -> Vec<ColumnRequest> {
        match table.base() {
            KERNELS | COUNTER_VALUES => ColumnRequest::integers(&["event_id"]),
            _ => Vec::new(),
        }
    }

    fn add(&mut self, table: &Table, columns: &Columns<'_>) {
        let [events] = columns.integers(["event_id"]);
        if table.base() == KERNELS {
            if let Some(events) = events.without_nulls() {
                return self.dispatch_events.insert_all(events);
            }
            for event in (0..columns.rows()).filter_map(|row| events.get(row)) {
                self.dispatch_events.insert(event);
            }
            return;
        }
        let are_owned = |events| self.dispatch_events.contains_all(events);
        if events.without_nulls().is_some_and(are_owned) {
            return;
        }
        for (row, &first_id) in columns.chunk.rowids.values().iter().enumerate() {
            let event = events.get(row);
            if !event.is_some_and(|event| self.dispatch_events.contains(event)) {
                let values = self
                    .left_over
                    .entry(event)
                    .or_insert(Values { first_id, count: 0 });
                values.count += 1;
            }
        }
    }

    fn finish(mut self: Box<Self>, observations: &mut Observations) -> Result<()> {
        for owners in [SAMPLES, REGIONS] {
            if self.left_over.is_empty() {
                break;
            }
            self.partition
                .each_row(owners, &ColumnRequest::integers(&["event_id"]), |row| {
                    if let Some(event) = row[0].integer() {
                        self.left_over.remove(&Some(event));
                    }
                    Ok(())
                })?;
        }
        let first = self
            .left_over
            .iter()
            .min_by_key(|(_, values)| values.first_id);
        if let Some((&event, values)) = first {
            let count = self.left_over.values().map(|values| values.count).sum();
            let example = format!(
                "value {} names event {}, which no kernel has",
                values.first_id,
                shown(event)
            );
            observations.anomalies.push(Anomaly {
                example_id: Some(values.first_id),
                ..Anomaly::new(AnomalyKind::CounterWithoutDispatch, count, example)
            });
        }
        Ok(())
    }
}
