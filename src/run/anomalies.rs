//! The anomalies of a whole run, for the commands whose results they distort.

use super::open::Run;
use crate::error::Result;
use crate::job::anomalies::{self, Observations, Subject};

impl Run {
    /// One entry for each process.
    pub fn observe(&self, subject: Subject) -> Result<Vec<Observations>> {
        anomalies::observe(&self.partitions, subject, &self.settings, &self.context)
    }

    /// Warns of what would distort a result about `subject`, or leave it unknown.
    pub fn warn_about(&self, subject: Subject) -> Result<()> {
        let processes = self.observe(subject)?;
        let found = anomalies::sentences(&self.partitions, &processes);
        let unknown = anomalies::blind_spot(
            &self.partitions,
            &processes,
            subject,
            &self.settings.collectives,
        );
        for sentence in found.into_iter().chain(unknown) {
            self.context.warn(sentence);
        }
        Ok(())
    }
}
