//! The options from which a command makes its sessions, of which it may need one for each worker.

use std::sync::Arc;

use super::Session;
use super::catalog::Catalog;
use super::engine::Engine;
use crate::error::Result;
use crate::exec::{Remote, split};
use crate::run::Run;
use crate::runtime::Context;

/// The rows of a batch of processes, over all its tables.
const BATCH_ROWS: u64 = 1 << 21;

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
        Session::new(catalog, self.engine, self.remote.clone(), context)
    }

    /// Cuts a run for work that never crosses processes, since a few at a time keep memory flat. A
    /// cluster takes them all at once.
    pub fn batches(&self, run: &Run) -> Result<Vec<Run>> {
        self.batches_of(run, BATCH_ROWS)
    }

    /// As [`Self::batches`], with about so many rows in each.
    pub fn batches_of(&self, run: &Run, rows: u64) -> Result<Vec<Run>> {
        if self.remote.is_some() {
            return Ok(vec![run.clone()]);
        }
        let sizes = split::sizes(run, |_| true)?;
        let batches = split::cut(run, &sizes, rows);
        Ok(batches.into_iter().map(|(batch, _)| batch).collect())
    }
}
