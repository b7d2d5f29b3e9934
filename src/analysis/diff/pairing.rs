//! Groups kernels with those whose work they took over, so that the group is judged as one.
//!
//! A new kernel follows a gone one if most calls of either lie where the other's do. The most exact
//! places are tried first, so that two neighbours that were both renamed stay apart. A tuner may
//! also move calls to a kernel that was there before. That shows in the counts: among the kernels
//! of one operator, some gain exactly the calls that others lose.

use std::collections::BTreeMap;

use super::places::{Place, Places};
use crate::job::sets::Sets;
use crate::job::short_name;

pub struct Kernel<'n> {
    pub name: &'n str,
    /// In the earlier and the later run.
    pub calls: [i64; 2],
}

impl Kernel<'_> {
    fn is_only_in(&self, side: usize) -> bool {
        self.calls[1 - side] == 0
    }
}

/// Positions in `kernels`. Each is in one group, most by themselves.
pub fn groups(kernels: &[Kernel<'_>], places: [&Places; 2]) -> Vec<Vec<usize>> {
    let mut sets = Sets::new(kernels.len());
    let mut is_paired = vec![false; kernels.len()];
    for vagueness in 0..=Place::VAGUEST {
        let mut pairs = in_same_places(kernels, places, vagueness);
        pairs.retain(|pair| pair.iter().any(|kernel| !is_paired[*kernel]));
        for [gone, new] in pairs {
            sets.join(gone, new);
            is_paired[gone] = true;
            is_paired[new] = true;
        }
    }
    for family in trading_calls(kernels, places) {
        for member in &family {
            sets.join(family[0], *member);
        }
    }
    sets.into_groups()
}

/// Each a gone kernel and a new one.
fn in_same_places(
    kernels: &[Kernel<'_>],
    places: [&Places; 2],
    vagueness: usize,
) -> Vec<[usize; 2]> {
    let mut visitors: BTreeMap<Place, [Vec<(usize, i64)>; 2]> = BTreeMap::new();
    for (position, kernel) in kernels.iter().enumerate() {
        for side in (0..2).filter(|side| kernel.is_only_in(*side)) {
            for (place, calls) in places[side].of_kernel(kernel.name) {
                if place.vagueness() == vagueness {
                    visitors.entry(place).or_default()[side].push((position, calls));
                }
            }
        }
    }
    let mut common: BTreeMap<[usize; 2], [i64; 2]> = BTreeMap::new();
    for [earlier, later] in visitors.values() {
        for (gone, gone_calls) in earlier {
            for (new, new_calls) in later {
                let calls = common.entry([*gone, *new]).or_default();
                calls[0] += gone_calls;
                calls[1] += new_calls;
            }
        }
    }
    common
        .retain(|pair, calls| (0..2).any(|side| 2 * calls[side] > kernels[pair[side]].calls[side]));
    common.into_keys().collect()
}

/// Kernels of one operator, or without one of one template, whose calls changed but not in sum.
fn trading_calls(kernels: &[Kernel<'_>], places: [&Places; 2]) -> Vec<Vec<usize>> {
    let mut families: BTreeMap<(Option<Place>, String), Vec<usize>> = BTreeMap::new();
    for (position, kernel) in kernels.iter().enumerate() {
        if kernel.calls[0] == kernel.calls[1] {
            continue;
        }
        let own = places.iter().flat_map(|run| run.of_kernel(kernel.name));
        let operators = own.filter(|(place, _)| matches!(place, Place::Operator(_)));
        let family = match operators.max_by_key(|(_, calls)| *calls) {
            Some((operator, _)) => (Some(operator), String::new()),
            None => (None, short_name(kernel.name)),
        };
        families.entry(family).or_default().push(position);
    }
    let trades = |family: &Vec<usize>| {
        let calls = || family.iter().map(|member| kernels[*member].calls);
        calls().map(|[before, after]| after - before).sum::<i64>() == 0
            && calls().any(|[before, after]| before > 0 && after > 0)
    };
    families.into_values().filter(trades).collect()
}
