//! Parses a whole trace in one pass, with its keys in any order.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::events::{self, Segment};
use super::header::Header;
use super::json::Fault;
use super::mapping::{Dropped, Mapped, Notes};
use super::text::Text;
use crate::error::Result;
use crate::source::trace::Process;

/// How the text is shared out.
#[derive(Clone, Copy)]
pub struct Pace {
    pub threads: usize,
    pub segment_bytes: usize,
}

#[derive(Default)]
pub struct Trace {
    pub header: Header,
    pub has_event_list: bool,
    /// By the rank that a merged file gives them.
    pub processes: BTreeMap<i64, (Process, Notes)>,
    pub dropped: Dropped,
}

pub fn parse(text: &mut Text<'_>, pace: Pace) -> Result<Trace> {
    let mut trace = Trace::default();
    if text.scan(|cursor| cursor.take(b'['))? {
        trace.read_events(text, pace)?;
    } else {
        text.scan(|cursor| cursor.expect(b'{'))?;
        let mut is_first = true;
        while let Some(key) = text.scan(|cursor| Ok(cursor.key(is_first)?.map(<[u8]>::to_vec)))? {
            is_first = false;
            if key == b"traceEvents" {
                text.scan(|cursor| cursor.expect(b'['))?;
                trace.read_events(text, pace)?;
            } else {
                text.scan(|cursor| trace.header.read(&key, cursor))?;
            }
        }
    }
    // What follows could be a second trace, which must not be lost in silence.
    if text.skip_blanks()? {
        return Err(text.refusal(Fault::Invalid));
    }
    Ok(trace)
}

impl Trace {
    /// From just after the list's `[` to just after its `]`.
    fn read_events(&mut self, text: &mut Text<'_>, pace: Pace) -> Result<()> {
        /// Several for each thread even out their ends, and a limit keeps memory flat.
        const SEGMENTS_PER_THREAD: usize = 4;
        const MAX_SEGMENTS: usize = 128;
        self.has_event_list = true;
        let segments = match pace.threads {
            1 => 1,
            threads => MAX_SEGMENTS.min(threads * SEGMENTS_PER_THREAD),
        };
        loop {
            text.fill(segments * pace.segment_bytes)?;
            let mut parsed = 0;
            let mut last_outcome = Ok(false);
            for Segment {
                mapped,
                end,
                outcome,
            } in events::parse(text.rest(), pace.segment_bytes, pace.threads)?
            {
                self.append(mapped)?;
                parsed = end;
                last_outcome = outcome;
            }
            text.advance(parsed);
            match last_outcome {
                Ok(true) => return Ok(()),
                Err(Fault::Cut) if parsed == 0 => text.grow()?,
                Ok(false) | Err(Fault::Cut) => {}
                Err(fault) => return Err(text.refusal(fault)),
            }
        }
    }

    fn append(&mut self, mapped: Mapped) -> Result<()> {
        for (rank, (batch, later_notes)) in mapped.ranks {
            let (process, notes) = match self.processes.entry(rank) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert((Process::new()?, Notes::default())),
            };
            process.append(batch)?;
            notes.append(later_notes);
        }
        for (kind, count) in mapped.dropped.0 {
            self.dropped.add(kind, count);
        }
        Ok(())
    }
}
