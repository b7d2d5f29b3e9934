//! Pairs the kernels of two lanes by when they end.
//!
//! A transfer ends at nearly the same moment everywhere, so the gaps between ends are the same on
//! every rank. Ends at 1, 4, 5, 9 and at 103, 104, 108 share the gaps 1 and 4: the second GPU
//! missed the first transfer, and its clock is 99 ahead.
//!
//! Where the clocks are unrelated, a few stretches of gaps are looked up in the other lane. Each
//! likely place is a seed, from which the pairing is followed both ways, past lost events.

use super::pairing::{Beat, MAX_DRIFT, Pair, Pairing, TOLERANCE_NS};
use crate::job::interval::Interval;
use crate::job::line::Line;

/// How many neighbours on each side must bear a seed out.
const STRETCH: usize = 8;
const PROBES: usize = 5;
const MAX_HYPOTHESES: usize = 6;
/// How many ends are tried as the partner of one, after a pause in which the clocks drifted.
const MAX_CANDIDATES: usize = 256;
/// The members of a transfer run at the same time, as far as rough clocks can tell.
const MAX_SEPARATION_NS: f64 = 50_000.0;
/// By how much the merit of the best hypothesis must pass that of any other.
pub const CLEAR_MARGIN: f64 = 3.0;

/// Pairs two lanes whose clocks `line` roughly relates. Both are in order of their ends.
pub fn pair_near(lanes: [&[Beat]; 2], line: Line) -> Option<Pairing> {
    let rhythm = Rhythm::new(lanes, line, 0.0);
    let nowhere = Sighting {
        at: 0.0,
        offset: 0.0,
    };
    let pairs = rhythm.follow(0..lanes[0].len(), 0..lanes[1].len(), nowhere, 1);
    Pairing::measure(lanes, pairs, Some(line))
}

/// The credible pairings of two lanes whose clocks are unrelated, the best first.
pub fn search(lanes: [&[Beat]; 2]) -> Vec<Pairing> {
    let rhythm = Rhythm::new(lanes, Line::default(), MAX_DRIFT);
    let mut tried: Vec<Pairing> = Vec::new();
    for seed in rhythm.seeds() {
        let has_seed = |known: &Pairing| known.pairs.binary_search(&seed).is_ok();
        if tried.len() < MAX_HYPOTHESES && !tried.iter().any(has_seed) {
            tried.extend(Pairing::measure(lanes, rhythm.follow_both_ways(seed), None));
        }
    }
    // Among many places, some short stretch always fits by chance.
    let enough = (lanes[0].len().min(lanes[1].len()) / 2).min(2 * STRETCH);
    tried.retain(|pairing| pairing.is_credible() && pairing.pairs.len() >= enough);
    tried.sort_by(|a, b| b.merit.total_cmp(&a.merit));
    // A seed beside a lost event gives the same pairing but for a few pairs, which is no rival.
    let mut distinct: Vec<Pairing> = Vec::new();
    for pairing in tried {
        let is_same = |better: &Pairing| {
            let shared = pairing
                .pairs
                .iter()
                .filter(|pair| better.pairs.binary_search(pair).is_ok());
            2 * shared.count() > pairing.pairs.len()
        };
        if !distinct.iter().any(is_same) {
            distinct.push(pairing);
        }
    }
    distinct
}

/// The pairs of the best pairing, unless it is weak or another fits nearly as well.
pub fn pair_beyond_doubt(lanes: [&[Beat]; 2]) -> Vec<Pair> {
    let mut found = search(lanes).into_iter();
    let best = found.next().filter(|best| best.least_coverage() >= 0.5);
    let rival = found.next().map_or(0.0, |second| second.merit);
    let best = best.filter(|best| best.merit >= rival + CLEAR_MARGIN);
    best.map_or(Vec::new(), |best| best.pairs)
}

/// How far the other clock was ahead at some time.
#[derive(Clone, Copy)]
struct Sighting {
    at: f64,
    offset: f64,
}

struct Rhythm<'l> {
    own: &'l [Beat],
    other: &'l [Beat],
    line: Line,
    /// Of the clocks, beyond what `line` has.
    max_drift: f64,
}

impl<'l> Rhythm<'l> {
    fn new([own, other]: [&'l [Beat]; 2], line: Line, max_drift: f64) -> Self {
        Self {
            own,
            other,
            line,
            max_drift,
        }
    }

    fn own_end(&self, position: usize) -> f64 {
        self.line.apply(self.own[position].time.end)
    }

    fn sighting(&self, [own, other]: Pair) -> Sighting {
        let at = self.own_end(own);
        let offset = self.other[other].time.end - at;
        Sighting { at, offset }
    }

    /// The two likeliest places of each probed stretch, after the plain pairing.
    fn seeds(&self) -> Vec<Pair> {
        let mut seeds = Vec::new();
        let spacing = self.own.len().div_ceil(PROBES).max(1);
        for probe in (spacing / 2..self.own.len()).step_by(spacing) {
            let mut best = [(f64::INFINITY, [0, 0]); 2];
            // Starting at the probe's own position makes a tie go to the plain pairing.
            let start = probe.min(self.other.len());
            for place in (start..self.other.len()).chain(0..start) {
                if !self.own[probe].can_meet(&self.other[place]) {
                    continue;
                }
                let cost = self.cost([probe, place], best[1].0);
                if cost < best[0].0 {
                    best = [(cost, [probe, place]), best[0]];
                } else if cost < best[1].0 {
                    best[1] = (cost, [probe, place]);
                }
            }
            seeds.extend(best.into_iter().filter(|(cost, _)| cost.is_finite()));
        }
        seeds.sort_by(|a, b| a.0.total_cmp(&b.0));
        let firsts = self.own.first().zip(self.other.first());
        let plain = firsts.filter(|(own, other)| own.can_meet(other));
        let plain = plain.map(|_| [0, 0]);
        plain
            .into_iter()
            .chain(seeds.into_iter().map(|(_, seed)| seed))
            .collect()
    }

    /// How far the ends around a pair lie from the nearest in the other lane, if the pair is right.
    ///
    /// A lost event on either side costs no more than itself. Gives up once it is above `enough`.
    fn cost(&self, pair: Pair, enough: f64) -> f64 {
        let [own, other] = pair;
        let Sighting { at, offset } = self.sighting(pair);
        let nearby = other.saturating_sub(3 * STRETCH)..self.other.len().min(other + 3 * STRETCH);
        let nearby = &self.other[nearby];
        let distances = (1..=STRETCH as isize).flat_map(|away| [away, -away]);
        let neighbours = distances.filter_map(|away| own.checked_add_signed(away));
        let mut total = 0.0;
        for neighbour in neighbours.filter(|neighbour| *neighbour < self.own.len()) {
            let end = self.own_end(neighbour);
            let after = nearby.partition_point(|beat| beat.time.end < end + offset);
            let around = nearby.iter().skip(after.saturating_sub(1)).take(2);
            let misses = around.map(|beat| (beat.time.end - end - offset).abs());
            let miss = misses.fold(f64::INFINITY, f64::min);
            // What drift can explain still counts a little, since most clocks drift far less.
            let excused = 0.9 * miss.min((end - at).abs() * MAX_DRIFT);
            total += (miss - excused).min(self.own[own].tolerance(&self.other[other]));
            if total > enough {
                break;
            }
        }
        total
    }

    fn follow_both_ways(&self, seed: Pair) -> Vec<Pair> {
        let [own, other] = seed;
        let start = self.sighting(seed);
        let mut pairs = self.follow((0..own).rev(), 0..other, start, -1);
        pairs.reverse();
        pairs.push(seed);
        let later = other + 1..self.other.len();
        pairs.extend(self.follow(own + 1..self.own.len(), later, start, 1));
        pairs
    }

    /// Goes through `positions` in the direction `step`, and takes partners from `free`.
    fn follow(
        &self,
        positions: impl Iterator<Item = usize>,
        mut free: std::ops::Range<usize>,
        start: Sighting,
        step: isize,
    ) -> Vec<Pair> {
        let mut pairs = Vec::new();
        let mut recent = [start; 3];
        for position in positions {
            let (offset, slack) = self.predict(self.own_end(position), start, recent);
            let Some(place) = self.partner(position, free.clone(), offset, slack) else {
                continue;
            };
            let miss = |own: usize| (self.own_end(own) + offset - self.other[place].time.end).abs();
            let next = position.checked_add_signed(step);
            let next = next.filter(|next| *next < self.own.len());
            let is_better = |next: usize| {
                miss(next) < miss(position) && self.own[next].can_meet(&self.other[place])
            };
            if slack < TOLERANCE_NS / 4.0 && next.is_some_and(is_better) {
                continue;
            }
            pairs.push([position, place]);
            free = if step > 0 {
                place + 1..free.end
            } else {
                free.start..place
            };
            // The ends of long transfers say little about the clocks.
            if self.own[position].tolerance(&self.other[place]) < 1.5 * TOLERANCE_NS {
                recent = [self.sighting([position, place]), recent[0], recent[1]];
            }
        }
        pairs
    }

    /// The offset at a time, and how far drift may have taken the clocks from it.
    fn predict(&self, time: f64, start: Sighting, mut recent: [Sighting; 3]) -> (f64, f64) {
        // The middle one of the last three, so that one outlier does not mislead the rest.
        recent.sort_unstable_by(|a, b| a.offset.total_cmp(&b.offset));
        let last = recent[1];
        // Once the pairs span enough time to show the drift, it tells where a long pause ends.
        let baseline = last.at - start.at;
        let shows_drift = baseline.abs() * self.max_drift > TOLERANCE_NS;
        let gained = last.offset - start.offset;
        let drift = if shows_drift { gained / baseline } else { 0.0 };
        let elapsed = time - last.at;
        (
            last.offset + drift * elapsed,
            self.max_drift * elapsed.abs(),
        )
    }

    fn partner(
        &self,
        position: usize,
        free: std::ops::Range<usize>,
        offset: f64,
        slack: f64,
    ) -> Option<usize> {
        let own = &self.own[position];
        let expected = Interval {
            start: self.line.apply(own.time.start) + offset,
            end: self.own_end(position) + offset,
        };
        let miss = |place: usize| (self.other[place].time.end - expected.end).abs();
        let fits = |place: &usize| {
            let other = &self.other[*place];
            let is_close = miss(*place) <= own.tolerance(other) + slack;
            let separation = -expected.overlap(other.time);
            is_close && separation <= MAX_SEPARATION_NS + slack && own.can_meet(other)
        };
        let first_after = |time: f64| {
            free.start + self.other[free.clone()].partition_point(|beat| beat.time.end < time)
        };
        if slack < TOLERANCE_NS / 4.0 {
            let after = first_after(expected.end);
            let around = after.saturating_sub(2).max(free.start)..free.end.min(after + 2);
            return around
                .filter(fits)
                .min_by(|a, b| miss(*a).total_cmp(&miss(*b)));
        }
        // After a pause the nearest end need not be the right one, so its neighbours decide.
        let reach = own.tolerance(own) + slack;
        let window = first_after(expected.end - reach)..first_after(expected.end + reach);
        let cost = |place| self.cost([position, place], f64::INFINITY) + miss(place) / 100.0;
        let costs = window.filter(fits).take(MAX_CANDIDATES);
        let costs = costs.map(|place| (cost(place), place));
        costs
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .map(|(_, place)| place)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ends(random: &mut fastrand::Rng, count: usize) -> Vec<f64> {
        let mut now = 0.0;
        let mut next = |position: usize| {
            now += 150_000.0 + 450_000.0 * random.f64();
            now += if position % 8 == 7 { 5e9 } else { 0.0 };
            now
        };
        (0..count).map(&mut next).collect()
    }

    /// Each kernel waits for a while of its own.
    fn lane(ends: &[f64], random: &mut fastrand::Rng) -> Vec<Beat> {
        let beat = |&end: &f64| Beat {
            time: Interval {
                start: end - 90_000.0 - 50_000.0 * random.f64(),
                end,
            },
            ..Beat::default()
        };
        ends.iter().map(beat).collect()
    }

    #[test]
    fn pairs_survive_a_late_start_losses_and_outliers() {
        for seed in 0..50 {
            let mut random = fastrand::Rng::with_seed(seed);
            let reference = ends(&mut random, 200);
            let kept: Vec<usize> = (random.usize(..60)..200)
                .filter(|_| random.f64() > 0.05)
                .collect();
            let drift = (random.f64() - 0.5) * 8e-5;
            let mut own = |end: f64| {
                let outlier = if random.f64() < 0.03 { 60_000.0 } else { 0.0 };
                1e12 + end + end * drift + 500.0 * random.f64() + outlier
            };
            let own: Vec<f64> = kept.iter().map(|&place| own(reference[place])).collect();
            let own = lane(&own, &mut random);
            let pairs = pair_beyond_doubt([&own, &lane(&reference, &mut random)]);
            let right = pairs.iter().filter(|[own, other]| kept[*own] == *other);
            let right = right.count();
            assert!(
                right * 100 >= kept.len() * 85 && right * 100 >= pairs.len() * 95,
                "seed {seed}: {right} of {}",
                kept.len()
            );
        }
    }

    #[test]
    fn unrelated_and_perfectly_regular_jobs_are_refused() {
        let mut random = fastrand::Rng::with_seed(1);
        let unrelated = [(); 2].map(|()| lane(&ends(&mut random, 200), &mut random));
        assert!(pair_beyond_doubt([&unrelated[0], &unrelated[1]]).is_empty());
        let regular: Vec<f64> = (0..100).map(|place| f64::from(place) * 3e5).collect();
        let part = lane(&regular[..80], &mut random);
        assert!(pair_beyond_doubt([&part, &lane(&regular, &mut random)]).is_empty());
    }
}
