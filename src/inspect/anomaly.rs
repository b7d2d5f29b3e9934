//! An anomaly with the process that has it, as `info` and `check` list them.

use std::fmt;
use std::path::PathBuf;

use serde::Serialize;

use crate::job::anomalies::{Anomaly, Observations};
use crate::partition::Partition;

/// Something in one process's capture that is well formed, but would mislead.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ProcessAnomaly {
    /// The file that holds the process.
    pub file: PathBuf,
    /// The process.
    pub guid: String,
    /// `None` in a check of files that record none, since a check opens no run.
    pub rank: Option<i64>,
    /// What it has.
    #[serde(flatten)]
    pub anomaly: Anomaly,
}

impl ProcessAnomaly {
    pub(super) fn list<'p>(
        partitions: impl Iterator<Item = &'p Partition>,
        processes: Vec<Observations>,
    ) -> Vec<Self> {
        let mut all = Vec::new();
        for (partition, process) in partitions.zip(processes) {
            all.extend(process.anomalies.into_iter().map(|anomaly| Self {
                file: partition.stored.file.clone(),
                guid: partition.guid().to_owned(),
                rank: partition.record.rank,
                anomaly,
            }));
        }
        all
    }
}

impl fmt::Display for ProcessAnomaly {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Anomaly {
            kind,
            example,
            effect,
            ..
        } = &self.anomaly;
        let file = self.file.display();
        let events = kind.counted(self.anomaly.events);
        write!(f, "{file}: {events} ({}): {example}. {effect}", kind.name())
    }
}
