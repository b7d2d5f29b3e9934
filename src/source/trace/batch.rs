//! The rows of some consecutive events, with ids that hold only within the batch.
//!
//! This is most of the work of mapping, and needs nothing from other batches.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::event::{Activity, Argument, Event, Geometry};
use crate::cells::FastMap;
use crate::source::columns::{Layout, NULL, Rows};
use crate::time::Span;

pub const EVENTS: Layout<4, 1> = Layout {
    integers: [
        "category_id",
        "stack_id",
        "parent_stack_id",
        "correlation_id",
    ],
    texts: ["extdata"],
};
pub const ARGUMENTS: Layout<2, 3> = Layout {
    integers: ["event_id", "position"],
    texts: ["type", "name", "value"],
};
pub const REGIONS: Layout<5, 0> = Layout {
    integers: ["event_id", "name_id", "tid", "start", "end"],
    texts: [],
};
/// The columns of a row of device work, which `device.rs` reads.
pub const WORK_COLUMNS: usize = 17;

/// These take their grid in work-items, and all other calls in blocks.
const LAUNCHES_IN_WORK_ITEMS: [&str; 2] = ["hipExtModuleLaunchKernel", "hipHccModuleLaunchKernel"];

/// Numbers texts from 0, in the order in which they are first seen.
#[derive(Default)]
pub struct Names {
    numbers: FastMap<Arc<str>, i64>,
    pub all: Vec<Arc<str>>,
}

impl Names {
    pub fn number(&mut self, name: &str) -> i64 {
        if let Some(number) = self.numbers.get(name) {
            return *number;
        }
        let number = self.all.len() as i64;
        let name: Arc<str> = name.into();
        self.numbers.insert(Arc::clone(&name), number);
        self.all.push(name);
        number
    }
}

/// What GPU work needs to know of its call.
#[derive(Clone, Copy)]
pub struct Call {
    pub correlation: i64,
    pub thread: i64,
    /// A position among the calls' geometries.
    pub geometry: Option<u32>,
    pub takes_work_items: bool,
}

/// What depends on all events but not on how they are cut into batches.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub events: i64,
    /// The sum of a hash of each event.
    pub digest: u64,
    /// Of the events that do not start at 0.
    pub span: Option<Span>,
    pub starts_at_zero: u64,
}

impl Totals {
    #[inline]
    pub fn add(&mut self, other: Self) {
        self.events += other.events;
        self.digest = self.digest.wrapping_add(other.digest);
        self.span = match (self.span, other.span) {
            (Some(own), Some(other)) => Some(own.with(other)),
            (own, other) => own.or(other),
        };
        self.starts_at_zero += other.starts_at_zero;
    }

    fn of(event: &Event<'_>) -> Self {
        let thread = event.thread.unwrap_or(0);
        let name = xxh3_64(event.name.as_bytes()) as i64;
        let facts = [event.start, event.end, event.correlation, thread, name].map(i64::to_le_bytes);
        let span = Span {
            start: event.start.min(event.end),
            end: event.end.max(event.start),
        };
        Self {
            events: 1,
            digest: xxh3_64(facts.as_flattened()),
            span: (event.start != 0).then_some(span),
            starts_at_zero: u64::from(event.start == 0),
        }
    }
}

/// Each table but `events` starts with the event's number and, if it has one, its name's.
#[derive(Default)]
pub struct Batch {
    pub(super) names: Names,
    pub(super) events: Rows<4, 1>,
    pub(super) arguments: Rows<2, 3>,
    pub(super) regions: Rows<5, 0>,
    /// Event, name, thread and time.
    pub(super) instants: Vec<[i64; 4]>,
    pub(super) work: Rows<WORK_COLUMNS, 0>,
    pub(super) calls: Vec<Call>,
    pub(super) geometries: Vec<Geometry>,
    pub(super) totals: Totals,
}

impl Batch {
    /// Whether a reader that may cut anywhere should start a new batch.
    pub fn is_full(&self) -> bool {
        self.events.count() >= 8192
            || self.events.text_bytes() + self.arguments.text_bytes() >= 16 << 20
    }

    pub fn push<'a>(
        &mut self,
        event: &Event<'_>,
        arguments: impl IntoIterator<Item = Argument<'a>>,
    ) {
        let number = self.totals.events;
        self.totals.add(Totals::of(event));
        self.push_event(event);
        for (argument, position) in arguments.into_iter().zip(0..) {
            let texts = [argument.kind, &argument.name, &argument.value];
            self.arguments.push([number, position], texts);
        }
        let name = self.names.number(event.name);
        let Event {
            start,
            end,
            correlation,
            ..
        } = *event;
        let thread = event.thread.unwrap_or(0);
        match event.activity {
            Activity::Device(work) => {
                let known = |value: Option<i64>| value.unwrap_or(NULL);
                let Geometry { grid, block, bytes } = work.geometry;
                #[rustfmt::skip]
                let row = [
                    number, name, work.kind.code(), start, end, correlation,
                    known(event.thread), known(work.device), known(work.stream), known(work.target),
                    known(bytes), grid[0], grid[1], grid[2], block[0], block[1], block[2],
                ];
                self.work.push(row, []);
            }
            Activity::Mark | Activity::Instant => self.instants.push([number, name, thread, start]),
            _ => self.regions.push([number, name, thread, start, end], []),
        }
        if let Activity::Call(geometry) = event.activity
            && correlation != 0
        {
            let has_geometry = geometry != Geometry::default();
            self.calls.push(Call {
                correlation,
                thread,
                geometry: has_geometry.then_some(self.geometries.len() as u32),
                takes_work_items: LAUNCHES_IN_WORK_ITEMS.contains(&event.name),
            });
            self.geometries.extend(has_geometry.then_some(geometry));
        }
    }

    fn push_event(&mut self, event: &Event<'_>) {
        let category = self.names.number(event.activity.category());
        let is_marker = matches!(event.activity, Activity::Range | Activity::Mark);
        let message = is_marker.then(|| serde_json::json!({ "message": event.name }).to_string());
        let extdata = message.as_deref().or(event.extdata).unwrap_or("{}");
        // Analyses join on the stack, so only calls and what they launch may have one.
        let is_linked = matches!(event.activity, Activity::Call(_) | Activity::Device(_));
        let stack = if is_linked { event.correlation } else { 0 };
        self.events
            .push([category, stack, 0, event.external_id], [extdata]);
    }
}
