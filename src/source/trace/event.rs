//! One event of a trace, whatever wrote it.

use std::borrow::Cow;

pub struct Event<'a> {
    pub name: &'a str,
    /// In nanoseconds after the trace's base time.
    pub start: i64,
    pub end: i64,
    /// The host's thread. GPU work gets that of its call.
    pub thread: Option<i64>,
    /// What ties GPU work to its call; 0 for none.
    pub correlation: i64,
    /// What the framework knows its operator by; 0 for none.
    pub external_id: i64,
    pub activity: Activity,
    /// A JSON object, if there is more to say than arguments can.
    pub extdata: Option<&'a str>,
}

/// A fact that has no column of its own.
pub struct Argument<'a> {
    pub name: Cow<'a, str>,
    /// Such as `number`.
    pub kind: &'static str,
    pub value: Cow<'a, str>,
}

#[derive(Clone, Copy)]
pub enum Activity {
    /// Of the GPU's runtime or driver.
    Call(Geometry),
    Operator,
    PythonFunction,
    /// A range that the user named.
    Range,
    /// An instant that the user named.
    Mark,
    Instant,
    Device(Work),
}

/// The sizes of some GPU work, which one tool records with it and another with its call.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Geometry {
    /// In blocks, unless the call takes work-items. Zeros if unknown.
    pub grid: [i64; 3],
    pub block: [i64; 3],
    /// A kernel's shared memory, or the size of a copy or an allocation.
    pub bytes: Option<i64>,
}

#[derive(Clone, Copy)]
pub struct Work {
    pub kind: WorkKind,
    /// `None` for the host's memory.
    pub device: Option<i64>,
    pub stream: Option<i64>,
    pub geometry: Geometry,
    /// The address of an allocation, or the device that a copy goes to.
    pub target: Option<i64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WorkKind {
    Kernel,
    Copy(Direction),
    Fill,
    /// A launch of a graph whose kernels were not recorded.
    Graph,
    Wait,
    /// A user's range, as it lies on a stream.
    Annotation,
    Allocation,
    Free,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    ToDevice,
    ToHost,
    OnDevices,
    OnHost,
    Unknown,
}

impl WorkKind {
    const ALL: [Self; 12] = [
        Self::Kernel,
        Self::Copy(Direction::ToDevice),
        Self::Copy(Direction::ToHost),
        Self::Copy(Direction::OnDevices),
        Self::Copy(Direction::OnHost),
        Self::Copy(Direction::Unknown),
        Self::Fill,
        Self::Graph,
        Self::Wait,
        Self::Annotation,
        Self::Allocation,
        Self::Free,
    ];

    /// The number by which it is set aside.
    pub(super) fn code(self) -> i64 {
        Self::ALL.iter().take_while(|kind| **kind != self).count() as i64
    }

    pub(super) fn of_code(code: i64) -> Self {
        Self::ALL[code as usize]
    }

    /// Its event's category, and its `kind` among other operations.
    pub(super) fn category(self) -> &'static str {
        match self {
            Self::Kernel => "KERNEL_DISPATCH",
            Self::Copy(_) => "MEMORY_COPY",
            Self::Fill => "gpu_memset",
            Self::Graph => "graph_launch",
            Self::Wait => "cuda_sync",
            Self::Annotation => "gpu_user_annotation",
            Self::Allocation | Self::Free => "MEMORY_ALLOCATION",
        }
    }
}

impl Direction {
    /// As rocprofv3 names a copy.
    pub fn name(self) -> &'static str {
        match self {
            Self::ToDevice => "MEMORY_COPY_HOST_TO_DEVICE",
            Self::ToHost => "MEMORY_COPY_DEVICE_TO_HOST",
            Self::OnDevices => "MEMORY_COPY_DEVICE_TO_DEVICE",
            Self::OnHost => "MEMORY_COPY_HOST_TO_HOST",
            Self::Unknown => "MEMORY_COPY_NONE",
        }
    }
}

impl Activity {
    pub(super) fn category(&self) -> &'static str {
        match self {
            Self::Call(_) => "HIP_RUNTIME_API",
            Self::Operator => "OPERATOR",
            Self::PythonFunction => "PYTHON_FUNCTION",
            Self::Range => "MARKER_CORE_RANGE_API",
            Self::Mark => "MARKER_CORE_API",
            Self::Instant => "INSTANT",
            Self::Device(work) => work.kind.category(),
        }
    }
}
