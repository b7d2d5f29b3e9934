//! The track that shows the critical path, above all processes.
//!
//! A stretch keeps the times of its own rank, so it stands right above the work that it names, also
//! where clocks are not aligned. Its name starts with the rank, which keeps it out of totals by
//! name. The path is written in one go and in order of time, because Perfetto takes edges of equal
//! time in the order of the file, and one stretch ends just as the next begins.

use super::events::AnnotationValue;
use super::packets::{Packets, Slice};
use super::parts::Parts;
use crate::convert::event::Names;
use crate::convert::lanes::Lanes;
use crate::diagnosis::Stretch;
use crate::error::Result;
use crate::job::Model;

const TRACK: &str = "Critical path";
const CATEGORY: &str = "critical_path";

/// Comes before the first process.
pub fn write(
    mut path: Vec<Stretch>,
    model: &Model,
    names: &mut Names,
    packets: &mut Packets,
    parts: &mut Parts<'_, '_>,
) -> Result<()> {
    // A trace has no times before 0.
    let edges = |stretch: &Stretch| {
        let Stretch { gpu, time, .. } = stretch;
        [time.start, time.end].map(|time| model.gpus[*gpu].absolute(time).max(0))
    };
    path.sort_by_key(edges);
    let [category, rank_label, step_label, kind_label] =
        [CATEGORY, "rank", "step", "kind"].map(|text| names.intern(text));
    // Stretches of different hosts overlap by as much as their clocks differ.
    let mut lanes = Lanes::default();
    let mut tracks = Vec::new();
    for stretch in &path {
        parts.make_room(packets)?;
        let [start, end] = edges(stretch);
        let lane = lanes.place(start, end, false);
        if lane == tracks.len() {
            tracks.push(packets.add_global_track(TRACK));
        }
        let rank = model.gpus[stretch.gpu].rank;
        packets.annotate(rank_label, AnnotationValue::Int(rank));
        if let Some(step) = stretch.step {
            packets.annotate(step_label, AnnotationValue::Int(step));
        }
        packets.annotate_with_name(kind_label, names.intern(stretch.kind.name()));
        let slice = Slice {
            track: tracks[lane],
            start,
            end: Some(end),
            name: names.intern(format!("rank {rank}: {}", stretch.name)),
            category,
        };
        packets.slice(&slice, names);
    }
    Ok(())
}
