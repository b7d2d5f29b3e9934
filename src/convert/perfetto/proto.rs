//! The part of Perfetto's trace format that we write, as prost messages.
//!
//! They are declared by hand so that the build needs no `protoc`. Field names and tags are those of
//! Perfetto's `TracePacket` and the messages within it. Two liberties make encoding quicker, and
//! give the same bytes: a repeated field that we set once is declared as a single one, and each use
//! of a packet has a message with only its own fields.

use std::fmt::Debug;

use prost::{Message, Oneof};

/// A trace is a list of packets in field 1, so this key comes before each packet's length.
pub const PACKET_KEY: u8 = 1 << 3 | 2;

pub const SEQ_INCREMENTAL_STATE_CLEARED: u32 = 1;
pub const SEQ_NEEDS_INCREMENTAL_STATE: u32 = 2;

pub const TYPE_SLICE_BEGIN: u32 = 1;
pub const TYPE_SLICE_END: u32 = 2;
pub const TYPE_INSTANT: u32 = 3;
pub const TYPE_COUNTER: u32 = 4;

pub const UNIT_SIZE_BYTES: u32 = 3;

/// A `TracePacket` that declares something for the events after it.
#[derive(Message)]
pub struct DeclarationPacket {
    #[prost(uint32, required, tag = "10")]
    pub trusted_packet_sequence_id: u32,
    #[prost(message, optional, tag = "12")]
    pub interned_data: Option<InternedData>,
    #[prost(uint32, optional, tag = "13")]
    pub sequence_flags: Option<u32>,
    #[prost(message, optional, tag = "60")]
    pub track_descriptor: Option<TrackDescriptor>,
}

/// A `TracePacket` with a `TrackEvent`.
#[derive(Message)]
pub struct EventPacket<E: Message + Default + Debug> {
    #[prost(uint64, required, tag = "8")]
    pub timestamp: u64,
    #[prost(uint32, required, tag = "10")]
    pub trusted_packet_sequence_id: u32,
    #[prost(message, required, tag = "11")]
    pub track_event: E,
    #[prost(uint32, required, tag = "13")]
    pub sequence_flags: u32,
}

/// A `TrackEvent` that begins a slice, or is an instant.
#[derive(Message)]
pub struct NamedEvent {
    #[prost(uint64, required, tag = "3")]
    pub category_iid: u64,
    #[prost(message, repeated, tag = "4")]
    pub debug_annotations: Vec<DebugAnnotation>,
    #[prost(uint32, required, tag = "9")]
    pub r#type: u32,
    #[prost(uint64, required, tag = "10")]
    pub name_iid: u64,
    #[prost(uint64, required, tag = "11")]
    pub track_uuid: u64,
    #[prost(fixed64, repeated, packed = "false", tag = "47")]
    pub flow_ids: Vec<u64>,
}

/// A `TrackEvent` that ends a slice, or sets a counter.
#[derive(Message)]
pub struct BareEvent {
    #[prost(uint32, required, tag = "9")]
    pub r#type: u32,
    #[prost(uint64, required, tag = "11")]
    pub track_uuid: u64,
    #[prost(double, optional, tag = "44")]
    pub double_counter_value: Option<f64>,
}

#[derive(Message)]
pub struct DebugAnnotation {
    #[prost(uint64, required, tag = "1")]
    pub name_iid: u64,
    #[prost(oneof = "AnnotationValue", tags = "4, 5, 6, 17")]
    pub value: Option<AnnotationValue>,
}

#[derive(Oneof)]
pub enum AnnotationValue {
    #[prost(int64, tag = "4")]
    Int(i64),
    #[prost(double, tag = "5")]
    Double(f64),
    #[prost(string, tag = "6")]
    String(String),
    #[prost(uint64, tag = "17")]
    StringIid(u64),
}

#[derive(Message)]
pub struct InternedData {
    #[prost(message, optional, tag = "1")]
    pub event_category: Option<InternedString>,
    #[prost(message, optional, tag = "2")]
    pub event_name: Option<InternedString>,
    #[prost(message, optional, tag = "3")]
    pub debug_annotation_name: Option<InternedString>,
    #[prost(message, optional, tag = "29")]
    pub debug_annotation_string_value: Option<InternedString>,
}

#[derive(Message)]
pub struct InternedString {
    #[prost(uint64, required, tag = "1")]
    pub iid: u64,
    #[prost(string, required, tag = "2")]
    pub text: String,
}

#[derive(Clone, Message)]
pub struct TrackDescriptor {
    #[prost(uint64, required, tag = "1")]
    pub uuid: u64,
    #[prost(string, optional, tag = "2")]
    pub name: Option<String>,
    #[prost(message, optional, tag = "3")]
    pub process: Option<ProcessDescriptor>,
    #[prost(message, optional, tag = "4")]
    pub thread: Option<ThreadDescriptor>,
    #[prost(uint64, optional, tag = "5")]
    pub parent_uuid: Option<u64>,
    #[prost(message, optional, tag = "8")]
    pub counter: Option<CounterDescriptor>,
}

#[derive(Clone, Message)]
pub struct ProcessDescriptor {
    #[prost(uint64, required, tag = "1")]
    pub pid: u64,
    #[prost(string, required, tag = "2")]
    pub cmdline: String,
    #[prost(string, required, tag = "6")]
    pub process_name: String,
    #[prost(string, required, tag = "8")]
    pub process_label: String,
}

#[derive(Clone, Message)]
pub struct ThreadDescriptor {
    #[prost(uint64, required, tag = "1")]
    pub pid: u64,
    #[prost(uint64, required, tag = "2")]
    pub tid: u64,
    #[prost(string, required, tag = "5")]
    pub thread_name: String,
}

#[derive(Clone, Message)]
pub struct CounterDescriptor {
    #[prost(uint32, optional, tag = "3")]
    pub unit: Option<u32>,
    #[prost(string, optional, tag = "6")]
    pub unit_name: Option<String>,
}
