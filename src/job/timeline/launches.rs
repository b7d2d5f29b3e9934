//! Finds the call that launched a kernel. The two share a `stack_id`, which each has through its
//! event.

use crate::cells::{ColumnRequest, Integers};
use crate::error::Result;
use crate::job::id_map::IdMap;
use crate::job::interval::Interval;
use crate::partition::Partition;
use crate::source::WHOLE;
use crate::time::Span;

#[derive(Clone, Copy)]
pub struct Launch {
    /// That of the first call on the stack.
    pub thread: i64,
    /// It covers all calls on the stack.
    pub call: Interval,
}

/// The `stack_id` of each event that has one.
#[derive(Default)]
pub struct Stacks(IdMap);

impl Stacks {
    pub fn read(partition: &Partition) -> Result<Self> {
        let mut stacks = Self::default();
        let Some(table) = partition.table("rocpd_event") else {
            return Ok(stacks);
        };
        let columns = ColumnRequest::integers(&["id", "stack_id"]);
        for chunk in partition.read(table, &WHOLE, &columns, &[])? {
            let chunk = chunk?;
            let [events, stack_ids] = chunk.integer_columns();
            stacks.add(&events, &stack_ids);
        }
        Ok(stacks)
    }

    pub fn add(&mut self, events: &Integers, stack_ids: &Integers) {
        if let Some((events, stack_ids)) = events.without_nulls().zip(stack_ids.without_nulls()) {
            return self.0.insert_nonzero(events, stack_ids);
        }
        for pair in events.0.iter().zip(&stack_ids.0) {
            if let (Some(event), Some(stack_id)) = pair
                && stack_id != 0
            {
                self.0.insert(event, stack_id);
            }
        }
    }

    #[inline]
    pub fn of(&self, event: i64) -> Option<i64> {
        self.0.get(event)
    }
}

#[derive(Default)]
pub struct Launches {
    origin: i64,
    pub(super) stacks: Stacks,
    /// These three go by stack.
    threads: IdMap,
    starts: IdMap,
    ends: IdMap,
}

impl Launches {
    pub(super) fn new(origin: i64) -> Self {
        Self {
            origin,
            ..Self::default()
        }
    }

    /// The event's stack must be known by now.
    #[inline]
    pub(super) fn add_call(&mut self, event: i64, thread: i64, mut span: Span) {
        let Some(stack) = self.stacks.of(event) else {
            return;
        };
        match self.span(stack) {
            Some(known) => {
                span.start = span.start.min(known.start);
                span.end = span.end.max(known.end);
            }
            None => self.threads.insert(stack, thread),
        }
        self.starts.insert(stack, span.start);
        self.ends.insert(stack, span.end);
    }

    /// That of a kernel, by its event.
    #[inline]
    pub fn of(&self, event: i64) -> Option<Launch> {
        let stack = self.stacks.of(event)?;
        Some(Launch {
            thread: self.threads.get(stack)?,
            call: Interval::since(self.origin, self.span(stack)?),
        })
    }

    #[inline]
    fn span(&self, stack: i64) -> Option<Span> {
        Some(Span {
            start: self.starts.get(stack)?,
            end: self.ends.get(stack)?,
        })
    }
}
