//! Turns slices and counter values into packets.
//!
//! Names and tracks are declared when first used, and anew in each part of a trace, so that a part
//! opens alone. The output and the lists for a slice are reused, so an event allocates nothing.

use std::collections::HashMap;

use prost::Message;

use super::events::{self, AnnotationValue, EventType, NextEvent, Place};
use super::proto::{
    self, CounterDescriptor, DeclarationPacket, InternedData, InternedString, ProcessDescriptor,
    ThreadDescriptor, TrackDescriptor,
};
use crate::cells::IdSet;
use crate::convert::event::{Name, Names};

/// Perfetto interns texts apart for each use.
#[derive(Clone, Copy)]
enum TextUse {
    Category,
    EventName,
    AnnotationName,
    AnnotationValue,
}

pub struct Slice {
    pub track: u64,
    pub start: i64,
    /// `None` for an instant.
    pub end: Option<i64>,
    pub name: Name,
    pub category: Name,
}

#[derive(Default)]
pub struct Packets {
    /// Encoded, and not yet taken away.
    pub out: Vec<u8>,
    next_slice: NextEvent,
    /// The texts that the next slice's annotations use, and that may not be declared yet.
    next_texts: Vec<(TextUse, Name)>,
    /// The current process's tracks, by uuid.
    tracks: HashMap<u64, TrackDescriptor>,
    process_track: u64,
    last_track: u64,
    declared_tracks: IdSet,
    /// For each name, a bit for each [`TextUse`] that it is interned for.
    interned: Vec<u8>,
}

impl Packets {
    /// Forgets what was declared, so that what follows can be read alone.
    pub fn begin_part(&mut self) {
        self.declared_tracks = IdSet::default();
        self.interned.clear();
        self.push(&DeclarationPacket {
            sequence_flags: Some(proto::SEQ_INCREMENTAL_STATE_CLEARED),
            ..declaration()
        });
    }

    /// A track of no process. It lasts until the next process begins.
    pub fn add_global_track(&mut self, name: &str) -> u64 {
        self.add_track(TrackDescriptor {
            name: Some(name.to_owned()),
            ..TrackDescriptor::default()
        })
    }

    /// The tracks that are added from now on belong to this process. Returns its own.
    pub fn begin_process(&mut self, process: ProcessDescriptor) -> u64 {
        self.tracks.clear();
        self.process_track = self.add_track(TrackDescriptor {
            process: Some(process),
            ..TrackDescriptor::default()
        });
        self.declare(self.process_track);
        self.process_track
    }

    pub fn add_thread_track(&mut self, thread: ThreadDescriptor) -> u64 {
        self.add_track(TrackDescriptor {
            thread: Some(thread),
            ..TrackDescriptor::default()
        })
    }

    /// Without `counter`, the track holds slices.
    pub fn add_named_track(&mut self, name: String, counter: Option<CounterDescriptor>) -> u64 {
        self.add_track(TrackDescriptor {
            name: Some(name),
            parent_uuid: Some(self.process_track),
            counter,
            ..TrackDescriptor::default()
        })
    }

    fn add_track(&mut self, mut track: TrackDescriptor) -> u64 {
        self.last_track += 1;
        track.uuid = self.last_track;
        self.tracks.insert(track.uuid, track);
        self.last_track
    }

    /// Adds to the next slice.
    #[inline]
    pub fn annotate(&mut self, name: Name, value: AnnotationValue<'_>) {
        self.next_texts.push((TextUse::AnnotationName, name));
        self.next_slice.annotate(iid(name), value);
    }

    pub fn annotate_with_name(&mut self, name: Name, text: Name) {
        self.next_texts.push((TextUse::AnnotationValue, text));
        self.annotate(name, AnnotationValue::StringIid(iid(text)));
    }

    /// Adds the next slice to a flow. Perfetto joins the slices of one in order of their starts.
    pub fn join_flow(&mut self, flow: u64) {
        self.next_slice.join_flow(flow);
    }

    /// Both edges go out at once, since Perfetto sorts by time. So no slice spans two parts.
    pub fn slice(&mut self, slice: &Slice, names: &Names) {
        self.declare(slice.track);
        self.intern_texts(slice, names);
        let begin = Place {
            kind: (slice.end).map_or(EventType::Instant, |_| EventType::SliceBegin),
            track: slice.track,
            time: slice.start,
        };
        (self.next_slice).write_named(&mut self.out, begin, iid(slice.name), iid(slice.category));
        if let Some(time) = slice.end {
            let kind = EventType::SliceEnd;
            events::write_bare(
                &mut self.out,
                Place {
                    kind,
                    time,
                    ..begin
                },
                None,
            );
        }
    }

    pub fn counter(&mut self, track: u64, time: i64, value: f64) {
        self.declare(track);
        let kind = EventType::Counter;
        events::write_bare(&mut self.out, Place { kind, track, time }, Some(value));
    }

    fn declare(&mut self, track: u64) {
        if self.declared_tracks.insert(track as i64) {
            self.declare(self.process_track);
            self.push(&DeclarationPacket {
                track_descriptor: self.tracks.get(&track).cloned(),
                ..declaration()
            });
        }
    }

    fn intern_texts(&mut self, slice: &Slice, names: &Names) {
        self.interned.resize(names.all().len(), 0);
        self.intern(TextUse::EventName, slice.name, names);
        self.intern(TextUse::Category, slice.category, names);
        while let Some((text_use, name)) = self.next_texts.pop() {
            self.intern(text_use, name, names);
        }
    }

    #[inline]
    fn intern(&mut self, text_use: TextUse, name: Name, names: &Names) {
        let bit = 1 << text_use as u8;
        if self.interned[name] & bit == 0 {
            self.interned[name] |= bit;
            self.declare_text(text_use, iid(name), names.text(name));
        }
    }

    #[cold]
    fn declare_text(&mut self, text_use: TextUse, iid: u64, text: &str) {
        let mut data = InternedData::default();
        let field = match text_use {
            TextUse::Category => &mut data.event_category,
            TextUse::EventName => &mut data.event_name,
            TextUse::AnnotationName => &mut data.debug_annotation_name,
            TextUse::AnnotationValue => &mut data.debug_annotation_string_value,
        };
        *field = Some(InternedString {
            iid,
            text: text.to_owned(),
        });
        self.push(&DeclarationPacket {
            interned_data: Some(data),
            sequence_flags: Some(proto::SEQ_NEEDS_INCREMENTAL_STATE),
            ..declaration()
        });
    }

    #[expect(clippy::expect_used, reason = "a vector never runs out of room")]
    fn push(&mut self, packet: &DeclarationPacket) {
        self.out.push(proto::PACKET_KEY);
        packet
            .encode_length_delimited(&mut self.out)
            .expect("room in a vector");
    }
}

fn declaration() -> DeclarationPacket {
    DeclarationPacket {
        trusted_packet_sequence_id: proto::SEQUENCE,
        ..DeclarationPacket::default()
    }
}

/// Perfetto counts interned texts from 1.
fn iid(name: Name) -> u64 {
    name as u64 + 1
}
