//! Which times a process's kernels can have had.
//!
//! A profiler stamps a kernel that it lost track of with 0, or with a time far from all others.
//! One such kernel would stretch every span, so analyses measure only those with possible times.

use std::ops::RangeInclusive;

use crate::cells::ColumnRequest;
use crate::error::Result;
use crate::partition::Partition;
use crate::source::WHOLE;
use crate::time::Span;

/// 0 is never among them.
#[derive(Clone)]
pub struct PossibleTimes(pub RangeInclusive<i64>);

impl PossibleTimes {
    pub const ANY: Self = Self(i64::MIN..=i64::MAX);

    /// The process's life, unless no kernel lies within it. Then all are on some other clock,
    /// which leaves their durations and gaps intact.
    pub fn of_kernels(partition: &Partition) -> Result<Self> {
        let life = Self(partition.life());
        let Some(table) = partition.table("rocpd_kernel_dispatch") else {
            return Ok(life);
        };
        let columns = ColumnRequest::integers(&["start", "end"]);
        for chunk in partition.read(table, &WHOLE, &columns, &[])? {
            let chunk = chunk?;
            let mut times = chunk.integers(0).iter().zip(chunk.integers(1));
            if times.any(|(start, end)| life.span(start, end).is_some()) {
                return Ok(life);
            }
        }
        Ok(Self::ANY)
    }

    #[inline]
    pub fn contains(&self, time: i64) -> bool {
        time != 0 && self.0.contains(&time)
    }

    pub fn contains_all(&self, times: &[i64]) -> bool {
        times.iter().all(|time| self.contains(*time))
    }

    /// `None` unless both times are known and possible.
    #[inline]
    pub fn span(&self, start: Option<i64>, end: Option<i64>) -> Option<Span> {
        let span = Span {
            start: start?,
            end: end?,
        };
        (self.contains(span.start) && self.contains(span.end)).then_some(span)
    }
}
