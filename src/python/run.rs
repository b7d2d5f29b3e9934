//! An opened run, with one method for each of the library's. Results leave as tuples or as JSON.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;

use super::arguments;
use super::owned::Owned;
use super::rows::Rows;
use super::session::Session;
use super::watch::Watch;
use crate::api::{self, Change, Lake, Options, PackageOptions, Table, words};
use crate::error::{Error, ErrorContext, Result};
use crate::text::printable_lines;

type Listener<'a, 'py> = &'a Bound<'py, PyAny>;
type NamedRows = Vec<(String, Rows)>;

#[pyclass(frozen, module = "rankfold._native")]
pub struct Run(Owned<Arc<Opened>>);

struct Opened {
    /// `None` for a whole lake, which answers only SQL.
    run: Option<api::Run>,
    paths: Vec<PathBuf>,
    options: Options,
    renames_kernels: bool,
}

impl Opened {
    fn run(&self) -> Result<&api::Run> {
        let run = self.run.as_ref();
        run.ok_or_else(|| Error::usage("a whole lake answers only SQL; open one run with run=NAME"))
    }
}

#[pyfunction]
pub fn open(paths: Vec<PathBuf>, arguments: arguments::Open, listener: Listener) -> PyResult<Run> {
    let options = arguments.options()?;
    let watch = Watch::default();
    let followed = watch.follow(options.clone());
    watch.call(listener, move || {
        let run = match &paths[..] {
            [path] if arguments.run.is_none() && Lake::exists(path, &followed)? => {
                // It refuses the options that a lake cannot honour.
                api::Session::open(&paths, &followed)?;
                None
            }
            _ => Some(api::Run::open_paths(&paths, &followed)?),
        };
        Ok(Run(Owned::new(Arc::new(Opened {
            run,
            paths,
            options,
            renames_kernels: arguments.kernel_rename,
        }))))
    })
}

/// Returns the folder of the captures.
#[pyfunction]
pub fn demo(folder: PathBuf, arguments: arguments::Demo, listener: Listener) -> PyResult<PathBuf> {
    let job = arguments.options()?;
    let watch = Watch::default();
    let options = watch.follow(Options::new());
    let demo = watch.call(listener, move || {
        api::simulate_hybrid(folder, &job, &options)
    })?;
    Ok(demo.captures)
}

impl Run {
    /// Each call has a watch of its own, so that Ctrl-C spares those of other threads.
    fn call<T: Send + 'static>(
        &self,
        listener: Listener,
        work: impl FnOnce(&api::Run) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let watch = Watch::default();
        let run = self.watched_by(&watch)?;
        watch.call(listener, move || work(&run))
    }

    fn watched_by(&self, watch: &Watch) -> Result<api::Run> {
        let run = self.0.get()?.run()?;
        Ok(run.watched_by(&watch.follow(Options::new())))
    }
}

#[pymethods]
impl Run {
    #[getter]
    fn is_lake(&self) -> Result<bool> {
        Ok(self.0.get()?.run.is_none())
    }

    /// Each with its host.
    fn ranks(&self) -> Result<Vec<(i64, String)>> {
        let fields = |each: api::Process| (each.rank, each.hostname);
        Ok(self
            .0
            .get()?
            .run()?
            .processes()
            .into_iter()
            .map(fields)
            .collect())
    }

    fn skipped(&self) -> Result<Vec<PyErr>> {
        let errors = self.0.get()?.run.iter().flat_map(api::Run::skipped);
        Ok(errors.cloned().map(PyErr::from).collect())
    }

    fn warnings(&self) -> Result<Vec<String>> {
        Ok(self
            .0
            .get()?
            .run
            .iter()
            .flat_map(api::Run::warnings)
            .collect())
    }

    fn session(&self, listener: Listener) -> PyResult<Session> {
        let opened = Arc::clone(self.0.get()?);
        let watch = Watch::default();
        let options = watch.follow(opened.options.clone());
        let session = watch.call(listener, move || match &opened.run {
            Some(run) => run.watched_by(&options).session(),
            None => api::Session::open(&opened.paths, &options),
        })?;
        Ok(Session::new(session, watch))
    }

    /// As JSON.
    fn info(&self, listener: Listener) -> PyResult<String> {
        self.call(listener, |run| serde_json::to_string(&run.info()?).or_bug())
    }

    fn merge(
        &self,
        target: PathBuf,
        arguments: arguments::Merge,
        listener: Listener,
    ) -> PyResult<(OsString, u64, u64, usize)> {
        let options = arguments.options()?;
        let merged = self.call(listener, move |run| run.merge_with(target, &options))?;
        Ok((
            merged.path.into(),
            merged.rows,
            merged.bytes,
            merged.processes,
        ))
    }

    /// Returns the index.
    fn package(
        &self,
        target: Option<PathBuf>,
        consolidate: bool,
        copy: bool,
        listener: Listener,
    ) -> PyResult<PathBuf> {
        let opened = self.0.get()?;
        opened.run()?;
        let package = PackageOptions::new(words::package_mode(consolidate, copy));
        let package = target.into_iter().fold(package, PackageOptions::folder);
        let paths = opened.paths.clone();
        let watch = Watch::default();
        let options = watch.follow(opened.options.clone());
        let packaged = watch.call(listener, move || api::package(paths, &package, &options))?;
        Ok(packaged.index)
    }

    fn summary(&self, arguments: arguments::Summary, listener: Listener) -> PyResult<NamedRows> {
        let options = arguments.options(self.0.get()?.renames_kernels)?;
        self.call(listener, move |run| named_rows(run.summary(&options)?))
    }

    /// As JSON, and in words.
    fn diagnose(&self, listener: Listener) -> PyResult<(String, String)> {
        let diagnosis = self.call(listener, api::Run::diagnose)?;
        let text = printable_lines(&diagnosis.to_string()).into_owned();
        Ok((diagnosis.to_json(), text))
    }

    fn diff(&self, later: &Self, arguments: arguments::Diff, listener: Listener) -> PyResult<Diff> {
        let options = arguments.options()?;
        let watch = Watch::default();
        let earlier = self.watched_by(&watch)?;
        let later = later.watched_by(&watch)?;
        watch.call(listener, move || {
            let diff = earlier.diff(&later, &options)?;
            Ok(Diff {
                table: Rows::of_table(&diff.table)?,
                totals: diff.totals.iter().map(fields_of).collect(),
                changes: diff.changes.iter().map(fields_of).collect(),
                sections: named_rows(diff.tables())?,
                markdown: diff.to_markdown(),
            })
        })
    }

    /// Returns the page, which is also written if there is a target.
    fn report(&self, target: Option<PathBuf>, listener: Listener) -> PyResult<String> {
        self.call(listener, move |run| match target {
            Some(target) => {
                run.write_report(&target)?;
                std::fs::read_to_string(&target).reading(&target)
            }
            None => run.report(),
        })
    }

    fn convert(
        &self,
        stem: PathBuf,
        arguments: arguments::Convert,
        listener: Listener,
    ) -> PyResult<Vec<PathBuf>> {
        let options = arguments.options()?;
        self.call(listener, move |run| run.convert(stem, &options))
    }

    fn export(
        &self,
        arguments: arguments::Export,
        listener: Listener,
    ) -> PyResult<(bool, Vec<(String, u64)>)> {
        let options = arguments.options()?;
        let exported = self.call(listener, move |run| run.export(&options))?;
        Ok((exported.changed, exported.tables))
    }
}

fn named_rows(tables: Vec<(String, Table)>) -> Result<NamedRows> {
    let convert = |(name, table)| Ok((name, Rows::of_table(&table)?));
    tables.into_iter().map(convert).collect()
}

/// It becomes a dict.
#[derive(IntoPyObject)]
struct Diff {
    table: Rows,
    totals: Vec<ChangeFields>,
    changes: Vec<ChangeFields>,
    sections: NamedRows,
    markdown: String,
}

/// The keyword arguments of `rankfold.Change`.
#[derive(IntoPyObject)]
struct ChangeFields {
    name: String,
    compared: String,
    verdict: String,
    percent: Option<f64>,
    noise_percent: Option<f64>,
    calls: (i64, i64),
    nanoseconds: (f64, f64),
}

fn fields_of(change: &Change) -> ChangeFields {
    ChangeFields {
        name: change.name().to_owned(),
        compared: format!("{:?}", change.compared).to_lowercase(),
        verdict: format!("{:?}", change.verdict).to_lowercase(),
        percent: change.percent,
        noise_percent: change.noise_percent,
        calls: change.calls.into(),
        nanoseconds: change.nanoseconds.into(),
    }
}
