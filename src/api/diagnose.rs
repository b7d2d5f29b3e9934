//! Why a run is slow.

use std::path::Path;

use super::destination::require_local;
use super::run::Run;
use crate::diagnosis::{self, Diagnosis};
use crate::error::Result;
use crate::job::anomalies::Subject;
use crate::package::overwrite::check_file;
use crate::store::staged::write_file;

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
        let target = target.as_ref();
        require_local(target)?;
        check_file(target, self.files())?;
        let json = self.diagnose()?.to_json() + "\n";
        self.context().enter(|| write_file(target, json.as_bytes()))
    }
}
