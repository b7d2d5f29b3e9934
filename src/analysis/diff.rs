//! What changed for each kernel and API function between two runs.

use std::collections::BTreeMap;

use super::totals::{self, MARKERS, Request, Totals};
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

pub struct Change {
    kind: &'static str,
    pub name: Option<String>,
    sides: [Totals; 2],
    /// The time of all names of this kind in the first run.
    whole: f64,
}

fn growth(before: f64, after: f64) -> Option<f64> {
    (before > 0.0)
        .then(|| (after - before) * 100.0 / before)
        .filter(|percent| percent.is_finite())
}

impl Change {
    pub fn nanoseconds(&self) -> i64 {
        self.sides[1]
            .duration
            .saturating_sub(self.sides[0].duration)
    }

    pub fn longest(&self) -> i64 {
        self.sides[0].duration.max(self.sides[1].duration)
    }

    fn percent(&self, measure: Measure) -> Option<f64> {
        let [a, b] = self.sides.map(|side| {
            if measure == Measure::Total {
                side.duration as f64
            } else {
                side.mean()
            }
        });
        growth(a, b)
    }

    /// A name that is new has nothing to grow from, so it is measured against all of its kind.
    pub fn slowdown(&self, measure: Measure) -> f64 {
        let of_new =
            || growth(self.whole, self.whole + self.nanoseconds() as f64).unwrap_or(f64::INFINITY);
        if self.sides[0].duration == 0 && self.nanoseconds() > 0 {
            of_new()
        } else {
            self.percent(measure).unwrap_or(0.0)
        }
    }

    fn row(&self) -> Vec<Value> {
        let [a, b] = self.sides;
        let status = match (a.calls, b.calls, self.nanoseconds()) {
            (0, ..) => "new",
            (_, 0, _) => "gone",
            (.., 0) => "same",
            (.., 1..) => "slower",
            _ => "faster",
        };
        let numbers =
            [a.calls, b.calls, a.duration, b.duration, self.nanoseconds()].map(Value::from);
        let percents = [Measure::Total, Measure::Mean].map(|measure| self.percent(measure).into());
        [
            &[self.kind.into(), self.name.clone().into()],
            &numbers[..],
            &percents,
            &[status.into()],
        ]
        .concat()
    }
}

/// The greatest change comes first.
pub fn compare(runs: [&Run; 2], setup: &Setup) -> Result<Vec<Change>> {
    let (mut names, mut wholes) = (BTreeMap::<_, [Totals; 2]>::new(), BTreeMap::<_, f64>::new());
    for (side, run) in runs.into_iter().enumerate() {
        for domain in totals::collect(run, setup, &Request::default())? {
            let kind = match domain.name.as_str() {
                "kernels" => "kernel",
                name if domain.is_of_regions && name != MARKERS => "api",
                _ => continue,
            };
            for ((_, name), totals) in domain.rows {
                names.entry((kind, name)).or_default()[side].add(&totals)?;
                *wholes.entry((kind, side)).or_default() += totals.duration as f64;
            }
        }
    }
    if let Some(side) = (0..2).find(|side| wholes.keys().all(|(_, with_time)| with_time != side)) {
        // Otherwise a profiler that crashed would pass for a run that got faster.
        return Err(Error::refused(format!(
            "{} has no kernels and no calls, so there is nothing to compare",
            runs[side].files[0].display()
        )));
    }
    let change = |((kind, name), sides)| Change {
        kind,
        name,
        sides,
        whole: wholes.get(&(kind, 0)).copied().unwrap_or(0.0),
    };
    let mut changes: Vec<Change> = names.into_iter().map(change).collect();
    changes.sort_by_key(|change| std::cmp::Reverse(change.nanoseconds().unsigned_abs()));
    Ok(changes)
}

pub fn table(changes: &[Change]) -> Answer {
    Answer::new(&COLUMNS, changes.iter().map(Change::row).collect())
}
