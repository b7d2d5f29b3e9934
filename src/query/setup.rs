//! Which engine runs statements, and where.

use std::sync::Arc;

use super::Session;
use super::catalog::Catalog;
use super::embedded::Embedded;
use crate::error::Result;
use crate::exec::{Executor, Remote, split};
use crate::run::Run;
use crate::runtime::Context;

/// Over all tables.
const BATCH_ROWS: u64 = 1 << 21;

/// What runs SQL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Engine {
    /// DataFusion where it gives SQLite's answer, and SQLite elsewhere
    #[default]
    Auto,
    /// Fail rather than use SQLite
    Datafusion,
    /// Embedded SQLite alone, over the same scans
    Sqlite,
    /// DataFusion with every lookup left as a join, for tests to compare with
    #[doc(hidden)]
    Unfolded,
}

/// How and where statements run.
#[derive(Clone, Default)]
pub struct Setup {
    pub engine: Engine,
    /// Names each kernel after its marker range, where it has one.
    pub renames_kernels: bool,
    pub remote: Option<Arc<dyn Remote>>,
}

impl Setup {
    pub fn session(&self, run: &Run) -> Result<Session> {
        self.session_with(run, &run.context)
    }

    pub fn session_with(&self, run: &Run, context: &Context) -> Result<Session> {
        self.session_over(Catalog::of_run(run, self.renames_kernels)?, context)
    }

    pub fn session_over(&self, catalog: Catalog, context: &Context) -> Result<Session> {
        let (executor, embedded) = (
            Executor::new(context, self.remote.clone())?,
            Embedded::new(context.memory_limit)?,
        );
        Ok(Session {
            catalog,
            engine: self.engine,
            context: context.clone(),
            executor,
            embedded,
        })
    }

    /// For work that never crosses processes: a few at a time keep memory flat. A cluster takes them all at once.
    pub fn batches(&self, run: &Run) -> Result<Vec<Run>> {
        if self.remote.is_some() {
            return Ok(vec![run.clone()]);
        }
        Ok(split::cut(run, &split::sizes(run, |_| true)?, BATCH_ROWS)
            .into_iter()
            .map(|(batch, _)| batch)
            .collect())
    }
}
