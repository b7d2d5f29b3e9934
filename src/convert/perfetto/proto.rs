//! The packets that declare tracks and texts in a Perfetto trace, as prost messages.
//!
//! They are declared by hand so that the build needs no `protoc`. Field names and tags are those of
//! Perfetto's `TracePacket` and the messages within it. A repeated field that we set once is
//! declared as a single one, which gives the same bytes.

use prost::Message;

/// A trace is a list of packets in field 1, so this key comes before each packet's length.
pub const PACKET_KEY: u8 = 1 << 3 | 2;

/// All packets belong to one sequence, and so share what was interned.
pub const SEQUENCE: u32 = 1;
pub const SEQ_INCREMENTAL_STATE_CLEARED: u32 = 1;
pub const SEQ_NEEDS_INCREMENTAL_STATE: u32 = 2;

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
