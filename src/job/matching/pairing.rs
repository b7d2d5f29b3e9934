//! A pairing of the kernels of two lanes, and how much it proves.
//!
//! In a synchronous job unrelated groups look alike, since they do the same work at nearly the same
//! time. Two things give a look-alike away. Its ends lie further apart than those of a transfer.
//! And when one of its kernels starts later than the other it also ends later, whereas the members
//! of a transfer end together whoever came first.

use crate::job::interval::Interval;
use crate::job::line::{Line, Point, Regression};
use crate::job::median::median_of;
use crate::job::operation::Operation;

/// Real sends have ended 173 µs from their receives.
pub const TOLERANCE_NS: f64 = 200_000.0;
/// The members of a long transfer end further apart, by up to this share of it.
const TOLERANCE_SHARE: f64 = 0.03;
/// Several times the drift of an ordinary quartz.
pub const MAX_DRIFT: f64 = 2e-4;
/// No two clocks are taken to agree more closely than this.
const MIN_SCALE_NS: f64 = 300.0;
/// Beyond this many pairs, a longer pairing is not much likelier to be the right one.
const AMPLE_PAIRS: f64 = 16.0;

/// A kernel, as far as pairing needs it.
#[derive(Clone, Copy, Default)]
pub struct Beat {
    pub time: Interval,
    pub operation: Operation,
    /// A hash of the labels that all members share. 0 if there are none.
    pub labels: u32,
}

impl Beat {
    pub fn can_meet(&self, other: &Self) -> bool {
        let labels_agree = self.labels == other.labels || self.labels == 0 || other.labels == 0;
        labels_agree && self.operation.can_meet(other.operation)
    }

    /// How far apart the two may end, if they are one transfer.
    pub fn tolerance(&self, other: &Self) -> f64 {
        TOLERANCE_NS + TOLERANCE_SHARE * self.time.length().min(other.time.length())
    }
}

/// A position in each of two lanes.
pub type Pair = [usize; 2];

#[derive(Clone)]
pub struct Pairing {
    /// Ascending, and not empty.
    pub pairs: Vec<Pair>,
    /// From the first lane's clock to the second's.
    pub line: Line,
    /// The mean time of the pairs, on the first lane's clock.
    pub centre: f64,
    /// The standard deviation of the ends from the line, with its degrees of freedom.
    pub scale: f64,
    pub freedom: f64,
    /// For each lane, the share that is paired of the kernels that ran while both recorded.
    pub coverage: [f64; 2],
    /// Roughly the logarithm of how much likelier it is than chance.
    pub merit: f64,
    /// About 1 for a tight pairing of whole lanes. Look-alikes some time apart are loose, or pair
    /// only the end of one lane with the start of the other.
    pub trust: f64,
    /// The gaps between ends agree no better than any nearest ends would.
    pub is_noisy: bool,
    /// Ends differ as starts do, so the two do not wait for each other.
    pub follows_starts: bool,
    /// Starts mostly lie far apart while ends agree, so one does wait for the other.
    pub shows_waiting: bool,
}

impl Pairing {
    /// `prior` is the line, where that is roughly known. `None` without pairs.
    pub fn measure(lanes: [&[Beat]; 2], pairs: Vec<Pair>, prior: Option<Line>) -> Option<Self> {
        let [own, other] = lanes;
        let &[first_own, first_other] = pairs.first()?;
        let base = Line::shift(other[first_other].time.end - own[first_own].time.end);
        let base = prior.unwrap_or(base);
        let miss = |&[mine, theirs]: &Pair| Point {
            x: own[mine].time.end,
            y: other[theirs].time.end - base.apply(own[mine].time.end),
        };
        let misses: Vec<Point> = pairs.iter().map(miss).collect();
        let fit = Regression::without_outliers(&misses);
        let may_slope = fit.slope.abs() <= MAX_DRIFT && (prior.is_none() || pairs.len() >= 4);
        let (slope, squares, freedom) = if may_slope && fit.has_clear_slope() {
            (fit.slope, fit.squared_misses(), fit.count - 2.0)
        } else {
            (0.0, fit.spread.y, fit.count - 1.0)
        };
        let mut pairing = Self {
            line: Line {
                offset: base.offset + fit.centre.y - slope * fit.centre.x,
                drift: base.drift + slope,
            },
            pairs,
            centre: fit.centre.x,
            scale: (squares / freedom.max(1.0)).sqrt().max(MIN_SCALE_NS),
            freedom,
            coverage: [0.0; 2],
            merit: 0.0,
            trust: 0.0,
            is_noisy: is_noisy(&misses, slope),
            follows_starts: false,
            shows_waiting: false,
        };
        pairing.weigh(lanes);
        pairing.compare_starts(lanes);
        Some(pairing)
    }

    pub fn least_coverage(&self) -> f64 {
        self.coverage[0].min(self.coverage[1])
    }

    /// Whether the two lanes may share transfers.
    pub fn is_credible(&self) -> bool {
        !self.is_noisy && !self.follows_starts && self.least_coverage() >= 0.3
    }

    fn weigh(&mut self, lanes: [&[Beat]; 2]) {
        let count = self.pairs.len();
        let shared = [
            within(lanes[0], lanes[1], self.line.inverse()).max(count),
            within(lanes[1], lanes[0], self.line).max(count),
        ];
        self.coverage = shared.map(|shared| count as f64 / shared as f64);

        let tolerance = |&[own, other]: &Pair| lanes[0][own].tolerance(&lanes[1][other]);
        let tightness = (median_of(self.pairs.iter().map(tolerance)) / self.scale).ln();
        // Any two points lie on a line.
        let telling = count.saturating_sub(2) as f64;
        let weight = telling.min((AMPLE_PAIRS * telling).sqrt());
        // Profiles mostly cover the same time, which decides between shifts by whole steps.
        let all = lanes[0].len() + lanes[1].len();
        let outside = (all - shared[0] - shared[1]).min(12) as f64;
        let is_whole = 2 * count == all;
        let preference = if is_whole { 3.0 } else { -0.7 * outside };
        self.merit = weight * tightness.max(0.0) * self.least_coverage() + preference;
        let shared_share = (shared[0] + shared[1]) as f64 / all as f64;
        // A lane that serves two neighbours is only half covered, but then the other is whole.
        let coverage = self.coverage[0].max(self.coverage[1]);
        self.trust = tightness.max(0.0) / 3.0 * shared_share.sqrt() * coverage.powi(2);
    }

    fn compare_starts(&mut self, [own, other]: [&[Beat]; 2]) {
        let lag = |&[mine, theirs]: &Pair| Point {
            x: other[theirs].time.start - self.line.apply(own[mine].time.start),
            y: other[theirs].time.end - self.line.apply(own[mine].time.end),
        };
        let mut lags: Vec<Point> = self.pairs.iter().map(lag).collect();
        let typical_distance = median_of(lags.iter().map(|lag| lag.x.abs()));
        self.shows_waiting = typical_distance > (20.0 * self.scale).max(TOLERANCE_NS / 2.0);

        // A few long waits would hide what the many short ones show.
        let usual = median_of(lags.iter().map(|lag| lag.x));
        lags.retain(|lag| (lag.x - usual).abs() <= 2.0 * TOLERANCE_NS);
        // One wrong pair is off at both edges, and would draw a line by itself.
        lags.retain(|lag| lag.y.abs() <= 20.0 * self.scale);
        let fit = Regression::of(&lags);
        let is_explained = fit.squared_misses() < 0.65 * fit.spread.y;
        // Among a few pairs of a lane that mostly waits, that can be chance.
        let enough = if self.shows_waiting {
            3 * self.pairs.len() / 4
        } else {
            0
        };
        let is_ample = lags.len() >= enough.max(8);
        self.follows_starts = is_ample && fit.slope > 0.4 && is_explained && fit.has_clear_slope();
    }
}

/// How many of `lane` end while `other` recorded. `line` leads from the latter's clock.
fn within(lane: &[Beat], other: &[Beat], line: Line) -> usize {
    let earliest = line.apply(other[0].time.end) - TOLERANCE_NS;
    let latest = line.apply(other[other.len() - 1].time.end) + TOLERANCE_NS;
    let before = lane.partition_point(|beat| beat.time.end < earliest);
    let until = lane.partition_point(|beat| beat.time.end <= latest);
    until.saturating_sub(before)
}

fn is_noisy(misses: &[Point], slope: f64) -> bool {
    let steps = misses.windows(2).map(|two| Point {
        x: two[1].x - two[0].x,
        y: two[1].y - two[0].y,
    });
    let noise = median_of(steps.clone().map(|step| (step.y - slope * step.x).abs()));
    noise > median_of(steps.map(|step| step.x)) / 20.0 + 2_000.0
}
