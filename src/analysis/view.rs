//! The analyses that are plain SQL, so that `query` offers the same tables as `analyze`.

use crate::cells::Answer;
use crate::error::Result;
use crate::job::anomalies::Subject;
use crate::query::Setup;
use crate::run::Run;

/// Each is a view in `sql/analyses`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Analysis {
    /// Which ranks the others wait for, worst first
    Stragglers,
    /// Compute, communication, both and neither, for each GPU
    Overlap,
    /// GPU gaps, split into launch-bound and other
    Idle,
    /// Peak bytes and copy bandwidth of each GPU
    Memory,
    /// Compute, exposed communication, exposed copies and idle time of each GPU
    GpuTimeline,
    /// Each call of a framework's operator, with the kernels that it launched
    Operators,
    /// Count, bytes, waiting and bandwidth, by communicator, operation and size
    Transfers,
}

impl Analysis {
    /// The name of the view that has its rows.
    pub fn view(self) -> &'static str {
        match self {
            Self::Stragglers => "stragglers",
            Self::Overlap => "overlap",
            Self::Idle => "idle",
            Self::Memory => "memory",
            Self::GpuTimeline => "gpu_timeline",
            Self::Operators => "operators",
            Self::Transfers => "transfer_summary",
        }
    }

    pub(crate) fn answer(self, run: &Run, setup: &Setup) -> Result<Answer> {
        if let Some(subject) = Subject::of_view(self.view()) {
            run.warn_about(subject)?;
        }
        self.rows(run, setup)
    }

    /// Without a look for anomalies.
    pub(super) fn rows(self, run: &Run, setup: &Setup) -> Result<Answer> {
        // Some compare the ranks. The others look at one process at a time.
        let batches = if matches!(self, Self::Stragglers | Self::Transfers) {
            vec![run.clone()]
        } else {
            setup.batches(run)?
        };
        let sql = format!("SELECT * FROM {}", self.view());
        let mut whole = Answer::default();
        for batch in batches {
            let part = setup.session(&batch)?.answer(&sql)?;
            whole.names = part.names;
            whole.rows.extend(part.rows);
        }
        Ok(whole)
    }
}
