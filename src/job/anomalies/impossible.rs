//! Finds events at time 0, or outside the life that their process recorded.
//!
//! If no event at all lies within that life, it is the life that is wrong, and only zeros count.

use std::sync::Arc;

use super::detector::{Cases, Columns, Detector, KERNELS, Observations, SAMPLES};
use super::kind::AnomalyKind;
use crate::cells::{ColumnRequest, IdSet, Integers};
use crate::error::Result;
use crate::job::times::PossibleTimes;
use crate::partition::{Partition, TimeColumns};
use crate::source::Table;
use crate::text::{nanoseconds, shown};

pub struct ImpossibleTimes {
    life: PossibleTimes,
    only_kernels: bool,
    /// Streamed counters are stamped in GPU ticks, which is no fault.
    samples_in_ticks: Option<Arc<IdSet>>,
    has_possible_event: bool,
    zeros: Cases,
    /// The zeros too.
    all: Cases,
}

impl ImpossibleTimes {
    pub fn new(partition: &Partition, only_kernels: bool) -> Result<Self> {
        let samples = partition.table(SAMPLES).filter(|_| !only_kernels);
        let in_ticks = samples
            .map(|samples| partition.rows_in_ticks(samples))
            .transpose()?;
        Ok(Self {
            life: PossibleTimes(partition.life()),
            only_kernels,
            samples_in_ticks: in_ticks.flatten(),
            has_possible_event: false,
            zeros: Cases::default(),
            all: Cases::default(),
        })
    }

    fn add_case(&mut self, table: &Table, id: Option<i64>, time: i64) {
        let event = || match table.base() {
            KERNELS => format!("dispatch {}", shown(id)),
            other => format!("row {} of {other}", shown(id)),
        };
        let kind = AnomalyKind::ImpossibleTime;
        if time == 0 {
            let describe = || format!("{} has the time 0", event());
            self.zeros.add(kind, id, None, describe);
            self.all.add(kind, id, None, describe);
            return;
        }
        let life = &self.life.0;
        let (edge, side) = if time < *life.start() {
            (life.start(), "before the process began")
        } else {
            (life.end(), "after the process ended")
        };
        let distance = time.saturating_sub(*edge).saturating_abs();
        self.all.add(kind, id, Some(distance), || {
            format!("{} lies {} {side}", event(), nanoseconds(distance as f64))
        });
    }
}

fn id_column(table: &Table) -> &'static str {
    match table.base() {
        KERNELS => "dispatch_id",
        _ => "id",
    }
}

impl Detector for ImpossibleTimes {
    fn columns(&self, table: &Table) -> Vec<ColumnRequest> {
        let is_wanted = !self.only_kernels || table.base() == KERNELS;
        let Some(times) = TimeColumns::of(&table.definition).filter(|_| is_wanted) else {
            return Vec::new();
        };
        let mut names = times.names();
        names.push(id_column(table));

        ColumnRequest::integers(&names)
    }

    fn add(&mut self, table: &Table, columns: &Columns<'_>) {
        let Some(times) = TimeColumns::of(&table.definition) else {
            return;
        };
        let [starts, ends, ids] = columns.integers([times.start, times.end, id_column(table)]);
        let in_ticks = self
            .samples_in_ticks
            .clone()
            .filter(|_| table.base() == SAMPLES);
        let are_possible = |times: &Integers| {
            let times = times.without_nulls();
            times.is_some_and(|times| self.life.contains_all(times))
        };
        if in_ticks.is_none() && are_possible(&starts) && are_possible(&ends) {
            self.has_possible_event |= columns.rows() > 0;
            return;
        }
        for (row, rowid) in columns.chunk.rowids.values().iter().enumerate() {
            if in_ticks
                .as_ref()
                .is_some_and(|rowids| rowids.contains(*rowid))
            {
                continue;
            }
            let is_impossible = |time: &i64| !self.life.contains(*time);
            let start = starts.get(row).filter(is_impossible);
            match start.or(ends.get(row).filter(is_impossible)) {
                Some(time) => self.add_case(table, ids.get(row), time),
                None => self.has_possible_event = true,
            }
        }
    }

    fn finish(self: Box<Self>, observations: &mut Observations) -> Result<()> {
        let cases = if self.has_possible_event {
            self.all
        } else {
            self.zeros
        };
        cases.report(observations);
        Ok(())
    }
}
