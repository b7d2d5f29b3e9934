//! The options from which a command makes its sessions, of which it may need one for each worker.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::Session;
use super::catalog::Catalog;
use super::engine::Engine;
use crate::error::Result;
use crate::exec::{Remote, split};
use crate::run::Run;
use crate::runtime::Context;
use crate::runtime::parallel::caught;

/// The rows of a batch of processes, over all its tables.
const BATCH_ROWS: u64 = 1 << 21;

/// It reads the one table that every catalog has, and uses the commonest operators.
const REHEARSAL: &str = "SELECT type, count(*), sum(rootpage - 1) FROM rankfold_schema \
                         WHERE rootpage - 1 > 0 GROUP BY type";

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

/// Runs `open`, while another thread runs a statement over nothing.
///
/// A program's first statement takes some milliseconds longer, in which the code of both engines is
/// paged in. That is a tenth of a short query, and opening leaves a thread idle anyway.
pub fn while_warming_up<R>(context: &Context, open: impl FnOnce() -> R) -> R {
    static IS_WARM: AtomicBool = AtomicBool::new(false);
    if context.threads < 2 || IS_WARM.swap(true, Ordering::Relaxed) {
        return open();
    }
    let context = &context.with_threads(2);
    let rehearse = || {
        let session = Setup::default().session_over(Catalog::of_tables(Vec::new()), context);
        session?.answer(REHEARSAL)
    };
    std::thread::scope(|scope| {
        // Whatever fails here fails again in the user's session, which reports it.
        let _ =
            std::thread::Builder::new().spawn_scoped(scope, || context.enter(|| caught(rehearse)));
        open()
    })
}
