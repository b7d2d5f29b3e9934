//! The calls and time of each name in both runs, as they were recorded.
//!
//! Nothing is paired or left out here, so the table adds up to the runs' summaries.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::change::Compared;
use crate::analysis::domains::{KERNELS, MARKERS, Request};
use crate::analysis::totals::{self, Totals};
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

/// By kind and name, the totals of the earlier and the later run.
#[derive(Default)]
pub struct Ledger(pub BTreeMap<(Compared, Option<String>), [Totals; 2]>);

impl Ledger {
    /// With the kernels and API calls.
    pub fn of(runs: [&Run; 2], setup: &Setup) -> Result<Self> {
        let mut ledger = Self::default();
        for (side, run) in runs.into_iter().enumerate() {
            for domain in totals::collect(run, setup, &Request::default())? {
                let compared = match domain.name.as_str() {
                    KERNELS => Compared::Kernels,
                    name if domain.is_of_regions && name != MARKERS => Compared::Calls,
                    _ => continue,
                };
                for (key, totals) in domain.rows {
                    ledger.0.entry((compared, key.name)).or_default()[side].add(&totals)?;
                }
            }
        }
        ledger.require(runs, &[Compared::Kernels, Compared::Calls])?;
        Ok(ledger)
    }

    pub fn has(&self, side: usize, compared: Compared) -> bool {
        let mut entries = self.0.iter();
        entries.any(|((kind, _), totals)| *kind == compared && totals[side].calls > 0)
    }

    /// Otherwise a profiler that crashed would pass for a run that got faster.
    pub fn require(&self, runs: [&Run; 2], any_of: &[Compared]) -> Result<()> {
        let is_empty = |side: &usize| !any_of.iter().any(|kind| self.has(*side, *kind));
        let Some(side) = (0..2).find(is_empty) else {
            return Ok(());
        };
        let lacking = any_of.iter().map(|kind| match kind {
            Compared::Kernels | Compared::Totals => "no kernels",
            Compared::Calls => "no calls",
            Compared::Operators => "no operators that launched a kernel",
        });
        Err(Error::refused(format!(
            "{} has {}, so there is nothing to compare",
            runs[side].files[0].display(),
            lacking.collect::<Vec<_>>().join(" and ")
        )))
    }

    /// The greatest change comes first.
    pub fn table(&self, kinds: &[Compared], shortest: i64) -> Answer {
        let mut entries: Vec<_> = self.0.iter().collect();
        entries.retain(|((kind, _), [before, after])| {
            kinds.contains(kind) && before.duration.max(after.duration) >= shortest
        });
        entries.sort_by_key(|(_, totals)| Reverse(nanoseconds(totals).unsigned_abs()));
        let rows = entries.into_iter();
        let rows = rows.map(|((kind, name), totals)| row(*kind, name.clone(), totals));
        Answer::new(&COLUMNS, rows.collect())
    }
}

/// In percent; `None` if there is nothing to grow from.
pub fn growth(before: f64, after: f64) -> Option<f64> {
    let percent = (after - before) * 100.0 / before;
    (before > 0.0 && percent.is_finite()).then_some(percent)
}

fn nanoseconds([before, after]: &[Totals; 2]) -> i64 {
    after.duration.saturating_sub(before.duration)
}

fn row(compared: Compared, name: Option<String>, totals: &[Totals; 2]) -> Vec<Value> {
    let [before, after] = totals;
    let status = match nanoseconds(totals) {
        _ if before.calls == 0 => "new",
        _ if after.calls == 0 => "gone",
        0 => "same",
        1.. => "slower",
        _ => "faster",
    };
    vec![
        compared.kind().into(),
        name.into(),
        before.calls.into(),
        after.calls.into(),
        before.duration.into(),
        after.duration.into(),
        nanoseconds(totals).into(),
        growth(before.duration as f64, after.duration as f64).into(),
        growth(before.mean(), after.mean()).into(),
        status.into(),
    ]
}
