//! The span of a process's events, which windows in percent and most analyses are measured by.
//!
//! One event at time 0 would stretch it over the host's whole uptime. So an event counts only if
//! its times are possible: not 0, not in GPU ticks, and within the life that the process recorded.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::compute::{max, min};

use super::process::{Partition, SAMPLE, shifted};
use super::time_columns::TimeColumns;
use crate::cells::{Chunk, ColumnRequest, IdSet};
use crate::error::Result;
use crate::source::{Table, WHOLE};
use crate::time::Span;

/// Measures the chunks of one timed table.
pub struct EventTimes {
    /// Positions among the columns that are read.
    start: usize,
    end: usize,
    life: RangeInclusive<i64>,
    in_ticks: Option<Arc<IdSet>>,
}

const ANY_TIME: RangeInclusive<i64> = i64::MIN..=i64::MAX;

impl EventTimes {
    /// `None` if the table has no times, or `columns` leave them out.
    pub fn new(
        partition: &Partition,
        table: &Table,
        columns: &[ColumnRequest],
    ) -> Result<Option<Self>> {
        let position = |name: &str| {
            columns
                .iter()
                .position(|column| column.name.eq_ignore_ascii_case(name))
        };
        let times = TimeColumns::of(&table.definition);
        let positions = times.and_then(|times| position(times.start).zip(position(times.end)));
        let Some((start, end)) = positions else {
            return Ok(None);
        };
        Ok(Some(Self {
            start,
            end,
            life: partition.life(),
            in_ticks: partition.rows_in_ticks(table)?,
        }))
    }

    pub fn span(&self, chunk: &Chunk) -> Option<Span> {
        let starts = chunk.exact_integers(self.start);
        let ends = chunk.exact_integers(self.end);
        let whole = Span {
            start: min(&starts)?,
            end: max(&ends)?,
        };
        if self.in_ticks.is_none() && whole.start > 0 && is_possible(whole, &self.life) {
            return Some(whole);
        }
        let rows = chunk.rowids.values().iter().zip(starts.iter().zip(&ends));
        Span::covering(rows.map(|(rowid, (start, end))| {
            let span = Span {
                start: start?,
                end: end?,
            };
            let is_in_ticks = self
                .in_ticks
                .as_ref()
                .is_some_and(|rows| rows.contains(*rowid));
            (!is_in_ticks && is_possible(span, &self.life)).then_some(span)
        }))
    }
}

fn is_possible(span: Span, life: &RangeInclusive<i64>) -> bool {
    [span.start, span.end]
        .iter()
        .all(|time| *time != 0 && life.contains(time))
}

impl Partition {
    /// The times that its events can have, on the run's clock.
    pub fn life(&self) -> RangeInclusive<i64> {
        let on_clock = |time| {
            self.shift
                .as_ref()
                .map_or(time, |clock| shifted(clock, time))
        };
        let init = self.facts.init.map_or(i64::MIN, on_clock);
        let fini = self.facts.fini.map_or(i64::MAX, on_clock);
        init..=fini
    }

    /// `None` if the partition has no events with possible times.
    pub fn span(&self) -> Result<Option<Span>> {
        if let Some(recorded) = self.recorded_span()? {
            return Ok(Some(recorded));
        }
        let life = self.life();
        match self.span_within(life.clone())? {
            // If no event lies within the life, it is the life that is wrong.
            None if life != ANY_TIME && self.window.is_none() => self.span_within(ANY_TIME),
            span => Ok(span),
        }
    }

    /// What a manifest says, unless its writer may have counted impossible times.
    fn recorded_span(&self) -> Result<Option<Span>> {
        let Some(span) = self.record.time_range else {
            return Ok(None);
        };
        let samples = self.table(SAMPLE);
        let in_ticks = samples
            .map(|samples| self.rows_in_ticks(samples))
            .transpose()?;
        Ok((in_ticks.flatten().is_none() && is_possible(span, &self.life())).then_some(span))
    }

    fn span_within(&self, life: RangeInclusive<i64>) -> Result<Option<Span>> {
        let mut span = None;
        for table in self.tables() {
            let columns = TimeColumns::of(&table.definition).map(TimeColumns::requests);
            let columns = columns.unwrap_or_default();
            let Some(mut times) = EventTimes::new(self, table, &columns)? else {
                continue;
            };
            times.life = life.clone();
            for chunk in self.read(table, &WHOLE, &columns, &[])? {
                span = Span::covering([span, times.span(&chunk?)]);
            }
        }
        Ok(span)
    }
}
