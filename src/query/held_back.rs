//! Keeps the first rows of a result from its sink.
//!
//! A plan may find only in its last batch that the statement needs SQLite, and rows that have been
//! printed cannot be taken back. While they are held here, the statement can start over unnoticed.

use crate::cells::{Chunk, Kind, Sink};
use crate::error::Result;

const MAX_HELD_ROWS: usize = 1 << 18;

pub struct HeldBack<'s> {
    sink: &'s mut dyn Sink,
    names: &'s [String],
    kinds: Vec<Kind>,
    /// `None` once they are released.
    chunks: Option<Vec<Chunk>>,
    rows: usize,
}

impl<'s> HeldBack<'s> {
    pub fn new(sink: &'s mut dyn Sink, names: &'s [String], kinds: Vec<Kind>) -> Self {
        Self {
            sink,
            names,
            kinds,
            chunks: Some(Vec::new()),
            rows: 0,
        }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn push(&mut self, chunk: Chunk) -> Result<()> {
        self.rows += chunk.rows();
        match &mut self.chunks {
            _ if chunk.rows() == 0 => {}
            Some(chunks) => chunks.push(chunk),
            None => self.sink.chunk(chunk)?,
        }
        if self.rows > MAX_HELD_ROWS || self.sink.can_always_restart() {
            self.release()?;
        }
        Ok(())
    }

    pub fn release(&mut self) -> Result<()> {
        let Some(chunks) = self.chunks.take() else {
            return Ok(());
        };
        self.sink.begin(self.names, &self.kinds)?;
        chunks
            .into_iter()
            .try_for_each(|chunk| self.sink.chunk(chunk))
    }

    /// Leaves the sink as if it had been given nothing. False if it is too late for that.
    pub fn withdraw(&mut self) -> Result<bool> {
        Ok(self.chunks.is_some() || self.sink.restart()?)
    }
}
