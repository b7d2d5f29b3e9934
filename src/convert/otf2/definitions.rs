//! An archive's global definitions and its anchor file.
//!
//! Events refer to regions and locations by id, so definitions are collected while the events
//! stream by, and written last.

use std::io;
use std::path::PathBuf;

use xxhash_rust::xxh3::Xxh3;

use super::buffer::{
    Buffer, CHUNK_START, DEFINITION_CHUNK, EVENT_CHUNK, FILE_END, Fields, UNDEFINED,
};
use crate::convert::event::{Name, Names};
use crate::package::manifest::WRITER;
use crate::time::Span;

pub const TYPE_UINT64: u8 = 4;
pub const TYPE_STRING: u8 = 11;
const PARADIGM_HIP: u8 = 23;
const GROUP_PROCESS: u8 = 1;
const GROUP_ACCELERATOR: u8 = 2;
const CPU_THREAD: u8 = 1;
const GPU_STREAM: u8 = 2;
const TICKS_PER_SECOND: u64 = 1_000_000_000;

const CLOCK_PROPERTIES: u8 = 5;
const STRING: u8 = 10;
const NODE_DOMAIN: u8 = 27;

/// A definition's record type. Each kind counts its own ids from 0.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Record {
    Attribute = 11,
    Node = 12,
    Group = 13,
    Location = 14,
    Region = 15,
}

#[derive(Clone, Copy)]
pub enum Domain {
    Machine = 0,
    SharedMemory = 1,
    Accelerator = 7,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    Function = 1,
    DataTransfer = 30,
    Allocate = 35,
    Deallocate = 36,
}

/// Strings are the conversion's [`Names`], under the same numbers.
#[derive(Default)]
pub struct Definitions {
    records: Vec<(u8, Fields)>,
    counts: [u64; 5],
}

impl Definitions {
    fn add(
        &mut self,
        record: Record,
        name: Name,
        fill: impl FnOnce(&mut Fields) -> &mut Fields,
    ) -> u64 {
        let id = self.count(record);
        let mut fields = Fields::default();
        fill(fields.numbers(&[id, name as u64]));
        self.records.push((record as u8, fields));
        self.counts[record as usize - Record::Attribute as usize] += 1;
        id
    }

    fn count(&self, record: Record) -> u64 {
        self.counts[record as usize - Record::Attribute as usize]
    }

    pub fn attribute(&mut self, name: Name, kind: u8) -> u64 {
        self.add(Record::Attribute, name, |fields| {
            fields.byte(kind).number(name as u64)
        })
    }

    pub fn node(&mut self, name: Name, class: Name, parent: u64, domain: Domain) -> u64 {
        let id = self.add(Record::Node, name, |fields| {
            fields.numbers(&[class as u64, parent])
        });
        let mut fields = Fields::default();
        fields.number(id).byte(domain as u8);
        self.records.push((NODE_DOMAIN, fields));
        id
    }

    /// A process, or with a `creator` an accelerator that it uses.
    pub fn group(&mut self, name: Name, node: u64, creator: Option<u64>) -> u64 {
        let kind = creator.map_or(GROUP_PROCESS, |_| GROUP_ACCELERATOR);
        self.add(Record::Group, name, |fields| {
            fields
                .byte(kind)
                .numbers(&[node, creator.unwrap_or(UNDEFINED)])
        })
    }

    pub fn location(&mut self, name: Name, is_thread: bool, events: u64, group: u64) {
        let kind = if is_thread { CPU_THREAD } else { GPU_STREAM };
        self.add(Record::Location, name, |fields| {
            fields.byte(kind).numbers(&[events, group])
        });
    }

    pub fn region(&mut self, name: Name, description: Name, role: Role) -> u64 {
        self.add(Record::Region, name, |fields| {
            // The byte is the region type of OTF2 1.0.
            fields.number(description as u64).byte(0);
            // No source file or lines; then the canonical name.
            fields.numbers(&[UNDEFINED, 0, 0, name as u64]);
            // The last number holds flags.
            fields.byte(role as u8).byte(PARADIGM_HIP).number(0)
        })
    }

    /// Writes the definitions, and returns the contents of the anchor file.
    pub fn write(mut self, path: PathBuf, names: &Names, span: Span) -> io::Result<Vec<u8>> {
        let mut buffer = Buffer::new(path, DEFINITION_CHUNK);
        let mut digest = Xxh3::new();
        let mut push = |kind: u8, body: &Fields| {
            digest.update(&body.0);
            buffer.push(Fields::default().record(kind, body))
        };
        let length = span.end.abs_diff(span.start);
        let clock = [TICKS_PER_SECOND, span.start as u64, length, UNDEFINED];
        push(CLOCK_PROPERTIES, Fields::default().numbers(&clock))?;
        for (id, text) in names.all().iter().enumerate() {
            push(STRING, &string(id as u64, text))?;
        }
        self.records.sort_by_key(|(kind, _)| *kind);
        for (kind, body) in &self.records {
            push(*kind, body)?;
        }
        buffer.finish()?;
        let definitions = 1 + names.all().len() + self.records.len();
        Ok(anchor(
            self.count(Record::Location),
            definitions as u64,
            digest.digest(),
        ))
    }
}

/// A string ends with a zero, and must fit in a chunk.
fn string(id: u64, text: &str) -> Fields {
    let kept = &text[..text.floor_char_boundary(DEFINITION_CHUNK / 4)];
    let mut fields = Fields::default();
    fields.number(id);
    fields
        .raw(kept.replace('\0', "\u{fffd}").as_bytes())
        .byte(0);
    fields
}

fn anchor(locations: u64, definitions: u64, trace_id: u64) -> Vec<u8> {
    let mut anchor = Fields::default();
    anchor.raw(&CHUNK_START).raw(b"OTF2\0");
    // The anchor's own version, the trace format's, and OTF2 3.0.0.
    anchor.raw(&[3, 2, 3, 0, 0]);
    anchor.raw(&(EVENT_CHUNK as u64).to_le_bytes());
    anchor.raw(&(DEFINITION_CHUNK as u64).to_le_bytes());
    // Plain files, not compressed.
    anchor.raw(&[1, 1]);
    anchor.raw(&locations.to_le_bytes());
    anchor.raw(&definitions.to_le_bytes());
    // No machine name; the creator; no description or properties.
    anchor.byte(0).raw(WRITER.as_bytes()).raw(&[0; 6]);
    anchor.raw(&trace_id.to_le_bytes());
    // No snapshots or thumbnails.
    anchor.raw(&[0; 8]);
    anchor.raw(&FILE_END).byte(0);
    anchor.0
}
