//! Tries the unlabelled lanes of linked GPUs on each other, once their clocks are roughly known.

use super::lanes::Lanes;
use super::links::Link;
use super::pairing::Pairing;
use super::rhythm;
use crate::error::Result;
use crate::job::model::Gpu;
use crate::runtime::{Context, parallel};

/// Two lanes whose kernels end at the same times. They share transfers, or only look alike.
pub struct Tie {
    pub lanes: [usize; 2],
    /// These two are its link's.
    pub axis: usize,
    pub closes_ring: bool,
    pub pairing: Pairing,
}

impl Tie {
    /// Whether it accounts for both lanes, but for some lost events and broadcasts.
    pub fn is_whole(&self) -> bool {
        self.pairing.least_coverage() >= 0.6
    }

    /// A short lane may also keep pace with a part of a longer one. Its own partner is all of one.
    fn standing(&self) -> f64 {
        self.pairing.merit
            + if self.is_whole() {
                rhythm::CLEAR_MARGIN
            } else {
                0.0
            }
    }
}

/// Over each link, a lane is tied to at most one other: the one that it fits best.
pub fn find(links: &[Link], lanes: &Lanes, gpus: &[Gpu], context: &Context) -> Result<Vec<Tie>> {
    let found = parallel::map(context.threads, links, |link| Ok(over(link, lanes, gpus)))?;
    Ok(found.into_iter().flatten().collect())
}

fn over(link: &Link, lanes: &Lanes, gpus: &[Gpu]) -> Vec<Tie> {
    let Some(line) = gpus[link.gpus[0]].clock_to(&gpus[link.gpus[1]]) else {
        return Vec::new();
    };
    let tie = |pair: [usize; 2]| {
        let pairing = rhythm::pair_near(lanes.beats(pair), line)?;
        (!pairing.is_noisy && pairing.least_coverage() >= 0.3).then_some(Tie {
            lanes: pair,
            axis: link.axis,
            closes_ring: link.closes_ring,
            pairing,
        })
    };
    let mut candidates: Vec<Tie> = link.candidates(lanes).into_iter().filter_map(tie).collect();
    candidates.sort_by(|a, b| {
        let by_merit = b.standing().total_cmp(&a.standing());
        by_merit.then(a.pairing.scale.total_cmp(&b.pairing.scale))
    });
    let mut ties: Vec<Tie> = Vec::new();
    for candidate in candidates {
        let [own, other] = candidate.lanes;
        let is_rival = |tie: &Tie| tie.lanes[0] == own || tie.lanes[1] == other;
        if !ties.iter().any(is_rival) {
            ties.push(candidate);
        }
    }
    ties
}
