//! Sorts (key, record) pairs by key in bounded memory.
//!
//! Pairs gather in one buffer. Whenever it is full, it is sorted and appended to a temporary file
//! as a run. At the end a heap merges the runs. Pairs that fit in one buffer never touch the disk.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::FileExt;

use crate::error::{ErrorContext, Result};
use crate::runtime::cancel;

const RUN_BYTES: usize = if cfg!(test) { 4 << 10 } else { 32 << 20 };
/// A buffer that outgrows this gets room for a whole run, since each doubling would copy it.
const SMALL_BYTES: usize = RUN_BYTES / 64;

#[derive(Default)]
pub struct Sorter {
    /// Pairs back to back, each after its two lengths.
    arena: Vec<u8>,
    /// The first bytes of each key, which decide most comparisons, and where its pair starts.
    entries: Vec<(u128, usize)>,
    spill: Option<File>,
    /// Where each spilled run ends.
    run_ends: Vec<u64>,
}

/// The key of the pair at `at`, and its record.
fn pair(arena: &[u8], at: usize) -> (&[u8], &[u8]) {
    let length = |at: usize| {
        u32::from_le_bytes([arena[at], arena[at + 1], arena[at + 2], arena[at + 3]]) as usize
    };
    arena[at + 8..][..length(at) + length(at + 4)].split_at(length(at))
}

impl Sorter {
    pub fn push(&mut self, key: &[u8], record: &[u8]) -> Result<()> {
        if self.arena.len() > SMALL_BYTES && self.arena.capacity() < RUN_BYTES {
            self.arena.reserve_exact(RUN_BYTES);
        }
        let mut prefix = [0; 16];
        let shared = key.len().min(prefix.len());
        prefix[..shared].copy_from_slice(&key[..shared]);
        self.entries
            .push((u128::from_be_bytes(prefix), self.arena.len()));
        for part in [
            &(key.len() as u32).to_le_bytes(),
            &(record.len() as u32).to_le_bytes(),
            key,
            record,
        ] {
            self.arena.extend_from_slice(part);
        }
        if self.arena.len() >= RUN_BYTES {
            self.spill().writing(std::env::temp_dir())
        } else {
            Ok(())
        }
    }

    /// Quick on what is in order already.
    pub fn sort(&mut self) {
        let key = |at: usize| pair(&self.arena, at).0;
        self.entries
            .sort_by(|a, b| a.0.cmp(&b.0).then_with(|| key(a.1).cmp(key(b.1))));
    }

    fn spill(&mut self) -> io::Result<()> {
        self.sort();
        let file = self.spill.take().map_or_else(tempfile::tempfile, Ok)?;
        let mut out = BufWriter::with_capacity(1 << 20, &*self.spill.insert(file));
        for (_, at) in self.entries.drain(..) {
            let (key, record) = pair(&self.arena, at);
            out.write_all(&self.arena[at..][..8 + key.len() + record.len()])?;
        }
        self.run_ends
            .push(self.run_ends.last().unwrap_or(&0) + self.arena.len() as u64);
        self.arena.clear();
        out.flush()
    }

    pub fn drain(mut self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        if self.spill.is_none() {
            self.sort();
            return self
                .entries
                .iter()
                .try_for_each(|&(_, at)| visit(pair(&self.arena, at).1));
        }
        let folder = std::env::temp_dir();
        self.spill().writing(&folder)?;
        let Some(file) = &self.spill else {
            return Ok(());
        };
        let starts = std::iter::once(&0).chain(&self.run_ends);
        let reader = |(&at, &end)| BufReader::with_capacity(64 << 10, RunReader { file, at, end });
        let mut runs: Vec<_> = starts.zip(&self.run_ends).map(reader).collect();
        let mut heads = BinaryHeap::new();
        for (run, reader) in runs.iter_mut().enumerate() {
            let mut key = Vec::new();
            let mut record = Vec::new();
            if read_pair(reader, &mut key, &mut record).reading(&folder)? {
                heads.push(Reverse((key, record, run)));
            }
        }
        while let Some(mut head) = heads.peek_mut() {
            cancel::check()?;
            let Reverse((key, record, run)) = &mut *head;
            visit(record)?;
            if !read_pair(&mut runs[*run], key, record).reading(&folder)? {
                std::collections::binary_heap::PeekMut::pop(head);
            }
        }
        Ok(())
    }
}

fn read_pair(
    run: &mut impl io::BufRead,
    key: &mut Vec<u8>,
    record: &mut Vec<u8>,
) -> io::Result<bool> {
    if run.fill_buf()?.is_empty() {
        return Ok(false);
    }
    for part in [&mut *key, &mut *record] {
        let mut length = [0; 4];
        run.read_exact(&mut length)?;
        part.resize(u32::from_le_bytes(length) as usize, 0);
    }
    run.read_exact(key)?;
    run.read_exact(record)?;
    Ok(true)
}

/// Reads one sorted run of the spill file.
struct RunReader<'f> {
    file: &'f File,
    at: u64,
    end: u64,
}

impl Read for RunReader<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let room = into.len().min((self.end - self.at) as usize);
        let read = self.file.read_at(&mut into[..room], self.at)?;
        self.at += read as u64;
        Ok(read)
    }
}
