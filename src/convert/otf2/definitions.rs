//! An archive's global definitions and its anchor file.

use std::io;
use std::path::PathBuf;

use super::buffer::{
    Buffer, CHUNK_START, DEFINITION_CHUNK, EVENT_CHUNK, FILE_END, Fields, UNDEFINED,
};
use crate::convert::events::{Name, Names};
use crate::package::manifest::WRITER;
use crate::time::Span;

pub const TYPE_UINT64: u8 = 4;
pub const TYPE_STRING: u8 = 11;
const PARADIGM_HIP: u8 = 23;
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
        let (id, mut fields) = (self.count(record), Fields::default());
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
        let (id, mut fields) = (
            self.add(Record::Node, name, |fields| {
                fields.numbers(&[class as u64, parent])
            }),
            Fields::default(),
        );
        fields.number(id).byte(domain as u8);
        self.records.push((NODE_DOMAIN, fields));
        id
    }

    /// A process, or with a `creator` an accelerator that it uses.
    pub fn group(&mut self, name: Name, node: u64, creator: Option<u64>) -> u64 {
        self.add(Record::Group, name, |fields| {
            fields
                .byte(if creator.is_some() { 2 } else { 1 })
                .numbers(&[node, creator.unwrap_or(UNDEFINED)])
        })
    }

    pub fn location(&mut self, name: Name, is_thread: bool, events: u64, group: u64) {
        self.add(Record::Location, name, |fields| {
            fields
                .byte(if is_thread { 1 } else { 2 })
                .numbers(&[events, group])
        });
    }

    pub fn region(&mut self, name: Name, description: Name, role: Role) -> u64 {
        self.add(Record::Region, name, |fields| {
            fields
                .number(description as u64)
                .byte(0)
                .numbers(&[UNDEFINED, 0, 0, name as u64])
                .byte(role as u8)
                .byte(PARADIGM_HIP)
                .number(0)
        })
    }

    /// Writes the definitions, and returns the contents of the anchor file.
    pub fn write(mut self, path: PathBuf, names: &Names, span: Span) -> io::Result<Vec<u8>> {
        let (mut buffer, mut digest) = (
            Buffer::new(path, DEFINITION_CHUNK),
            xxhash_rust::xxh3::Xxh3::new(),
        );
        let mut push = |kind: u8, body: &Fields| {
            digest.update(&body.0);
            buffer.push(Fields::default().record(kind, body))
        };
        push(
            CLOCK_PROPERTIES,
            Fields::default().numbers(&[
                1_000_000_000,
                span.start as u64,
                span.end.abs_diff(span.start),
                UNDEFINED,
            ]),
        )?;
        for (id, text) in names.all().iter().enumerate() {
            let text =
                text[..text.floor_char_boundary(DEFINITION_CHUNK / 4)].replace('\0', "\u{fffd}");
            push(
                STRING,
                Fields::default()
                    .number(id as u64)
                    .raw(text.as_bytes())
                    .byte(0),
            )?;
        }
        self.records.sort_by_key(|(kind, _)| *kind);
        self.records
            .iter()
            .try_for_each(|(kind, body)| push(*kind, body))?;
        buffer.finish()?;
        let (mut anchor, definitions) = (
            Fields::default(),
            1 + names.all().len() + self.records.len(),
        );
        // The anchor's own version, the trace format's, and OTF2 3.0.0.
        anchor
            .raw(&CHUNK_START)
            .raw(b"OTF2\0")
            .raw(&[3, 2, 3, 0, 0]);
        anchor
            .raw(&(EVENT_CHUNK as u64).to_le_bytes())
            .raw(&(DEFINITION_CHUNK as u64).to_le_bytes());
        // Plain files, not compressed.
        anchor
            .raw(&[1, 1])
            .raw(&self.count(Record::Location).to_le_bytes())
            .raw(&(definitions as u64).to_le_bytes());
        // No machine name, description or properties; after the trace's id, no snapshots or thumbnails.
        anchor
            .byte(0)
            .raw(WRITER.as_bytes())
            .raw(&[0; 6])
            .raw(&digest.digest().to_le_bytes())
            .raw(&[0; 8])
            .raw(&FILE_END)
            .byte(0);
        Ok(anchor.0)
    }
}
