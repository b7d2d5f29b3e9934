//! A map from ids to numbers other than 0, at 8 bytes for each id where ids are dense.

use crate::cells::FastMap;

/// Pages have one size, so the allocator can give one process's to the next.
const PAGE: usize = 1 << 10;
/// How far beyond four times their entries the pages may reach.
const SLACK: usize = 1 << 16;

#[derive(Default)]
pub struct IdMap {
    /// The id at which the pages start.
    first: i64,
    /// 0 stands for no entry. A page without any is empty.
    pages: Vec<Vec<i64>>,
    /// Ids before the pages, or too far beyond them.
    sparse: FastMap<i64, i64>,
    inserted: usize,
}

impl IdMap {
    #[inline]
    pub fn insert(&mut self, id: i64, value: i64) {
        if self.inserted == 0 {
            self.first = id.saturating_sub(SLACK as i64 / 2);
        }
        self.inserted += 1;
        let position = self.position(id);
        if position >= 4 * self.inserted + SLACK {
            self.sparse.insert(id, value);
            return;
        }
        if position / PAGE >= self.pages.len() {
            self.pages.resize(position / PAGE + 1, Vec::new());
        }
        let page = &mut self.pages[position / PAGE];
        if page.is_empty() {
            *page = vec![0; PAGE];
        }
        page[position % PAGE] = value;
    }

    #[inline]
    pub fn get(&self, id: i64) -> Option<i64> {
        let position = self.position(id);
        let page = self.pages.get(position / PAGE);
        match page.and_then(|page| page.get(position % PAGE)) {
            None | Some(0) => self.sparse.get(&id).copied(),
            Some(value) => Some(*value),
        }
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
