//! The change between two series, and how large a one their spread could give by chance.
//!
//! Changes are logarithms of ratios, so that they add up and a halving weighs as much as a
//! doubling. The noise is the margin of Student's t-test on the parts. Where both runs have the
//! same parts, these are also paired, which takes out all that repeats, such as the sizes of
//! batches in a fixed order.

use std::f64::consts::{FRAC_PI_2, LN_2};

use super::series::{MAX_STEP_PARTS, Series, Sum};

/// The chance that one way of measuring calls any of the unchanged names slower.
const FALSE_ALARMS: f64 = 0.003;
/// With fewer parts, the spread says little. A change then counts at the latest when time doubles.
pub const MIN_PARTS: usize = 3;
/// Of logarithms.
const ROUNDING: f64 = 1e-9;

#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub change: f64,
    pub noise: f64,
    /// The greatest change that the runs allow.
    pub ceiling: f64,
    pub is_noise_known: bool,
    pub is_relative: bool,
}

impl Estimate {
    pub fn exact(change: f64) -> Self {
        Self::new(change, 0.0)
    }

    pub fn of_unknown_noise(change: f64) -> Self {
        Self {
            is_noise_known: false,
            ..Self::new(change, LN_2)
        }
    }

    fn new(change: f64, noise: f64) -> Self {
        Self {
            change,
            noise,
            ceiling: change + noise,
            is_noise_known: true,
            is_relative: false,
        }
    }

    pub fn is_beyond_noise(self) -> bool {
        self.change.abs() > self.noise + ROUNDING
    }

    /// That of the product of both quantities.
    pub fn times(self, other: Self) -> Self {
        Self {
            change: self.change + other.change,
            noise: self.noise.hypot(other.noise),
            ceiling: self.ceiling + other.ceiling,
            is_noise_known: self.is_noise_known && other.is_noise_known,
            is_relative: self.is_relative || other.is_relative,
        }
    }

    /// Takes a change within the noise for none, but remembers how great it could be.
    pub fn or_unchanged(self) -> Self {
        if self.is_beyond_noise() {
            return self;
        }
        Self {
            ceiling: self.ceiling.max(0.0),
            ..Self::exact(0.0)
        }
    }

    /// The choice goes by the noise alone, never by the outcome.
    pub fn or_sharper(self, other: Option<Self>) -> Self {
        let sharper = other.filter(|other| other.noise + ROUNDING < self.noise);
        sharper.unwrap_or(self)
    }
}

/// How far each sum lies from the mean of all, as a share of that mean. `None` for an empty one.
struct Residuals(Vec<Option<f64>>);

impl Residuals {
    fn of(sums: &[Sum]) -> Self {
        let all = Sum::of(sums);
        let filled = sums.iter().filter(|sum| sum.is_filled()).count() as f64;
        let residual = |sum: &Sum| (sum.time - all.mean() * sum.calls) * filled / all.time;
        let residuals = sums.iter();
        let residuals = residuals.map(|sum| sum.is_filled().then(|| residual(sum)));
        Self(residuals.collect())
    }

    /// `None` unless the same positions are filled in both.
    fn paired_with(&self, other: &Self) -> Option<Self> {
        let pairs = self.0.iter().zip(&other.0);
        let paired = Self(pairs.map(|(a, b)| Some((*b)? - (*a)?)).collect());
        (paired.count() == self.count().max(other.count())).then_some(paired)
    }

    fn count(&self) -> usize {
        self.0.iter().flatten().count()
    }

    fn freedom(&self) -> usize {
        self.count().saturating_sub(1)
    }

    /// That of the mean.
    fn variance(&self) -> f64 {
        let squares: f64 = self.0.iter().flatten().map(|each| each * each).sum();
        squares / (self.count() * self.freedom()).max(1) as f64
    }
}

/// A t-test that is the stricter, the more names could fail it by chance.
pub struct Test {
    /// In standard errors, by degrees of freedom from 1.
    margins: Vec<f64>,
}

impl Test {
    pub fn for_names(names: usize) -> Self {
        let tail = FALSE_ALARMS / names.max(1) as f64;
        let margins = (1..2 * MAX_STEP_PARTS).map(|freedom| quantile(tail, freedom));
        Self {
            margins: margins.collect(),
        }
    }

    /// The change of the mean. `None` if either run has no time.
    pub fn estimate(&self, series: [&Series; 2]) -> Option<Estimate> {
        let [before, after] = series.map(|series| series.sum().mean());
        let change = (after / before).ln();
        if !change.is_finite() {
            return None;
        }
        let [first, second] = series.map(|series| Residuals::of(&series.parts));
        let between_ranks = variance_between_ranks(series);
        let noise = |variance: f64, freedom: usize| {
            let margin = self.margins[freedom.clamp(1, self.margins.len()) - 1];
            margin * (variance + between_ranks).sqrt()
        };
        let mut least = noise(
            first.variance() + second.variance(),
            welch_freedom(&first, &second),
        );
        if let Some(paired) = first.paired_with(&second) {
            least = least.min(noise(paired.variance(), paired.freedom()));
        }
        let parts = first.count().min(second.count());
        if parts < 2 || parts < MIN_PARTS && least > LN_2 {
            return Some(Estimate::of_unknown_noise(change));
        }
        Some(Estimate::new(change, least))
    }
}

/// Another run may get other GPUs, so their differences are noise. But a difference that both runs
/// have in the same ranks is the job's layout, and one that only one run has is itself a change.
fn variance_between_ranks(series: [&Series; 2]) -> f64 {
    let [first, second] = series.map(|series| Residuals::of(&series.ranks));
    let in_both = 2.0 * first.variance().min(second.variance());
    let paired = first.paired_with(&second);
    paired.map_or(in_both, |paired| paired.variance().min(in_both))
}

fn welch_freedom(first: &Residuals, second: &Residuals) -> usize {
    let share = |side: &Residuals| side.variance().powi(2) / side.freedom().max(1) as f64;
    let both = first.variance() + second.variance();
    (both * both / (share(first) + share(second)).max(f64::MIN_POSITIVE)) as usize
}

/// The value that Student's t exceeds with the chance `tail`, by bisection.
fn quantile(tail: f64, freedom: usize) -> f64 {
    let mut low = 0.0;
    let mut high = FRAC_PI_2;
    for _ in 0..50 {
        let angle = f64::midpoint(low, high);
        if chance_within(angle, freedom) < 1.0 - 2.0 * tail {
            low = angle;
        } else {
            high = angle;
        }
    }
    (freedom as f64).sqrt() * low.tan()
}

/// That |t| is below √freedom × tan(angle). Whole degrees of freedom give a finite sum of powers
/// of the cosine.
fn chance_within(angle: f64, freedom: usize) -> f64 {
    let (sine, cosine) = angle.sin_cos();
    let is_odd = freedom % 2 == 1;
    let mut term = if is_odd { cosine } else { 1.0 };
    let mut sum = 0.0;
    for power in (freedom % 2..freedom - 1).step_by(2) {
        sum += term;
        term *= cosine * cosine * (power + 1) as f64 / (power + 2) as f64;
    }
    if is_odd {
        (angle + sine * sum) / FRAC_PI_2
    } else {
        sine * sum
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_are_those_of_the_tables() {
        for (tail, freedom, expected) in [
            (0.025, 1, 12.706),
            (0.025, 2, 4.303),
            (0.005, 5, 4.032),
            (0.0005, 10, 4.587),
            (0.001, 60, 3.232),
        ] {
            assert!((quantile(tail, freedom) - expected).abs() < 0.001);
        }
    }
}
