//! Stretches of time, and the line that moves a host's times onto another host's clock.
//!
//! All times are whole nanoseconds. Manifests store these types, so their field names must stay.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

/// The columns of rocpd's tables that hold times.
pub const TIME_COLUMNS: [&str; 5] = ["start", "end", "timestamp", "init", "fini"];

/// A time window; both edges are inside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounds {
    pub start: i64,
    pub end: i64,
    /// True keeps the events that lie wholly inside; false, those that overlap.
    pub inclusive: bool,
}

/// From the first event's start to the last one's end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Span {
    /// In nanoseconds.
    pub start: i64,
    /// In nanoseconds.
    pub end: i64,
}

impl Span {
    pub(crate) fn covering(spans: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        spans.into_iter().flatten().reduce(Self::with)
    }

    #[inline]
    pub(crate) fn with(self, other: Self) -> Self {
        Self {
            start: self.start.min(other.start),
            end: self.end.max(other.end),
        }
    }
}

/// Maps a host's time `t` to `t + offset_ns + drift_ppm * (t - origin_ns) / 1e6`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Clock {
    pub method: String,
    /// Equal for the processes that were aligned together.
    pub timeline: String,
    pub origin_ns: i64,
    pub offset_ns: i64,
    pub drift_ppm: f64,
    pub anchors: u64,
    pub residual_ns: Option<f64>,
    /// How far a moved time may lie from the reference host's. Only collectives tell that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uncertainty_ns: Option<f64>,
    /// The hosts through which this one is linked, from its neighbour to the reference.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub via: Vec<String>,
}

impl Clock {
    #[inline]
    pub fn apply(&self, time: i64) -> i64 {
        let drift =
            (time.saturating_sub(self.origin_ns) as f64 * self.drift_ppm / 1e6).round() as i64;
        time.saturating_add(self.offset_ns).saturating_add(drift)
    }

    /// A range that has every time which moves into `moved`, and little else.
    pub fn undo(&self, moved: &RangeInclusive<i64>) -> RangeInclusive<i64> {
        // Within these bounds nothing saturates, and rounding is far below the margin.
        const MAX_TIME: u64 = (1 << 61) - 1;
        const MAX_DRIFT_PPM: f64 = 1e4;
        const MARGIN_NS: i64 = 10_000;
        let is_ordinary = |time: i64| time.unsigned_abs() <= MAX_TIME;
        let is_invertible = is_ordinary(self.origin_ns)
            && is_ordinary(self.offset_ns)
            && self.drift_ppm.abs() <= MAX_DRIFT_PPM;
        let back = |time: i64, margin: i64| {
            (is_invertible && is_ordinary(time)).then(|| {
                let since = (time - self.offset_ns - self.origin_ns) as f64;
                let drift = since * self.drift_ppm / (1e6 + self.drift_ppm);
                time - self.offset_ns - drift as i64 + margin
            })
        };
        let first = back(*moved.start(), -MARGIN_NS).unwrap_or(i64::MIN);
        first..=back(*moved.end(), MARGIN_NS).unwrap_or(i64::MAX)
    }

    pub fn changes_nothing(&self) -> bool {
        self.offset_ns == 0 && self.drift_ppm == 0.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn undoing_a_moved_time_gives_a_narrow_range_around_it() {
        let mut random = fastrand::Rng::with_seed(17);
        let mut narrow = 0;
        for _ in 0..100_000 {
            let drift_ppm = (random.f64() - 0.5) * 10f64.powi(random.i32(0..7));
            let mut time = || random.i64(..) >> random.u8(..40);
            let clock = Clock {
                method: String::new(),
                timeline: String::new(),
                origin_ns: time(),
                offset_ns: time(),
                drift_ppm,
                anchors: 0,
                residual_ns: None,
                uncertainty_ns: None,
                via: Vec::new(),
            };
            let stored = time();
            let moved = clock.apply(stored);
            let range = clock.undo(&(moved..=moved));
            assert!(range.contains(&stored), "{stored} under {clock:?}");
            narrow += usize::from(range.end().abs_diff(*range.start()) <= 20_000);
        }
        assert!(narrow > 50_000, "{narrow}");
    }
}
