//! A set of 64-bit ids that costs about a bit each where ids are dense, and still takes sparse
//! ones.

use std::collections::HashMap;

const WORDS: usize = 8;
const BLOCK_BITS: u32 = 9;

/// A fixed seed keeps the order of iteration the same from one run to the next.
pub type FastMap<K, V> = HashMap<K, V, foldhash::fast::FixedState>;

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
