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
        let intervals = intervals.into_iter();
        let most = intervals.size_hint().1.unwrap_or(0);
        let mut merged: Vec<Interval> = Vec::with_capacity(most);
        for interval in intervals {
            match merged.last_mut() {
                Some(last) if interval.start <= last.end => last.end = last.end.max(interval.end),
                _ => merged.push(interval),
            }
        }
        Self(merged)
    }

    /// `more` come in any order.
    pub fn with(mut self, more: impl IntoIterator<Item = Interval>) -> Self {
        let known = self.0.len();
        self.0.extend(more);
        if self.0.len() == known {
            return self;
        }
        self.0.sort_by(|a, b| a.start.total_cmp(&b.start));
        Self::of(self.0)
    }

    /// The parts that `other` does not cover.
    pub fn without(&self, other: &Self) -> Self {
        let mut left = Vec::new();
        for &Interval { mut start, end } in &self.0 {
            for cover in other.touching(Interval { start, end }) {
                if start < cover.start {
                    left.push(Interval {
                        start,
                        end: cover.start,
                    });
                }
                start = cover.end;
            }
            left.extend((start < end).then_some(Interval { start, end }));
        }
        Self(left)
    }

    /// How much of `range` it covers.
    pub fn within(&self, range: Interval) -> f64 {
        let inside = self.touching(range);
        inside.fold(0.0, |sum, part| sum + part.overlap(range))
    }

    fn touching(&self, range: Interval) -> impl Iterator<Item = &Interval> {
        let first = self.0.partition_point(|part| part.end <= range.start);
        let later = self.0[first..].iter();
        later.take_while(move |part| part.start < range.end)
    }
}
