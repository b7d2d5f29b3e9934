//! The slice tracks of one process, under the names that `rocpd` gives them.
//!
//! An event belongs to a timeline, such as a thread or a stream. A timeline has one track for each
//! of its lanes, all of one name, which Perfetto draws as one row.

use std::collections::HashSet;

use super::packets::Packets;
use super::proto::{ProcessDescriptor, ThreadDescriptor};
use crate::cells::FastMap;
use crate::convert::event::{Event, EventKind};
use crate::convert::lanes::Lanes;
use crate::convert::process::{Agent, Process};
use crate::text::shown;

/// Above any pid that Linux gives.
const FIRST_SPARE_ID: u64 = 5_000_000;

/// The pids and tids given out. Perfetto takes equal ones for the same process or thread.
#[derive(Default)]
pub struct SystemIds(HashSet<u64>);

impl SystemIds {
    /// The real id where it is still free, and otherwise a spare one.
    fn claim(&mut self, real: Option<i64>) -> u64 {
        let is_free = |id: &u64| (1..FIRST_SPARE_ID).contains(id) && !self.0.contains(id);
        let spare = FIRST_SPARE_ID + self.0.len() as u64;
        let id = real.map(|id| id as u64).filter(is_free).unwrap_or(spare);
        self.0.insert(id);
        id
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Timeline {
    Thread(Option<i64>),
    /// A sample's frames last until the next sample, so they do not nest with traced calls.
    SampledStacks(Option<i64>),
    Stream(Option<i64>),
    Queue {
        agent: Option<i64>,
        queue: Option<i64>,
    },
    Copies {
        agent: Option<i64>,
        tid: Option<i64>,
    },
}

impl Timeline {
    pub fn of(event: &Event<'_>, groups_by_queue: bool) -> Self {
        let Event {
            agent, queue, tid, ..
        } = *event;
        match event.kind {
            EventKind::Kernel | EventKind::Barrier if groups_by_queue => {
                Self::Queue { agent, queue }
            }
            EventKind::Copy if groups_by_queue => Self::Copies { agent, tid },
            EventKind::Kernel | EventKind::Barrier | EventKind::Copy => Self::Stream(event.stream),
            EventKind::Frame => Self::SampledStacks(tid),
            _ => Self::Thread(tid),
        }
    }

    fn may_nest(self) -> bool {
        matches!(self, Self::Thread(_) | Self::SampledStacks(_))
    }
}

#[derive(Default)]
struct TimelineTracks {
    name: String,
    lanes: Lanes,
    /// For each lane.
    uuids: Vec<u64>,
}

pub struct ProcessTracks {
    pub process: Process,
    /// Of the process's own track.
    pub uuid: u64,
    /// As the trace has it.
    pid: u64,
    timelines: FastMap<Timeline, TimelineTracks>,
}

impl ProcessTracks {
    pub fn begin(process: Process, ids: &mut SystemIds, packets: &mut Packets) -> Self {
        let pid = ids.claim(process.pid);
        let uuid = packets.begin_process(ProcessDescriptor {
            pid,
            cmdline: process.command.clone(),
            process_name: process.label(),
            process_label: process.hostname.clone(),
        });
        Self {
            process,
            uuid,
            pid,
            timelines: FastMap::default(),
        }
    }

    /// The track on which the event fits.
    pub fn place(
        &mut self,
        timeline: Timeline,
        event: &Event<'_>,
        ids: &mut SystemIds,
        packets: &mut Packets,
    ) -> u64 {
        let tracks = match self.timelines.get_mut(&timeline) {
            Some(known) => known,
            None => {
                let name = self.name_of(timeline);
                let new = TimelineTracks {
                    name,
                    ..TimelineTracks::default()
                };
                self.timelines.entry(timeline).or_insert(new)
            }
        };
        let lane = tracks
            .lanes
            .place(event.start, event.end, timeline.may_nest());
        if let Some(&uuid) = tracks.uuids.get(lane) {
            return uuid;
        }
        let name = tracks.name.clone();
        let uuid = match timeline {
            Timeline::Thread(tid) if lane == 0 => {
                let is_main = tid == self.process.pid;
                let tid = if is_main { self.pid } else { ids.claim(tid) };
                packets.add_thread_track(ThreadDescriptor {
                    pid: self.pid,
                    tid,
                    thread_name: name,
                })
            }
            _ => packets.add_named_track(name, None),
        };
        tracks.uuids.push(uuid);
        uuid
    }

    /// Timelines of a kind are numbered in the order of their first events.
    fn name_of(&self, timeline: Timeline) -> String {
        let is_alike = |other: &&Timeline| match (timeline, **other) {
            (Timeline::Thread(_), Timeline::Thread(tid)) => tid != self.process.pid,
            (Timeline::Queue { agent, .. }, Timeline::Queue { agent: other, .. })
            | (Timeline::Copies { agent, .. }, Timeline::Copies { agent: other, .. }) => {
                agent == other
            }
            _ => false,
        };
        let number = self.timelines.keys().filter(is_alike).count();
        match timeline {
            Timeline::Thread(tid) if tid == self.process.pid => self.process.program().to_owned(),
            Timeline::Thread(_) => format!("THREAD {}", number + 1),
            Timeline::SampledStacks(tid) => format!("SAMPLED STACKS [{}]", shown(tid)),
            Timeline::Stream(stream) => format!("STREAM [{}]", shown(stream)),
            Timeline::Queue { agent, .. } => {
                let Agent {
                    prefix,
                    index,
                    kind,
                    ..
                } = self.process.agent(agent);
                format!("COMPUTE {prefix} [{index}] QUEUE [{number}] {kind}")
            }
            Timeline::Copies { agent, .. } => {
                let Agent { index, kind, .. } = self.process.agent(agent);
                format!("COPY to AGENT [{index}] THREAD [{number}] ({kind})")
            }
        }
    }
}
