//! Perfetto's track-event packets. Names and tracks are declared when first used, anew in each part of a trace.

use std::collections::HashMap;

use super::wire::Message;
use crate::cells::IdSet;
use crate::convert::events::{Name, Names};

/// Field numbers, from Perfetto's `trace_packet.proto` and the files that it imports.
mod field {
    pub const PACKET: u64 = 1;
    pub const TIMESTAMP: u64 = 8;
    pub const SEQUENCE: u64 = 10;
    pub const TRACK_EVENT: u64 = 11;
    pub const INTERNED_DATA: u64 = 12;
    pub const SEQUENCE_FLAGS: u64 = 13;
    pub const TRACK_DESCRIPTOR: u64 = 60;

    pub const CATEGORY: u64 = 3;
    pub const ANNOTATION: u64 = 4;
    pub const TYPE: u64 = 9;
    pub const NAME: u64 = 10;
    pub const TRACK: u64 = 11;
    pub const COUNTER_VALUE: u64 = 44;
    pub const FLOW: u64 = 47;
}

const STATE_CLEARED: u64 = 1;
const NEEDS_STATE: u64 = 2;
const UNIT_BYTES: u64 = 3;

enum Type {
    Begin = 1,
    End = 2,
    Instant = 3,
    Counter = 4,
}

/// Each is a field of `InternedData`.
#[derive(Clone, Copy)]
enum Interned {
    Category = 1,
    Name = 2,
    AnnotationName = 3,
    AnnotationText = 29,
}

pub enum Note {
    Integer(i64),
    Real(f64),
    Name(Name),
    Text(String),
}

pub enum Track {
    Process {
        pid: u64,
        name: String,
        command: String,
        hostname: String,
    },
    Thread {
        pid: u64,
        tid: u64,
        name: String,
    },
    Slices(String),
    Counter {
        name: String,
        counts_bytes: bool,
    },
}

pub struct Slice<'s> {
    pub track: u64,
    pub start: i64,
    /// `None` for an instant.
    pub end: Option<i64>,
    pub name: Name,
    pub category: Name,
    pub flow: Option<u64>,
    pub notes: &'s [(Name, Note)],
}

#[derive(Default)]
pub struct Packets {
    pub out: Message,
    /// The current process's tracks, with their parents, until they are declared.
    tracks: HashMap<u64, (Option<u64>, Track)>,
    last_track: u64,
    declared: IdSet,
    /// For each name, a bit for each table that has it.
    interned: Vec<u32>,
}

impl Packets {
    /// Forgets what was declared, so that what follows can be read alone.
    pub fn begin_part(&mut self) {
        (self.declared, self.interned) = Default::default();
        self.out.nested(field::PACKET, |packet| {
            packet
                .number(field::SEQUENCE, 1)
                .number(field::SEQUENCE_FLAGS, STATE_CLEARED)
        });
    }

    pub fn add_track(&mut self, parent: Option<u64>, track: Track) -> u64 {
        if parent.is_none() {
            self.tracks.clear();
        }
        self.last_track += 1;
        self.tracks.insert(self.last_track, (parent, track));
        self.last_track
    }

    pub fn declare(&mut self, uuid: u64) {
        if !self.declared.insert(uuid as i64) {
            return;
        }
        self.tracks[&uuid]
            .0
            .into_iter()
            .for_each(|parent| self.declare(parent));
        let (parent, track) = &self.tracks[&uuid];
        let parent = parent.unwrap_or(0);
        self.out.nested(field::PACKET, |packet| {
            packet
                .number(field::SEQUENCE, 1)
                .nested(field::TRACK_DESCRIPTOR, |descriptor| {
                    match (track, descriptor.number(1, uuid)) {
                        (
                            Track::Process {
                                pid,
                                name,
                                command,
                                hostname,
                            },
                            descriptor,
                        ) => descriptor.nested(3, |process| {
                            process
                                .number(1, *pid)
                                .bytes(2, command)
                                .bytes(6, name)
                                .bytes(8, hostname)
                        }),
                        (Track::Thread { pid, tid, name }, descriptor) => descriptor
                            .nested(4, |thread| {
                                thread.number(1, *pid).number(2, *tid).bytes(5, name)
                            }),
                        (Track::Slices(name), descriptor) => {
                            descriptor.bytes(2, name).number(5, parent)
                        }
                        (Track::Counter { name, counts_bytes }, descriptor) => descriptor
                            .bytes(2, name)
                            .number(5, parent)
                            .nested(8, |counter| {
                                if *counts_bytes {
                                    counter.number(3, UNIT_BYTES)
                                } else {
                                    counter
                                }
                            }),
                    }
                })
        });
    }

    fn intern(&mut self, table: Interned, name: Name, names: &Names) {
        if self
            .interned
            .get(name)
            .is_none_or(|tables| tables & 1 << table as u32 == 0)
        {
            self.interned.resize(self.interned.len().max(name + 1), 0);
            self.interned[name] |= 1 << table as u32;
            self.out.nested(field::PACKET, |packet| {
                packet
                    .number(field::SEQUENCE, 1)
                    .number(field::SEQUENCE_FLAGS, NEEDS_STATE)
                    .nested(field::INTERNED_DATA, |data| {
                        data.nested(table as u64, |entry| {
                            entry.number(1, id(name)).bytes(2, names.text(name))
                        })
                    })
            });
        }
    }

    fn event(
        &mut self,
        track: u64,
        time: i64,
        kind: Type,
        fill: impl FnOnce(&mut Message) -> &mut Message,
    ) {
        self.out.nested(field::PACKET, |packet| {
            packet
                .number(field::TIMESTAMP, time as u64)
                .number(field::SEQUENCE, 1)
                .number(field::SEQUENCE_FLAGS, NEEDS_STATE);
            packet.nested(field::TRACK_EVENT, |event| {
                fill(
                    event
                        .number(field::TYPE, kind as u64)
                        .number(field::TRACK, track),
                )
            })
        });
    }

    /// Both edges go out at once, since Perfetto sorts by time. So no slice is ever cut between two parts.
    pub fn slice(&mut self, slice: &Slice<'_>, names: &Names) {
        self.declare(slice.track);
        self.intern(Interned::Name, slice.name, names);
        self.intern(Interned::Category, slice.category, names);
        for (name, note) in slice.notes {
            self.intern(Interned::AnnotationName, *name, names);
            if let Note::Name(text) = note {
                self.intern(Interned::AnnotationText, *text, names);
            }
        }
        self.event(
            slice.track,
            slice.start,
            if slice.end.is_some() {
                Type::Begin
            } else {
                Type::Instant
            },
            |event| {
                event
                    .number(field::NAME, id(slice.name))
                    .number(field::CATEGORY, id(slice.category));
                for (name, note) in slice.notes {
                    event.nested(field::ANNOTATION, |annotation| {
                        match (note, annotation.number(1, id(*name))) {
                            (Note::Integer(number), annotation) => {
                                annotation.number(4, *number as u64)
                            }
                            (Note::Real(number), annotation) => {
                                annotation.fixed(5, number.to_bits())
                            }
                            (Note::Text(text), annotation) => annotation.bytes(6, text),
                            (Note::Name(text), annotation) => annotation.number(17, id(*text)),
                        }
                    });
                }
                if let Some(flow) = slice.flow {
                    event.fixed(field::FLOW, flow)
                } else {
                    event
                }
            },
        );
        slice
            .end
            .into_iter()
            .for_each(|end| self.event(slice.track, end, Type::End, |event| event));
    }

    pub fn counter(&mut self, track: u64, time: i64, value: f64) {
        self.declare(track);
        self.event(track, time, Type::Counter, |event| {
            event.fixed(field::COUNTER_VALUE, value.to_bits())
        });
    }
}

/// Perfetto counts interned texts from 1.
fn id(name: Name) -> u64 {
    name as u64 + 1
}
