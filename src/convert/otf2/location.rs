//! The event file of one location.
//!
//! A reader wants its records in order of time, but slices arrive in order of start. So each open
//! slice waits on a stack, and is left when a later start passes its end.

use std::io;
use std::path::Path;

use super::buffer::{Buffer, EVENT_CHUNK, Fields};
use super::definitions::Definitions;
use crate::convert::event::{Event, Name};

const TIMESTAMP: u8 = 5;
const ATTRIBUTES: u8 = 6;
const ENTER: u8 = 12;
const LEAVE: u8 = 13;

pub struct Location {
    name: Name,
    is_thread: bool,
    group: u64,
    buffer: Buffer,
    /// The end and the region of each open slice, outermost first.
    open: Vec<(i64, u64)>,
    /// Reused for each record.
    fields: Fields,
}

impl Location {
    pub fn create(
        folder: &Path,
        id: u64,
        name: Name,
        is_thread: bool,
        group: u64,
    ) -> io::Result<Self> {
        // Readers look for a location's own definitions, though it has none.
        Buffer::new(folder.join(format!("{id}.def")), EVENT_CHUNK).finish()?;
        let buffer = Buffer::new(folder.join(format!("{id}.evt")), EVENT_CHUNK);
        Ok(Self {
            name,
            is_thread,
            group,
            buffer,
            open: Vec::new(),
            fields: Fields::default(),
        })
    }

    pub fn enter(&mut self, event: &Event<'_>, region: u64, attributes: &Fields) -> io::Result<()> {
        self.leave_until(event.start)?;
        self.open.push((event.end, region));
        self.record(event.start, Some(attributes), ENTER, region)
    }

    pub fn finish(mut self, definitions: &mut Definitions) -> io::Result<()> {
        self.leave_until(i64::MAX)?;
        definitions.location(self.name, self.is_thread, self.buffer.events, self.group);
        self.buffer.finish()
    }

    fn leave_until(&mut self, time: i64) -> io::Result<()> {
        while let Some((end, region)) = self.open.pop_if(|(end, _)| *end <= time) {
            self.record(end, None, LEAVE, region)?;
        }
        Ok(())
    }

    fn record(
        &mut self,
        time: i64,
        attributes: Option<&Fields>,
        kind: u8,
        region: u64,
    ) -> io::Result<()> {
        self.fields.0.clear();
        self.fields.byte(TIMESTAMP).raw(&time.to_le_bytes());
        if let Some(attributes) = attributes {
            self.fields.record(ATTRIBUTES, attributes);
        }
        self.fields.byte(kind).number(region);
        self.buffer.push(&self.fields)?;
        self.buffer.events += 1;
        Ok(())
    }
}
