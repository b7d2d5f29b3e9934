//! A straight line through a host's anchors that outliers cannot move.

use std::collections::BTreeMap;

use crate::job::median::median_of;
use crate::partition::Host;

#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct Fit {
    pub origin_ns: i64,
    pub offset_ns: i64,
    pub drift_ppm: f64,
    pub anchors: u64,
    /// The median distance of an anchor from the line.
    pub residual_ns: Option<f64>,
}

/// One moment on the host's clock and on the reference clock.
pub type Anchor = (i64, i64);

impl Fit {
    /// `anchors` is not empty.
    pub fn through(anchors: &mut [Anchor]) -> Self {
        anchors.sort_unstable();
        let (origin_ns, base) = (anchors[0].0, anchors[0].1.saturating_sub(anchors[0].0));
        let points: Vec<(f64, f64)> = anchors
            .iter()
            .map(|&(own, reference)| {
                (
                    own.saturating_sub(origin_ns) as f64,
                    reference.saturating_sub(own).saturating_sub(base) as f64,
                )
            })
            .collect();
        // Slopes between points half the list apart: as robust as Theil and Sen's, in linear time.
        let apart = points
            .iter()
            .zip(&points[points.len().div_ceil(2)..])
            .filter(|(a, b)| b.0 > a.0);
        let slope = median_of(apart.map(|(a, b)| (b.1 - a.1) / (b.0 - a.0)));
        let intercept = median_of(points.iter().map(|(x, y)| y - slope * x));
        let distance = |(x, y): &(f64, f64)| (y - slope * x - intercept).abs();
        let limit = 5.0 * median_of(points.iter().map(distance)) + 100.0;
        let (slope, intercept) = least_squares(
            &points
                .iter()
                .copied()
                .filter(|point| distance(point) <= limit)
                .collect::<Vec<_>>(),
        );
        let mut fit = Self {
            origin_ns,
            offset_ns: base.saturating_add(intercept.round() as i64),
            drift_ppm: (slope * 1e12).round() / 1e6,
            anchors: anchors.len() as u64,
            residual_ns: None,
        };
        fit.residual_ns = Some(fit.residual(anchors).round());
        fit
    }

    pub fn apply(&self, time: i64) -> i64 {
        time.saturating_add(self.offset_ns).saturating_add(
            (time.saturating_sub(self.origin_ns) as f64 * self.drift_ppm / 1e6) as i64,
        )
    }

    pub fn residual(&self, anchors: &[Anchor]) -> f64 {
        median_of(
            anchors
                .iter()
                .map(|&(own, reference)| self.apply(own).abs_diff(reference) as f64),
        )
    }
}

/// A slope that noise alone could give is dropped, since it would grow beyond the anchors.
fn least_squares(points: &[(f64, f64)]) -> (f64, f64) {
    let count = points.len() as f64;
    let sum = |term: &dyn Fn(f64, f64) -> f64| points.iter().map(|&(x, y)| term(x, y)).sum::<f64>();
    let (mean_x, mean_y) = (sum(&|x, _| x) / count, sum(&|_, y| y) / count);
    let spread = sum(&|x, _| (x - mean_x).powi(2));
    let slope = sum(&|x, y| (x - mean_x) * (y - mean_y)) / spread;
    let error =
        (sum(&|x, y| (y - mean_y - slope * (x - mean_x)).powi(2)) / (count - 2.0) / spread).sqrt();
    if slope.abs() > 3.0 * error {
        (slope, mean_y - slope * mean_x)
    } else {
        (0.0, mean_y)
    }
}

pub type Fits<'p> = BTreeMap<Host<'p>, Fit>;
