//! Fits a straight line to the offsets between a host's clock and the reference clock.
//!
//! Least squares alone would follow outliers, such as a collective that one rank left late. So
//! medians give a rough line first, and least squares then refines it on the anchors near it.

use std::collections::BTreeMap;

use crate::job::median::median_of;
use crate::partition::Host;
use crate::time::Clock;

#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct Fit {
    pub origin_ns: i64,
    pub offset_ns: i64,
    pub drift_ppm: f64,
    pub anchors: u64,
    /// The median distance of an anchor from the line.
    pub residual_ns: Option<f64>,
}

pub type Fits<'p> = BTreeMap<Host<'p>, Fit>;

/// One moment on the host's clock and on the reference clock.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Anchor {
    pub own: i64,
    pub reference: i64,
}

impl Anchor {
    fn offset(self) -> i64 {
        self.reference.saturating_sub(self.own)
    }
}

impl Fit {
    /// `anchors` is not empty.
    pub fn through(anchors: &mut [Anchor]) -> Self {
        anchors.sort_unstable();
        // Counting from the first anchor keeps the numbers small enough for a float.
        let first = anchors[0];
        let point = |anchor: &Anchor| Point {
            x: anchor.own.saturating_sub(first.own) as f64,
            y: anchor.offset().saturating_sub(first.offset()) as f64,
        };
        let mut points: Vec<Point> = anchors.iter().map(point).collect();
        let rough = Line::by_medians(&points);
        let typical_distance = median_of(points.iter().map(|point| rough.distance(point)));
        points.retain(|point| rough.distance(point) <= 5.0 * typical_distance + 100.0);
        let line = Line::by_least_squares(&points);
        let mut fit = Self {
            origin_ns: first.own,
            offset_ns: first.offset().saturating_add(line.intercept.round() as i64),
            drift_ppm: (line.slope * 1e12).round() / 1e6,
            anchors: anchors.len() as u64,
            residual_ns: None,
        };
        fit.residual_ns = Some(fit.residual(anchors).round());
        fit
    }

    /// Truncates the drift, which [`Clock::apply`] rounds. Residuals are measured with this one,
    /// and they go into a timeline's stored name.
    pub fn apply(&self, time: i64) -> i64 {
        let drift = time.saturating_sub(self.origin_ns) as f64 * self.drift_ppm / 1e6;
        time.saturating_add(self.offset_ns)
            .saturating_add(drift as i64)
    }

    pub fn residual(&self, anchors: &[Anchor]) -> f64 {
        let distance = |anchor: &Anchor| self.apply(anchor.own).abs_diff(anchor.reference) as f64;
        median_of(anchors.iter().map(distance))
    }

    pub fn into_clock(self, method: String, timeline: String) -> Clock {
        Clock {
            method,
            timeline,
            origin_ns: self.origin_ns,
            offset_ns: self.offset_ns,
            drift_ppm: self.drift_ppm,
            anchors: self.anchors,
            residual_ns: self.residual_ns,
        }
    }
}

/// The offset `y` at the time `x`.
struct Point {
    x: f64,
    y: f64,
}

struct Line {
    slope: f64,
    intercept: f64,
}

impl Line {
    /// Takes slopes between points half the list apart: like Theil and Sen's, but in linear time.
    fn by_medians(points: &[Point]) -> Self {
        let later_half = &points[points.len().div_ceil(2)..];
        let apart = points.iter().zip(later_half).filter(|(a, b)| b.x > a.x);
        let slope = median_of(apart.map(|(a, b)| (b.y - a.y) / (b.x - a.x)));
        let intercept = median_of(points.iter().map(|point| point.y - slope * point.x));
        Self { slope, intercept }
    }

    /// A slope that noise alone could give is dropped, since it would grow beyond the anchors.
    fn by_least_squares(points: &[Point]) -> Self {
        let count = points.len() as f64;
        let sum = |term: &dyn Fn(&Point) -> f64| points.iter().map(term).sum::<f64>();
        let mean_x = sum(&|point| point.x) / count;
        let mean_y = sum(&|point| point.y) / count;
        let spread = sum(&|point| (point.x - mean_x).powi(2));
        let slope = sum(&|point| (point.x - mean_x) * (point.y - mean_y)) / spread;
        let squared_misses = sum(&|point| (point.y - mean_y - slope * (point.x - mean_x)).powi(2));
        let standard_error = (squared_misses / (count - 2.0) / spread).sqrt();
        if slope.abs() > 3.0 * standard_error {
            Self {
                slope,
                intercept: mean_y - slope * mean_x,
            }
        } else {
            Self {
                slope: 0.0,
                intercept: mean_y,
            }
        }
    }

    fn distance(&self, point: &Point) -> f64 {
        (point.y - self.slope * point.x - self.intercept).abs()
    }
}
