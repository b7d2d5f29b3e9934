//! SQL over a run or a lake, with temporary tables and views that last from call to call.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::arrow_stream::ArrowStream;
use super::batches::{Batches, SessionSlot};
use super::destination::Destination;
use super::inputs::owned;
use super::options::Options;
use super::run::Run;
use super::script::Script;
use super::table::{Collector, Table};
use crate::cells::Forward;
use crate::error::{Error, Result};
use crate::runtime::{Context, lock};
use crate::{query, views};

/// A column of a table or view.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Column {
    /// As `SELECT *` gives it.
    pub name: String,
    /// Such as `INTEGER`. It is empty for most expressions.
    pub declared_type: String,
    /// What the manual says of it, if it is a column of one of rankfold's views.
    pub meaning: Option<String>,
}

/// Runs statements in SQLite's dialect, one at a time.
///
/// It is quicker than [`Run::query`] for many statements, and keeps the views that they create.
pub struct Session {
    slot: SessionSlot,
    /// Its cancellation is a child of the caller's, so that a dropped stream stops only itself.
    context: Context,
    inputs: Vec<PathBuf>,
    skipped: Vec<Error>,
}

impl Run {
    /// Runs statements in SQLite's dialect, and returns all rows of the last one.
    pub fn query(&self, sql: &str) -> Result<Table> {
        self.session()?.query(sql)
    }

    /// As [`Session::query_arrow`], in a session of its own. Any number may be open at once.
    pub fn query_arrow(&self, sql: &str) -> Result<ArrowStream> {
        self.session()?.query_arrow(sql)
    }

    /// A new session, which may outlive the run.
    pub fn session(&self) -> Result<Session> {
        let context = self.context().child();
        let inner = self.with_setup(|setup| {
            let mut setup = setup.clone();
            setup.renames_kernels = self.options.renames_kernels;
            setup.session_with(&self.inner, &context)
        })?;
        Ok(Session {
            slot: Arc::new(Mutex::new(Some(inner))),
            context,
            inputs: self.files().to_vec(),
            skipped: self.skipped().to_vec(),
        })
    }
}

impl Session {
    /// Opens a lake if `paths` name one, and a run otherwise or with `Options::lake_run`.
    pub fn open(
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
        options: &Options,
    ) -> Result<Self> {
        let paths = owned(paths);
        #[cfg(feature = "lake")]
        if let Some(session) = Self::over_lake(&paths, options)? {
            return Ok(session);
        }
        let open = || Run::open_paths(paths, options);
        query::while_warming_up(&options.context(), open)?.session()
    }

    #[cfg(feature = "lake")]
    fn over_lake(paths: &[PathBuf], options: &Options) -> Result<Option<Self>> {
        use crate::lake::Lake;
        use crate::store::Location;

        let context = options.context().child();
        let find = |path| Lake::find(&Location::parse(path)?);
        context.enter(|| {
            let only = options.lake_run.as_deref();
            let lake = match only {
                Some(_) => super::run::only_lake(paths)?,
                None => match paths.iter().find_map(|path| find(path).transpose()) {
                    Some(lake) => lake?,
                    None => return Ok(None),
                },
            };
            let package = only.map(|run| lake.package_of(run)).transpose()?;
            if let Some(Ok(index)) = package {
                return Run::open_in(&[index.into()], options, &context)?
                    .session()
                    .map(Some);
            }
            // A run that has no package is read from the lake's tables.
            if paths.len() > 1 || options.chooses_events() || options.renames_kernels {
                return Err(package.and_then(Result::err).unwrap_or_else(|| {
                    Error::usage(
                        "a lake is queried alone, and without a window, --ranks, --align or \
                     --kernel-rename; use WHERE, or name one run with --run",
                    )
                }));
            }
            let setup = options.setup()?;
            let inner = setup.session_over(lake.catalog(only, &context)?, &context)?;
            Ok(Some(Self {
                slot: Arc::new(Mutex::new(Some(inner))),
                context: context.clone(),
                inputs: Vec::new(),
                skipped: Vec::new(),
            }))
        })
    }

    /// Runs statements, and returns all rows of the last one.
    pub fn query(&mut self, sql: &str) -> Result<Table> {
        let mut rows = Collector::default();
        self.enter(|session| session.execute(sql, &mut rows))?;
        Ok(rows.0)
    }

    /// Runs statements, and gives the last one's rows as Arrow batches while it runs.
    ///
    /// Returns once the columns are known, so a statement that cannot be planned fails here. The
    /// session refuses other calls until the stream has ended or is released.
    pub fn query_arrow(&mut self, sql: &str) -> Result<ArrowStream> {
        self.query_batches(sql).map(ArrowStream::of)
    }

    pub(crate) fn query_batches(&mut self, sql: &str) -> Result<Batches> {
        let session = lock(&self.slot).take().ok_or_else(busy)?;
        Batches::start(session, sql, &self.slot, &self.context)
    }

    /// Whether a stream of this session is still open, so that it refuses other calls.
    pub fn is_streaming(&self) -> bool {
        lock(&self.slot).is_none()
    }

    /// Runs statements, and writes the last one's rows as they arrive.
    pub fn write(&mut self, sql: &str, to: &Destination) -> Result<()> {
        self.enter(|session| {
            let mut output = to.open(&self.inputs, &self.context)?;
            session.execute(sql, &mut output)?;
            output.finish()
        })
    }

    /// Runs a script. The last statement's rows are written `to` a destination, or dropped.
    pub fn run_script(&mut self, script: &Script, to: Option<&Destination>) -> Result<()> {
        self.inputs.extend(script.file.clone());
        let result = match to {
            Some(to) => self.write(&script.text, to),
            None => {
                self.enter(|session| session.execute(&script.text, &mut Forward(&mut |_| Ok(()))))
            }
        };
        match &script.file {
            Some(file) => result.map_err(|error| error.in_script(file)),
            None => result,
        }
    }

    /// The names of all tables and views, in order, with those that statements have created.
    pub fn tables(&mut self) -> Result<Vec<String>> {
        self.enter(|session| session.names())
    }

    /// The columns of a table or view.
    pub fn columns(&mut self, table: &str) -> Result<Vec<Column>> {
        let columns = self.enter(|session| session.columns_of(table))?;
        let describe = |(name, declared_type): (String, String)| Column {
            meaning: views::meaning(table, &name),
            name,
            declared_type,
        };
        Ok(columns.into_iter().map(describe).collect())
    }

    /// As [`Run::skipped`].
    pub fn skipped(&self) -> &[Error] {
        &self.skipped
    }

    /// As [`Run::warnings`]. A run and its sessions share them.
    pub fn warnings(&self) -> Vec<String> {
        self.context.warnings()
    }

    fn enter<R>(&self, work: impl FnOnce(&mut query::Session) -> Result<R>) -> Result<R> {
        let mut slot = lock(&self.slot);
        let session = slot.as_mut().ok_or_else(busy)?;
        self.context.enter(|| {
            crate::runtime::cancel::check()?;
            work(session)
        })
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").finish_non_exhaustive()
    }
}

fn busy() -> Error {
    Error::usage("the session is still streaming a result; read that to its end, or release it")
}
