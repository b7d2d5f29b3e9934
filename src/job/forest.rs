//! Relates many clocks to a few, from what pairs of them know of each other.
//!
//! Only a spanning forest of the pairs is used, so each clock has one way to its reference, and
//! pairs that disagree need no settling.

use super::sets::Sets;

/// Two clocks, and for each what takes its times to the other's.
pub type Pair<T> = [(usize, T); 2];

/// For each clock, the least one of its tree, and what takes its times there.
///
/// Takes `pairs` in order, as far as they join clocks that are still apart. `chain` makes one
/// conversion of two, and the default is the one that changes nothing.
pub fn to_references<T: Copy + Default>(
    clocks: usize,
    pairs: impl Iterator<Item = Pair<T>>,
    chain: impl Fn(T, T) -> T,
) -> Vec<(usize, T)> {
    let mut linked = Sets::new(clocks);
    let mut neighbours = vec![Vec::new(); clocks];
    for [(first, to_second), (second, to_first)] in pairs {
        if linked.join(first, second) {
            neighbours[first].push((second, to_first));
            neighbours[second].push((first, to_second));
        }
    }
    let mut found = vec![None; clocks];
    for reference in 0..clocks {
        let mut pending = vec![(reference, T::default())];
        while let Some((clock, to_reference)) = pending.pop() {
            if found[clock].is_some() {
                continue;
            }
            found[clock] = Some((reference, to_reference));
            let onward = |&(next, back): &(usize, T)| (next, chain(back, to_reference));
            pending.extend(neighbours[clock].iter().map(onward));
        }
    }
    found.into_iter().flatten().collect()
}
