//! What one GPU did during one step, as a colour for each column of a picture.
//!
//! A column may hold many kernels, yet has one colour. Were that always the greatest share's, a GPU
//! that computes 40% of every column would look idle. So what a column cannot show is owed to the
//! next ones that hold the same activity, and each colour keeps its true share of the row.

use super::plot::{COMMUNICATION, COMPUTE, COPY, IDLE, WAITING};
use crate::job::Model;
use crate::job::interval::{Interval, Union};
use crate::job::model::{Gpu, Part};
use crate::job::timeline::shares::{Occupancy, OtherWork};
use crate::job::timeline::{Device, Timeline};

pub const COLUMNS: usize = 960;

/// Each one's colour and name.
pub const ACTIVITIES: [(&str, &str); 5] = [
    (COMPUTE, "Compute"),
    (COMMUNICATION, "Communication"),
    (WAITING, "Waiting for a peer"),
    (COPY, "Copy"),
    (IDLE, "Idle"),
];

/// How long each of the activities took in one column.
type Times = [f64; ACTIVITIES.len()];

pub type Strip = Vec<&'static str>;

/// One GPU of a process that has been read.
pub struct Source<'s> {
    pub model: &'s Model,
    pub gpu: &'s Gpu,
    pub timeline: &'s Timeline,
    pub device: &'s Device,
    pub other: &'s OtherWork,
}

impl Source<'_> {
    /// `window` is in the GPU's own times.
    pub fn strip(&self, window: Interval) -> Strip {
        let is_shown = |time: Interval| time.overlap(window) > 0.0;
        let kernels = self.device.kernels.iter().copied();
        let device = Device {
            kernels: Vec::from_iter(kernels.filter(|kernel| is_shown(kernel.time))).into(),
            ..*self.device
        };
        let occupancy = Occupancy::of(&device, self.timeline, self.other);
        let parts = || self.gpu.parts.iter().filter(|part| is_shown(part.time));
        let communicating = Union::of(parts().map(|part| part.time));
        let transferring = Union::default().with(parts().map(|part| self.after_waiting(part)));
        let width = window.length() / COLUMNS as f64;
        let times = |column: usize| {
            let start = window.start + column as f64 * width;
            let end = start + width;
            let range = Interval { start, end };
            let shares = occupancy.within(range);
            let waiting = communicating.within(range) - transferring.within(range);
            let waiting = waiting.min(shares.communication);
            let transfer = shares.communication - waiting;
            [shares.compute, transfer, waiting, shares.copy, shares.idle]
        };
        colours((0..COLUMNS).map(times), width)
    }

    /// All of the kernel, unless its transfer shows how much of that was waiting.
    fn after_waiting(&self, part: &Part) -> Interval {
        let transfer = part.transfer.map(|id| &self.model.transfers[id as usize]);
        match transfer {
            Some(transfer) if self.model.shows_waits(transfer) => {
                let (_, shortest) = self.model.shortest(transfer);
                Interval {
                    start: part.time.end - shortest,
                    end: part.time.end,
                }
            }
            _ => part.time,
        }
    }
}

fn colours(columns: impl Iterator<Item = Times>, width: f64) -> Strip {
    // Less than this is what rounding leaves.
    let least = width * 1e-6;
    let mut owed = Times::default();
    let choose = |times: Times| {
        for (owed, time) in owed.iter_mut().zip(times) {
            *owed += time;
        }
        let present = (0..times.len()).filter(|activity| times[*activity] > least);
        let chosen = present.max_by(|a, b| owed[*a].total_cmp(&owed[*b]));
        chosen.map_or(IDLE, |activity| {
            owed[activity] -= width;
            ACTIVITIES[activity].0
        })
    };
    columns.map(choose).collect()
}
