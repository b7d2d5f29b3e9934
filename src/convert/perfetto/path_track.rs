//! The track that shows the critical path, above all processes.
//!
//! A stretch keeps the times of its own rank, so it stands right above the work that it names,
//! also where clocks are not aligned. It is written among that rank's events, and so lands in the
//! same part of a split trace. Its name starts with the rank, which keeps it out of totals by name.

use super::packets::{Packets, Slice};
use super::proto::AnnotationValue;
use crate::convert::event::Names;
use crate::convert::lanes::Lanes;
use crate::diagnosis::Stretch;
use crate::job::Model;

const TRACK: &str = "Critical path";
const CATEGORY: &str = "critical_path";

pub struct PlacedStretch {
    stretch: Stretch,
    process: usize,
    rank: i64,
    start: i64,
    end: i64,
    track: u64,
}

#[derive(Default)]
pub struct PathTrack {
    /// By process and start, with the next to be written last.
    pending: Vec<PlacedStretch>,
}

impl PathTrack {
    /// Comes before the first process.
    pub fn new(path: Vec<Stretch>, model: &Model, packets: &mut Packets) -> Self {
        let place = |stretch: Stretch| {
            let gpu = &model.gpus[stretch.gpu];
            let start = gpu.absolute(stretch.time.start).max(0);
            PlacedStretch {
                process: gpu.process,
                rank: gpu.rank,
                start,
                end: gpu.absolute(stretch.time.end).max(start),
                track: 0,
                stretch,
            }
        };
        let mut pending: Vec<PlacedStretch> = path.into_iter().map(place).collect();
        pending.sort_by_key(|placed| (placed.start, placed.end));
        // Stretches of different hosts overlap by as much as their clocks differ.
        let mut lanes = Lanes::default();
        let mut tracks = Vec::new();
        for placed in &mut pending {
            let lane = lanes.place(placed.start, placed.end, false);
            if lane == tracks.len() {
                tracks.push(packets.add_global_track(TRACK));
            }
            placed.track = tracks[lane];
        }
        pending.sort_by_key(|placed| placed.process);
        pending.reverse();
        Self { pending }
    }

    /// The process's next stretch, unless it starts after `time`.
    #[inline]
    pub fn take_due(&mut self, process: usize, time: i64) -> Option<PlacedStretch> {
        self.pending
            .pop_if(|next| next.process == process && next.start <= time)
    }
}

impl PlacedStretch {
    pub fn write(&self, names: &mut Names, packets: &mut Packets) {
        let Stretch {
            step, kind, name, ..
        } = &self.stretch;
        packets.annotate(names.intern("rank"), AnnotationValue::Int(self.rank));
        if let Some(step) = step {
            packets.annotate(names.intern("step"), AnnotationValue::Int(*step));
        }
        packets.annotate_with_name(names.intern("kind"), names.intern(kind.name()));
        let slice = Slice {
            track: self.track,
            start: self.start,
            end: Some(self.end),
            name: names.intern(format!("rank {}: {name}", self.rank)),
            category: names.intern(CATEGORY),
        };
        packets.slice(&slice, names);
    }
}
