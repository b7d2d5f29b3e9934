//! Notices kernels that start before the calls that launched them.
//!
//! Perfetto draws a flow from the earlier slice to the later, so their arrows run backwards. Events
//! pass here in order of start anyway, which saves the pass that `anomalies` would make.

use crate::cells::{FastMap, IdSet};
use crate::convert::event::{Event, EventKind};

struct Waiting {
    first_start: i64,
    kernels: u64,
}

#[derive(Default)]
pub struct LaunchOrder {
    /// The stacks whose call has passed.
    called: IdSet,
    /// By stack, the kernels that have passed before their call.
    waiting: FastMap<i64, Waiting>,
}

impl LaunchOrder {
    /// Returns how many kernels this event shows to be early.
    pub fn add(&mut self, event: &Event<'_>) -> u64 {
        let Some(stack_id) = event.stack_id.filter(|_| event.is_linked) else {
            return 0;
        };
        match event.kind {
            EventKind::Call => {
                self.called.insert(stack_id);
                let waiting = self.waiting.remove(&stack_id);
                let early = waiting.filter(|waiting| waiting.first_start < event.start);
                early.map_or(0, |waiting| waiting.kernels)
            }
            // A kernel at 0 has no known time.
            EventKind::Kernel if event.start != 0 && !self.called.contains(stack_id) => {
                let none = Waiting {
                    first_start: event.start,
                    kernels: 0,
                };
                self.waiting.entry(stack_id).or_insert(none).kernels += 1;
                0
            }
            _ => 0,
        }
    }
}
