//! Sorts (key, record) pairs by key in bounded memory.
//!
//! Pairs gather in one buffer. Whenever it is full, it is sorted and appended to a temporary file
//! as a run. At the end a heap merges the runs. Pairs that fit in one buffer never touch the disk.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crate::error::{ErrorContext, Result};
use crate::runtime::cancel;

const RUN_BYTES: usize = if cfg!(test) { 4 << 10 } else { 32 << 20 };
/// A buffer that outgrows this gets room for a whole run, since each doubling would copy it.
const SMALL_BYTES: usize = RUN_BYTES / 64;
const READ_BYTES: u64 = RUN_BYTES as u64 / 512;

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

/// The two lengths with which a pair begins.
const HEADER_BYTES: usize = 8;

/// The lengths of the key and the record of the pair with which `bytes` begin.
#[inline]
fn lengths(bytes: &[u8]) -> Option<[usize; 2]> {
    let (lengths, _) = bytes.first_chunk::<HEADER_BYTES>()?.as_chunks();
    Some([lengths[0], lengths[1]].map(|length| u32::from_le_bytes(length) as usize))
}

/// The key of the pair at `at`, and its record.
#[inline]
fn pair(arena: &[u8], at: usize) -> (&[u8], &[u8]) {
    let [key, record] = lengths(&arena[at..]).unwrap_or_default();
    arena[at + HEADER_BYTES..][..key + record].split_at(key)
}

#[inline]
fn prefix_of(key: &[u8]) -> u128 {
    if let Some(prefix) = key.first_chunk() {
        return u128::from_be_bytes(*prefix);
    }
    let mut prefix = [0; 16];
    prefix[..key.len()].copy_from_slice(key);
    u128::from_be_bytes(prefix)
}

impl Sorter {
    pub fn push(&mut self, key: &[u8], record: &[u8]) -> Result<()> {
        if self.arena.len() > SMALL_BYTES && self.arena.capacity() < RUN_BYTES {
            self.arena.reserve_exact(RUN_BYTES);
        }
        self.entries.push((prefix_of(key), self.arena.len()));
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

    /// Does all that can be done before [`Self::drain`]. If it has spilled, its buffer is freed.
    pub fn finish(&mut self) -> Result<()> {
        if self.spill.is_none() {
            self.sort();
        } else if self.arena.capacity() > 0 {
            self.spill().writing(std::env::temp_dir())?;
            self.arena = Vec::new();
            self.entries = Vec::new();
        }
        Ok(())
    }

    /// Quick on what is in order already.
    fn sort(&mut self) {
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
            out.write_all(&self.arena[at..][..HEADER_BYTES + key.len() + record.len()])?;
        }
        self.run_ends
            .push(self.run_ends.last().unwrap_or(&0) + self.arena.len() as u64);
        self.arena.clear();
        out.flush()
    }

    /// Pairs with equal keys come in the order in which they were pushed.
    pub fn drain(mut self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.finish()?;
        let Some(file) = &self.spill else {
            let mut entries = self.entries.iter();
            return entries.try_for_each(|&(_, at)| visit(pair(&self.arena, at).1));
        };
        let folder = std::env::temp_dir();
        let mut heads = BinaryHeap::new();
        let starts = std::iter::once(&0).chain(&self.run_ends);
        for (&start, &end) in starts.zip(&self.run_ends) {
            let mut run = Box::new(RunReader {
                unread: start..end,
                ..RunReader::default()
            });
            if run.load_pair(file).reading(&folder)? {
                heads.push(Reverse(run));
            }
        }
        loop {
            let Some(mut head) = heads.peek_mut() else {
                return Ok(());
            };
            let Reverse(run) = &mut *head;
            let (key, record) = pair(&run.buffer, run.at);
            visit(record)?;
            run.at += HEADER_BYTES + key.len() + record.len();
            if run.at_whole_pair() {
                continue;
            }
            // A reader between two pairs cannot be compared, so it must not fail within the heap.
            let Reverse(mut run) = PeekMut::pop(head);
            cancel::check()?;
            if run.load_pair(file).reading(&folder)? {
                heads.push(Reverse(run));
            }
        }
    }
}

/// Reads one sorted run of the spill file. Readers compare as the pairs that they are at.
#[derive(Default)]
struct RunReader {
    /// Of the file.
    unread: Range<u64>,
    buffer: Vec<u8>,
    /// Where the current pair starts in the buffer.
    at: usize,
    /// That of its key.
    prefix: u128,
}

impl RunReader {
    /// Whether all of the current pair is in the buffer. Its prefix is then noted.
    #[inline]
    fn at_whole_pair(&mut self) -> bool {
        let rest = &self.buffer[self.at..];
        let fits = |[key, record]: [usize; 2]| HEADER_BYTES + key + record <= rest.len();
        let is_whole = lengths(rest).is_some_and(fits);
        if is_whole {
            self.prefix = prefix_of(self.key());
        }
        is_whole
    }

    /// False at the run's end.
    fn load_pair(&mut self, file: &File) -> io::Result<bool> {
        self.buffer.drain(..std::mem::take(&mut self.at));
        while !self.at_whole_pair() {
            let count = READ_BYTES.min(self.unread.end - self.unread.start);
            if count == 0 {
                return Ok(false);
            }
            let known = self.buffer.len();
            self.buffer.resize(known + count as usize, 0);
            file.read_exact_at(&mut self.buffer[known..], self.unread.start)?;
            self.unread.start += count;
        }
        Ok(true)
    }

    fn key(&self) -> &[u8] {
        pair(&self.buffer, self.at).0
    }
}

impl Ord for RunReader {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let by_prefix = self.prefix.cmp(&other.prefix);
        let by_key = by_prefix.then_with(|| self.key().cmp(other.key()));
        by_key.then(self.unread.end.cmp(&other.unread.end))
    }
}

impl PartialOrd for RunReader {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for RunReader {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for RunReader {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_come_as_a_stable_sort_gives_them() {
        let mut random = fastrand::Rng::with_seed(12);
        for count in [0, 1, 20, 3000] {
            let mut sorter = Sorter::default();
            let mut pairs = Vec::new();
            for _ in 0..count {
                let mut key = vec![0; random.usize(..20)];
                key.extend(random.bool().then(|| random.u8(..3)));
                let longest = 1 << random.u8(..10);
                let mut record = vec![0; random.usize(..longest)];
                random.fill(&mut record);
                sorter.push(&key, &record).unwrap();
                pairs.push((key, record));
            }
            assert_eq!(sorter.spill.is_some(), count == 3000);
            pairs.sort_by(|a, b| a.0.cmp(&b.0));
            let mut expected = pairs.iter().map(|(_, record)| &record[..]);
            let compare = |record: &[u8]| {
                assert_eq!(Some(record), expected.next());
                Ok(())
            };
            sorter.drain(compare).unwrap();
            assert_eq!(expected.next(), None);
        }
    }

    #[test]
    fn a_merge_that_is_cancelled_among_equal_keys_gives_an_error() {
        let mut sorter = Sorter::default();
        for _ in 0..1000 {
            sorter.push(&[7; 20], b"record").unwrap();
        }
        let scope = crate::runtime::Scope::default();
        let cancel = |_: &[u8]| {
            scope.cancellation.cancel();
            Ok(())
        };
        let error = scope.enter(|| sorter.drain(cancel)).unwrap_err();
        assert_eq!(error.kind(), crate::error::ErrorKind::Interrupted);
    }
}
