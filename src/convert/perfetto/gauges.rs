//! The counter tracks of one process.
//!
//! A gauge is a sum of amounts. An allocation's counts until it is freed. That of a copy or of a
//! kernel's counter lasts until a known time, so its end waits in a heap until the stream gets
//! there. Copies of 4 bytes at 0-10 and of 2 at 5-8 give the levels 4, 6, 4 and 0.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap};

use super::packets::Packets;
use super::proto::{CounterDescriptor, UNIT_SIZE_BYTES};
use crate::convert::event::{Event, EventKind, Name, Names};
use crate::convert::process::{Agent, Process};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Quantity {
    Copying,
    Allocated,
    Scratch,
    Counter(Name),
    Reading { name: Name, units: Name },
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct GaugeKey {
    quantity: Quantity,
    agent: Option<i64>,
}

/// What a free has in common with its allocation.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Block {
    Address(Option<i64>),
    /// Physical memory that is mapped apart, and goes by a handle.
    Handle(Option<i64>),
    /// Scratch memory has no address.
    Scratch {
        agent: Option<i64>,
        queue: Option<i64>,
    },
}

struct Gauge {
    track: u64,
    level: f64,
    /// The time at which each passing amount ends, and the amount's bits.
    endings: BinaryHeap<Reverse<(i64, u64)>>,
}

impl Gauge {
    fn change(&mut self, time: i64, amount: f64, packets: &mut Packets) {
        self.expire(time, packets);
        self.level += amount;
        packets.counter(self.track, time, self.level);
    }

    fn raise_during(&mut self, event: &Event<'_>, amount: f64, packets: &mut Packets) {
        self.change(event.start, amount, packets);
        self.endings.push(Reverse((event.end, amount.to_bits())));
    }

    fn expire(&mut self, until: i64, packets: &mut Packets) {
        while let Some(&Reverse((time, bits))) = self.endings.peek()
            && time <= until
        {
            self.endings.pop();
            self.level -= f64::from_bits(bits);
            if self.endings.is_empty() {
                // Rounding must leave no remainder.
                self.level = 0.0;
            }
            packets.counter(self.track, time, self.level);
        }
    }
}

pub struct Gauges {
    process: Process,
    gauges: BTreeMap<GaugeKey, Gauge>,
    /// A free names neither size nor agent, so both are kept from the allocation.
    held: HashMap<Block, (GaugeKey, f64)>,
    agent_by_queue: HashMap<Option<i64>, Option<i64>>,
}

impl Gauges {
    pub fn new(process: Process) -> Self {
        Self {
            process,
            gauges: BTreeMap::new(),
            held: HashMap::new(),
            agent_by_queue: HashMap::new(),
        }
    }

    #[inline]
    pub fn add(&mut self, event: &Event<'_>, names: &Names, packets: &mut Packets) {
        let (quantity, amount) = match event.kind {
            EventKind::Copy => (Quantity::Copying, event.bytes() as f64),
            EventKind::Counter => (Quantity::Counter(event.name), event.value().unwrap_or(0.0)),
            EventKind::Allocation => return self.add_allocation(event, names, packets),
            EventKind::Reading => return self.add_reading(event, names, packets),
            _ => return,
        };
        let key = GaugeKey {
            quantity,
            agent: event.agent,
        };
        self.gauge(key, names, packets)
            .raise_during(event, amount, packets);
    }

    fn add_reading(&mut self, event: &Event<'_>, names: &Names, packets: &mut Packets) {
        let quantity = Quantity::Reading {
            name: event.name,
            units: event.units(),
        };
        let key = GaugeKey {
            quantity,
            agent: event.agent,
        };
        if let Some(value) = event.value() {
            let track = self.gauge(key, names, packets).track;
            packets.counter(track, event.start, value);
        }
    }

    /// A free that names no agent has the one that last used its queue.
    fn scratch_block(&mut self, event: &Event<'_>) -> Block {
        let last_agent = self.agent_by_queue.entry(event.queue).or_default();
        *last_agent = event.agent.or(*last_agent);
        Block::Scratch {
            agent: *last_agent,
            queue: event.queue,
        }
    }

    fn add_allocation(&mut self, event: &Event<'_>, names: &Names, packets: &mut Packets) {
        let (quantity, block) = match names.text(event.category) {
            "REAL" => (Quantity::Allocated, Block::Address(event.address())),
            "VIRTUAL" => (Quantity::Allocated, Block::Handle(event.address())),
            "SCRATCH" => (Quantity::Scratch, self.scratch_block(event)),
            _ => return,
        };
        if let Some((key, size)) = self.held.remove(&block) {
            self.gauge(key, names, packets)
                .change(event.start, -size, packets);
        }
        if names.text(event.name).ends_with("ALLOC") {
            let key = GaugeKey {
                quantity,
                agent: event.agent,
            };
            let size = event.bytes() as f64;
            self.held.insert(block, (key, size));
            self.gauge(key, names, packets)
                .change(event.start, size, packets);
        }
    }

    fn gauge(&mut self, key: GaugeKey, names: &Names, packets: &mut Packets) -> &mut Gauge {
        self.gauges.entry(key).or_insert_with(|| Gauge {
            track: add_track(key.quantity, &self.process.agent(key.agent), names, packets),
            level: 0.0,
            endings: BinaryHeap::new(),
        })
    }

    pub fn finish(self, packets: &mut Packets) {
        for mut gauge in self.gauges.into_values() {
            gauge.expire(i64::MAX, packets);
        }
    }
}

fn add_track(quantity: Quantity, agent: &Agent, names: &Names, packets: &mut Packets) -> u64 {
    let label = format!("{} [{}]", agent.prefix, agent.index);
    let kind = &agent.kind;
    let name = match quantity {
        Quantity::Copying => format!("COPY BYTES to {label} ({kind})"),
        Quantity::Allocated => format!("ALLOCATE BYTES on {label} ({kind})"),
        Quantity::Scratch => format!("SCRATCH MEMORY on {label} ({kind})"),
        Quantity::Counter(name) => format!("{label} PMC {}", names.text(name)),
        Quantity::Reading { name, .. } => format!("{} on {label} ({kind})", names.text(name)),
    };
    let mut counter = CounterDescriptor::default();
    match quantity {
        Quantity::Counter(_) => {}
        Quantity::Reading { units, .. } => {
            let units = names.text(units);
            counter.unit_name = (!units.is_empty()).then(|| units.to_owned());
        }
        _ => counter.unit = Some(UNIT_SIZE_BYTES),
    }
    packets.add_named_track(name, Some(counter))
}
