//! How each GPU spent the time from its first kernel to its last.
//!
//! These are the figures of the views `overlap` and `idle`. The views sort each process's kernels
//! anew, while a timeline has them in order already. A test holds the two together.

use crate::cells::{Answer, Value};
use crate::job::interval::Union;
use crate::job::timeline::{Device, Timeline};
use crate::run::Run;

/// In nanoseconds. The four parts add up to the span.
pub struct Usage {
    pub process: usize,
    /// The GPU's absolute index.
    pub index: Option<i64>,
    pub span: f64,
    pub compute: f64,
    pub communication: f64,
    pub both: f64,
    pub neither: f64,
    /// The part of `neither` in which nothing was queued, where that is known.
    pub launch_bound: Option<f64>,
}

/// When the device ran any kernel that communicates, or any that does not.
pub fn running(device: &Device, communicates: bool) -> Union {
    let kernels = device.kernels.iter();
    let chosen = kernels.filter(|kernel| kernel.communicates == communicates);
    Union::of(chosen.map(|kernel| kernel.time))
}

impl Usage {
    /// `computing` is when the device ran kernels that do not communicate.
    pub fn of(
        process: usize,
        index: Option<i64>,
        device: &Device,
        timeline: &Timeline,
        computing: &Union,
    ) -> Self {
        let gaps = Gaps::of(device, timeline);
        let span = device.span.length();
        let busy = span - gaps.all;
        let compute = computing.within(device.span);
        let communication = running(device, true).within(device.span);
        let is_traced = device
            .kernels
            .iter()
            .any(|kernel| timeline.launch(kernel).is_some());
        let is_known = is_traced && gaps.traced >= (gaps.all / 2.0).floor();
        Self {
            process,
            index,
            span,
            compute: busy - communication,
            communication: busy - compute,
            both: compute + communication - busy,
            neither: gaps.all,
            launch_bound: is_known.then_some(gaps.launch_bound),
        }
    }
}

/// Sums of the gaps between a GPU's kernels.
#[derive(Default)]
struct Gaps {
    all: f64,
    /// Those before a kernel whose launch was traced.
    traced: f64,
    /// Those that began before that launch returned.
    launch_bound: f64,
}

impl Gaps {
    fn of(device: &Device, timeline: &Timeline) -> Self {
        let mut gaps = Self::default();
        let mut reach = device.span.start;
        for kernel in &device.kernels {
            let gap = (kernel.time.start - reach).max(0.0);
            gaps.all += gap;
            if let Some(launch) = timeline.launch(kernel) {
                gaps.traced += gap;
                if launch.call.end > reach {
                    gaps.launch_bound += gap;
                }
            }
            reach = reach.max(kernel.time.end);
        }
        gaps
    }
}

/// The GPUs with the most communication that no compute hides come first.
pub fn as_answer(gpus: &[Usage], run: &Run) -> Answer {
    let mut gpus: Vec<&Usage> = gpus.iter().collect();
    gpus.sort_by(|a, b| b.communication.total_cmp(&a.communication));
    let row = |gpu: &Usage| {
        let partition = &run.partitions[gpu.process];
        vec![
            Value::Integer(partition.rank()),
            Value::Text(partition.host().0.into()),
            gpu.index.map_or(Value::Null, Value::Integer),
            Value::Real(gpu.compute),
            Value::Real(gpu.communication),
            Value::Real(gpu.both),
            Value::Real(gpu.neither),
            gpu.launch_bound.map_or(Value::Null, Value::Real),
        ]
    };
    let names = [
        "rank",
        "hostname",
        "gpu",
        "compute_ns",
        "communication_ns",
        "both_ns",
        "neither_ns",
        "launch_bound_ns",
    ];
    Answer::new(&names, gpus.into_iter().map(row).collect())
}
