//! Which location an event goes to, and what `rocpd` calls that location and the event's region.

use super::definitions::Role;
use crate::convert::event::{Event, EventKind};
use crate::convert::process::Process;
use crate::partition::is_marker_category;
use crate::text::shown;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Activity {
    Calls,
    SampledStacks,
    Compute,
    Copy,
    Allocate,
    Free,
    OtherMemory,
    Graphs,
    Barriers,
}

impl Activity {
    /// `None` for what is left out: of instants, only markers are kept.
    pub fn of(kind: EventKind, name: &str, category: &str) -> Option<Self> {
        Some(match (kind, name) {
            (EventKind::Instant, _) if !is_marker_category(category) => return None,
            (EventKind::Frame, _) => Self::SampledStacks,
            (EventKind::Kernel, _) => Self::Compute,
            (EventKind::Copy, _) => Self::Copy,
            (EventKind::Allocation, "ALLOC") => Self::Allocate,
            (EventKind::Allocation, "FREE") => Self::Free,
            (EventKind::Allocation, _) => Self::OtherMemory,
            (EventKind::GraphLaunch, _) => Self::Graphs,
            (EventKind::Barrier, _) => Self::Barriers,
            _ => Self::Calls,
        })
    }

    pub fn role(self) -> Role {
        match self {
            Self::Copy => Role::DataTransfer,
            Self::Allocate => Role::Allocate,
            Self::Free => Role::Deallocate,
            _ => Role::Function,
        }
    }

    /// `None` where a region goes by its event's name.
    pub fn region_name(self, name: &str, category: &str) -> Option<String> {
        let memory = match category {
            "VIRTUAL" => "MEMORY_VMEM",
            "SCRATCH" => "SCRATCH_MEMORY",
            _ => "MEMORY",
        };
        match self {
            Self::Allocate => Some(format!("{memory}_ALLOCATE")),
            Self::Free => Some(format!("{memory}_FREE")),
            Self::OtherMemory => Some(format!("{category}_MEMORY_NONE")),
            Self::Graphs => Some(format!("[{name}]")),
            _ => None,
        }
    }

    pub fn is_on_thread(self) -> bool {
        matches!(self, Self::Calls | Self::SampledStacks | Self::Graphs)
    }

    pub fn may_nest(self) -> bool {
        matches!(self, Self::Calls | Self::SampledStacks)
    }
}

/// It has one location for each of its lanes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Timeline {
    pub activity: Activity,
    tid: Option<i64>,
    pub agent: Option<i64>,
    queue: Option<i64>,
}

impl Timeline {
    pub fn of(activity: Activity, event: &Event<'_>) -> Self {
        let has_queue = matches!(activity, Activity::Compute | Activity::Barriers);
        let has_agent = has_queue || matches!(activity, Activity::Copy | Activity::Allocate);
        Self {
            activity,
            tid: event.tid,
            agent: event.agent.filter(|_| has_agent),
            queue: event.queue.filter(|_| has_queue),
        }
    }

    pub fn of_main_thread(process: &Process) -> Self {
        Self {
            activity: Activity::Calls,
            tid: process.pid,
            agent: None,
            queue: None,
        }
    }

    pub fn location_name(self, process: &Process, lane: usize) -> String {
        let agent = process.agent(self.agent);
        let agent = format!("{} {}-{}", agent.kind, agent.prefix, agent.index);
        let queue = shown(self.queue);
        let activity = match self.activity {
            Activity::Calls => String::new(),
            Activity::SampledStacks => ", Sampled Stacks".to_owned(),
            Activity::Compute => format!(", Compute on {agent}, Queue {queue}"),
            Activity::Copy => format!(", Copy to {agent}"),
            Activity::Allocate => format!(", Memory Allocate at {agent}"),
            Activity::Free => ", Memory Deallocate (Free)".to_owned(),
            Activity::OtherMemory => ", Memory Operation UNK".to_owned(),
            Activity::Graphs => ", HIP Graph Launch".to_owned(),
            Activity::Barriers => format!(", HIP Event on {agent}, Queue {queue}"),
        };
        let name = format!("Thread {}{activity}", shown(self.tid));
        match lane {
            0 => name,
            _ => format!("{name} (overlap {lane})"),
        }
    }
}
