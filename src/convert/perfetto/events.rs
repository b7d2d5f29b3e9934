//! Encodes the packets that every event has, in one pass.
//!
//! prost measures each nested message before it writes it, and writes a number byte by byte, which
//! took a third of a conversion's time. The rare packets are left to it (`proto`). The tags here
//! are those of Perfetto's `TracePacket`, `TrackEvent` and `DebugAnnotation`.

use super::proto::{PACKET_KEY, SEQ_NEEDS_INCREMENTAL_STATE, SEQUENCE};

const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const NESTED: u64 = 2;

const TIMESTAMP: u64 = 8;
const SEQUENCE_ID: u64 = 10;
const TRACK_EVENT: u64 = 11;
const SEQUENCE_FLAGS: u64 = 13;

const CATEGORY_IID: u64 = 3;
const ANNOTATION: u64 = 4;
const TYPE: u64 = 9;
const NAME_IID: u64 = 10;
const TRACK_UUID: u64 = 11;
const COUNTER_VALUE: u64 = 44;
const FLOW_ID: u64 = 47;

const ANNOTATION_NAME_IID: u64 = 1;
const INT_VALUE: u64 = 4;
const DOUBLE_VALUE: u64 = 5;
const STRING_VALUE: u64 = 6;
const STRING_VALUE_IID: u64 = 17;

#[derive(Clone, Copy)]
pub enum EventType {
    SliceBegin = 1,
    SliceEnd = 2,
    Instant = 3,
    Counter = 4,
}

#[derive(Clone, Copy)]
pub enum AnnotationValue<'v> {
    Int(i64),
    Double(f64),
    String(&'v str),
    StringIid(u64),
}

/// The fields of the next `TrackEvent`. Protobuf takes them in any order.
#[derive(Default)]
pub struct NextEvent(Vec<u8>);

impl NextEvent {
    #[inline]
    pub fn annotate(&mut self, name_iid: u64, value: AnnotationValue<'_>) {
        put_key(&mut self.0, ANNOTATION, NESTED);
        with_length(&mut self.0, |out| {
            put_number(out, ANNOTATION_NAME_IID, name_iid);
            match value {
                AnnotationValue::Int(number) => put_number(out, INT_VALUE, number as u64),
                AnnotationValue::Double(real) => put_word(out, DOUBLE_VALUE, real.to_bits()),
                AnnotationValue::StringIid(iid) => put_number(out, STRING_VALUE_IID, iid),
                AnnotationValue::String(text) => {
                    put_key(out, STRING_VALUE, NESTED);
                    with_length(out, |out| out.extend_from_slice(text.as_bytes()));
                }
            }
        });
    }

    pub fn join_flow(&mut self, flow: u64) {
        put_word(&mut self.0, FLOW_ID, flow);
    }

    /// Writes it as a packet, and begins another.
    pub fn write_named(
        &mut self,
        out: &mut Vec<u8>,
        place: Place,
        name_iid: u64,
        category_iid: u64,
    ) {
        write_packet(out, place, |out| {
            put_number(out, CATEGORY_IID, category_iid);
            put_number(out, NAME_IID, name_iid);
            out.extend_from_slice(&self.0);
        });
        self.0.clear();
    }
}

/// What every event has.
#[derive(Clone, Copy)]
pub struct Place {
    pub kind: EventType,
    pub track: u64,
    pub time: i64,
}

/// The end of a slice, or a counter with its value.
#[inline]
pub fn write_bare(out: &mut Vec<u8>, place: Place, value: Option<f64>) {
    write_packet(out, place, |out| {
        if let Some(value) = value {
            put_word(out, COUNTER_VALUE, value.to_bits());
        }
    });
}

#[inline(always)]
fn write_packet(out: &mut Vec<u8>, place: Place, more_fields: impl FnOnce(&mut Vec<u8>)) {
    out.push(PACKET_KEY);
    with_length(out, |out| {
        put_number(out, TIMESTAMP, place.time as u64);
        put_number(out, SEQUENCE_ID, SEQUENCE.into());
        put_number(out, SEQUENCE_FLAGS, SEQ_NEEDS_INCREMENTAL_STATE.into());
        put_key(out, TRACK_EVENT, NESTED);
        with_length(out, |out| {
            put_number(out, TYPE, place.kind as u64);
            put_number(out, TRACK_UUID, place.track);
            more_fields(out);
        });
    });
}

/// Leaves one byte for the length, which is mostly enough.
#[inline(always)]
fn with_length(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.push(0);
    let start = out.len();
    write(out);
    match out.len() - start {
        length @ ..0x80 => out[start - 1] = length as u8,
        length => make_room_for_length(out, start, length),
    }
}

#[cold]
fn make_room_for_length(out: &mut Vec<u8>, start: usize, length: usize) {
    let mut digits = Vec::new();
    put_varint(&mut digits, length as u64);
    out.splice(start - 1..start, digits);
}

#[inline(always)]
fn put_key(out: &mut Vec<u8>, tag: u64, wire_type: u64) {
    put_varint(out, tag << 3 | wire_type);
}

#[inline(always)]
fn put_number(out: &mut Vec<u8>, tag: u64, number: u64) {
    put_key(out, tag, VARINT);
    put_varint(out, number);
}

#[inline(always)]
fn put_word(out: &mut Vec<u8>, tag: u64, word: u64) {
    put_key(out, tag, FIXED_64);
    out.extend_from_slice(&word.to_le_bytes());
}

#[inline(always)]
fn put_varint(out: &mut Vec<u8>, mut number: u64) {
    if number < 0x80 {
        return out.push(number as u8);
    }
    let mut digits = [0; 10];
    let mut count = 0;
    for digit in &mut digits {
        *digit = number as u8 | 0x80;
        number >>= 7;
        count += 1;
        if number == 0 {
            *digit &= 0x7f;
            break;
        }
    }
    let end = out.len() + count;
    out.extend_from_slice(&digits);
    out.truncate(end);
}

#[cfg(test)]
mod tests {
    use prost::encoding::encode_varint;

    use super::*;

    #[test]
    fn numbers_and_lengths_are_written_as_prost_writes_them() {
        let mut random = fastrand::Rng::with_seed(15);
        for _ in 0..2000 {
            let number = random.u64(..) >> random.u8(..64);
            let body = vec![7; random.usize(..40_000) >> random.u8(..16)];
            let mut ours = Vec::new();
            put_varint(&mut ours, number);
            with_length(&mut ours, |out| out.extend(&body));
            let mut theirs = Vec::new();
            encode_varint(number, &mut theirs);
            encode_varint(body.len() as u64, &mut theirs);
            assert_eq!(ours, [theirs, body].concat());
        }
    }
}
