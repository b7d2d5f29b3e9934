//! The traces of PyTorch's profiler (Kineto): JSON, plain or gzipped, from CUDA or ROCm.
//!
//! `parse.rs` goes through a file once, `events.rs` shares its events among threads, and
//! `mapping.rs` says what each is. This file tells a trace from other JSON, and names its process.

mod events;
mod fields;
#[cfg(test)]
mod fuzz;
mod header;
mod json;
mod mapping;
mod naming;
mod parse;
mod text;

use std::path::Path;

use memchr::memmem;

use super::format::{Candidate, Format, folder_as_host};
use super::stored::{RANK_IN_MERGED_TRACE, RANK_IN_TRACE, RANK_IN_TRACE_NAME, StoredPartition};
use super::trace::{Description, Process};
use crate::error::{Error, Result};
use crate::runtime::Context;
use crate::text::some_of;
use header::Header;
use mapping::Notes;
use parse::{Pace, Trace};
use text::Text;

/// With its rows, a segment fits a processor's cache.
const SEGMENT_BYTES: usize = 512 << 10;
/// How far into a file a search looks for signs of a trace.
const MAX_SNIFFED_BYTES: usize = 4 << 20;
const HEADER_WORDS: [&str; 3] = ["deviceProperties", "distributedInfo", "baseTimeNanoseconds"];
#[rustfmt::skip]
const EVENT_WORDS: [&str; 9] = [
    "cpu_op", "Operator", "user_annotation", "python_function", "cuda_runtime", "correlation",
    "External id", "PyTorch Profiler", "CPU functions",
];
const HOST_IS_FOLDER: &str = "a PyTorch trace that names no host is taken to be from the host that \
    its folder is named after, so all in one folder seem to share one clock";

pub struct Torch;

impl Format for Torch {
    fn name(&self) -> &'static str {
        "pytorch"
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["json", "json.gz"]
    }

    fn is_known_by_path(&self) -> bool {
        true
    }

    /// A file that cannot be read is taken, so that it is reported and not passed over.
    fn is_capture(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.contains(".pt.trace.") || looks_like_trace(path).unwrap_or(true)
    }

    fn recognises(&self, file: &Candidate<'_>) -> Result<bool> {
        if file.sqlite().is_ok() {
            return Ok(false);
        }
        let mut text = Text::open(file.path)?;
        Ok(text.skip_blanks()? && matches!(text.rest()[0], b'{' | b'['))
    }

    fn open(&self, file: &Candidate<'_>, context: &Context) -> Result<Vec<StoredPartition>> {
        let pace = Pace {
            threads: context.threads,
            segment_bytes: SEGMENT_BYTES,
        };
        partitions(
            parse::parse(&mut Text::open(file.path)?, pace)?,
            file.path,
            context,
        )
    }
}

/// Other tools write `traceEvents` too, so this looks for words that only PyTorch's traces have.
fn looks_like_trace(path: &Path) -> Result<bool> {
    let mut text = Text::open(path)?;
    if !text.skip_blanks()? {
        // An empty file may be that of a rank which died.
        return Ok(naming::rank_in_name(path).is_some());
    }
    let has =
        |text: &[u8], word: &str| memmem::find(text, format!("\"{word}\"").as_bytes()).is_some();
    loop {
        let start = text.rest();
        let has_events = has(start, "ph") && EVENT_WORDS.iter().any(|word| has(start, word));
        if has_events || HEADER_WORDS.iter().any(|word| has(start, word)) {
            return Ok(true);
        }
        if !text.fill(MAX_SNIFFED_BYTES.min(4 * start.len()))? {
            return Ok(false);
        }
    }
}

fn partitions(mut trace: Trace, path: &Path, context: &Context) -> Result<Vec<StoredPartition>> {
    let dropped = some_of(
        trace
            .dropped
            .0
            .iter()
            .map(|(kind, count)| format!("{count} {kind}")),
    );
    let has_events = trace
        .processes
        .values()
        .any(|(process, _)| !process.is_empty());
    if !trace.has_event_list {
        return Err(Error::input(
            path,
            "is JSON, but no PyTorch trace: it has no traceEvents",
        ));
    }
    if !dropped.is_empty() {
        if !has_events {
            let cause = format!("is JSON, but no PyTorch trace: its events are {dropped}");
            return Err(Error::input(path, cause));
        }
        context.warn(format!(
            "{}: these events are left out: {dropped}",
            path.display()
        ));
    }
    let is_merged = trace.processes.keys().any(|rank| *rank > 0);
    if is_merged {
        trace
            .processes
            .retain(|_, (process, _)| !process.is_empty());
    } else if trace.processes.is_empty() {
        trace
            .processes
            .insert(0, (Process::new()?, Notes::default()));
    }
    let mut partitions = Vec::new();
    for (rank, (process, notes)) in trace.processes {
        let description = describe(
            &trace.header,
            &notes,
            is_merged.then_some(rank),
            path,
            context,
        )?;
        partitions.push(process.finish(&description, context)?);
    }
    Ok(partitions)
}

fn describe(
    header: &Header,
    notes: &Notes,
    merged_rank: Option<i64>,
    path: &Path,
    context: &Context,
) -> Result<Description> {
    let stated_rank = merged_rank.map(|rank| (rank, RANK_IN_MERGED_TRACE));
    let stated_rank = stated_rank.or_else(|| Some((header.rank()?, RANK_IN_TRACE)));
    let named_host = header
        .hostname
        .clone()
        .or_else(|| naming::host_in_name(path, notes.pid));
    if named_host.is_none() {
        context.note_once(HOST_IS_FOLDER);
    }
    let pid = notes.pid.unwrap_or(0);
    let own_names = || {
        notes
            .names
            .iter()
            .filter(|((owner, _), _)| Some(*owner) == notes.pid)
    };
    let command = own_names().find(|((_, thread), _)| thread.is_none());
    let thread_names =
        own_names().filter_map(|((_, thread), name)| Some(((*thread)?, name.clone())));
    let extdata = serde_json::json!({ RANK_IN_TRACE: header.distributed });
    Ok(Description {
        file: path.to_owned(),
        hostname: named_host.map_or_else(|| folder_as_host(path), Ok)?,
        pid,
        command: command.map(|(_, name)| name.clone()).unwrap_or_default(),
        rank: stated_rank.or_else(|| Some((naming::rank_in_name(path)?, RANK_IN_TRACE_NAME))),
        identity: format!(
            "{:?} {:?}",
            stated_rank.map(|(rank, _)| rank),
            header.hostname
        ),
        base_time: header.base_time,
        thread_names: thread_names.collect(),
        device_names: header.device_names.clone(),
        extdata: (!header.distributed.is_empty()).then(|| extdata.to_string()),
    })
}
