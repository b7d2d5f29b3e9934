//! Finds the sends and receives between the stages of a pipeline, without labels.
//!
//! A lane may serve both neighbours, as Megatron-LM's batched kernels do, so each kernel goes to
//! the neighbour with which it ends. A lane whose kernels end with both is a collective over all
//! stages.

use super::lanes::{Lane, Lanes};
use super::ties::Tie;
use crate::job::layout::Axis;
use crate::job::model::{Gpu, Member, Transfer};
use crate::job::operation::Operation;

pub struct Exchanges {
    /// Their communicators are not yet set.
    pub transfers: Vec<Transfer>,
    /// For each lane, whether it holds sends or receives.
    pub is_point_to_point: Vec<bool>,
}

/// `ties` are those along the pipeline's axis.
pub fn exchanges(mut ties: Vec<&Tie>, axis: Axis, lanes: &Lanes, gpus: &[Gpu]) -> Exchanges {
    ties.retain(|tie| !tie.pairing.follows_starts);
    let spans_stages = spanning(&ties, axis, lanes);
    let may_exchange =
        |lane: &usize| !spans_stages[*lane] && lanes.all[*lane].operation.may_be_point_to_point();
    ties.retain(|tie| tie.lanes.iter().all(may_exchange));
    ties.sort_by(|a, b| b.pairing.merit.total_cmp(&a.pairing.merit));

    // A kernel has one partner. A tie that wants many which a better one has is a coincidence.
    let all_free = |lane: &Lane| vec![false; lane.beats.len()];
    let mut is_taken: Vec<Vec<bool>> = lanes.all.iter().map(all_free).collect();
    let mut covered = vec![0.0; lanes.all.len()];
    let mut accepted = Vec::new();
    for tie in ties {
        let [first, second] = tie.lanes;
        let mut pairs = tie.pairing.pairs.clone();
        pairs.retain(|[own, other]| !is_taken[first][*own] && !is_taken[second][*other]);
        if 4 * pairs.len() < 3 * tie.pairing.pairs.len() {
            continue;
        }
        for side in 0..2 {
            covered[tie.lanes[side]] += tie.pairing.coverage[side];
            for pair in &pairs {
                is_taken[tie.lanes[side]][pair[side]] = true;
            }
        }
        accepted.push((tie, pairs));
    }

    let is_explained = |(lane, covered): (&Lane, &f64)| {
        let is_named = lane.operation != Operation::Unknown;
        *covered >= if is_named { 0.3 } else { 0.7 }
    };
    let is_explained: Vec<bool> = lanes.all.iter().zip(&covered).map(is_explained).collect();
    let mut is_point_to_point = is_explained.clone();
    let mut transfers = Vec::new();
    for (tie, pairs) in accepted {
        let [first, second] = tie.lanes.map(|lane| is_explained[lane]);
        if first && second || (first || second) && !tie.closes_ring {
            add_transfers(tie, &pairs, &is_taken, (lanes, gpus), &mut transfers);
            for lane in tie.lanes {
                is_point_to_point[lane] = true;
            }
        }
    }
    Exchanges {
        transfers,
        is_point_to_point,
    }
}

/// For each lane, whether it is taken for a collective over all stages.
fn spanning(ties: &[&Tie], axis: Axis, lanes: &Lanes) -> Vec<bool> {
    let mut sides = vec![0; lanes.all.len()];
    let mut busiest = vec![0; lanes.unlabelled.len()];
    for tie in ties.iter().filter(|tie| tie.is_whole()) {
        for side in 0..2 {
            let lane = &lanes.all[tie.lanes[side]];
            sides[tie.lanes[side]] += i32::from(tie.pairing.coverage[side] >= 0.75);
            busiest[lane.gpu] = lane.beats.len().max(busiest[lane.gpu]);
        }
    }
    let spans = |(lane, sides): (&Lane, i32)| {
        // Two stages have one side each. There, exchanges are what happens for each microbatch.
        let is_rare = 4 * lane.beats.len() < 3 * busiest[lane.gpu];
        let is_open = lane.operation == Operation::Unknown;
        is_open && (sides == 2 || axis.size == 2 && is_rare)
    };
    lanes.all.iter().zip(sides).map(spans).collect()
}

fn add_transfers(
    tie: &Tie,
    pairs: &[[usize; 2]],
    is_taken: &[Vec<bool>],
    (lanes, gpus): (&Lanes, &[Gpu]),
    transfers: &mut Vec<Transfer>,
) {
    let ends = tie.lanes.map(|lane| &lanes.all[lane]);
    let mut ranks = ends.map(|lane| gpus[lane.gpu].rank);
    ranks.sort_unstable();
    let transfer = |members: Vec<Member>| Transfer {
        communicator: 0,
        pair: Some(ranks),
        members,
        ends_together: true,
    };
    for &[own, other] in pairs {
        transfers.push(transfer(vec![ends[0].member(own), ends[1].member(other)]));
    }
    // In a lane that serves one neighbour alone, a kernel without a partner has lost it.
    for side in (0..2).filter(|side| tie.pairing.coverage[*side] >= 0.85) {
        let beats = is_taken[tie.lanes[side]].iter().enumerate();
        let free = beats.filter(|(_, is_taken)| !**is_taken);
        transfers.extend(free.map(|(beat, _)| transfer(vec![ends[side].member(beat)])));
    }
}
