//! Without labels or a layout, tries the one group that timing alone can prove: all GPUs.
//!
//! That holds in a purely data-parallel job. If any lane of a GPU ends apart from the reference's,
//! or only looks like it, the GPU is left out. If that is so for many, the job has several groups,
//! and nothing is matched.

use std::collections::BTreeSet;

use super::lanes::{Lanes, Split};
use super::links::{Link, star};
use super::ties::Tie;
use crate::job::model::Gpu;
use crate::partition::RankSet;

pub const GROUPS_UNKNOWN: &str = "the traces name no groups, and their communication kernels do \
    not all end together, so which ranks communicate is unknown; give the job's layout, as in \
    --parallel tp=4,dp=2,pp=3";

/// Streams are kept apart if every GPU has as many. Otherwise their numbers mean little.
pub fn split(gpus: &[Gpu]) -> Split {
    let streams = |gpu: &Gpu| {
        let streams: BTreeSet<i64> = gpu.labels.iter().map(|label| label.stream).collect();
        streams.len()
    };
    let counts: BTreeSet<usize> = gpus
        .iter()
        .map(streams)
        .filter(|count| *count > 0)
        .collect();
    if counts.len() == 1 {
        Split::ByStream
    } else {
        Split::None
    }
}

/// The GPUs with unlabelled kernels. The first, which has the most, is the reference.
pub struct World(Vec<usize>);

pub struct Verdict {
    /// The lanes that belong together.
    pub groups: Vec<Vec<usize>>,
    pub ranks: Vec<i64>,
    pub doubt: Option<String>,
}

impl World {
    pub fn new(lanes: &Lanes) -> Self {
        let kernels = |gpu: &usize| -> usize {
            let own = lanes.unlabelled[*gpu].iter();
            own.map(|lane| lanes.all[*lane].beats.len()).sum()
        };
        let mut gpus: Vec<usize> = (0..lanes.unlabelled.len()).collect();
        gpus.retain(|gpu| kernels(gpu) > 0);
        gpus.sort_by_cached_key(|gpu| std::cmp::Reverse(kernels(gpu)));
        Self(gpus)
    }

    /// Those that relate the clocks.
    pub fn links(&self, gpus: &[Gpu]) -> Vec<Link> {
        let pairs = star(&self.0, |gpu| gpus[gpu].timeline).into_iter();
        pairs.map(|pair| Link::between(pair, 0)).collect()
    }

    /// From the reference to each other GPU.
    pub fn spokes(&self) -> Vec<Link> {
        let others = self.0.iter().skip(1);
        others
            .map(|&gpu| Link::between([self.0[0], gpu], 0))
            .collect()
    }

    /// `ties` are those over the spokes. `world_size` is the one that the inputs record.
    pub fn judge(
        &self,
        ties: &[Tie],
        (lanes, gpus): (&Lanes, &[Gpu]),
        world_size: Option<i64>,
    ) -> Verdict {
        let mut verdict = Verdict {
            groups: Vec::new(),
            ranks: Vec::new(),
            doubt: None,
        };
        let [reference, _, ..] = self.0[..] else {
            return verdict;
        };
        let own = &lanes.unlabelled[reference];
        let mut groups: Vec<Vec<usize>> = own.iter().map(|lane| vec![*lane]).collect();
        let mut members = BTreeSet::from([reference]);
        let mut look_alikes = 0;
        let gpu_of = |tie: &Tie| lanes.all[tie.lanes[1]].gpu;
        for ties in ties.chunk_by(|a, b| gpu_of(a) == gpu_of(b)) {
            let gpu = gpu_of(&ties[0]);
            if ties.iter().any(|tie| tie.pairing.follows_starts) {
                look_alikes += 1;
                continue;
            }
            let is_for_all = |tie: &Tie| {
                let is_directed = lanes.all[tie.lanes[1]].operation.is_directed();
                tie.is_whole() && (!is_directed || self.0.len() == 2)
            };
            if ties.len() == lanes.unlabelled[gpu].len() && ties.iter().all(is_for_all) {
                members.insert(gpu);
                for tie in ties {
                    groups[own.partition_point(|lane| *lane < tie.lanes[0])].push(tie.lanes[1]);
                }
            }
        }

        // A few ranks of a job with several streams may be one tensor group, whose lanes all look
        // alike.
        let stated = world_size.filter(|_| own.len() > 1).unwrap_or(0) as usize;
        let all = self.0.len().max(stated);
        if 2 * members.len() <= all || 5 * look_alikes > self.0.len() {
            verdict.doubt = Some(GROUPS_UNKNOWN.to_owned());
            return verdict;
        }
        let left_out = self.0.iter().filter(|gpu| !members.contains(gpu));
        let left_out = RankSet::of(left_out.map(|gpu| gpus[*gpu].rank));
        verdict.doubt = (!left_out.is_empty()).then(|| {
            format!(
                "the collectives of ranks {left_out} do not match those of rank {}, \
                 so they are left out",
                gpus[reference].rank
            )
        });
        verdict.ranks = members.iter().map(|gpu| gpus[*gpu].rank).collect();
        verdict.groups = groups;
        verdict
    }
}
