//! A run's anomalies as SQL meets them: as tables, and as warnings about the views they distort.

use std::collections::BTreeSet;

use crate::cells::{Kind, Value};
use crate::error::Result;
use crate::job::anomalies::{CounterWatch, Subject};
use crate::job::times::PossibleTimes;
use crate::run::Run;
use crate::runtime::parallel;
use crate::sqlite::tokens::{Token, tokenize};

pub const ANOMALY_COLUMNS: [(&str, Kind); 7] = [
    ("process", Kind::Integer),
    ("kind", Kind::Text),
    ("events", Kind::Integer),
    ("example", Kind::Text),
    ("example_id", Kind::Integer),
    ("example_ns", Kind::Integer),
    ("effect", Kind::Text),
];

pub const POSSIBLE_TIMES_COLUMNS: [(&str, Kind); 3] = [
    ("guid", Kind::Text),
    ("earliest", Kind::Integer),
    ("latest", Kind::Integer),
];

pub fn anomaly_rows(run: &Run) -> Result<Vec<Vec<Value>>> {
    let mut rows = Vec::new();
    for (position, process) in (0i64..).zip(run.observe(Subject::Everything)?) {
        for anomaly in process.anomalies {
            rows.push(vec![
                position.into(),
                anomaly.kind.name().into(),
                (anomaly.events as i64).into(),
                anomaly.example.into(),
                anomaly.example_id.into(),
                anomaly.example_ns.into(),
                anomaly.effect.into(),
            ]);
        }
    }
    Ok(rows)
}

pub fn possible_times_rows(run: &Run) -> Result<Vec<Vec<Value>>> {
    parallel::map(run.context.threads, &run.partitions, |partition| {
        let (earliest, latest) = PossibleTimes::of_kernels(partition)?.0.into_inner();
        Ok(vec![
            partition.guid().into(),
            earliest.into(),
            latest.into(),
        ])
    })
}

/// The subjects that a session has warned about, so that each costs one pass.
#[derive(Default)]
pub struct Caveats {
    subjects: BTreeSet<Subject>,
    /// For the statement that is running.
    watches: Vec<CounterWatch>,
}

impl Caveats {
    /// Comes before a statement. Counters wait for [`Self::warn_afterwards`].
    pub fn warn(&mut self, run: &Run, sql: &str) -> Result<()> {
        for subject in subjects(&tokenize(sql)) {
            if !self.subjects.insert(subject) {
                continue;
            }
            if subject == Subject::Counters {
                self.watches = run.watch_counters();
            } else {
                run.warn_about(subject)?;
            }
        }
        Ok(())
    }

    pub fn warn_afterwards(&mut self, run: &Run) -> Result<()> {
        run.warn_about_counters(std::mem::take(&mut self.watches))
    }
}

/// Those of the views that a statement reads. It may give their names to tables of its own.
fn subjects(tokens: &[Token<'_>]) -> Vec<Subject> {
    if tokens.first().is_some_and(|first| first.is("EXPLAIN")) {
        return Vec::new();
    }
    let is_defined = |name: &str| {
        tokens
            .windows(3)
            .any(|three| three[0].is(name) && three[1].is("AS") && three[2].is("("))
    };
    let mut subjects = Vec::new();
    for (before, token) in tokens.iter().zip(tokens.iter().skip(1)) {
        if before.is_any(&["FROM", "JOIN", ","]) {
            let name = token.value().to_ascii_lowercase();
            subjects.extend(Subject::of_view(&name).filter(|_| !is_defined(&name)));
        }
    }
    subjects
}
