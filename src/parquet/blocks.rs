//! Checksums of a file's blocks, so that a query checks what it reads and nothing else.
//!
//! They lie in the file's own footer, where other readers ignore them. The index has one more, of
//! the file's tail, which holds that footer.

use std::ops::Range;

use parquet::file::metadata::{KeyValue, ParquetMetaData};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::listing::Tail;

const BLOCK_BYTES: u64 = 64 << 10;
const KEY: &str = "rankfold.xxh3_of_64k_blocks";
const DIGITS: usize = 16;

fn spelled(checksum: u64) -> String {
    format!("{checksum:0DIGITS$x}")
}

/// Sees every byte of a file as it is written.
#[derive(Default)]
pub struct BlockHasher {
    current: Xxh3,
    bytes: u64,
    checksums: String,
    /// Where the blocks end and the tail begins, once that is known.
    end: Option<u64>,
}

impl BlockHasher {
    pub fn update(&mut self, mut bytes: &[u8]) {
        while self.end.is_none() && !bytes.is_empty() {
            let room = (BLOCK_BYTES - self.bytes % BLOCK_BYTES) as usize;
            let part;
            (part, bytes) = bytes.split_at(room.min(bytes.len()));
            self.current.update(part);
            self.bytes += part.len() as u64;
            if part.len() == room {
                self.end_block();
            }
        }
        self.current.update(bytes);
    }

    fn end_block(&mut self) {
        self.checksums += &spelled(self.current.digest());
        self.current.reset();
    }

    /// Once all row groups are written. The result belongs in the footer.
    pub fn end_blocks(&mut self) -> KeyValue {
        if !self.bytes.is_multiple_of(BLOCK_BYTES) {
            self.end_block();
        }
        self.end = Some(self.bytes);
        KeyValue::new(KEY.to_owned(), std::mem::take(&mut self.checksums))
    }

    pub fn tail(&self) -> Option<Tail> {
        Some(Tail {
            offset: self.end?,
            xxh3: spelled(self.current.digest()),
        })
    }
}

pub fn is_intact_tail(tail: &Tail, bytes: &[u8]) -> bool {
    spelled(xxh3_64(bytes)) == tail.xxh3
}

/// The stretches of whole blocks that hold `ranges`, which lie before the tail. They ascend, and no
/// two touch.
pub fn around(ranges: &[Range<u64>], tail: &Tail) -> Vec<Range<u64>> {
    let blocks = |range: &Range<u64>| {
        let end = range.end.next_multiple_of(BLOCK_BYTES).min(tail.offset);
        range.start - range.start % BLOCK_BYTES..end
    };
    let mut stretches: Vec<_> = ranges.iter().map(blocks).collect();
    stretches.sort_by_key(|stretch| stretch.start);
    stretches.dedup_by(|later, earlier| {
        let touches = later.start <= earlier.end;
        if touches {
            earlier.end = earlier.end.max(later.end);
        }
        touches
    });
    stretches
}

/// `bytes` are whole blocks, from `start` on.
pub fn are_intact(footer: &ParquetMetaData, start: u64, bytes: &[u8]) -> bool {
    let mut entries = footer
        .file_metadata()
        .key_value_metadata()
        .into_iter()
        .flatten();
    let listed = entries.find(|entry| entry.key == KEY);
    let listed = listed
        .and_then(|entry| entry.value.as_deref())
        .unwrap_or("");
    let numbers = (start / BLOCK_BYTES) as usize..;
    let mut blocks = bytes.chunks(BLOCK_BYTES as usize).zip(numbers);
    blocks.all(|(block, number)| {
        listed.get(number * DIGITS..(number + 1) * DIGITS) == Some(&spelled(xxh3_64(block)))
    })
}
