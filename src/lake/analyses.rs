//! The tables of what rankfold works out about a run, so that a trend in them is one query.
//!
//! They need the whole job, so they are made on this machine. Not every job can be modelled. Its
//! table then has no rows, its count in `runs` is NULL, and the export goes on with a warning.

use std::collections::BTreeSet;

use super::files::{FileSink, TableFiles};
use super::statements;
use crate::cells::{Kind, Value};
use crate::diagnosis::{self, Diagnosis};
use crate::error::{Error, ErrorKind, Result};
use crate::exec::split;
use crate::partition::RankSet;
use crate::query::{Session, Setup};
use crate::run::Run;
use crate::runtime::parallel::caught;
use crate::views;

pub const TABLES: [&str; 6] = [
    "operators",
    "anomalies",
    "steps",
    "transfers",
    "diagnosis",
    "causes",
];

const ANY_OPERATOR: &str =
    "CREATE VIEW any_operator AS SELECT 1 FROM regions WHERE $is_operator$ LIMIT 1;";

/// What every view here begins with, and all that a table without known rows is sure to have.
const PROCESS: [(&str, Kind); 2] = [("rank", Kind::Integer), ("hostname", Kind::Text)];

const DIAGNOSIS: [(&str, Kind); 10] = [
    ("verdict", Kind::Text),
    ("gain_percent", Kind::Real),
    ("step_ns", Kind::Integer),
    ("steady_steps", Kind::Integer),
    ("compute_percent", Kind::Real),
    ("exposed_communication_percent", Kind::Real),
    ("exposed_copy_percent", Kind::Real),
    ("idle_percent", Kind::Real),
    ("replay_error_percent", Kind::Real),
    ("notes", Kind::Text),
];

const CAUSES: [(&str, Kind); 6] = [
    ("kind", Kind::Text),
    ("ranks", Kind::Text),
    ("gain_percent", Kind::Real),
    ("summary", Kind::Text),
    ("advice", Kind::Text),
    ("evidence", Kind::Text),
];

/// A thread holds the kernels of the process that it is at until they can spill. Larger processes
/// get fewer threads.
const KERNELS_PER_THREAD: u64 = 1 << 19;
/// Each scans the whole of its view's table.
const MAX_SLICES: usize = 16;

pub struct Analyses {
    run: Run,
    are_skipped: bool,
    /// Once it has been tried.
    diagnosis: Option<Result<Diagnosis>>,
}

/// Whether the job is at fault, and not the machine or the files.
fn is_about_the_job(error: &Error) -> bool {
    use ErrorKind::{Internal, Query, Refused, Usage};
    matches!(error.kind(), Refused | Usage | Query | Internal)
}

fn most_kernels(run: &Run) -> Result<u64> {
    let kernels = split::sizes(run, |table| table.base() == "rocpd_kernel_dispatch")?;
    Ok(kernels.into_iter().max().unwrap_or(0))
}

/// Whether a process is so large that an export should save memory rather than time.
pub fn is_long(run: &Run) -> Result<bool> {
    Ok(most_kernels(run)? > KERNELS_PER_THREAD)
}

impl Analyses {
    pub fn new(run: &Run, are_skipped: bool) -> Result<Self> {
        let largest = most_kernels(run)?.max(KERNELS_PER_THREAD);
        let threads = run.context.threads as u64 * KERNELS_PER_THREAD / largest;
        let mut run = run.clone();
        run.context = run.context.with_threads(threads.max(1) as usize);
        Ok(Self {
            run,
            are_skipped,
            diagnosis: None,
        })
    }

    /// The files of one of [`TABLES`], and whether its rows are unknown.
    pub fn write<'s>(
        &mut self,
        table: &str,
        sink: impl Fn() -> FileSink<'s>,
    ) -> Result<(TableFiles, bool)> {
        let run = &self.run;
        if self.are_skipped {
            let columns: &[_] = match table {
                "diagnosis" => &DIAGNOSIS,
                "causes" => &CAUSES,
                _ => &PROCESS,
            };
            return Ok((sink().write_rows(columns, &[])?, true));
        }
        if !matches!(table, "diagnosis" | "causes") {
            return match caught(|| write_view(run, table, &sink)) {
                Err(error) if is_about_the_job(&error) => {
                    let warning = format!("the run gets no rows in the table {table}: {error}");
                    run.context.warn(warning);
                    Ok((sink().write_rows(&PROCESS, &[])?, true))
                }
                files => Ok((files?, false)),
            };
        }
        let diagnose = || caught(|| diagnosis::diagnose(run));
        let diagnosis = self.diagnosis.get_or_insert_with(diagnose);
        let files = match (table, &*diagnosis) {
            (_, Err(error)) if !is_about_the_job(error) => return Err(error.clone()),
            ("causes", Ok(found)) => sink().write_rows(&CAUSES, &cause_rows(found)),
            ("causes", Err(_)) => sink().write_rows(&CAUSES, &[]),
            (_, Ok(found)) => sink().write_rows(&DIAGNOSIS, &[diagnosis_row(found)]),
            (_, Err(error)) => {
                run.context
                    .warn(format!("the run gets no diagnosis: {error}"));
                let mut row = vec![Value::Null; DIAGNOSIS.len()];
                row[0] = error.to_string().into();
                sink().write_rows(&DIAGNOSIS, &[row])
            }
        };
        Ok((files?, table == "causes" && diagnosis.is_err()))
    }
}

fn write_view<'s>(run: &Run, view: &str, sink: impl Fn() -> FileSink<'s>) -> Result<TableFiles> {
    if run.schema.has(view) {
        return Err(Error::refused(
            "an input has a table of that name, which hides the view",
        ));
    }
    let setup = Setup::default();
    let select = format!("SELECT * FROM {view}");
    if view != "operators" {
        let selects = if view == "steps" && is_long(run)? {
            slices_by_rank(run, &select)
        } else {
            vec![select]
        };
        return statements::write(sink, |add| {
            let mut session = setup.session(run)?;
            selects.iter().try_for_each(|sql| add(&mut session, sql))
        });
    }
    // The view sorts every launch, even where there is no operator to give it to.
    let probes = views::load(ANY_OPERATOR, &run.schema, &[])?;
    let has_operators = |session: &mut Session| -> Result<bool> {
        Ok(!session.answer(probes[0].select())?.rows.is_empty())
    };
    statements::write(sink, |add| {
        let mut whole = setup.session(run)?;
        if !has_operators(&mut whole)? {
            return add(&mut whole, &format!("{select} LIMIT 0"));
        }
        for batch in setup.batches(run)? {
            let mut session = setup.session(&batch)?;
            if has_operators(&mut session)? {
                add(&mut session, &select)?;
            }
        }
        Ok(())
    })
}

/// For a view that sorts its rows, which each of these then does for a few.
fn slices_by_rank(run: &Run, select: &str) -> Vec<String> {
    let ranks: BTreeSet<i64> = run.partitions.iter().map(|each| each.rank()).collect();
    let ranks = Vec::from_iter(ranks);
    let slice = |ranks: &[i64]| {
        let first = ranks[0];
        let last = ranks[ranks.len() - 1];
        format!("{select} WHERE rank >= {first} AND rank <= {last}")
    };
    let slices = ranks.chunks(ranks.len().div_ceil(MAX_SLICES));
    slices.map(slice).collect()
}

fn diagnosis_row(diagnosis: &Diagnosis) -> Vec<Value> {
    let shares = diagnosis.breakdown;
    vec![
        diagnosis.verdict.as_str().into(),
        diagnosis.gain_percent.into(),
        diagnosis.step_ns.into(),
        (diagnosis.steady_steps as i64).into(),
        shares.compute_percent.into(),
        shares.exposed_communication_percent.into(),
        shares.exposed_copy_percent.into(),
        shares.idle_percent.into(),
        diagnosis.replay_error_percent.into(),
        serde_json::json!(diagnosis.notes).to_string().into(),
    ]
}

fn cause_rows(diagnosis: &Diagnosis) -> Vec<Vec<Value>> {
    let rows = diagnosis.causes.iter().map(|cause| {
        vec![
            cause.kind.name().into(),
            RankSet::of(cause.ranks.iter().copied()).to_string().into(),
            cause.gain_percent.into(),
            cause.summary.as_str().into(),
            cause.advice.as_str().into(),
            cause.evidence_json().into(),
        ]
    });
    rows.collect()
}
