//! The counter tracks of one process.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap};

use super::packets::{Packets, Track};
use crate::convert::events::{Event, Kind, Name, Names};
use crate::convert::process::Process;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Measure {
    Copying,
    Allocated,
    Scratch,
    Counter(Name),
}

type Key = (Measure, Option<i64>);

/// A sum of amounts, of which some last only until a known time.
struct Gauge {
    track: u64,
    level: f64,
    endings: BinaryHeap<Reverse<(i64, u64)>>,
}

impl Gauge {
    fn expire(&mut self, until: i64, packets: &mut Packets) {
        while let Some(&Reverse((time, bits))) = self
            .endings
            .peek()
            .filter(|Reverse((time, _))| *time <= until)
        {
            self.endings.pop();
            self.level = if self.endings.is_empty() {
                0.0
            } else {
                self.level - f64::from_bits(bits)
            };
            packets.counter(self.track, time, self.level);
        }
    }
}

#[derive(Default)]
pub struct Gauges {
    gauges: BTreeMap<Key, Gauge>,
    /// A free names neither size nor agent, so both are kept by address.
    held: HashMap<(Measure, Option<i64>), (Key, f64)>,
}

impl Gauges {
    pub fn add(
        &mut self,
        event: &Event<'_>,
        process: &Process,
        parent: u64,
        names: &Names,
        packets: &mut Packets,
    ) {
        let amount = event.details[0].unwrap_or(0);
        let mut changes = Vec::new();
        match (
            event.kind,
            names.text(event.category),
            names.text(event.name),
        ) {
            (Kind::Copy, ..) => changes.push((
                (Measure::Copying, event.agent),
                amount as f64,
                Some(event.end),
            )),
            (Kind::Counter, ..) => changes.push((
                (Measure::Counter(event.name), event.agent),
                f64::from_bits(amount as u64),
                Some(event.end),
            )),
            (Kind::Allocation, level @ ("REAL" | "SCRATCH"), operation) => {
                let key = (
                    if level == "REAL" {
                        Measure::Allocated
                    } else {
                        Measure::Scratch
                    },
                    event.agent,
                );
                // Scratch memory is recorded by queue, with no address of its own.
                let place = (
                    key.0,
                    if level == "REAL" {
                        event.details[1]
                    } else {
                        event.queue
                    },
                );
                changes.extend(
                    self.held
                        .remove(&place)
                        .map(|(key, size)| (key, -size, None)),
                );
                if operation.ends_with("ALLOC") {
                    self.held.insert(place, (key, amount as f64));
                    changes.push((key, amount as f64, None));
                }
            }
            _ => {}
        }
        for (key, amount, until) in changes {
            let gauge = self.gauges.entry(key).or_insert_with(|| Gauge {
                track: packets.add_track(Some(parent), track(key, process, names)),
                level: 0.0,
                endings: BinaryHeap::new(),
            });
            gauge.expire(event.start, packets);
            gauge.level += amount;
            gauge
                .endings
                .extend(until.map(|end| Reverse((end, amount.to_bits()))));
            packets.counter(gauge.track, event.start, gauge.level);
        }
    }

    pub fn finish(self, packets: &mut Packets) {
        self.gauges
            .into_values()
            .for_each(|mut gauge| gauge.expire(i64::MAX, packets));
    }
}

fn track((measure, agent): Key, process: &Process, names: &Names) -> Track {
    let agent = process.agent(agent);
    let (label, kind) = (format!("{} [{}]", agent.word, agent.index), agent.kind);
    let name = match measure {
        Measure::Copying => format!("COPY BYTES to {label} ({kind})"),
        Measure::Allocated => format!("ALLOCATE BYTES on {label} ({kind})"),
        Measure::Scratch => format!("SCRATCH MEMORY on {label} ({kind})"),
        Measure::Counter(name) => format!("{label} PMC {}", names.text(name)),
    };
    Track::Counter {
        name,
        counts_bytes: !matches!(measure, Measure::Counter(_)),
    }
}
