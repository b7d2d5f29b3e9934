//! What a GPU's time went to, within any stretch of it.
//!
//! The view `gpu_timeline` has the same rule for a GPU's whole span, and a test holds the two
//! together: compute wins over communication, and that over copies.

use super::kernels::Device;
use super::process::Timeline;
use crate::cells::{ColumnRequest, FastMap, Kind};
use crate::error::Result;
use crate::job::interval::{Interval, Union};
use crate::job::times::PossibleTimes;
use crate::partition::Partition;

const COPY_KERNEL: &str = "__amd_rocclr_copyBuffer";
const WORKING_OPERATIONS: [&str; 3] = ["gpu_memset", "graph_launch", "FillBuffer"];

/// In nanoseconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shares {
    pub compute: f64,
    pub communication: f64,
    pub copy: f64,
    pub idle: f64,
}

impl Shares {
    pub fn parts(self) -> [f64; 4] {
        [self.compute, self.communication, self.copy, self.idle]
    }
}

/// A process's work on GPUs that is no kernel.
#[derive(Default)]
pub struct OtherWork {
    /// By agent, the absolute index of each GPU.
    indexes: FastMap<i64, Option<i64>>,
    /// Each with its GPU's absolute index.
    copies: Vec<(Option<i64>, Interval)>,
    fills: Vec<(Option<i64>, Interval)>,
}

impl OtherWork {
    pub fn read(partition: &Partition, origin: i64) -> Result<Self> {
        let with_text = |integers: &[&str], text: &str| {
            let mut columns = ColumnRequest::integers(integers);
            columns.push(ColumnRequest::new(text, Kind::Text));
            columns
        };
        let mut work = Self::default();
        let columns = with_text(&["id", "absolute_index"], "type");
        partition.each_row("rocpd_info_agent", &columns, |row| {
            if let (Some(id), Some("GPU")) = (row[0].integer(), row[2].as_str()) {
                work.indexes.insert(id, row[1].integer());
            }
            Ok(())
        })?;

        let possible = PossibleTimes::of_kernels(partition)?;
        let time = |start: Option<i64>, end: Option<i64>| {
            let span = possible.span(start, end)?;
            (span.end >= span.start).then(|| Interval::since(origin, span))
        };
        let columns = ColumnRequest::integers(&["start", "end", "src_agent_id", "dst_agent_id"]);
        partition.each_row("rocpd_memory_copy", &columns, |row| {
            let gpu = work.indexes.get(&row[2].integer().unwrap_or(-1));
            let gpu = gpu.or_else(|| work.indexes.get(&row[3].integer()?));
            let copy = gpu.copied().zip(time(row[0].integer(), row[1].integer()));
            work.copies.extend(copy);
            Ok(())
        })?;
        let columns = with_text(&["start", "end", "gpu"], "kind");
        partition.each_row("rocpd_other_operation", &columns, |row| {
            if WORKING_OPERATIONS.contains(&row[3].as_str().unwrap_or(""))
                && let Some(time) = time(row[0].integer(), row[1].integer())
            {
                work.fills.push((row[2].integer(), time));
            }
            Ok(())
        })?;
        Ok(work)
    }

    pub fn absolute_index(&self, device: &Device) -> Option<i64> {
        self.indexes.get(&device.agent?).copied().flatten()
    }
}

/// Each union has only what those before it leave.
#[derive(Default)]
pub struct Occupancy {
    compute: Union,
    communication: Union,
    copy: Union,
}

impl Occupancy {
    pub fn of(device: &Device, timeline: &Timeline, other: &OtherWork) -> Self {
        let index = other.absolute_index(device);
        let own = |&(gpu, time): &(Option<i64>, Interval)| (gpu == index).then_some(time);
        let names = timeline.names.iter();
        let is_copy: Vec<bool> = names
            .map(|name| name.text.starts_with(COPY_KERNEL))
            .collect();
        let kernels = |communicates: bool, copies: bool| {
            let is_copy = &is_copy;
            let kernels = device.kernels.iter().filter(move |kernel| {
                kernel.communicates == communicates && is_copy[kernel.name as usize] == copies
            });
            kernels.map(|kernel| kernel.time)
        };
        let compute = Union::of(kernels(false, false)).with(other.fills.iter().filter_map(own));
        let communication = Union::of(kernels(true, false)).without(&compute);
        let copies = Union::of(kernels(false, true)).with(other.copies.iter().filter_map(own));
        Self {
            copy: copies.without(&compute).without(&communication),
            compute,
            communication,
        }
    }

    pub fn within(&self, range: Interval) -> Shares {
        let compute = self.compute.within(range);
        let communication = self.communication.within(range);
        let copy = self.copy.within(range);
        Shares {
            compute,
            communication,
            copy,
            idle: range.length() - compute - communication - copy,
        }
    }
}
