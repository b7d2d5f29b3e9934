//! Compares two runs, and gives each total and name its verdict.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::change::{Change, Compared, Measure, Verdict};
use super::estimate::Estimator;
use super::ledger::{Ledger, growth};
use super::noise::Estimate;
use super::pairing::{self, Kernel};
use super::reading::{Key, Sampled};
use super::series::{Cut, Sum};
use crate::analysis::totals::Totals;
use crate::cells::Answer;
use crate::error::Result;
use crate::query::Setup;
use crate::run::Run;

const BY_DEFAULT: [Compared; 2] = [Compared::Kernels, Compared::Calls];
const EXPOSED_COMMUNICATION: &str = "exposed communication";
/// Of percentages. A change of exactly the limit passes.
const ROUNDING: f64 = 1e-7;

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub limit_percent: Option<f64>,
    pub measure: Measure,
    /// Names that take fewer nanoseconds in both runs are left out.
    pub shortest: Option<i64>,
    /// Empty for kernels and calls.
    pub only: Vec<Compared>,
}

impl Request {
    fn kinds(&self) -> &[Compared] {
        if self.only.is_empty() {
            return &BY_DEFAULT;
        }
        &self.only
    }

    fn shortest(&self) -> i64 {
        self.shortest.unwrap_or(i64::MIN)
    }

    fn exceeds_limit(&self, percent: f64) -> bool {
        let limit = self.limit_percent;
        limit.is_some_and(|limit| percent > limit + ROUNDING)
    }
}

pub struct Comparison {
    pub table: Answer,
    pub totals: Vec<Change>,
    /// The gravest come first, and among those the greatest.
    pub changes: Vec<Change>,
}

pub fn compare(runs: [&Run; 2], setup: &Setup, request: &Request) -> Result<Comparison> {
    let mut ledger = Ledger::of(runs, setup)?;
    let mut shared = BTreeSet::new();
    for ((compared, name), totals) in &ledger.0 {
        if *compared == Compared::Kernels && totals.iter().all(|side| side.calls > 0) {
            shared.insert(name.as_deref().unwrap_or(""));
        }
    }
    let sampled = [
        Sampled::read(runs[0], &shared)?,
        Sampled::read(runs[1], &shared)?,
    ];
    enter_operators_and_totals(&mut ledger, &sampled);
    for compared in &request.only {
        ledger.require(runs, &[*compared])?;
    }
    if let Some(side) = (0..2).find(|side| !ledger.has(*side, Compared::Kernels))
        && ledger.has(1 - side, Compared::Kernels)
    {
        let file = runs[side].files[0].display();
        let warning = format!("{file} has no kernels, though the other run has");
        runs[0].context.warn(warning);
    }

    let mut groups = groups(&ledger, &sampled, request)?;
    let unreplaced = unreplaced_by_kind(&groups);
    groups.retain(|group| group.longest() >= request.shortest());
    let judge = Judge {
        request,
        estimator: Estimator::new(&sampled, request.measure, groups.len() + 2),
        unreplaced,
    };
    let mut changes: Vec<Change> = groups.iter().map(|group| judge.group(group)).collect();
    changes.sort_by_key(|change| {
        let [before, after] = change.nanoseconds;
        (change.verdict, Reverse((after - before).abs() as i64))
    });
    Ok(Comparison {
        table: ledger.table(request.kinds(), request.shortest()),
        totals: judge.totals(&sampled),
        changes,
    })
}

/// Totals go by the step if both runs have steps, and otherwise by the whole run.
fn totals_of(sampled: &[Sampled; 2]) -> (Cut, [&'static str; 3]) {
    if sampled.iter().all(|run| run.steady_steps.sum().is_filled()) {
        (Cut::Steps, ["step time", "GPU time", EXPOSED_COMMUNICATION])
    } else {
        (Cut::Slices, ["run time", "GPU time", EXPOSED_COMMUNICATION])
    }
}

fn enter_operators_and_totals(ledger: &mut Ledger, sampled: &[Sampled; 2]) {
    let (cut, names) = totals_of(sampled);
    for (side, run) in sampled.iter().enumerate() {
        let mut enter = |compared: Compared, name: &str, sum: Sum| {
            let key = (compared, Some(name.to_owned()));
            let totals = &mut ledger.0.entry(key).or_default()[side];
            totals.calls = sum.calls.round() as i64;
            totals.duration = sum.time as i64;
        };
        for ((compared, name), cuts) in &run.names {
            if *compared == Compared::Operators {
                enter(*compared, name, cuts.slices.sum());
            }
        }
        for (name, cuts) in names.iter().zip(&run.totals) {
            enter(Compared::Totals, name, cuts.by(cut).sum());
        }
    }
}

/// Names of one kind that are judged together.
struct Group {
    compared: Compared,
    members: Vec<(String, [Totals; 2])>,
}

impl Group {
    fn sum(&self, of: fn(&Totals) -> i64) -> [i64; 2] {
        [0, 1].map(|side| {
            let values = self.members.iter().map(|(_, totals)| of(&totals[side]));
            values.fold(0, i64::saturating_add)
        })
    }

    fn calls(&self) -> [i64; 2] {
        self.sum(|totals| totals.calls)
    }

    fn times(&self) -> [f64; 2] {
        self.sum(|totals| totals.duration).map(|time| time as f64)
    }

    fn longest(&self) -> i64 {
        let [before, after] = self.sum(|totals| totals.duration);
        before.max(after)
    }

    fn is_new(&self) -> bool {
        let [before, after] = self.times();
        self.calls()[0] == 0 || before == 0.0 && after > 0.0
    }

    fn names(&self, side: usize) -> Vec<String> {
        let mut present: Vec<_> = self.members.iter().collect();
        present.retain(|(_, totals)| totals[side].calls > 0);
        present.sort_by_key(|(_, totals)| Reverse(totals[side].duration));
        present.into_iter().map(|(name, _)| name.clone()).collect()
    }
}

fn groups(ledger: &Ledger, sampled: &[Sampled; 2], request: &Request) -> Result<Vec<Group>> {
    // Series do not tell a missing name from an empty one.
    let mut names: BTreeMap<(Compared, &str), [Totals; 2]> = BTreeMap::new();
    for ((compared, name), totals) in &ledger.0 {
        if *compared != Compared::Totals && request.kinds().contains(compared) {
            let key = (*compared, name.as_deref().unwrap_or(""));
            for (sum, side) in names.entry(key).or_default().iter_mut().zip(totals) {
                if side.calls > 0 {
                    sum.add(side)?;
                }
            }
        }
    }
    let group = |compared: Compared, members: &[&str]| {
        let member = |name: &&str| ((*name).to_owned(), names[&(compared, *name)]);
        let members = members.iter().map(member).collect();
        Group { compared, members }
    };
    let mut groups = Vec::new();
    let mut kernels = Vec::new();
    for (&(compared, name), totals) in &names {
        if compared == Compared::Kernels {
            let calls = totals.map(|side| side.calls);
            kernels.push(Kernel { name, calls });
        } else {
            groups.push(group(compared, &[name]));
        }
    }
    for members in pairing::groups(&kernels, sampled.each_ref().map(|run| &run.places)) {
        let members: Vec<&str> = members.iter().map(|each| kernels[*each].name).collect();
        groups.push(group(Compared::Kernels, &members));
    }
    Ok(groups)
}

/// The time within one kind that no pairing accounts for.
#[derive(Default)]
struct Unreplaced {
    /// All time of the earlier run.
    whole: f64,
    new: f64,
    /// That of the names that are gone.
    gone: f64,
}

fn unreplaced_by_kind(groups: &[Group]) -> BTreeMap<Compared, Unreplaced> {
    let mut kinds: BTreeMap<Compared, Unreplaced> = BTreeMap::new();
    for group in groups {
        let kind = kinds.entry(group.compared).or_default();
        let [before, after] = group.times();
        kind.whole += before;
        if group.is_new() {
            kind.new += after;
        } else if group.calls()[1] == 0 {
            kind.gone += before;
        }
    }
    kinds
}

struct Judge<'r> {
    request: &'r Request,
    estimator: Estimator<'r>,
    unreplaced: BTreeMap<Compared, Unreplaced>,
}

impl Judge<'_> {
    fn group(&self, group: &Group) -> Change {
        let mut change = Change {
            compared: group.compared,
            names: [0, 1].map(|side| group.names(side)),
            calls: group.calls(),
            nanoseconds: group.times(),
            percent: None,
            noise_percent: None,
            is_relative: false,
            verdict: Verdict::Gone,
        };
        if group.is_new() {
            self.judge_new(&mut change);
        } else if change.calls[1] > 0 {
            let members = group.members.iter();
            let key = |(name, _): &(String, _)| (group.compared, name.clone());
            let keys: Vec<Key> = members.map(key).collect();
            let estimate = self.estimator.estimate(&keys);
            let estimate = estimate.unwrap_or_else(|| self.without_series(&change));
            judge(&mut change, estimate, self.request);
        }
        change
    }

    /// For what has no series, such as kernels whose times are impossible.
    fn without_series(&self, change: &Change) -> Estimate {
        let [before, after] = [0, 1].map(|side| match self.request.measure {
            Measure::Total => change.nanoseconds[side],
            Measure::Mean => change.nanoseconds[side] / change.calls[side] as f64,
        });
        if before == after {
            return Estimate::exact(0.0);
        }
        Estimate::of_unknown_noise((after.max(1.0) / before.max(1.0)).ln())
    }

    /// A new name has nothing to grow from. What it adds beyond its share of the names that are
    /// gone is measured against all of its kind.
    fn judge_new(&self, change: &mut Change) {
        let kind = &self.unreplaced[&change.compared];
        let added = (kind.new / self.estimator.scale() - kind.gone).max(0.0);
        let own = added * change.nanoseconds[1] / kind.new.max(1.0);
        change.percent = growth(kind.whole, kind.whole + own);
        let percent = change.percent.unwrap_or(f64::INFINITY);
        change.verdict = if own > 0.0 && self.request.exceeds_limit(percent) {
            Verdict::Regressed
        } else {
            Verdict::New
        };
    }

    /// Empty unless both runs have kernels.
    fn totals(&self, sampled: &[Sampled; 2]) -> Vec<Change> {
        let (cut, names) = totals_of(sampled);
        let scale = match cut {
            Cut::Steps => 1.0,
            Cut::Slices => self.estimator.scale(),
        };
        let mut totals = Vec::new();
        for (position, name) in names.into_iter().enumerate() {
            let series = sampled.each_ref().map(|run| run.totals[position].by(cut));
            let sums = series.map(|series| series.sum());
            if !sums.iter().all(|sum| sum.is_filled()) {
                continue;
            }
            let mut total = Change {
                compared: Compared::Totals,
                names: [0, 1].map(|_| vec![name.to_owned()]),
                calls: sums.map(|sum| sum.calls.round() as i64),
                nanoseconds: sums.map(Sum::mean),
                percent: None,
                noise_percent: None,
                is_relative: false,
                verdict: match sums.map(|sum| sum.time > 0.0) {
                    [false, true] => Verdict::New,
                    [true, false] => Verdict::Gone,
                    _ => Verdict::Same,
                },
            };
            if let Some(estimate) = self.estimator.test.estimate(series) {
                // Faster compute exposes more communication, so that explains but is not judged.
                let unlimited = Request::default();
                let is_judged = name != EXPOSED_COMMUNICATION;
                let request = if is_judged { self.request } else { &unlimited };
                let estimate = estimate.times(Estimate::exact(-scale.ln()));
                judge(&mut total, estimate, request);
            }
            if total.verdict == Verdict::Regressed && !self.request.only.contains(&Compared::Totals)
            {
                total.verdict = Verdict::Slower;
            }
            totals.push(total);
        }
        totals
    }
}

fn judge(change: &mut Change, estimate: Estimate, request: &Request) {
    let percent = |logarithm: f64| 100.0 * logarithm.exp_m1();
    change.percent = Some(percent(estimate.change));
    change.noise_percent = estimate.is_noise_known.then(|| percent(estimate.noise));
    change.is_relative = estimate.is_relative;
    let is_real = estimate.is_beyond_noise();
    let may_exceed = request.exceeds_limit(percent(estimate.ceiling));
    let is_open = may_exceed || !is_real && !estimate.is_noise_known;
    change.verdict = if is_real && request.exceeds_limit(percent(estimate.change)) {
        Verdict::Regressed
    } else if is_open {
        Verdict::Unsure
    } else if !is_real {
        Verdict::Same
    } else if estimate.change > 0.0 {
        Verdict::Slower
    } else {
        Verdict::Faster
    };
}
