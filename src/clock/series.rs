//! What the transfers between two hosts say about their clocks.
//!
//! The members of a transfer end at nearly one moment. Like transfers between the same two hosts
//! form a series, whose scatter tells how nearly: long transfers end further apart than short ones,
//! so those are kept apart.

use std::collections::{BTreeMap, HashMap};

use crate::job::Model;
use crate::job::line::{Point, Regression};
use crate::job::median::{mean, median_of};
use crate::job::model::{Member, Transfer};
use crate::job::operation::Operation;

/// Until a series shows otherwise, its ends are taken to lie this far apart, plus a share of the
/// transfer. That counts as much as [`PRIOR_WEIGHT`] transfers do.
const PRIOR_SCATTER_NS: f64 = 2_000.0;
const PRIOR_SCATTER_SHARE: f64 = 0.01;
const PRIOR_WEIGHT: f64 = 2.0;
/// Real ranks end habitually early or late, which no number of transfers averages away. This is
/// that bias, as a share of the scatter's variance.
const BIAS_SHARE: f64 = 0.25;
/// A clock that bends further than this from a line has none.
const MAX_BEND_NS: f64 = 50_000.0;
/// A receive ends well after its send, so their offsets jump with the direction.
const MAX_BEND_OF_SENDS_NS: f64 = 200_000.0;

/// A model's kernels by host. Each host's times count from an origin of its own.
pub struct Hosts<'m> {
    pub model: &'m Model,
    pub by_gpu: Vec<usize>,
    pub origins: Vec<i64>,
}

impl Hosts<'_> {
    pub fn of(&self, member: Member) -> usize {
        self.by_gpu[member.gpu as usize]
    }

    /// From a GPU's times to its host's.
    pub fn shift(&self, gpu: usize) -> f64 {
        let origin = self.origins[self.by_gpu[gpu]];
        self.model.gpus[gpu].origin.saturating_sub(origin) as f64
    }

    pub fn start(&self, member: Member) -> f64 {
        self.model.part(member).time.start + self.shift(member.gpu as usize)
    }

    pub fn end(&self, member: Member) -> f64 {
        self.model.part(member).time.end + self.shift(member.gpu as usize)
    }

    /// Each host of a transfer, with the mean end of its members.
    fn ends(&self, transfer: &Transfer) -> Vec<(usize, f64)> {
        let members = transfer.members.iter();
        let mut ends: Vec<_> = members
            .map(|each| (self.of(*each), self.end(*each)))
            .collect();
        ends.sort_by_key(|(host, _)| *host);
        let of_host = |same: &[(usize, f64)]| (same[0].0, mean(same.iter().map(|each| each.1)));
        ends.chunk_by(|a, b| a.0 == b.0).map(of_host).collect()
    }
}

/// At the first host's time `centre.x`, the second's clock is ahead by `centre.y`.
#[derive(Clone)]
pub struct Series {
    pub hosts: [usize; 2],
    pub centre: Point,
    /// Of `centre.y`.
    pub variance: f64,
    /// What the second clock gains in a nanosecond.
    pub slope: f64,
    /// The inverse of the slope's variance.
    pub slope_weight: f64,
    /// How far the ends lie from the line, if they follow a curve instead.
    pub bend: Option<f64>,
}

/// Each transfer joins its first host to each other, which keeps this linear in the ranks.
pub fn of_ends(hosts: &Hosts<'_>) -> Vec<Series> {
    let model = hosts.model;
    let mut found: BTreeMap<_, (Vec<Point>, f64)> = BTreeMap::new();
    for transfer in model
        .transfers
        .iter()
        .filter(|each| model.shows_waits(each))
    {
        let (_, length) = model.shortest(transfer);
        let magnitude = length.max(1.0).log(8.0) as i32;
        let ends = hosts.ends(transfer);
        let (hub, x) = ends[0];
        for &(host, end) in &ends[1..] {
            let key = (
                [hub, host],
                transfer.pair.is_some(),
                transfer.communicator,
                magnitude,
            );
            let (points, total_length) = found.entry(key).or_default();
            points.push(Point { x, y: end - x });
            *total_length += length;
        }
    }
    let mut all = Vec::new();
    for ((hosts, are_sends, ..), (mut points, total_length)) in found {
        points.sort_by(|a, b| a.x.total_cmp(&b.x));
        let max_bend = if are_sends {
            MAX_BEND_OF_SENDS_NS
        } else {
            MAX_BEND_NS
        };
        all.push(fit(
            hosts,
            &points,
            total_length / points.len() as f64,
            max_bend,
        ));
    }
    all
}

fn fit(hosts: [usize; 2], points: &[Point], length: f64, max_bend: f64) -> Series {
    let line = Regression::without_outliers(points);
    let prior = PRIOR_SCATTER_NS + PRIOR_SCATTER_SHARE * length;
    let freedom = (line.count - 2.0).max(0.0);
    let scatter = (line.squared_misses() + PRIOR_WEIGHT * prior.powi(2)) / (freedom + PRIOR_WEIGHT);
    let step = |two: &[Point]| (two[1].y - two[0].y - line.slope * (two[1].x - two[0].x)).abs();
    let noise = median_of(points.windows(2).map(step));
    let miss = (line.squared_misses() / line.count).sqrt();
    let is_bent = points.len() >= 16 && miss > max_bend.max(4.0 * noise);
    Series {
        hosts,
        centre: line.centre,
        variance: scatter * (1.0 / line.count + BIAS_SHARE),
        slope: line.slope,
        slope_weight: line.spread.x / scatter,
        bend: is_bent.then_some(miss),
    }
}

/// For sends that end before their receives. A receive cannot end before its send starts, which
/// bounds the offset on one side; traffic the other way bounds it on the other.
pub fn of_bounds(hosts: &Hosts<'_>) -> Vec<Series> {
    let model = hosts.model;
    // By sender and receiver, the most that the latter's clock can be ahead.
    let mut limits: HashMap<[usize; 2], Point> = HashMap::new();
    for transfer in model.transfers.iter().filter(|each| !each.ends_together) {
        let doing = |operation: Operation| {
            let mut members = transfer.members.iter().copied();
            members.find(|member| model.operation(*member) == operation)
        };
        if let (Some(send), Some(receive)) = (doing(Operation::Send), doing(Operation::Receive)) {
            let x = hosts.start(send);
            let limit = Point {
                x,
                y: hosts.end(receive) - x,
            };
            let known = limits.entry([hosts.of(send), hosts.of(receive)]);
            let known = known.or_insert(limit);
            if limit.y < known.y {
                *known = limit;
            }
        }
    }
    let mut all = Vec::new();
    for (&[first, second], most) in limits.iter().filter(|([first, second], _)| first < second) {
        let Some(back) = limits.get(&[second, first]) else {
            continue;
        };
        let least = -back.y;
        let half_width = (most.y - least).abs() / 2.0 + PRIOR_SCATTER_NS;
        all.push(Series {
            hosts: [first, second],
            centre: Point {
                x: (most.x + back.x + back.y) / 2.0,
                y: (most.y + least) / 2.0,
            },
            // That of a value that may lie anywhere between the bounds.
            variance: half_width.powi(2) / 3.0,
            slope: 0.0,
            slope_weight: 0.0,
            bend: None,
        });
    }
    all.sort_by_key(|series| series.hosts);
    all
}
