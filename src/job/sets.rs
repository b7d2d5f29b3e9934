//! Disjoint sets of small numbers: union-find, with path halving.

pub struct Sets(Vec<usize>);

impl Sets {
    pub fn new(size: usize) -> Self {
        Self((0..size).collect())
    }

    /// The least member of the item's set.
    pub fn root(&mut self, mut item: usize) -> usize {
        while self.0[item] != item {
            self.0[item] = self.0[self.0[item]];
            item = self.0[item];
        }
        item
    }

    /// False if they were in one set already.
    pub fn join(&mut self, first: usize, second: usize) -> bool {
        let first = self.root(first);
        let second = self.root(second);
        self.0[first.max(second)] = first.min(second);
        first != second
    }

    pub fn roots(mut self) -> Vec<usize> {
        (0..self.0.len()).map(|item| self.root(item)).collect()
    }

    /// Each set in ascending order, and all in order of their least members.
    pub fn into_groups(self) -> Vec<Vec<usize>> {
        let mut groups = vec![Vec::new(); self.0.len()];
        for (item, root) in self.roots().into_iter().enumerate() {
            groups[root].push(item);
        }
        groups.retain(|group| !group.is_empty());
        groups
    }
}
