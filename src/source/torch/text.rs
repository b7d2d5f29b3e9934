//! A window that moves over a trace's text, so that memory does not grow with the file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use flate2::bufread::MultiGzDecoder;

use super::json::{Cursor, Fault, MAX_DEPTH, Scanned};
use crate::error::{Error, ErrorContext, Result};
use crate::runtime::cancel;
use crate::text::bytes;

/// For one event, or one value beside the events.
const MAX_VALUE_BYTES: usize = 64 << 20;
/// Enough to tell JSON from other files.
const FIRST_READ_BYTES: usize = 4 << 10;
const LEAST_READ_BYTES: usize = 64 << 10;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

pub struct Text<'r> {
    path: PathBuf,
    reader: Box<dyn Read + 'r>,
    buffer: Vec<u8>,
    /// Where in `buffer` the text that is not yet parsed starts.
    start: usize,
    /// Where in the text, once unzipped, `buffer` starts.
    offset: u64,
    has_ended: bool,
}

impl<'r> Text<'r> {
    pub fn open(path: &Path) -> Result<Self> {
        let mut file = BufReader::with_capacity(FIRST_READ_BYTES, File::open(path).reading(path)?);
        if file.fill_buf().reading(path)?.starts_with(GZIP_MAGIC) {
            let file = BufReader::with_capacity(LEAST_READ_BYTES, file);
            Self::new(path, MultiGzDecoder::new(file))
        } else {
            Self::new(path, file)
        }
    }

    pub fn new(path: &Path, reader: impl Read + 'r) -> Result<Self> {
        let mut text = Self {
            path: path.to_owned(),
            reader: Box::new(reader),
            buffer: Vec::new(),
            start: 0,
            offset: 0,
            has_ended: false,
        };
        text.fill(FIRST_READ_BYTES)?;
        if text.rest().starts_with(BYTE_ORDER_MARK) {
            text.advance(BYTE_ORDER_MARK.len());
        }
        Ok(text)
    }

    pub fn rest(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    pub fn advance(&mut self, bytes: usize) {
        self.start += bytes;
    }

    /// Reads until [`Self::rest`] has this many bytes. False if no more were to be had.
    pub fn fill(&mut self, bytes: usize) -> Result<bool> {
        cancel::check()?;
        let missing = bytes.saturating_sub(self.rest().len());
        if self.has_ended || missing == 0 {
            return Ok(false);
        }
        self.buffer.drain(..self.start);
        self.offset += std::mem::take(&mut self.start) as u64;
        self.buffer.reserve(missing);
        match self
            .reader
            .by_ref()
            .take(missing as u64)
            .read_to_end(&mut self.buffer)
        {
            Ok(read) => {
                self.has_ended = read < missing;
                Ok(read > 0)
            }
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Err(self.refusal(Fault::Cut))
            }
            Err(error) if error.raw_os_error().is_none() => {
                Err(Error::input(&self.path, format!("is damaged: {error}")))
            }
            Err(error) => Err(error).reading(&self.path),
        }
    }

    /// Reads on, because the value at the start is not whole. Fails at the file's end.
    pub fn grow(&mut self) -> Result<()> {
        let held = self.rest().len();
        if held >= MAX_VALUE_BYTES {
            return Err(Error::input(
                &self.path,
                format!(
                    "has a value at byte {} that is longer than the limit of {}",
                    self.position(),
                    bytes(MAX_VALUE_BYTES as u64)
                ),
            ));
        }
        if self.fill((2 * held).clamp(LEAST_READ_BYTES, MAX_VALUE_BYTES))? {
            Ok(())
        } else {
            Err(self.refusal(Fault::Cut))
        }
    }

    /// Moves to the next byte that is not blank. False if there is none.
    pub fn skip_blanks(&mut self) -> Result<bool> {
        loop {
            self.advance(self.rest().len() - self.rest().trim_ascii_start().len());
            if !self.rest().is_empty() {
                return Ok(true);
            }
            if !self.fill(LEAST_READ_BYTES)? {
                return Ok(false);
            }
        }
    }

    /// Moves past what `scan` reads, which is tried again with more text for as long as it is cut.
    pub fn scan<T>(&mut self, mut scan: impl FnMut(&mut Cursor<'_>) -> Scanned<T>) -> Result<T> {
        self.skip_blanks()?;
        loop {
            let mut cursor = Cursor {
                text: self.rest(),
                at: 0,
            };
            let scanned = scan(&mut cursor);
            let length = cursor.at;
            match scanned {
                Ok(value) => {
                    self.advance(length);
                    return Ok(value);
                }
                Err(Fault::Cut) => self.grow()?,
                Err(fault) => return Err(self.refusal(fault)),
            }
        }
    }

    fn position(&self) -> u64 {
        self.offset + self.start as u64
    }

    /// For a fault in the value at the start.
    pub fn refusal(&self, fault: Fault) -> Error {
        let start = self.position();
        let end = self.offset + self.buffer.len() as u64;
        let cause = match fault {
            Fault::Cut => format!("is truncated: its JSON is cut short at byte offset {end}"),
            Fault::Invalid => format!("has invalid JSON in the value at byte offset {start}"),
            Fault::TooDeep => {
                format!("nests deeper than the limit of {MAX_DEPTH} levels at byte offset {start}")
            }
        };
        Error::input(&self.path, cause)
    }
}
