//! Tables and reports that are worked out from a run.

pub mod diff;
mod heat_map;
pub mod report;
pub mod summary;
mod totals;

pub use totals::KernelNames;

use crate::cells::Answer;
use crate::error::Result;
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
}

impl Analysis {
    pub fn view(self) -> &'static str {
        match self {
            Self::Stragglers => "stragglers",
            Self::Overlap => "overlap",
            Self::Idle => "idle",
            Self::Memory => "memory",
        }
    }

    pub fn answer(self, run: &Run, setup: &Setup) -> Result<Answer> {
        let batches = if self == Self::Stragglers {
            vec![run.clone()]
        } else {
            setup.batches(run)?
        };
        let mut whole = Answer::default();
        for batch in batches {
            let Answer { names, rows } = setup
                .session(&batch)?
                .answer(&format!("SELECT * FROM {}", self.view()))?;
            whole.names = names;
            whole.rows.extend(rows);
        }
        Ok(whole)
    }
}
