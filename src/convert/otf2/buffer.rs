//! OTF2's encoding of numbers and records, and its files.
//!
//! A file is a row of chunks of one size. Each has a header that counts its events, and then whole
//! records; zeros pad it where the next record would not fit.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::PathBuf;

pub const EVENT_CHUNK: usize = 256 << 10;
/// A string must fit in one chunk, and kernel names are long.
pub const DEFINITION_CHUNK: usize = 4 << 20;
pub const UNDEFINED: u64 = u64::MAX;
pub const CHUNK_START: [u8; 2] = [3, b'B'];
pub const FILE_END: [u8; 2] = [2, 1];
const HEADER_BYTES: usize = 18;

#[derive(Default)]
pub struct Fields(pub Vec<u8>);

impl Fields {
    pub fn byte(&mut self, byte: u8) -> &mut Self {
        self.0.push(byte);
        self
    }

    /// A count of bytes, and then those.
    pub fn number(&mut self, number: u64) -> &mut Self {
        if number == UNDEFINED {
            return self.byte(0xff);
        }
        let length = 8 - number.leading_zeros() as usize / 8;
        self.byte(length as u8).raw(&number.to_le_bytes()[..length])
    }

    pub fn numbers(&mut self, numbers: &[u64]) -> &mut Self {
        for number in numbers {
            self.number(*number);
        }
        self
    }

    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    /// A record that has its length in front.
    pub fn record(&mut self, kind: u8, body: &Self) -> &mut Self {
        self.byte(kind);
        match body.0.len() {
            length @ ..0xff => self.byte(length as u8),
            length => self.byte(0xff).raw(&(length as u64).to_le_bytes()),
        };
        self.raw(&body.0)
    }
}

/// The file is open only while a chunk is written, since a run can have more locations than a
/// process may have open files.
pub struct Buffer {
    path: PathBuf,
    chunk_bytes: usize,
    records: Vec<u8>,
    events_before: u64,
    pub events: u64,
}

impl Buffer {
    pub fn new(path: PathBuf, chunk_bytes: usize) -> Self {
        Self {
            path,
            chunk_bytes,
            records: Vec::new(),
            events_before: 0,
            events: 0,
        }
    }

    /// `fields` stay together in one chunk.
    pub fn push(&mut self, fields: &Fields) -> io::Result<()> {
        if HEADER_BYTES + self.records.len() + fields.0.len() + FILE_END.len() > self.chunk_bytes {
            self.records.resize(self.chunk_bytes - HEADER_BYTES, 0);
            self.write_chunk()?;
        }
        self.records.extend_from_slice(&fields.0);
        Ok(())
    }

    fn write_chunk(&mut self) -> io::Result<()> {
        let chunk = [
            &CHUNK_START[..],
            &(self.events_before + 1).to_le_bytes(),
            &self.events.to_le_bytes(),
            &self.records,
        ]
        .concat();
        self.events_before = self.events;
        self.records.clear();
        OpenOptions::new()
            .create(true)
            .append(true)
            .open(&self.path)?
            .write_all(&chunk)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.records.extend_from_slice(&FILE_END);
        self.write_chunk()
    }
}
