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

    /// Seeks a block only once for neighbours that share it.
    pub fn insert_all(&mut self, ids: &[i64]) {
        for near in ids.chunk_by(|a, b| a >> BLOCK_BITS == b >> BLOCK_BITS) {
            let words = self.blocks.entry(near[0] >> BLOCK_BITS).or_default();
            for id in near {
                let (_, word, bit) = Self::locate(*id);
                words[word] |= bit;
            }
        }
    }

    pub fn contains_all(&self, ids: &[i64]) -> bool {
        let mut runs = ids.chunk_by(|a, b| a >> BLOCK_BITS == b >> BLOCK_BITS);
        runs.all(|near| {
            let words = self.blocks.get(&(near[0] >> BLOCK_BITS));
            let mut places = near.iter().map(|id| Self::locate(*id));
            words.is_some_and(|words| places.all(|(_, word, bit)| words[word] & bit != 0))
        })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_ids_at_once_are_as_one_by_one() {
        let mut random = fastrand::Rng::with_seed(12);
        for _ in 0..200 {
            let ids: Vec<i64> = (0..20).map(|_| random.i64(-700..700)).collect();
            let mut set = IdSet::default();
            set.insert_all(&ids);
            for id in -1100..1100 {
                assert_eq!(set.contains(id), ids.contains(&id));
                assert_eq!(set.contains_all(&[ids[0], id, ids[1]]), ids.contains(&id));
            }
        }
    }
}
