//! One rank of a hybrid job, as rocprofv3 records it.
//!
//! It knows no groups. With `--rccl-trace` it has the name of the call around a launch.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::Path;

use rusqlite::Result as SqlResult;

use super::engine::STREAMS;
use super::job::{DemoLabels, HybridJob};
use super::record::{Call, RankRecord, stack_id};
use super::schedule::Operation;
use crate::simulate::hosts::host_of;
use crate::simulate::rocpd::{Capture, Dispatch, RowId};

pub fn write(job: &HybridJob, rank: usize, record: &RankRecord<'_>, path: &Path) -> SqlResult<()> {
    let clock = job.clock(host_of(rank));
    let mut capture = Capture::create(path, job, rank, job.grid.ranks(), clock)?;
    for stream in 0..STREAMS {
        capture.describe_stream(stream_id(stream))?;
    }
    capture.describe_code_object()?;
    let mut symbols = HashMap::new();
    // Ranges are numbered after all calls.
    let mut last_stack_id = stack_id(record.calls.len());
    for (position, call) in record.calls.iter().enumerate() {
        if let Some(function) = library_call(job, call) {
            last_stack_id += 1;
            let event = capture.event("RCCL_API", last_stack_id, "{}")?;
            capture.region(event, function, call.enclosing_time())?;
        }
        capture.call(call.name(), stack_id(position), call.time)?;
        let Some((kernel, name)) = call.recorded_kernel(job.labels()) else {
            continue;
        };
        let known = symbols.len();
        let symbol = match symbols.entry(name) {
            Entry::Occupied(entry) => *entry.get(),
            Entry::Vacant(entry) => *entry.insert(capture.describe_kernel(name, known)?),
        };
        capture.dispatch(&Dispatch {
            stack_id: stack_id(position),
            symbol,
            stream: stream_id(kernel.stream),
            blocks: 8 * name.len() as i64,
            interval: kernel.time,
        })?;
    }
    for step in &record.steps {
        last_stack_id += 1;
        capture.step(last_stack_id, *step)?;
    }
    capture.finish(record.steps.last().map_or(0, |step| step[1]) + 1_000_000)
}

fn stream_id(stream: u8) -> RowId {
    RowId::from(stream) + 1
}

fn library_call(job: &HybridJob, call: &Call<'_>) -> Option<&'static str> {
    Some(match call.communication()?.operation {
        _ if job.labels() == DemoLabels::None => return None,
        Operation::AllGather => "ncclAllGather",
        Operation::ReduceScatter => "ncclReduceScatter",
        Operation::AllReduce => "ncclAllReduce",
        Operation::Send if !job.batches_sends => "ncclSend",
        Operation::Receive if !job.batches_sends => "ncclRecv",
        _ => "ncclGroupEnd",
    })
}
