//! The anomalies of a whole run, for the commands whose results they distort.

use super::open::Run;
use crate::error::Result;
use crate::job::anomalies::{self, CounterWatch, Observations, Subject};

impl Run {
    /// One entry for each process.
    pub fn observe(&self, subject: Subject) -> Result<Vec<Observations>> {
        anomalies::observe(&self.partitions, subject, &self.settings, &self.context)
    }

    /// Comes before work that reads the counters anyway, and spares them a pass of their own.
    pub fn watch_counters(&self) -> Vec<CounterWatch> {
        self.partitions.iter().map(CounterWatch::new).collect()
    }

    /// Comes after that work.
    pub fn warn_about_counters(&self, watches: Vec<CounterWatch>) -> Result<()> {
        let mut in_doubt = Vec::new();
        for watch in watches {
            if !watch.rules_out_orphans()? {
                in_doubt.push(watch.partition);
            }
        }
        self.subset(&in_doubt).warn_about(Subject::Counters)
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
