//! Pairs the collectives of two GPUs whose clocks are unrelated.
//!
//! A collective ends at nearly the same moment everywhere, so the gaps between ends are the same on
//! every rank. Ends at 1, 4, 5, 9 and at 103, 104, 108 share the gaps 1 and 4: the second GPU
//! missed the first collective, and its clock is 99 ahead.
//!
//! 1. Look up a few stretches of gaps in the reference. Each likely place is a seed.
//! 2. Follow the pairing both ways from each seed, past lost events and outliers.
//! 3. Take the best of these hypotheses, unless it is weak or another fits nearly as well.

use super::median::median_of;

/// How far apart the ends of one collective may lie.
const TOLERANCE_NS: f64 = 25_000.0;
/// Several times the drift of an ordinary quartz.
const MAX_DRIFT: f64 = 2e-4;

/// How many neighbours on each side must bear a pair out.
const STRETCH: usize = 8;
const PROBES: usize = 6;
const MAX_HYPOTHESES: usize = 8;
/// How many of the reference's ends are tried as the partner of one end.
const MAX_CANDIDATES: usize = 256;
const MIN_PAIRS: usize = 4;

/// A position among a GPU's own collectives, and one among the reference's.
pub type Pair = (usize, usize);
/// In ascending order.
pub type Pairs = Vec<Pair>;

#[derive(Debug, PartialEq, Eq)]
pub enum Failure {
    /// `found` pairs, where `possible` collectives had a chance.
    TooFew { found: usize, possible: usize },
    /// The collectives are so regular that several pairings fit.
    Ambiguous,
}

/// Both lists hold ends in ascending order.
pub fn pair(own: &[i64], reference: &[i64]) -> Result<Pairs, Failure> {
    let ends = Ends { own, reference };
    let hypotheses = ends.hypotheses();
    let Some((best, others)) = hypotheses.split_first() else {
        return Err(Failure::TooFew {
            found: 0,
            possible: own.len(),
        });
    };
    let found = best.pairs.len();
    if found == own.len() && found == reference.len() {
        return Ok(best.pairs.clone());
    }
    let possible = ends.overlap(&best.pairs);
    let typical_gap = median_of(
        reference
            .windows(2)
            .map(|two| two[1].abs_diff(two[0]) as f64),
    );
    if 2 * found < possible || found < MIN_PAIRS || best.noise > typical_gap / 20.0 {
        return Err(Failure::TooFew { found, possible });
    }
    if others.iter().any(|other| other.rivals(best)) {
        return Err(Failure::Ambiguous);
    }
    Ok(best.pairs.clone())
}

/// The pairing that follows from one seed.
struct Hypothesis {
    pairs: Pairs,
    /// The median disagreement of consecutive gaps, beyond what drift explains.
    noise: f64,
}

impl Hypothesis {
    fn contains(&self, pair: &Pair) -> bool {
        self.pairs.binary_search(pair).is_ok()
    }

    /// A wrong pairing of a regular job is long too, but its gaps agree less closely.
    fn merit(&self) -> f64 {
        (self.pairs.len() as f64 - 1.0).powi(2) / (self.noise + 200.0)
    }

    fn rivals(&self, best: &Self) -> bool {
        let shared = self.pairs.iter().filter(|pair| best.contains(pair)).count();
        let is_different = 2 * shared < self.pairs.len();
        let is_nearly_as_long = 4 * self.pairs.len() >= 3 * best.pairs.len();
        let is_nearly_as_close = self.noise <= 1.5 * best.noise + 50.0;
        is_different && is_nearly_as_long && is_nearly_as_close
    }
}

#[derive(Clone, Copy)]
struct Seed {
    pair: Pair,
    cost: f64,
}

/// Where an end should lie on the reference's clock.
struct Prediction {
    time: i64,
    slack: i64,
}

struct Ends<'a> {
    own: &'a [i64],
    reference: &'a [i64],
}

impl Ends<'_> {
    /// The best comes first.
    fn hypotheses(&self) -> Vec<Hypothesis> {
        let mut hypotheses: Vec<Hypothesis> = Vec::new();
        for seed in self.seeds() {
            let is_known = hypotheses.iter().any(|known| known.contains(&seed.pair));
            if !is_known && hypotheses.len() < MAX_HYPOTHESES {
                let pairs = self.follow(seed.pair);
                let noise = self.noise(&pairs);
                hypotheses.push(Hypothesis { pairs, noise });
            }
        }
        hypotheses.sort_by(|a, b| b.merit().total_cmp(&a.merit()));
        hypotheses
    }

    /// How many collectives lie where both lists overlap, if `pairs` is right. It is not empty.
    fn overlap(&self, pairs: &[Pair]) -> usize {
        let (first_own, first_other) = pairs[0];
        let (last_own, last_other) = pairs[pairs.len() - 1];
        let before = first_own.min(first_other);
        let between = (last_own - first_own).min(last_other - first_other);
        let after = (self.own.len() - last_own).min(self.reference.len() - last_other);
        before + between + after
    }

    /// The two likeliest places of each probed stretch, the likeliest first.
    fn seeds(&self) -> Vec<Seed> {
        if self.own.is_empty() {
            return Vec::new();
        }
        let past_last_probe = self.own.len().saturating_sub(STRETCH).max(1);
        let spacing = self.own.len().div_ceil(PROBES);
        let mut seeds = Vec::new();
        for probe in (0..past_last_probe).step_by(spacing) {
            seeds.extend(self.two_likeliest(probe));
        }
        seeds.retain(|seed| seed.cost.is_finite());
        seeds.sort_by(|a, b| a.cost.total_cmp(&b.cost));
        seeds
    }

    /// A place that was not found has an infinite cost.
    fn two_likeliest(&self, probe: usize) -> [Seed; 2] {
        let mut best = Seed {
            pair: (0, 0),
            cost: f64::INFINITY,
        };
        let mut second = best;
        // Starting at the probe's own position makes a tie go to the plain pairing.
        let start = probe.min(self.reference.len());
        for place in (start..self.reference.len()).chain(0..start) {
            let pair = (probe, place);
            let cost = self.cost(pair, second.cost);
            if cost < best.cost {
                second = best;
                best = Seed { pair, cost };
            } else if cost < second.cost {
                second = Seed { pair, cost };
            }
        }
        [best, second]
    }

    /// How far the ends around a pair lie from the nearest in the reference, if the pair is right.
    ///
    /// A lost event on either side costs no more than itself. Gives up once it is above `enough`.
    fn cost(&self, (own, other): Pair, enough: f64) -> f64 {
        let distances = (1..=STRETCH as isize).flat_map(|away| [away, -away]);
        let mut total = 0.0;
        for neighbour in distances.filter_map(|away| self.step(own, away)) {
            let elapsed = self.elapsed(own, neighbour);
            let expected = self.reference[other].saturating_add(elapsed);
            let miss = self.distance_to_nearest(expected) as f64;
            let allowed = elapsed.unsigned_abs() as f64 * MAX_DRIFT;
            total += (miss - allowed).clamp(0.0, TOLERANCE_NS);
            if total > enough {
                break;
            }
        }
        total
    }

    fn distance_to_nearest(&self, time: i64) -> u64 {
        let after = self.reference.partition_point(|end| *end < time);
        let around = self.reference.iter().skip(after.saturating_sub(1)).take(2);
        around
            .map(|end| end.abs_diff(time))
            .min()
            .unwrap_or(u64::MAX)
    }

    fn step(&self, position: usize, step: isize) -> Option<usize> {
        let next = position.checked_add_signed(step)?;
        (next < self.own.len()).then_some(next)
    }

    /// On the GPU's own clock.
    fn elapsed(&self, from: usize, to: usize) -> i64 {
        self.own[to].saturating_sub(self.own[from])
    }

    /// How far the reference's clock is ahead at a pair.
    fn offset(&self, (own, other): Pair) -> i64 {
        self.reference[other].saturating_sub(self.own[own])
    }

    fn follow(&self, seed: Pair) -> Pairs {
        let mut pairs = self.follow_one_way(seed, -1);
        pairs.reverse();
        pairs.push(seed);
        pairs.extend(self.follow_one_way(seed, 1));
        pairs
    }

    fn follow_one_way(&self, seed: Pair, step: isize) -> Pairs {
        let mut pairs = Pairs::new();
        let (mut position, mut last_place) = seed;
        while let Some(next) = self.step(position, step) {
            position = next;
            let prediction = self.predict(position, seed, &pairs);
            let is_onward = |place: &usize| (*place as isize - last_place as isize) * step > 0;
            let cost = |place: usize| {
                let miss = self.reference[place].abs_diff(prediction.time) as f64;
                self.cost((position, place), f64::INFINITY) + miss / 100.0
            };
            let candidates = self.places_near(&prediction).filter(is_onward);
            if let Some(place) = candidates.min_by(|a, b| cost(*a).total_cmp(&cost(*b))) {
                pairs.push((position, place));
                last_place = place;
            }
        }
        pairs
    }

    /// `pairs` are those that have followed from `seed` so far.
    fn predict(&self, position: usize, seed: Pair, pairs: &[Pair]) -> Prediction {
        // The middle one of the last three offsets, so that one outlier does not mislead the rest.
        let mut recent = [seed; 3];
        for (slot, pair) in recent.iter_mut().zip(pairs.iter().rev()) {
            *slot = *pair;
        }
        recent.sort_unstable_by_key(|&pair| (self.offset(pair), pair));
        let offset = self.offset(recent[1]);
        let (measured_at, _) = recent[1];
        let (seeded_at, _) = seed;

        // Once the pairs span enough time to show the drift, it tells where a long pause ends.
        let baseline = self.elapsed(seeded_at, measured_at) as f64;
        let gained = offset.saturating_sub(self.offset(seed)) as f64;
        let shows_drift = baseline.abs() * MAX_DRIFT > 4.0 * TOLERANCE_NS;
        let drift = if shows_drift { gained / baseline } else { 0.0 };

        let elapsed = self.elapsed(measured_at, position) as f64;
        let shifted = self.own[position].saturating_add(offset);
        Prediction {
            time: shifted.saturating_add((drift * elapsed) as i64),
            slack: (TOLERANCE_NS + MAX_DRIFT * elapsed.abs()) as i64,
        }
    }

    fn places_near(&self, prediction: &Prediction) -> impl Iterator<Item = usize> {
        let earliest = prediction.time.saturating_sub(prediction.slack);
        let latest = prediction.time.saturating_add(prediction.slack);
        let first = self.reference.partition_point(|end| *end < earliest);
        (first..self.reference.len())
            .take_while(move |place| self.reference[*place] <= latest)
            .take(MAX_CANDIDATES)
    }

    fn noise(&self, pairs: &[Pair]) -> f64 {
        median_of(pairs.windows(2).map(|two| self.mismatch(two[0], two[1])))
    }

    /// By how much the clocks differ on the time between two pairs, beyond what drift explains.
    fn mismatch(&self, (from_own, from_other): Pair, (to_own, to_other): Pair) -> f64 {
        let own_gap = self.elapsed(from_own, to_own) as f64;
        let other_gap = self.reference[to_other].saturating_sub(self.reference[from_other]) as f64;
        ((other_gap - own_gap).abs() - own_gap.abs() * MAX_DRIFT).max(0.0)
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
            let own_ends: Vec<i64> = kept
                .iter()
                .map(|&position| own(reference[position]))
                .collect();
            let pairs = pair(&own_ends, &reference).unwrap();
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
            Err(Failure::TooFew { .. })
        ));
        let regular: Vec<i64> = (0..100).map(|position| position * 300_000).collect();
        assert_eq!(pair(&regular[..80], &regular), Err(Failure::Ambiguous));
    }
}
