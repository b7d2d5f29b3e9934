//! The kinds of anomaly, and the words for each.

use serde::{Serialize, Serializer};

use crate::text::count;

/// A way in which a capture can mislead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum AnomalyKind {
    /// Later kernels of its queue run inside a kernel.
    OverlongKernel,
    /// No kernel starts or is launched within a marked step.
    StepWithoutKernels,
    /// An event lies at 0, or outside its process's life.
    ImpossibleTime,
    /// A kernel starts before the call that launched it.
    StartBeforeLaunch,
    /// A counter value belongs to no kernel and to no poll.
    CounterWithoutDispatch,
    /// A rank reaches the first collective long after the others.
    StartSkew,
    /// An address is allocated again with no free between.
    AllocationWithoutFree,
}

impl AnomalyKind {
    /// As the view `anomalies` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::OverlongKernel => "overlong_kernel",
            Self::StepWithoutKernels => "step_without_kernels",
            Self::ImpossibleTime => "impossible_time",
            Self::StartBeforeLaunch => "start_before_launch",
            Self::CounterWithoutDispatch => "counter_without_dispatch",
            Self::StartSkew => "start_skew",
            Self::AllocationWithoutFree => "allocation_without_free",
        }
    }

    /// Such as "3 steps without kernels".
    pub(crate) fn counted(self, events: u64) -> String {
        let (noun, rest) = match self {
            Self::OverlongKernel => ("overlong kernel", ""),
            Self::StepWithoutKernels => ("step", " without kernels"),
            Self::ImpossibleTime => ("event", " with an impossible time"),
            Self::StartBeforeLaunch => ("kernel", " starting before the launch"),
            Self::CounterWithoutDispatch => ("counter value", " without a dispatch"),
            Self::StartSkew => ("late start", ""),
            Self::AllocationWithoutFree => ("allocation", " whose free is missing"),
        };
        count(events, noun) + rest
    }

    /// What it does to results.
    pub fn effect(self) -> &'static str {
        match self {
            Self::OverlongKernel => {
                "Kernel totals and busy time are too high, and idle time too low"
            }
            Self::StepWithoutKernels => {
                "If their kernels were lost, GPU time and idle time cover only the other steps"
            }
            Self::ImpossibleTime => {
                "Spans, windows and analyses leave them out, but totals and traces have them"
            }
            Self::StartBeforeLaunch => {
                "The GPU's and the host's clocks disagree, so launch delays and launch-bound time \
                are off"
            }
            Self::CounterWithoutDispatch => {
                "Only rocpd_pmc_event has them: the counter views and conversions leave them out"
            }
            Self::StartSkew => {
                "The others' wait for it counts as communication, but makes no rank a straggler"
            }
            Self::AllocationWithoutFree => {
                "Each counts until its address is used again, so peak memory may be too high"
            }
        }
    }
}

impl Serialize for AnomalyKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// All that one process has of one kind.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Anomaly {
    /// What is amiss.
    pub kind: AnomalyKind,
    /// How many have it.
    pub events: u64,
    /// The worst or the first of them, in words.
    pub example: String,
    /// The example's `dispatch_id` if it is a kernel, and otherwise its `id`.
    pub example_id: Option<i64>,
    /// How long, how early or how late the example is.
    pub example_ns: Option<i64>,
    /// What it does to results.
    pub effect: &'static str,
}

impl Anomaly {
    pub(super) fn new(kind: AnomalyKind, events: u64, example: String) -> Self {
        Self {
            kind,
            events,
            example,
            example_id: None,
            example_ns: None,
            effect: kind.effect(),
        }
    }
}
