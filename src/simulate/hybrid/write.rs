//! Simulates a hybrid job, and writes its captures.

use std::path::{Path, PathBuf};

use super::job::{DemoFormat, DemoLabels, HybridJob};
use super::truth::Truth;
use super::{engine, schedule, to_pytorch, to_rocpd};
use crate::error::{Error, ErrorContext, Result};
use crate::runtime::Context;
use crate::simulate::folder::write_ranks;
use crate::simulate::rocpd;

/// Ranks wait for each other, so the whole job is held in memory, at about 200 bytes a call.
const MAX_CALLS: usize = 1 << 24;

/// Relative to the folder of captures.
pub fn files(job: &HybridJob) -> impl Iterator<Item = PathBuf> {
    (0..job.grid.ranks()).map(match job.format {
        DemoFormat::Rocpd => rocpd::file,
        DemoFormat::PyTorch => to_pytorch::file,
    })
}

/// Returns the right answers, as JSON.
pub fn write(job: &HybridJob, folder: &Path, context: &Context) -> Result<Vec<u8>> {
    if job.format == DemoFormat::Rocpd && job.labels() == DemoLabels::Groups {
        return Err(Error::usage(
            "rocprofv3 records no groups, so --labels groups needs --format pytorch",
        ));
    }
    let ranks = job.grid.ranks();
    let stages = job.grid.pipeline.size;
    let calls = schedule::step_of(job, stages / 2).len() * job.steps * ranks;
    if calls > MAX_CALLS {
        return Err(Error::usage(format!(
            "this job would make about {calls} calls, and a demo has room for {MAX_CALLS}; \
             give it fewer ranks, --steps or --microbatches"
        )));
    }
    let schedules: Vec<_> = (0..stages)
        .map(|stage| schedule::step_of(job, stage))
        .collect();
    let record = engine::run(job, &schedules, &[])?;
    let truth = serde_json::to_vec(&Truth::new(job, &schedules, &record)?).or_bug()?;
    let files: Vec<PathBuf> = files(job).collect();
    write_ranks(folder, &files, context, |rank, path| {
        let record = &record.ranks[rank];
        match job.format {
            DemoFormat::Rocpd => to_rocpd::write(job, rank, record, path).writing(folder),
            DemoFormat::PyTorch => to_pytorch::write(job, rank, record, path).writing(folder),
        }
    })?;
    Ok(truth)
}
