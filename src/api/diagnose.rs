//! Why a run is slow.

use std::path::Path;

use super::run::Run;
use crate::diagnosis::{self, Diagnosis};
use crate::error::Result;
use crate::job::anomalies::Subject;

impl Run {
    /// Names the causes of lost time, and prices each by replaying the job without it.
    ///
    /// It needs no aligned clocks. It fails where the ranks' groups are unknown: then give
    /// [`Options::parallel`](crate::Options::parallel).
    pub fn diagnose(&self) -> Result<Diagnosis> {
        self.context().enter(|| {
            self.options
                .warn_if_distributed("a diagnosis", self.context());
            self.inner.warn_about(Subject::Waits)?;
            diagnosis::diagnose(&self.inner)
        })
    }

    /// Writes [`Run::diagnose`] as JSON to a file, which appears only when it is whole.
    pub fn write_diagnosis(&self, target: impl AsRef<Path>) -> Result<()> {
        self.write_rendered(target.as_ref(), || Ok(self.diagnose()?.to_json() + "\n"))
    }
}
