//! The straight line between two clocks, and how one is fitted.
//!
//! Least squares alone would follow outliers, such as a collective that one rank left late. So
//! medians give a rough line first, and least squares then refines it on the points near it.

use super::median::median_of;

/// With fewer points, an outlier cannot be told from noise.
const MIN_POINTS_TO_TRIM: usize = 12;

/// Maps a time `t` of one clock to `t + offset + drift × t` on another.
#[derive(Clone, Copy, Debug, Default)]
pub struct Line {
    pub offset: f64,
    pub drift: f64,
}

impl Line {
    pub fn shift(offset: f64) -> Self {
        Self { offset, drift: 0.0 }
    }

    #[inline]
    pub fn apply(self, time: f64) -> f64 {
        time + self.offset + self.drift * time
    }

    pub fn then(self, next: Self) -> Self {
        Self {
            offset: next.apply(self.offset),
            drift: self.drift + next.drift + self.drift * next.drift,
        }
    }

    pub fn inverse(self) -> Self {
        Self {
            offset: -self.offset / (1.0 + self.drift),
            drift: -self.drift / (1.0 + self.drift),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Point {
    pub x: f64,
    pub y: f64,
}

/// What least squares needs to know of some points.
#[derive(Clone, Copy)]
pub struct Regression {
    pub count: f64,
    pub centre: Point,
    /// The sums of squared distances from the centre.
    pub spread: Point,
    /// 0 if all points share their `x`.
    pub slope: f64,
}

impl Regression {
    pub fn of(points: &[Point]) -> Self {
        let count = points.len() as f64;
        let sum = |term: &dyn Fn(&Point) -> f64| points.iter().map(term).sum::<f64>();
        let centre = Point {
            x: sum(&|point| point.x) / count.max(1.0),
            y: sum(&|point| point.y) / count.max(1.0),
        };
        let spread = Point {
            x: sum(&|point| (point.x - centre.x).powi(2)),
            y: sum(&|point| (point.y - centre.y).powi(2)),
        };
        let joint = sum(&|point| (point.x - centre.x) * (point.y - centre.y));
        Self {
            count,
            centre,
            spread,
            slope: if spread.x > 0.0 {
                joint / spread.x
            } else {
                0.0
            },
        }
    }

    /// `points` are in order of `x`, and `y` is in nanoseconds.
    pub fn without_outliers(points: &[Point]) -> Self {
        if points.len() < MIN_POINTS_TO_TRIM {
            return Self::of(points);
        }
        // Slopes between points half the list apart: like Theil and Sen's, but in linear time.
        let later_half = &points[points.len().div_ceil(2)..];
        let apart = points.iter().zip(later_half).filter(|(a, b)| b.x > a.x);
        let slope = median_of(apart.map(|(a, b)| (b.y - a.y) / (b.x - a.x)));
        let intercept = median_of(points.iter().map(|point| point.y - slope * point.x));
        let distance = |point: &Point| (point.y - slope * point.x - intercept).abs();
        let limit = 7.0 * median_of(points.iter().map(distance)) + 100.0;
        let near = points.iter().filter(|point| distance(point) <= limit);
        Self::of(&near.copied().collect::<Vec<_>>())
    }

    /// The sum of the squared distances from the line.
    pub fn squared_misses(&self) -> f64 {
        (self.spread.y - self.slope.powi(2) * self.spread.x).max(0.0)
    }

    /// Whether the slope is over three times what noise alone would give.
    pub fn has_clear_slope(&self) -> bool {
        let explained = self.slope.powi(2) * self.spread.x;
        self.count > 2.0 && explained * (self.count - 2.0) > 9.0 * self.squared_misses()
    }
}
