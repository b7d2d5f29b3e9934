//! The pairs of GPUs that should share transfers.
//!
//! A group of n needs only n − 1 of its pairs, which keeps matching linear in the ranks. They are
//! chosen so that most lie on one host, where no clock has to be searched for.

use std::collections::{BTreeMap, HashMap};

use super::lanes::Lanes;
use crate::job::layout::Layout;
use crate::job::model::Gpu;

#[derive(Clone, Copy)]
pub struct Link {
    pub gpus: [usize; 2],
    /// Where labels say which lanes meet.
    pub lanes: Option<[usize; 2]>,
    /// A position among the layout's axes, for a link that comes from there.
    pub axis: usize,
    /// From a pipeline's last stage to its first. Those share few transfers, or none.
    pub closes_ring: bool,
}

impl Link {
    pub fn between(gpus: [usize; 2], axis: usize) -> Self {
        Self {
            gpus,
            lanes: None,
            axis,
            closes_ring: false,
        }
    }

    pub fn candidates(&self, lanes: &Lanes) -> Vec<[usize; 2]> {
        match self.lanes {
            Some(known) => vec![known],
            None => lanes.candidates(self.gpus),
        }
    }
}

/// Joins each of `members` to the first on its timeline, and that one to the first of all.
pub fn star(members: &[usize], timeline: impl Fn(usize) -> usize) -> Vec<[usize; 2]> {
    let mut firsts = HashMap::new();
    let mut pairs = Vec::new();
    for &member in members {
        let first = *firsts.entry(timeline(member)).or_insert(member);
        let hub = if first == member { members[0] } else { first };
        pairs.extend((hub != member).then_some([hub, member]));
    }
    pairs
}

/// A layout's ranks, with the GPU that each communicates on.
pub struct Grid<'l> {
    pub layout: &'l Layout,
    pub gpu_by_rank: BTreeMap<i64, usize>,
}

impl<'l> Grid<'l> {
    /// Fails with a rank that communicates on several GPUs, or has several captures.
    pub fn new(layout: &'l Layout, gpus: &[Gpu]) -> Result<Self, i64> {
        let mut gpu_by_rank = BTreeMap::new();
        for (position, gpu) in gpus.iter().enumerate() {
            let is_member = !gpu.parts.is_empty() && (0..layout.ranks()).contains(&gpu.rank);
            if is_member && gpu_by_rank.insert(gpu.rank, position).is_some() {
                return Err(gpu.rank);
            }
        }
        Ok(Self {
            layout,
            gpu_by_rank,
        })
    }

    /// A pipeline is a ring of neighbours, since its last stage may meet its first.
    pub fn links(&self, gpus: &[Gpu]) -> Vec<Link> {
        let mut links = Vec::new();
        for (number, &axis) in self.layout.axes.iter().enumerate() {
            let mut groups: BTreeMap<i64, Vec<usize>> = BTreeMap::new();
            for (&rank, &gpu) in &self.gpu_by_rank {
                if !axis.is_pipeline() {
                    groups.entry(axis.moved(rank, 0)).or_default().push(gpu);
                    continue;
                }
                let next = axis.position(rank) + 1;
                let neighbour = self.gpu_by_rank.get(&axis.moved(rank, next % axis.size));
                let neighbour = neighbour.filter(|_| axis.size > 2 || next == 1);
                links.extend(neighbour.map(|&neighbour| Link {
                    closes_ring: next == axis.size,
                    ..Link::between([gpu, neighbour], number)
                }));
            }
            for members in groups.values() {
                let pairs = star(members, |gpu| gpus[gpu].timeline);
                links.extend(pairs.into_iter().map(|pair| Link::between(pair, number)));
            }
        }
        links
    }

    /// For each GPU, whether the run holds a partner for every group that it may be in.
    pub fn surrounded(&self, links: &[Link], gpus: usize) -> Vec<bool> {
        let mut counts = vec![vec![0; self.layout.axes.len()]; gpus];
        for link in links {
            for gpu in link.gpus {
                counts[gpu][link.axis] += 1;
            }
        }
        let axes = self.layout.axes.iter();
        let needed = axes.map(|axis| {
            if axis.is_pipeline() && axis.size > 2 {
                2
            } else {
                1
            }
        });
        let has_all =
            |counts: &Vec<i32>| needed.clone().zip(counts).all(|(need, has)| *has >= need);
        counts.iter().map(has_all).collect()
    }
}
