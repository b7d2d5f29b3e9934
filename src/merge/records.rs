//! What an output's manifest says about the processes in it.

use crate::error::Result;
use crate::package::manifest::{Layout, Manifest, Record};
use crate::partition::Partition;
use crate::run::Run;
use crate::runtime::parallel;

pub fn manifest_of(run: &Run, layout: Layout) -> Result<Manifest> {
    let threads = run.context.threads;
    let mut manifest = Manifest {
        partitions: parallel::map(threads, &run.partitions, |partition| record_of(partition))?,
        ..Manifest::new(layout)
    };
    // Where processes share their tables, only the manifest knows how each had defined its own.
    if layout != Layout::PerProcess {
        for (position, partition) in run.partitions.iter().enumerate() {
            let templates = partition
                .tables()
                .iter()
                .map(|table| &table.definition.template);
            manifest.partitions[position].shape = Some(manifest.intern_shape(templates.collect()));
        }
    }
    Ok(manifest)
}

/// An altered process names its origin, so that it is never counted beside that.
fn record_of(partition: &Partition) -> Result<Record> {
    let mut record = partition.record.clone();
    record.time_range = None;
    if partition.is_altered() {
        record.origin = Some(partition.origin()?);
    }
    Ok(record)
}
