//! Pairs the collectives of two GPUs whose clocks are unrelated.
//!
//! A collective ends at nearly the same moment everywhere, so the gaps between ends are the same on every
//! rank. A few stretches of gaps are looked up in the reference; from each likely place the pairing is
//! followed both ways, past lost events and outliers.

use super::median::median_of;

/// How far apart the ends of one collective may lie.
const TOLERANCE_NS: f64 = 25_000.0;
/// Several times the drift of an ordinary quartz.
const MAX_DRIFT: f64 = 2e-4;

const STRETCH: usize = 8;
const PROBES: usize = 6;
const MAX_HYPOTHESES: usize = 8;

/// Positions in the lane and in the reference.
pub type Pairs = Vec<(usize, usize)>;

#[derive(Debug, PartialEq, Eq)]
pub enum Failure {
    /// The pairs found, and the collectives that had a chance.
    TooFew(usize, usize),
    /// The collectives are so regular that several pairings fit.
    Ambiguous,
}

struct Sequences<'a> {
    lane: &'a [i64],
    reference: &'a [i64],
}

/// Both lists hold ends in ascending order.
pub fn pair(lane: &[i64], reference: &[i64]) -> Result<Pairs, Failure> {
    let both = Sequences { lane, reference };
    let mut hypotheses: Vec<(Pairs, f64)> = Vec::new();
    for seed in both.seeds() {
        if hypotheses.len() < MAX_HYPOTHESES
            && hypotheses
                .iter()
                .all(|(pairs, _)| pairs.binary_search(&seed).is_err())
        {
            let pairs = both.follow(seed);
            let noise = both.noise(&pairs);
            hypotheses.push((pairs, noise));
        }
    }
    // A wrong pairing of a regular job is long too, but its gaps agree less closely.
    let merit =
        |(pairs, noise): &(Pairs, f64)| (pairs.len() as f64 - 1.0).powi(2) / (noise + 200.0);
    hypotheses.sort_by(|a, b| merit(b).total_cmp(&merit(a)));
    let Some(((best, noise), others)) = hypotheses.split_first() else {
        return Err(Failure::TooFew(0, lane.len()));
    };
    let (first, last) = (best[0], best[best.len() - 1]);
    let overlap = first.0.min(first.1)
        + (last.0 - first.0).min(last.1 - first.1)
        + (lane.len() - last.0).min(reference.len() - last.1);
    let is_complete = best.len() == lane.len() && best.len() == reference.len();
    let typical_gap = median_of(
        reference
            .windows(2)
            .map(|pair| pair[1].abs_diff(pair[0]) as f64),
    );
    if !is_complete && (2 * best.len() < overlap || best.len() < 4 || *noise > typical_gap / 20.0) {
        return Err(Failure::TooFew(best.len(), overlap));
    }
    let rivals = |(other, other_noise): &(Pairs, f64)| {
        let shared = other
            .iter()
            .filter(|pair| best.binary_search(pair).is_ok())
            .count();
        2 * shared < other.len()
            && 4 * other.len() >= 3 * best.len()
            && *other_noise <= 1.5 * noise + 50.0
    };
    if !is_complete && others.iter().any(rivals) {
        Err(Failure::Ambiguous)
    } else {
        Ok(best.clone())
    }
}

impl Sequences<'_> {
    /// By how much the time from one pair to another differs between the two clocks, and that time.
    fn mismatch(&self, from: (usize, usize), to: (usize, usize)) -> (f64, f64) {
        let elapsed = self.lane[to.0].saturating_sub(self.lane[from.0]) as f64;
        (
            (self.reference[to.1].saturating_sub(self.reference[from.1]) as f64 - elapsed).abs(),
            elapsed.abs(),
        )
    }

    /// How far the ends around `at` lie from the nearest in the reference, if `at` is a pair. A lost event on either
    /// side costs no more than itself. Gives up once it is above `enough`.
    fn cost(&self, at: (usize, usize), enough: f64) -> f64 {
        let mut total = 0.0;
        for own in (1..=STRETCH as isize)
            .flat_map(|away| [away, -away])
            .filter_map(|away| self.step(at.0, away, self.lane))
        {
            let elapsed = self.lane[own].saturating_sub(self.lane[at.0]);
            let expected = self.reference[at.1].saturating_add(elapsed);
            let after = self.reference.partition_point(|end| *end < expected);
            let nearest = self
                .reference
                .iter()
                .skip(after.saturating_sub(1))
                .take(2)
                .map(|end| end.abs_diff(expected))
                .min();
            total += (nearest.unwrap_or(u64::MAX) as f64
                - elapsed.unsigned_abs() as f64 * MAX_DRIFT)
                .clamp(0.0, TOLERANCE_NS);
            if total > enough {
                break;
            }
        }
        total
    }

    fn step(&self, position: usize, step: isize, ends: &[i64]) -> Option<usize> {
        position
            .checked_add_signed(step)
            .filter(|next| *next < ends.len())
    }

    /// The two likeliest places of each probed stretch, the likeliest first.
    fn seeds(&self) -> Vec<(usize, usize)> {
        let mut seeds = Vec::new();
        for probe in (0..self
            .lane
            .len()
            .saturating_sub(STRETCH)
            .max(self.lane.len().min(1)))
            .step_by(self.lane.len().div_ceil(PROBES).max(1))
        {
            let mut best = [(f64::INFINITY, (0, 0)); 2];
            // Starting at the probe's own position makes a tie go to the plain pairing.
            for place in (probe..self.reference.len()).chain(0..probe.min(self.reference.len())) {
                let cost = self.cost((probe, place), best[1].0);
                if cost < best[1].0 {
                    best[1] = (cost, (probe, place));
                    best.sort_by(|a, b| a.0.total_cmp(&b.0));
                }
            }
            seeds.extend(best.into_iter().filter(|(cost, _)| cost.is_finite()));
        }
        seeds.sort_by(|a, b| a.0.total_cmp(&b.0));
        seeds.into_iter().map(|(_, seed)| seed).collect()
    }

    fn follow(&self, seed: (usize, usize)) -> Pairs {
        let mut pairs = self.follow_one_way(seed, -1);
        pairs.reverse();
        pairs.push(seed);
        pairs.extend(self.follow_one_way(seed, 1));
        pairs
    }

    fn follow_one_way(&self, seed: (usize, usize), step: isize) -> Pairs {
        let (mut pairs, mut position) = (Pairs::new(), seed.0);
        while let Some(next) = self.step(position, step, self.lane) {
            position = next;
            let last = pairs.last().copied().unwrap_or(seed);
            // The middle one of the last three offsets, so that one outlier does not lead the rest astray.
            let mut recent = [1, 2, 3]
                .map(|back| pairs.len().checked_sub(back).map_or(seed, |at| pairs[at]))
                .map(|(own, other)| (self.reference[other].saturating_sub(self.lane[own]), own));
            recent.sort_unstable();
            let (offset, measured_at) = recent[1];
            let since =
                |from: usize, to: usize| self.lane[to].saturating_sub(self.lane[from]) as f64;
            let (baseline, elapsed) = (since(seed.0, measured_at), since(measured_at, position));

            let gained = offset
                .saturating_sub(self.reference[seed.1].saturating_sub(self.lane[seed.0]))
                as f64;
            // Once the pairs span enough time to show the drift, it tells where a long pause ends.
            let drift = if baseline.abs() * MAX_DRIFT > 4.0 * TOLERANCE_NS {
                gained / baseline
            } else {
                0.0
            };
            let expected = self.lane[position]
                .saturating_add(offset)
                .saturating_add((drift * elapsed) as i64);
            let slack = (TOLERANCE_NS + MAX_DRIFT * elapsed.abs()) as i64;
            let first = self
                .reference
                .partition_point(|end| *end < expected.saturating_sub(slack));
            let near = (first..self.reference.len())
                .take_while(|place| self.reference[*place] <= expected.saturating_add(slack))
                .take(256);
            let places: Vec<usize> = near
                .filter(|place| (*place as isize - last.1 as isize) * step > 0)
                .collect();
            let cost = |place: usize| {
                self.cost((position, place), f64::INFINITY)
                    + self.reference[place].abs_diff(expected) as f64 / 100.0
            };
            let best = places.iter().min_by(|a, b| cost(**a).total_cmp(&cost(**b)));
            pairs.extend(best.map(|place| (position, *place)));
        }
        pairs
    }

    /// The median disagreement of consecutive gaps, beyond what drift explains.
    fn noise(&self, pairs: &Pairs) -> f64 {
        median_of(
            pairs
                .windows(2)
                .map(|two| self.mismatch(two[0], two[1]))
                .map(|(mismatch, elapsed)| (mismatch - elapsed * MAX_DRIFT).max(0.0)),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ends(random: &mut fastrand::Rng, count: usize) -> Vec<i64> {
        let mut now = 0;
        let mut next = |position: usize| {
            now += random.i64(150_000..600_000) + if position % 8 == 7 { 5_000_000_000 } else { 0 };
            now
        };
        (0..count).map(&mut next).collect()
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
            let mut own = |end: i64| {
                (1 << 55)
                    + end
                    + (end as f64 * drift) as i64
                    + random.i64(0..500)
                    + if random.f64() < 0.03 { 60_000 } else { 0 }
            };
            let lane: Vec<i64> = kept
                .iter()
                .map(|&position| own(reference[position]))
                .collect();
            let pairs = pair(&lane, &reference).unwrap();
            let right = pairs
                .iter()
                .filter(|(own, other)| kept[*own] == *other)
                .count();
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
        assert!(matches!(
            pair(&ends(&mut random, 200), &ends(&mut random, 200)),
            Err(Failure::TooFew(..))
        ));
        let regular: Vec<i64> = (0..100).map(|position| position * 300_000).collect();
        assert_eq!(pair(&regular[..80], &regular), Err(Failure::Ambiguous));
    }
}
