//! Stretches of time within one process, and unions of them.
//!
//! Times here are floats that count nanoseconds from the process's first kernel. They are exact for
//! a hundred days, and no sum or difference of them can overflow, whatever a capture holds.

use crate::time::Span;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Interval {
    pub start: f64,
    pub end: f64,
}

impl Interval {
    #[inline]
    pub fn since(origin: i64, span: Span) -> Self {
        Self {
            start: span.start.saturating_sub(origin) as f64,
            end: span.end.saturating_sub(origin) as f64,
        }
    }

    pub fn length(self) -> f64 {
        self.end - self.start
    }

    /// Negative by the gap, if they lie apart.
    pub fn overlap(self, other: Self) -> f64 {
        self.end.min(other.end) - self.start.max(other.start)
    }

    pub fn covering(self, other: Self) -> Self {
        Self {
            start: self.start.min(other.start),
            end: self.end.max(other.end),
        }
    }
}

/// Intervals that do not overlap, in order.
#[derive(Default)]
pub struct Union(Vec<Interval>);

impl Union {
    /// `intervals` come in order of their starts.
    pub fn of(intervals: impl IntoIterator<Item = Interval>) -> Self {
        let mut merged: Vec<Interval> = Vec::new();
        for interval in intervals {
            match merged.last_mut() {
                Some(last) if interval.start <= last.end => last.end = last.end.max(interval.end),
                _ => merged.push(interval),
            }
        }
        Self(merged)
    }

    pub fn with(&self, more: impl IntoIterator<Item = Interval>) -> Self {
        let mut all: Vec<Interval> = self.0.iter().copied().chain(more).collect();
        all.sort_by(|a, b| a.start.total_cmp(&b.start));
        Self::of(all)
    }

    /// How much of `range` it covers.
    pub fn within(&self, range: Interval) -> f64 {
        let first = self.0.partition_point(|part| part.end <= range.start);
        let inside = self.0[first..]
            .iter()
            .take_while(|part| part.start < range.end);
        inside.fold(0.0, |sum, part| sum + part.overlap(range))
    }
}
