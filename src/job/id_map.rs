//! A map from ids to numbers, at 4 bytes for each id where ids are dense and the numbers of
//! neighbours lie near each other, as times and other ids do.

use crate::cells::FastMap;

/// Pages have one size, so the allocator can give one process's to the next.
const PAGE: usize = 1 << 10;
/// How far beyond four times their entries the pages may reach.
const SLACK: usize = 1 << 16;
/// The high half of a number that is within reach of its page's base.
const NEAR: i32 = 0;
/// The low half of a missing number.
const MISSING: i32 = i32::MIN;

#[derive(Default)]
pub struct IdMap {
    /// The id at which the pages start.
    first: i64,
    pages: Vec<Page>,
    /// Ids before the pages or too far beyond them, and numbers that would look missing there.
    sparse: FastMap<i64, i64>,
    inserted: usize,
}

/// Holds each number as its distance from the first that it got, in two halves.
#[derive(Clone, Default)]
struct Page {
    base: i64,
    /// Empty until it gets a number.
    low: Vec<i32>,
    /// Empty while all are near.
    high: Vec<i32>,
}

impl Page {
    /// False if the slot now looks empty.
    #[inline]
    fn set(&mut self, slot: usize, value: i64) -> bool {
        if self.low.is_empty() {
            self.base = value;
            self.low = vec![MISSING; PAGE];
        }
        let distance = value.wrapping_sub(self.base);
        let low = distance as i32;
        let high = (distance.wrapping_sub(low.into()) >> i32::BITS) as i32;
        if high != NEAR && self.high.is_empty() {
            self.high = vec![NEAR; PAGE];
        }
        if let Some(half) = self.high.get_mut(slot) {
            *half = high;
        }
        self.low[slot] = low;
        low != MISSING
    }

    #[inline]
    fn get(&self, slot: usize) -> Option<i64> {
        let low = *self.low.get(slot).filter(|low| **low != MISSING)?;
        let high = self.high.get(slot).copied().unwrap_or(NEAR);
        let distance = (i64::from(high) << i32::BITS).wrapping_add(low.into());
        Some(self.base.wrapping_add(distance))
    }
}

impl IdMap {
    #[inline]
    pub fn insert(&mut self, id: i64, value: i64) {
        if self.inserted == 0 {
            self.first = id.saturating_sub(SLACK as i64 / 2);
        }
        self.inserted += 1;
        let position = self.position(id);
        let page = position / PAGE;
        if page >= self.pages.len() && position < 4 * self.inserted + SLACK {
            self.pages.resize(page + 1, Page::default());
        }
        let page = self.pages.get_mut(page);
        if !page.is_some_and(|page| page.set(position % PAGE, value)) {
            self.sparse.insert(id, value);
        }
    }

    /// As [`Self::insert`] for each value but 0. Neighbours that share a page take a tight loop.
    pub fn insert_nonzero(&mut self, ids: &[i64], values: &[i64]) {
        let mut next = 0;
        while let Some((&id, &value)) = ids.get(next).zip(values.get(next)) {
            next += 1;
            if value != 0 {
                self.insert(id, value);
                next += self.fill_page_of(id, &ids[next..], &values[next..]);
            }
        }
    }

    /// Returns how many it took, up to the first that is not near the base of that page.
    fn fill_page_of(&mut self, id: i64, ids: &[i64], values: &[i64]) -> usize {
        let position = self.position(id);
        let first = id.wrapping_sub((position % PAGE) as i64);
        let page = self.pages.get_mut(position / PAGE);
        let Some(page) = page.filter(|page| page.high.is_empty()) else {
            return 0;
        };
        let mut taken = 0;
        for (id, &value) in ids.iter().zip(values) {
            let slot = page.low.get_mut(id.wrapping_sub(first) as usize);
            match (slot, i32::try_from(value.wrapping_sub(page.base))) {
                _ if value == 0 => {}
                (Some(slot), Ok(low)) if low != MISSING => *slot = low,
                _ => break,
            }
            taken += 1;
        }
        self.inserted += taken;
        taken
    }

    #[inline]
    pub fn get(&self, id: i64) -> Option<i64> {
        let position = self.position(id);
        let page = self.pages.get(position / PAGE);
        let found = page.and_then(|page| page.get(position % PAGE));
        found.or_else(|| self.sparse.get(&id).copied())
    }

    /// An id before the first wraps round, to a position that is too large.
    fn position(&self, id: i64) -> usize {
        id.wrapping_sub(self.first) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_answers_as_a_hash_map_does() {
        let mut random = fastrand::Rng::with_seed(18);
        let mut map = IdMap::default();
        let mut plain = FastMap::default();
        for round in 0..100_000 {
            let id = random.i64(-40_000..5 * round + 1);
            let edges = [0, MISSING.into(), 1 << 31, i64::MIN, i64::MAX];
            let value = match random.usize(..10) {
                edge @ ..5 => edges[edge],
                _ => random.i64(..) >> random.u8(..64),
            };
            map.insert(id, value);
            plain.insert(id, value);
        }
        assert!((-40_000..500_000).all(|id| map.get(id) == plain.get(&id).copied()));
    }

    #[test]
    fn many_at_once_are_as_one_by_one() {
        let mut random = fastrand::Rng::with_seed(13);
        let mut map = IdMap::default();
        let mut plain = FastMap::default();
        for round in 0..400 {
            let ids: Vec<i64> = (0..50).map(|_| 40 * round + random.i64(-30..30)).collect();
            let value = |_| match random.u16(..3000) {
                0 => random.i64(..),
                1..300 => 0,
                _ => random.i64(-9..9_000),
            };
            let values: Vec<i64> = (0..50).map(value).collect();
            map.insert_nonzero(&ids, &values);
            plain.extend(ids.into_iter().zip(values).filter(|(_, value)| *value != 0));
        }
        assert!((-100..17_000).all(|id| map.get(id) == plain.get(&id).copied()));
    }

    #[test]
    fn scattered_ids_are_kept_without_a_large_vector() {
        let ids = [1 << 40, (1 << 40) + 1, 7, -3, i64::MAX, i64::MIN];
        let mut map = IdMap::default();
        for (id, value) in ids.into_iter().zip(1..) {
            map.insert(id, value);
        }
        assert_eq!(ids.map(|id| map.get(id)), [1, 2, 3, 4, 5, 6].map(Some));
        assert_eq!(map.get((1 << 40) + 2), None);
        assert!(map.pages.len() < SLACK / PAGE);
    }
}
