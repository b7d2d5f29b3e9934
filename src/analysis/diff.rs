//! What changed for each kernel and API function between two runs.
//!
//! Each run is reduced to totals by name, which are then joined. So the runs need share neither
//! ranks nor clocks.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::domains::{MARKERS, Request};
use super::totals::{self, Totals};
use crate::cells::{Answer, Value};
use crate::error::{Error, Result};
use crate::query::Setup;
use crate::run::Run;

const COLUMNS: [&str; 10] = [
    "kind",
    "name",
    "calls_a",
    "calls_b",
    "total_a_ns",
    "total_b_ns",
    "change_ns",
    "change_percent",
    "mean_change_percent",
    "status",
];

/// What a comparison of two runs goes by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Measure {
    /// The time of all calls together
    #[default]
    Total,
    /// The time of one call, for runs of different lengths
    Mean,
}

/// One kernel or API function in both runs.
pub struct Change {
    kind: &'static str,
    pub name: Option<String>,
    before: Totals,
    after: Totals,
    /// The time of all names of this kind in the first run.
    whole: f64,
}

/// In percent; `None` if there is nothing to grow from.
fn growth(before: f64, after: f64) -> Option<f64> {
    let percent = (after - before) * 100.0 / before;
    (before > 0.0 && percent.is_finite()).then_some(percent)
}

impl Change {
    pub fn nanoseconds(&self) -> i64 {
        self.after.duration.saturating_sub(self.before.duration)
    }

    pub fn longest(&self) -> i64 {
        self.before.duration.max(self.after.duration)
    }

    fn percent(&self, measure: Measure) -> Option<f64> {
        match measure {
            Measure::Total => growth(self.before.duration as f64, self.after.duration as f64),
            Measure::Mean => growth(self.before.mean(), self.after.mean()),
        }
    }

    /// A name that is new has nothing to grow from, so it is measured against all of its kind.
    pub fn slowdown(&self, measure: Measure) -> f64 {
        if self.before.duration == 0 && self.nanoseconds() > 0 {
            let grown = self.whole + self.nanoseconds() as f64;
            return growth(self.whole, grown).unwrap_or(f64::INFINITY);
        }
        self.percent(measure).unwrap_or(0.0)
    }

    fn status(&self) -> &'static str {
        match self.nanoseconds() {
            _ if self.before.calls == 0 => "new",
            _ if self.after.calls == 0 => "gone",
            0 => "same",
            1.. => "slower",
            _ => "faster",
        }
    }

    fn row(&self) -> Vec<Value> {
        vec![
            self.kind.into(),
            self.name.clone().into(),
            self.before.calls.into(),
            self.after.calls.into(),
            self.before.duration.into(),
            self.after.duration.into(),
            self.nanoseconds().into(),
            self.percent(Measure::Total).into(),
            self.percent(Measure::Mean).into(),
            self.status().into(),
        ]
    }
}

/// The kernels and API calls of one run.
#[derive(Default)]
struct Profile {
    /// By kind and name.
    names: BTreeMap<(&'static str, Option<String>), Totals>,
    time_by_kind: BTreeMap<&'static str, f64>,
}

impl Profile {
    fn of(run: &Run, setup: &Setup) -> Result<Self> {
        let mut profile = Self::default();
        for domain in totals::collect(run, setup, &Request::default())? {
            let kind = match domain.name.as_str() {
                "kernels" => "kernel",
                name if domain.is_of_regions && name != MARKERS => "api",
                _ => continue,
            };
            for (key, totals) in domain.rows {
                profile
                    .names
                    .entry((kind, key.name))
                    .or_default()
                    .add(&totals)?;
                *profile.time_by_kind.entry(kind).or_default() += totals.duration as f64;
            }
        }
        Ok(profile)
    }

    /// Otherwise a profiler that crashed would pass for a run that got faster.
    fn refuse_if_empty(&self, run: &Run) -> Result<()> {
        if self.names.is_empty() {
            return Err(Error::refused(format!(
                "{} has no kernels and no calls, so there is nothing to compare",
                run.files[0].display()
            )));
        }
        Ok(())
    }
}

/// The greatest change comes first.
pub fn compare([first, second]: [&Run; 2], setup: &Setup) -> Result<Vec<Change>> {
    let before = Profile::of(first, setup)?;
    let after = Profile::of(second, setup)?;
    before.refuse_if_empty(first)?;
    after.refuse_if_empty(second)?;
    let keys: BTreeSet<_> = before.names.keys().chain(after.names.keys()).collect();
    let mut changes = Vec::new();
    for key @ (kind, name) in keys {
        changes.push(Change {
            kind,
            name: name.clone(),
            before: before.names.get(key).copied().unwrap_or_default(),
            after: after.names.get(key).copied().unwrap_or_default(),
            whole: before.time_by_kind.get(kind).copied().unwrap_or(0.0),
        });
    }
    changes.sort_by_key(|change| Reverse(change.nanoseconds().unsigned_abs()));
    Ok(changes)
}

pub fn table(changes: &[Change]) -> Answer {
    Answer::new(&COLUMNS, changes.iter().map(Change::row).collect())
}
