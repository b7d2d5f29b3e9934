//! Measures a name's change in the way that has the least noise.
//!
//! A name's total is a product: its calls, a level that all kernels of a step share, and a time of
//! its own. Batches of random sizes move the level, and data-dependent branches the calls. Either
//! can drown a change of 10% in the name's own time. So a factor that changed by no more than its
//! noise is taken as unchanged, and divided out.
//!
//! If `gemm` takes 110, 88 and 132 µs in steps where the other kernels take 1, 0.8 and 1.2 times
//! their usual, it takes 110 each time. That tells it from an earlier 100, as its mean cannot.

use std::cmp::Reverse;

use super::change::{Compared, Measure};
use super::noise::{Estimate, MIN_PARTS, Test};
use super::reading::{Key, Sampled};
use super::series::{self, Cut, Cuts, Series, Sum};
use crate::job::median::{lower_median, median_of};

/// So many of the longest kernels tell the level. Short ones mostly take a constant time.
const PEERS: usize = 9;
/// With fewer, one that changed would move their median.
const MIN_PEERS: usize = 3;

pub struct Estimator<'r> {
    runs: &'r [Sampled; 2],
    pub test: Test,
    measure: Measure,
    /// The compute kernels that both runs have, the longest first.
    shared: Vec<(&'r str, [&'r Cuts<Series>; 2])>,
    /// How many times longer the later run is, by the calls of those kernels.
    length_ratio: f64,
}

impl<'r> Estimator<'r> {
    pub fn new(runs: &'r [Sampled; 2], measure: Measure, names: usize) -> Self {
        let mut shared = Vec::new();
        for (key @ (compared, name), before) in &runs[0].names {
            if *compared == Compared::Kernels
                && !runs[0].collectives.contains(name)
                && let Some(after) = runs[1].names.get(key)
            {
                shared.push((name.as_str(), [before, after]));
            }
        }
        shared.sort_by_key(|(_, [before, _])| Reverse(before.slices.sum().time as i64));
        let calls = |cuts: &Cuts<Series>| cuts.slices.sum().calls;
        let longest = shared.iter().take(PEERS);
        let ratio = lower_median(longest.map(|(_, [before, after])| calls(after) / calls(before)));
        Self {
            runs,
            test: Test::for_names(names),
            measure,
            length_ratio: if shared.is_empty() { 1.0 } else { ratio },
            shared,
        }
    }

    /// What to divide a total of the later run by, where calls cannot be compared.
    pub fn scale(&self) -> f64 {
        match self.measure {
            Measure::Total => 1.0,
            Measure::Mean => self.length_ratio,
        }
    }

    /// That of `keys` together. `None` if a run has no time for them.
    pub fn estimate(&self, keys: &[Key]) -> Option<Estimate> {
        let own = self.runs.each_ref().map(|run| {
            let found = keys.iter().filter_map(|key| run.names.get(key));
            found.fold(Cuts::default(), |all: Cuts<Series>, cuts| all.plus(cuts))
        });
        let cut = self.cut_for(&own);
        let own = own.each_ref().map(|cuts| cuts.by(cut));
        let per_call = self.test.estimate(own)?;
        let per_call = per_call.or_sharper(self.against_peers(keys, own, cut));
        // After a fusion there are fewer calls, and longer ones.
        if self.measure == Measure::Mean && keys.len() == 1 {
            return Some(per_call);
        }
        let total = match cut {
            Cut::Steps => self.total_of_steps(own, per_call)?,
            Cut::Slices => {
                let [before, after] = own.map(|series| series.sum().calls);
                per_call.times(Estimate::exact((after / before).ln()))
            }
        };
        Some(total.times(Estimate::exact(-self.scale().ln())))
    }

    /// Steps serve if there are enough, and the name is called mostly within them.
    fn cut_for(&self, own: &[Cuts<Series>; 2]) -> Cut {
        let steps_serve = |(run, own): (&Sampled, &Cuts<Series>)| {
            run.steady_steps.filled_parts() >= MIN_PARTS
                && 2.0 * own.steps.sum().calls >= own.slices.sum().calls
        };
        if self.runs.iter().zip(own).all(steps_serve) {
            Cut::Steps
        } else {
            Cut::Slices
        }
    }

    fn total_of_steps(&self, own: [&Series; 2], per_call: Estimate) -> Option<Estimate> {
        let per_step = |quantity: fn(Sum) -> f64| {
            let series = [0, 1].map(|side| {
                let steps = &self.runs[side].steady_steps;
                let mut series = own[side].zip(steps, |own, steps| Sum {
                    time: quantity(own),
                    calls: steps.calls,
                });
                // A step without a call is a sample. A rank without one has other work.
                for rank in series.ranks.iter_mut().filter(|rank| rank.time == 0.0) {
                    *rank = Sum::default();
                }
                series
            });
            self.test.estimate(series.each_ref())
        };
        let by_factors =
            per_step(|sum| sum.calls).map(|calls| per_call.times(calls.or_unchanged()));
        let [before, after] = self.runs.each_ref().map(|run| run.all_steps);
        let steps = Estimate::exact((after / before).ln());
        Some(
            per_step(|sum| sum.time)?
                .or_sharper(by_factors)
                .times(steps),
        )
    }

    /// The change of one call with the level divided out. `None` if the level itself changed.
    fn against_peers(&self, keys: &[Key], own: [&Series; 2], cut: Cut) -> Option<Estimate> {
        if keys.iter().any(|(kind, _)| *kind == Compared::Calls) {
            return None;
        }
        let others = self.shared.iter();
        let others = others.filter(|(name, _)| keys.iter().all(|(_, own)| own != name));
        let peers = others.map(|(_, cuts)| cuts.map(|cuts| cuts.by(cut)));
        let peers = peers.filter(|peer| peer.iter().all(|series| series.sum().time > 0.0));
        let peers: Vec<[&Series; 2]> = peers.take(PEERS).collect();
        let levels = [0, 1].map(|side| Series {
            parts: levels(&peers, side, |series| &series.parts),
            ranks: levels(&peers, side, |series| &series.ranks),
        });
        if self.test.estimate(levels.each_ref())?.is_beyond_noise() {
            return None;
        }
        let relative = [0, 1].map(|side| {
            own[side].zip(&levels[side], |own, level| Sum {
                time: own.time,
                calls: own.calls * level.time,
            })
        });
        if (0..2).any(|side| relative[side].filled_parts() < own[side].filled_parts()) {
            return None;
        }
        Some(Estimate {
            is_relative: true,
            ..self.test.estimate(relative.each_ref())?
        })
    }
}

/// For each part or rank of one run, how many times their earlier mean the peers typically take.
fn levels(peers: &[[&Series; 2]], side: usize, axis: fn(&Series) -> &[Sum]) -> Vec<Sum> {
    let usual: Vec<f64> = peers.iter().map(|peer| peer[0].sum().mean()).collect();
    let level = |position: usize| {
        let sums = peers.iter();
        let sums = sums.map(|peer| series::at(axis(peer[side]), position));
        let present = sums.zip(&usual).filter(|(sum, _)| sum.is_filled());
        let ratios = present.map(|(sum, usual)| sum.mean() / usual);
        if ratios.clone().count() < MIN_PEERS {
            return Sum::default();
        }
        Sum::one(median_of(ratios))
    };
    let length = peers.iter().map(|peer| axis(peer[side]).len()).max();
    (0..length.unwrap_or(0)).map(level).collect()
}
