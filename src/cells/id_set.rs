//! A set of 64-bit ids that costs about a bit each where ids are dense, and still takes sparse ones.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

const WORDS: usize = 8;
const BLOCK_BITS: u32 = 9;

/// Ids come from a file the user chose, so a keyed hash would buy nothing.
#[derive(Default)]
pub struct IdHasher(u64);

impl Hasher for IdHasher {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        self.write_u64(xxhash_rust::xxh3::xxh3_64(bytes));
    }

    fn write_u64(&mut self, value: u64) {
        let product = u128::from(value ^ self.0) * 0x9E37_79B9_7F4A_7C15;
        self.0 = product as u64 ^ (product >> 64) as u64;
    }

    fn write_u8(&mut self, value: u8) {
        self.write_u64(value.into());
    }

    fn write_usize(&mut self, value: usize) {
        self.write_u64(value as u64);
    }

    fn write_i64(&mut self, value: i64) {
        self.write_u64(value as u64);
    }

    fn write_u128(&mut self, value: u128) {
        self.write_u64(value as u64);
        self.write_u64((value >> 64) as u64);
    }
}

pub type FastMap<K, V> = HashMap<K, V, BuildHasherDefault<IdHasher>>;

#[derive(Clone, Debug, Default)]
pub struct IdSet {
    blocks: FastMap<i64, [u64; WORDS]>,
}

impl IdSet {
    #[inline]
    fn locate(id: i64) -> (i64, usize, u64) {
        (id >> BLOCK_BITS, (id >> 6) as usize % WORDS, 1 << (id & 63))
    }

    /// True if the id is new.
    #[inline]
    pub fn insert(&mut self, id: i64) -> bool {
        let (block, word, bit) = Self::locate(id);
        let word = &mut self.blocks.entry(block).or_default()[word];
        let new = *word & bit == 0;
        *word |= bit;
        new
    }

    #[inline]
    pub fn contains(&self, id: i64) -> bool {
        let (block, word, bit) = Self::locate(id);
        self.blocks
            .get(&block)
            .is_some_and(|words| words[word] & bit != 0)
    }

    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty()
    }

    pub fn intersects(&self, other: &Self) -> bool {
        self.blocks.iter().any(|(block, ours)| {
            other
                .blocks
                .get(block)
                .is_some_and(|theirs| ours.iter().zip(theirs).any(|(a, b)| a & b != 0))
        })
    }

    pub fn remove_all(&mut self, other: &Self) {
        self.blocks.retain(|block, ours| {
            if let Some(theirs) = other.blocks.get(block) {
                ours.iter_mut().zip(theirs).for_each(|(a, b)| *a &= !b);
            }
            *ours != [0; WORDS]
        });
    }
}
