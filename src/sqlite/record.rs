//! Varints and records: a header of serial types, then the values back to back.

use crate::cells::Cell;

/// Reads the varint at `*at` and moves past it.
#[inline(always)]
pub fn read_varint(bytes: &[u8], at: &mut usize) -> Option<u64> {
    let mut value = 0;
    for _ in 0..8 {
        let byte = *bytes.get(*at)?;
        *at += 1;
        value = value << 7 | u64::from(byte & 0x7f);
        if byte < 0x80 {
            return Some(value);
        }
    }
    let last = *bytes.get(*at)?;
    *at += 1;
    Some(value << 8 | u64::from(last))
}

#[inline]
pub fn write_varint(out: &mut Vec<u8>, value: u64) {
    if value < 0x80 {
        return out.push(value as u8);
    }
    if value >> 56 != 0 {
        out.extend(
            (0..8)
                .rev()
                .map(|group| (value >> (8 + 7 * group)) as u8 | 0x80),
        );
        return out.push(value as u8);
    }
    out.extend(
        (1..varint_bytes(value))
            .rev()
            .map(|group| (value >> (7 * group)) as u8 | 0x80),
    );
    out.push(value as u8 & 0x7f);
}

#[inline]
fn varint_bytes(value: u64) -> usize {
    ((64 - (value | 1).leading_zeros()) as usize)
        .div_ceil(7)
        .min(9)
}

/// Sizes of the one-byte serial types. The reserved types 10 and 11 get a size that fits no record.
static SMALL_SIZES: [u32; 128] = {
    let mut sizes = [0; 128];
    let fixed = [0, 1, 2, 3, 4, 6, 8, 8, 0, 0, u32::MAX, u32::MAX];
    let mut serial = 0;
    while serial < 128 {
        sizes[serial] = if serial < 12 {
            fixed[serial]
        } else {
            (serial as u32 - 12) / 2
        };
        serial += 1;
    }
    sizes
};

/// The serial type of a text or blob of so many bytes.
#[inline(always)]
pub fn serial_of_bytes(length: usize, is_text: bool) -> u64 {
    12 + 2 * length as u64 + u64::from(is_text)
}

/// Walks the fields of one record.
pub struct Fields<'a> {
    header: &'a [u8],
    record: &'a [u8],
    header_at: usize,
    body_at: usize,
}

/// A field's serial type and place in its record.
#[derive(Clone, Copy)]
pub struct Field {
    pub serial: u64,
    pub start: usize,
    pub end: usize,
}

impl<'a> Fields<'a> {
    #[inline(always)]
    pub fn new(record: &'a [u8]) -> Option<Self> {
        let mut header_at = 0;
        let body_at = usize::try_from(read_varint(record, &mut header_at)?).ok()?;
        let header = record.get(..body_at).filter(|_| header_at <= body_at)?;
        Some(Self {
            header,
            record,
            header_at,
            body_at,
        })
    }

    #[inline(always)]
    pub fn next_field(&mut self) -> Option<Field> {
        let first = *self.header.get(self.header_at)?;
        let (serial, size) = if first < 0x80 {
            self.header_at += 1;
            (u64::from(first), SMALL_SIZES[usize::from(first)])
        } else {
            let serial = read_varint(self.header, &mut self.header_at).unwrap_or(10);
            let size = serial
                .checked_sub(12)
                .and_then(|twice| u32::try_from(twice / 2).ok());
            (serial, size.unwrap_or(u32::MAX))
        };
        let start = self.body_at;
        self.body_at += size as usize;
        Some(Field {
            serial,
            start,
            end: self.body_at,
        })
    }

    /// The length that the whole record must have, by its header.
    #[inline(always)]
    pub fn total_bytes(mut self) -> usize {
        while self.next_field().is_some() {}
        self.body_at
    }

    /// `None` if the field lies outside the record.
    #[inline(always)]
    pub fn cell(&self, field: Field) -> Option<Cell<'a>> {
        field.cell(self.record)
    }
}

impl Field {
    #[inline(always)]
    pub fn cell(self, record: &[u8]) -> Option<Cell<'_>> {
        let bytes = record.get(self.start..self.end)?;
        Some(match self.serial {
            1..=6 => {
                // The eight bytes that end with the value: one load, whatever its width.
                let raw = match record[..self.end].last_chunk() {
                    Some(raw) => i64::from_be_bytes(*raw),
                    None => bytes
                        .iter()
                        .fold(0, |raw, &byte| raw << 8 | i64::from(byte)),
                };
                let unused = 64 - 8 * bytes.len() as u32;
                Cell::Integer(raw << unused >> unused)
            }
            8 | 9 => Cell::Integer(self.serial as i64 - 8),
            0 => Cell::Null,
            7 => match f64::from_be_bytes(*bytes.first_chunk()?) {
                nan if nan.is_nan() => Cell::Null,
                real => Cell::Real(real),
            },
            serial if serial & 1 == 1 => Cell::Text(bytes),
            _ => Cell::Blob(bytes),
        })
    }
}

/// All cells of a record, or `None` if it is malformed.
pub fn decode(record: &[u8]) -> Option<Vec<Cell<'_>>> {
    let mut fields = Fields::new(record)?;
    let mut cells = Vec::new();
    while let Some(field) = fields.next_field() {
        cells.push(fields.cell(field)?);
    }
    Some(cells)
}

/// Turns rows into records, reusing its buffers.
#[derive(Default)]
pub struct Encoder {
    serials: Vec<u8>,
    body: Vec<u8>,
    record: Vec<u8>,
}

impl Encoder {
    pub fn encode<'c>(&mut self, cells: impl IntoIterator<Item = Cell<'c>>) -> &[u8] {
        self.serials.clear();
        self.body.clear();
        for cell in cells {
            let serial = self.write_value(cell);
            write_varint(&mut self.serials, serial);
        }
        // The header's length counts its own varint.
        let guess = self.serials.len() + varint_bytes(self.serials.len() as u64);
        let header = self.serials.len() + varint_bytes(guess as u64);
        self.record.clear();
        write_varint(&mut self.record, header as u64);
        self.record.extend_from_slice(&self.serials);
        self.record.extend_from_slice(&self.body);
        &self.record
    }

    #[inline(always)]
    fn write_value(&mut self, cell: Cell<'_>) -> u64 {
        match cell {
            Cell::Null => 0,
            Cell::Integer(value @ (0 | 1)) => 8 + value as u64,
            Cell::Integer(value) => {
                let bits = 65 - (value ^ (value >> 63)).leading_zeros();
                let (serial, size) = match bits.div_ceil(8) {
                    size @ ..=4 => (size, size),
                    5 | 6 => (5, 6),
                    _ => (6, 8),
                };
                let end = self.body.len() + size as usize;
                self.body
                    .extend_from_slice(&(value << (64 - 8 * size)).to_be_bytes());
                self.body.truncate(end);
                u64::from(serial)
            }
            Cell::Real(value) => {
                self.body.extend_from_slice(&value.to_be_bytes());
                7
            }
            Cell::Text(bytes) | Cell::Blob(bytes) => {
                self.body.extend_from_slice(bytes);
                serial_of_bytes(bytes.len(), matches!(cell, Cell::Text(_)))
            }
        }
    }
}
