//! Which tables hold events, and which of their columns place those in time.

use crate::cells::ColumnRequest;
use crate::sqlite::definition::Definition;

/// For instants, both are `timestamp`.
#[derive(Clone, Copy)]
pub struct TimeColumns {
    pub start: &'static str,
    pub end: &'static str,
}

impl TimeColumns {
    pub fn of(definition: &Definition) -> Option<Self> {
        let pairs = [("start", "end"), ("timestamp", "timestamp")];
        let (start, end) = pairs
            .into_iter()
            .find(|(start, end)| definition.has(start) && definition.has(end))?;
        is_event_data(definition).then_some(Self { start, end })
    }

    pub fn names(self) -> Vec<&'static str> {
        if self.start == self.end {
            vec![self.start]
        } else {
            vec![self.start, self.end]
        }
    }

    pub fn requests(self) -> Vec<ColumnRequest> {
        ColumnRequest::integers(&self.names())
    }
}

/// False for the tables that describe the process, and for those that users added.
pub(super) fn is_event_data(definition: &Definition) -> bool {
    definition.base.starts_with("rocpd_") && !definition.base.starts_with("rocpd_info_")
}
