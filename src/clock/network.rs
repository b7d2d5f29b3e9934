//! Solves for every host's clock at once, from what pairs of hosts know of each other.
//!
//! A spanning tree of the best series gives rough offsets. Weighted least squares over all series
//! then corrects each host's offset and drift. The equations are as sparse as the job's groups, so
//! conjugate gradients solve them without a matrix.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use super::series::Series;
use crate::job::forest;
use crate::job::interval::Interval;
use crate::job::line::Line;

/// The drift of an ordinary quartz. It holds a short run's slope, which is mostly noise, near 0.
const USUAL_DRIFT: f64 = 50e-6;
/// The reported uncertainty, in standard deviations.
const CONFIDENCE: f64 = 4.0;
/// A series that misses the solution by this many standard deviations is a mismatch.
const MAX_MISS: f64 = 8.0;
const MIN_MISMATCH_NS: f64 = 100_000.0;
const MAX_ROUNDS: usize = 8;

pub struct HostClock {
    /// From the host's times to those of host 0.
    pub line: Line,
    /// At the worst time of the run.
    pub uncertainty: f64,
    /// The next host on the surest way to host 0.
    pub toward: Option<usize>,
}

/// A host's correction is `offset + gain × time`, where time runs from −1 to 1 over the run.
type Correction = [f64; 2];

/// Says that `terms` of the first host's correction, less the second's, give `value`.
#[derive(Clone, Copy)]
struct Equation {
    hosts: [usize; 2],
    terms: Correction,
    value: f64,
    weight: f64,
}

impl Equation {
    fn difference(&self, corrections: &[Correction]) -> f64 {
        let [first, second] = self.hosts.map(|host| corrections[host]);
        self.terms[0] * (first[0] - second[0]) + self.terms[1] * (first[1] - second[1])
    }

    fn miss(&self, corrections: &[Correction]) -> f64 {
        (self.difference(corrections) - self.value).abs()
    }

    fn spread(&self, amount: f64, sums: &mut [Correction]) {
        for (host, sign) in self.hosts.into_iter().zip([1.0, -1.0]) {
            for (sum, term) in sums[host].iter_mut().zip(self.terms) {
                *sum += sign * self.weight * amount * term;
            }
        }
    }
}

/// `spans` has the time that each host recorded, on its own clock. A host that no series links to
/// host 0 gets `None`.
pub fn solve(mut series: Vec<Series>, spans: &[Interval]) -> Vec<Option<HostClock>> {
    series.sort_by(|a, b| a.variance.total_cmp(&b.variance));
    let mut network = Network::new(&series, spans);
    for _ in 0..MAX_ROUNDS {
        let mismatched = network.mismatched();
        if !mismatched.contains(&true) {
            break;
        }
        let mut is_mismatched = mismatched.into_iter();
        series.retain(|_| is_mismatched.next() == Some(false));
        network = Network::new(&series, spans);
    }
    network.clocks()
}

struct Network {
    /// From each host's times to those of host 0.
    rough: Vec<Option<f64>>,
    middle: f64,
    half_span: f64,
    /// For each series, that of its centre and that of its slope.
    equations: Vec<[Equation; 2]>,
    corrections: Vec<Correction>,
}

impl Network {
    /// The best series come first.
    fn new(series: &[Series], spans: &[Interval]) -> Self {
        let rough = along_tree(series, spans.len());
        let moved = |(span, offset): (&Interval, &Option<f64>)| {
            Some(Interval {
                start: span.start + (*offset)?,
                end: span.end + (*offset)?,
            })
        };
        let whole = spans.iter().zip(&rough).filter_map(moved);
        let whole = whole.reduce(Interval::covering).unwrap_or_default();
        let mut network = Self {
            middle: (whole.start + whole.end) / 2.0,
            half_span: (whole.length() / 2.0).max(1.0),
            equations: Vec::new(),
            corrections: Vec::new(),
            rough,
        };
        network.equations = series
            .iter()
            .map(|each| network.equations_of(each))
            .collect();
        network.corrections = network.least_squares();
        network
    }

    fn equations_of(&self, series: &Series) -> [Equation; 2] {
        let [first, second] = series.hosts.map(|host| self.rough[host].unwrap_or(0.0));
        let linked = f64::from(self.rough[series.hosts[0]].is_some());
        let time = (series.centre.x + first - self.middle) / self.half_span;
        let centre = Equation {
            hosts: series.hosts,
            terms: [1.0, time],
            value: series.centre.y + second - first,
            weight: linked / series.variance,
        };
        let slope = Equation {
            hosts: series.hosts,
            terms: [0.0, 1.0],
            value: series.slope * self.half_span,
            weight: linked * series.slope_weight / self.half_span.powi(2),
        };
        [centre, slope]
    }

    fn drift_weight(&self) -> f64 {
        (USUAL_DRIFT * self.half_span).powi(-2)
    }

    /// The left side of the normal equations. Host 0 stays as it is.
    fn normal(&self, corrections: &[Correction]) -> Vec<Correction> {
        let held = |correction: &Correction| [0.0, self.drift_weight() * correction[1]];
        let mut sums: Vec<Correction> = corrections.iter().map(held).collect();
        for equation in self.equations.as_flattened() {
            equation.spread(equation.difference(corrections), &mut sums);
        }
        sums[0] = [0.0; 2];
        sums
    }

    /// Conjugate gradients, scaled by the diagonal.
    fn least_squares(&self) -> Vec<Correction> {
        let hosts = self.rough.len();
        let mut left = vec![[0.0; 2]; hosts];
        let mut diagonal = vec![[f64::MIN_POSITIVE, self.drift_weight()]; hosts];
        for equation in self.equations.as_flattened() {
            equation.spread(equation.value, &mut left);
            for host in equation.hosts {
                for (sum, term) in diagonal[host].iter_mut().zip(equation.terms) {
                    *sum += equation.weight * term * term;
                }
            }
        }
        left[0] = [0.0; 2];
        let scaled = |left: &[Correction]| combine(left, &diagonal, |value, scale| value / scale);
        let mut solution = vec![[0.0; 2]; hosts];
        let mut direction = scaled(&left);
        let mut size = dot(&left, &direction);
        for _ in 0..20 * hosts + 50 {
            // That is in variances, so what is left then is far below any uncertainty.
            if size < 1e-9 {
                break;
            }
            let image = self.normal(&direction);
            let stride = size / dot(&direction, &image);
            solution = combine(&solution, &direction, |value, by| value + stride * by);
            left = combine(&left, &image, |value, by| value - stride * by);
            let steepest = scaled(&left);
            let next_size = dot(&left, &steepest);
            direction = combine(&steepest, &direction, |new, old| {
                new + next_size / size * old
            });
            size = next_size;
        }
        solution
    }

    /// For each series, whether it is among the worst of those that close no cycle.
    fn mismatched(&self) -> Vec<bool> {
        let badness = |[centre, _]: &[Equation; 2]| {
            let miss = centre.miss(&self.corrections);
            f64::from(miss > MIN_MISMATCH_NS) * miss * centre.weight.sqrt()
        };
        let badness: Vec<f64> = self.equations.iter().map(badness).collect();
        let worst = badness.iter().copied().fold(0.0, f64::max);
        let limit = MAX_MISS.max(0.7 * worst);
        badness.into_iter().map(|badness| badness > limit).collect()
    }

    /// The variance of the difference between each two linked hosts, at the worst time.
    fn link_variances(&self) -> Vec<Vec<(usize, f64)>> {
        let mut links: BTreeMap<[usize; 2], Vec<&Equation>> = BTreeMap::new();
        for equation in self
            .equations
            .as_flattened()
            .iter()
            .filter(|each| each.weight > 0.0)
        {
            links.entry(equation.hosts).or_default().push(equation);
        }
        let mut neighbours = vec![Vec::new(); self.rough.len()];
        for ([first, second], equations) in links {
            let sum = |term: &dyn Fn(&Equation) -> f64| -> f64 {
                equations.iter().map(|each| each.weight * term(each)).sum()
            };
            let offset = sum(&|each| each.terms[0].powi(2));
            let joint = sum(&|each| each.terms[0] * each.terms[1]);
            let gain = sum(&|each| each.terms[1].powi(2)) + self.drift_weight() / 2.0;
            let variance = (gain + 2.0 * joint.abs() + offset) / (offset * gain - joint * joint);
            // Series that disagree are less sure than each says.
            let disagreement = sum(&|each| each.miss(&self.corrections).powi(2));
            let variance = variance.abs() * (disagreement / equations.len() as f64).max(1.0);
            neighbours[first].push((second, variance));
            neighbours[second].push((first, variance));
        }
        neighbours
    }

    /// Variances add up along a path. That of the surest path bounds the solution's own.
    fn clocks(&self) -> Vec<Option<HostClock>> {
        let neighbours = self.link_variances();
        let mut clocks: Vec<Option<HostClock>> = self.rough.iter().map(|_| None).collect();
        // Floats that are not negative are ordered as their bits are.
        let mut pending = BinaryHeap::from([Reverse((0f64.to_bits(), 0, None))]);
        while let Some(Reverse((variance, host, toward))) = pending.pop() {
            if clocks[host].is_some() {
                continue;
            }
            let variance = f64::from_bits(variance);
            let [offset, gain] = self.corrections[host];
            let drift = gain / self.half_span;
            let correction = Line {
                offset: offset - drift * self.middle,
                drift,
            };
            clocks[host] = Some(HostClock {
                line: Line::shift(self.rough[host].unwrap_or(0.0)).then(correction),
                uncertainty: CONFIDENCE * variance.sqrt(),
                toward,
            });
            for &(next, more) in &neighbours[host] {
                pending.push(Reverse(((variance + more).to_bits(), next, Some(host))));
            }
        }
        clocks
    }
}

/// What each host adds to reach the times of host 0. `None` where no series lead there.
fn along_tree(series: &[Series], hosts: usize) -> Vec<Option<f64>> {
    let pairs = series.iter().map(|series| {
        let [first, second] = series.hosts;
        [(first, series.centre.y), (second, -series.centre.y)]
    });
    let offsets = forest::to_references(hosts, pairs, |near: f64, far| near + far).into_iter();
    offsets
        .map(|(reference, offset)| (reference == 0).then_some(offset))
        .collect()
}

fn combine(a: &[Correction], b: &[Correction], how: impl Fn(f64, f64) -> f64) -> Vec<Correction> {
    let both = |(a, b): (&Correction, &Correction)| [how(a[0], b[0]), how(a[1], b[1])];
    a.iter().zip(b).map(both).collect()
}

fn dot(a: &[Correction], b: &[Correction]) -> f64 {
    let pairs = a.as_flattened().iter().zip(b.as_flattened());
    pairs.map(|(a, b)| a * b).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::line::Point;

    #[test]
    fn a_series_that_closes_no_cycle_is_dropped() {
        let ahead = [0.0, 7e6, -3e9, 4e5];
        let series = |first: usize, second: usize, error: f64| Series {
            hosts: [first, second],
            centre: Point {
                x: ahead[first] + 5e8,
                y: ahead[second] - ahead[first] + error,
            },
            variance: 1e6,
            slope: 0.0,
            slope_weight: 1e12,
            bend: None,
        };
        let mut all = vec![series(1, 3, 9e6)];
        for (first, second) in [(0, 1), (0, 2), (0, 3), (1, 2), (2, 3)] {
            all.push(series(first, second, 0.0));
        }
        let spans = ahead.map(|start| Interval {
            start,
            end: start + 1e9,
        });
        for (clock, ahead) in solve(all, &spans).into_iter().zip(ahead) {
            let moved = clock.unwrap().line.apply(ahead + 1e9);
            assert!((moved - 1e9).abs() < 10.0, "{moved}");
        }
    }
}
