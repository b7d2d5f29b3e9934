//! One rank of a hybrid job, as PyTorch's profiler records it.
//!
//! A transfer's labels are on an operator around its launch, and again on its kernel. A batch of
//! sends and receives has an operator for each, which ends before the launch, and a bare kernel.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::grid::Group;
use super::job::{DemoLabels, HybridJob};
use super::record::{Call, RankRecord, stack_id};
use super::schedule::{Communication, ELEMENT_BYTES, Operation};
use crate::simulate::hosts::{HostClock, Interval, WALL_CLOCK_NS, gpu_of, host_of, hostname, pid};

const BASE_TIME_NS: i64 = WALL_CLOCK_NS - 3_000_000 * 1_000_000_000;
const OPERATOR: &str = "record_param_comms";
/// PyTorch cuts a longer list of ranks short.
const MAX_LISTED_RANKS: usize = 30;

/// Relative to the folder of captures.
pub fn file(rank: usize) -> PathBuf {
    format!("{}/rank{rank}.pt.trace.json", hostname(host_of(rank))).into()
}

pub fn write(job: &HybridJob, rank: usize, record: &RankRecord<'_>, path: &Path) -> io::Result<()> {
    let mut trace = Trace {
        job,
        rank,
        clock: job.clock(host_of(rank)),
        file: BufWriter::new(File::create(path)?),
        separator: "",
    };
    trace.header()?;
    for (number, step) in record.steps.iter().enumerate() {
        let name = format!("ProfilerStep#{number}");
        let lane = [pid(rank); 2];
        trace.span("user_annotation", &name, lane, *step, &json!({}))?;
    }
    for (position, call) in record.calls.iter().enumerate() {
        trace.call(call, stack_id(position))?;
    }
    trace.file.write_all(b"\n]}\n")?;
    trace.file.flush()
}

struct Trace<'j> {
    job: &'j HybridJob,
    rank: usize,
    clock: HostClock,
    file: BufWriter<File>,
    separator: &'static str,
}

impl Trace<'_> {
    fn header(&mut self) -> io::Result<()> {
        let grid = &self.job.grid;
        let mut distributed =
            json!({"backend": "nccl", "rank": self.rank, "world_size": grid.ranks()});
        if self.job.labels() == DemoLabels::Groups {
            let describe = |group: Group| {
                let ranks = grid.members(group);
                json!({"pg_name": group.name(), "pg_size": ranks.len(), "ranks": ranks})
            };
            let everyone = json!({"pg_name": "0", "pg_size": grid.ranks(), "ranks": []});
            let own = grid.groups_of(self.rank).map(describe);
            distributed["pg_config"] = [everyone].into_iter().chain(own).collect();
        }
        let devices = json!([{"id": gpu_of(self.rank), "name": "Simulated GPU"}]);
        let host = hostname(host_of(self.rank));
        write!(
            self.file,
            "{{\"schemaVersion\": 1,\n\"deviceProperties\": {devices},\n\
             \"distributedInfo\": {distributed},\n\"host_name\": \"{host}\",\n\
             \"baseTimeNanoseconds\": {BASE_TIME_NS},\n\"traceEvents\": ["
        )
    }

    fn span(
        &mut self,
        category: &str,
        name: &str,
        [pid, tid]: [i64; 2],
        time: Interval,
        arguments: &Value,
    ) -> io::Result<()> {
        let [start, end] = time.map(|true_ns| self.clock.time(true_ns) - BASE_TIME_NS);
        let [ts, dur] = [start, end - start].map(|ns| format!("{}.{:03}", ns / 1000, ns % 1000));
        let separator = std::mem::replace(&mut self.separator, ",");
        write!(
            self.file,
            "{separator}\n{{\"ph\": \"X\", \"cat\": \"{category}\", \"name\": \"{name}\", \
             \"pid\": {pid}, \"tid\": {tid}, \"ts\": {ts}, \"dur\": {dur}, \"args\": {arguments}}}"
        )
    }

    fn call(&mut self, call: &Call<'_>, correlation: i64) -> io::Result<()> {
        let process = pid(self.rank);
        let thread = [process, process + i64::from(call.instruction.is_backward)];
        let mut arguments = self.operators(call, thread)?;
        let link = json!({ "correlation": correlation });
        self.span("cuda_runtime", call.name(), thread, call.time, &link)?;
        let Some((kernel, name)) = call.recorded_kernel(self.job.labels()) else {
            return Ok(());
        };
        let device = gpu_of(self.rank);
        let stream = 4 * i64::from(kernel.stream);
        arguments["device"] = device.into();
        arguments["stream"] = stream.into();
        arguments["correlation"] = correlation.into();
        arguments["grid"] = json!([8 * name.len(), 1, 1]);
        arguments["block"] = json!([256, 1, 1]);
        self.span("kernel", name, [device, stream], kernel.time, &arguments)
    }

    /// Writes those that label a launch, and returns the labels that its kernel repeats.
    fn operators(&mut self, call: &Call<'_>, thread: [i64; 2]) -> io::Result<Value> {
        let is_labelled = self.job.labels() == DemoLabels::Groups;
        let Some(communication) = call.communication().filter(|_| is_labelled) else {
            return Ok(json!({}));
        };
        let is_collective = communication.peer_stage.is_none();
        if is_collective || !self.job.batches_sends {
            let mut labels = self.labels(communication, communication.operation);
            if is_collective && let Some(kernel) = &call.kernel {
                labels["Seq"] = kernel.sequence.into();
            }
            self.span("cpu_op", OPERATOR, thread, call.enclosing_time(), &labels)?;
            return Ok(labels);
        }
        let parts = match communication.operation {
            Operation::Exchange => vec![Operation::Send, Operation::Receive],
            only => vec![only],
        };
        for (part, start) in parts.into_iter().zip([-8_000, -5_000]) {
            let time = [start, start + 2_000].map(|before| call.time[0] + before);
            let labels = self.labels(communication, part);
            self.span("cpu_op", OPERATOR, thread, time, &labels)?;
        }
        Ok(json!({}))
    }

    fn labels(&self, communication: &Communication, operation: Operation) -> Value {
        let grid = &self.job.grid;
        let group = grid.group(communication.group, self.rank);
        let ranks = grid.members(group);
        let whole = communication.bytes / ELEMENT_BYTES;
        let shard = whole / ranks.len() as i64;
        let (name, input, output) = match operation {
            Operation::AllGather => ("_allgather_base", shard, whole),
            Operation::ReduceScatter => ("_reduce_scatter_base", whole, shard),
            Operation::AllReduce => ("allreduce", whole, whole),
            Operation::Send => ("send", whole, whole),
            Operation::Receive | Operation::Exchange => ("recv", whole, whole),
        };
        let mut labels = json!({
            "Collective name": name,
            "In msg nelems": input,
            "Out msg nelems": output,
            "dtype": "BFloat16",
            "Group size": ranks.len(),
            "Process Group Name": group.name(),
            "Process Group Ranks": listed(&ranks),
        });
        if let Some(stage) = communication.peer_stage {
            let key = match operation {
                Operation::Send => "Dst Rank",
                _ => "Src Rank",
            };
            labels[key] = grid.pipeline.at(self.rank, stage).into();
        }
        labels
    }
}

fn listed(ranks: &[usize]) -> String {
    match ranks {
        [.., last] if ranks.len() > MAX_LISTED_RANKS => {
            let first = format!("{:?}", &ranks[..MAX_LISTED_RANKS - 1]);
            first.replace(']', &format!(", ..., {last}]"))
        }
        _ => format!("{ranks:?}"),
    }
}
