//! Runs the detectors that a result calls for, in one pass over each process.

use std::sync::Arc;

use super::allocations::MissingFrees;
use super::counters::OrphanedCounters;
use super::detector::{COUNTER_VALUES, Columns, Detector, EVENTS, KERNELS, Observations, REGIONS};
use super::impossible::ImpossibleTimes;
use super::launches::Launches;
use super::overlong::OverlongKernels;
use super::skew::{FirstCollectives, add_start_skew};
use crate::cells::ColumnRequest;
use crate::error::Result;
use crate::job::settings::Settings;
use crate::job::times::PossibleTimes;
use crate::partition::Partition;
use crate::runtime::{Context, parallel};
use crate::source::{Table, WHOLE};

/// What a result rests on. A command pays only for the tables that can distort it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Everything,
    KernelTimes,
    /// The times of kernels, and of the calls that launched them.
    Launches,
    Overlap,
    Waits,
    Counters,
    Memory,
}

impl Subject {
    /// `None` for a view that shows rows as they are, and so claims nothing.
    pub fn of_view(view: &str) -> Option<Self> {
        Some(match view {
            "top_kernels" | "top" | "busy" | "compute_stretches" => Self::KernelTimes,
            "idle" | "marker_gpu_time" | "operators" => Self::Launches,
            "overlap" | "gpu_timeline" | "steps" => Self::Overlap,
            "stragglers" | "collective_waits" | "critical_path" => Self::Waits,
            "transfers" | "transfer_summary" => Self::Waits,
            "pmc_events" | "counters_collection" | "spm_counters" => Self::Counters,
            "memory" => Self::Memory,
            _ => return None,
        })
    }
}

/// The detectors at work on one process.
pub struct Survey<'p> {
    detectors: Vec<Box<dyn Detector + 'p>>,
}

impl<'p> Survey<'p> {
    pub fn new(partition: &'p Partition, subject: Subject, settings: &Settings) -> Result<Self> {
        use Subject::{Counters, Everything, Memory, Overlap, Waits};
        let mut detectors: Vec<Box<dyn Detector + 'p>> = Vec::new();
        if !matches!(subject, Counters | Memory) {
            let possible = PossibleTimes::of_kernels(partition)?;
            detectors.push(Box::new(OverlongKernels::new(possible.clone())));
            detectors.push(Box::new(ImpossibleTimes::new(
                partition,
                subject != Everything,
            )?));
            if matches!(subject, Everything | Subject::Launches | Overlap) {
                let launches = Launches::new(partition, possible.clone(), &settings.steps)?;
                detectors.push(Box::new(launches));
            }
            if matches!(subject, Everything | Overlap | Waits) {
                let symbols = settings.collectives.symbols(partition)?;
                detectors.push(Box::new(FirstCollectives::new(symbols, possible)));
            }
        }
        if matches!(subject, Everything | Counters)
            && let Some(counters) = OrphanedCounters::new(partition)?
        {
            detectors.push(Box::new(counters));
        }
        if matches!(subject, Everything | Memory) {
            detectors.push(Box::new(MissingFrees::default()));
        }
        Ok(Self { detectors })
    }

    /// Each column once. Empty if no detector has a use for the table.
    pub fn columns(&self, table: &Table) -> Vec<ColumnRequest> {
        let mut columns: Vec<ColumnRequest> = Vec::new();
        for column in self
            .detectors
            .iter()
            .flat_map(|detector| detector.columns(table))
        {
            if columns.iter().all(|known| known.name != column.name) {
                columns.push(column);
            }
        }
        columns
    }

    /// Tables come [`in_reading_order`], each with at least its [`Self::columns`].
    pub fn add(&mut self, table: &Table, columns: &Columns<'_>) {
        for detector in &mut self.detectors {
            if !detector.columns(table).is_empty() {
                detector.add(table, columns);
            }
        }
    }

    pub fn finish(self) -> Result<Observations> {
        let mut observations = Observations::default();
        for detector in self.detectors {
            detector.finish(&mut observations)?;
        }
        observations.anomalies.sort_by_key(|anomaly| anomaly.kind);
        Ok(observations)
    }
}

/// Each table comes after those that its detectors look things up in.
pub fn in_reading_order(partition: &Partition) -> Vec<&Table> {
    let mut tables: Vec<&Table> = partition.tables().iter().collect();
    tables.sort_by_key(|table| match table.base() {
        "rocpd_string" => 0,
        EVENTS => 1,
        COUNTER_VALUES => 3,
        _ => 2,
    });
    let position = |base| tables.iter().position(|table| table.base() == base);
    if let Some((kernels, regions)) = position(KERNELS).zip(position(REGIONS))
        && kernels < regions
    {
        tables.swap(kernels, regions);
    }
    tables
}

/// One entry for each of `partitions`.
pub fn observe(
    partitions: &[Arc<Partition>],
    subject: Subject,
    settings: &Settings,
    context: &Context,
) -> Result<Vec<Observations>> {
    let mut processes = parallel::map(context.threads, partitions, |partition| {
        let mut survey = Survey::new(partition, subject, settings)?;
        for table in in_reading_order(partition) {
            let requests = &survey.columns(table);
            if requests.is_empty() {
                continue;
            }
            for chunk in partition.read(table, &WHOLE, requests, &[])? {
                survey.add(
                    table,
                    &Columns {
                        chunk: &chunk?,
                        requests,
                    },
                );
            }
        }
        survey.finish()
    })?;
    add_start_skew(&mut processes);
    Ok(processes)
}
