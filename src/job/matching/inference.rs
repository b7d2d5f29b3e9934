//! Works out the group of each unlabelled lane from a layout, which is a claim to be tested.
//!
//! Lanes that end at the same times, as partners or as look-alikes, play one role in the job and
//! form a family. A family's ties are pooled axis by axis, since one lane may have few kernels. Its
//! groups lie along the axes whose ties are tightest, or show that one rank waits for the other.

use std::collections::BTreeMap;

use super::lanes::Lanes;
use super::links::{Grid, Link};
use super::pipeline;
use super::ties::Tie;
use crate::job::layout::Axis;
use crate::job::model::{Gpu, Transfer};
use crate::job::sets::Sets;

/// The ends of look-alikes lie at least this much further apart than those of a transfer.
const LOOK_ALIKE_RATIO: f64 = 1.6;
/// A layout may leave this share of all communication kernels unexplained.
const MAX_UNEXPLAINED: f64 = 0.1;

#[derive(Default)]
pub struct Inferred {
    /// The lanes of each group, with the positions of the axes along which it lies.
    pub groups: Vec<(Vec<usize>, Vec<usize>)>,
    /// Between the stages of the pipeline.
    pub exchanges: Vec<Transfer>,
}

/// What a family's ties along one axis show.
#[derive(Clone, Default)]
struct Evidence<'t> {
    /// The ends of links at which the family has a lane.
    expected: usize,
    whole: Vec<&'t Tie>,
}

impl Evidence<'_> {
    fn share(&self, is_so: impl Fn(&Tie) -> bool) -> f64 {
        let count = self.whole.iter().filter(|tie| is_so(tie)).count();
        2.0 * count as f64 / self.expected.max(1) as f64
    }

    fn holds(&self) -> bool {
        self.share(|tie| !tie.pairing.follows_starts) >= 0.7
    }

    fn shows_waiting(&self) -> bool {
        self.share(|tie| tie.pairing.shows_waiting) >= 0.45
    }

    fn freedom(&self) -> f64 {
        self.whole.iter().map(|tie| tie.pairing.freedom).sum()
    }

    /// The mean logarithm, so that one slow link weighs no more than another.
    fn log_scale(&self) -> f64 {
        let ties = self.whole.iter();
        let sum: f64 = ties
            .map(|tie| tie.pairing.freedom * tie.pairing.scale.ln())
            .sum();
        sum / self.freedom().max(1.0)
    }

    /// Most groups have a link that is plainly none, as when several true groups are taken for one.
    fn has_broken_groups(&self, axis: Axis) -> bool {
        let is_telling = self.freedom() >= 20.0 * self.whole.len() as f64;
        let doubtful = 1.0 - self.share(|tie| !tie.pairing.follows_starts);
        let certain = self.share(|tie| tie.pairing.follows_starts && tie.pairing.freedom >= 50.0);
        let broken = if doubtful > 0.1 { doubtful } else { certain };
        is_telling && !axis.is_pipeline() && broken * (axis.size - 1) as f64 > 0.75
    }

    /// Some of its links are as tight as `best`, and others are plainly none.
    fn is_divided(&self, best: f64) -> bool {
        let is_tight = |tie: &Tie| {
            let is_close = tie.pairing.scale.ln() < best + LOOK_ALIKE_RATIO.ln() / 2.0;
            tie.pairing.freedom >= 12.0 && is_close && !tie.pairing.follows_starts
        };
        let is_near =
            |tie: &Tie| !tie.pairing.follows_starts || tie.pairing.scale.ln() < best + 3f64.ln();
        let is_far_better = |tie: &Tie| {
            let is_tighter = tie.pairing.scale.ln() < best - LOOK_ALIKE_RATIO.ln();
            is_tight(tie) && is_tighter && tie.pairing.shows_waiting
        };
        let has_true_links = !self.holds() && self.share(is_far_better) >= 0.15;
        has_true_links || self.share(is_tight) >= 0.25 && self.share(is_near) <= 0.75
    }
}

/// Fails with the reason why the layout does not fit.
pub fn infer(
    grid: &Grid<'_>,
    links: &[Link],
    ties: &[Tie],
    (lanes, gpus): (&Lanes, &[Gpu]),
) -> Result<Inferred, String> {
    let axes = &grid.layout.axes;
    let mut inferred = Inferred::default();
    let mut is_explained = vec![false; lanes.all.len()];
    let mut is_used = vec![false; axes.len()];
    if let Some(number) = axes.iter().position(|axis| axis.is_pipeline()) {
        let along = ties.iter().filter(|tie| tie.axis == number).collect();
        let found = pipeline::exchanges(along, axes[number], lanes, gpus);
        is_used[number] = !found.transfers.is_empty();
        is_explained = found.is_point_to_point;
        inferred.exchanges = found.transfers;
    }

    let is_surrounded = grid.surrounded(links, gpus.len());
    let mut joined = Sets::new(lanes.all.len());
    let mut axes_by_lane = BTreeMap::new();
    for (family, evidence) in families(links, ties, lanes, axes.len()) {
        let exchanging = family.iter().filter(|lane| is_explained[**lane]).count();
        let is_directed = family
            .iter()
            .any(|lane| lanes.all[*lane].operation.is_directed());
        // Where a rank's true partners are missing, only look-alikes are left to tie with.
        let is_testable = |lane: &usize| {
            let lane = &lanes.all[*lane];
            let of_gpu = lanes.unlabelled[lane.gpu].iter();
            let most = of_gpu.map(|other| lanes.all[*other].beats.len()).max();
            is_surrounded[lane.gpu] || most == Some(lane.beats.len()) && axes[0].is_tensor()
        };
        if 4 * exchanging > family.len() || is_directed || !family.iter().any(is_testable) {
            continue;
        }
        let chosen = choose_axes(&evidence, axes)?;
        for &axis in &chosen {
            if evidence[axis].has_broken_groups(axes[axis]) {
                return Err(partly_together(axes[axis]));
            }
            is_used[axis] = true;
            let is_free = |tie: &&&Tie| tie.lanes.iter().all(|lane| !is_explained[*lane]);
            for tie in evidence[axis].whole.iter().filter(is_free) {
                joined.join(tie.lanes[0], tie.lanes[1]);
                axes_by_lane.extend(tie.lanes.map(|lane| (lane, chosen.clone())));
            }
        }
    }
    for members in joined
        .into_groups()
        .into_iter()
        .filter(|lanes| lanes.len() > 1)
    {
        // Lanes are in the order of their GPUs. Two of one GPU would be two groups mixed up.
        let gpu = |lane: usize| lanes.all[lane].gpu;
        if members.windows(2).all(|two| gpu(two[0]) != gpu(two[1])) {
            for &lane in &members {
                is_explained[lane] = true;
            }
            let along = axes_by_lane[&members[0]].clone();
            inferred.groups.push((members, along));
        }
    }
    check_coverage(&is_explained, &is_surrounded, lanes, gpus)?;
    let is_testable =
        is_surrounded.contains(&true) && lanes.all.iter().all(|lane| lane.channel.is_none());
    match is_used.iter().position(|is_used| !is_used && is_testable) {
        Some(axis) => Err(format!("no kernels end together along {}", axes[axis].name)),
        None => Ok(inferred),
    }
}

/// The lanes of each family, with its evidence for each axis.
fn families<'t>(
    links: &[Link],
    ties: &'t [Tie],
    lanes: &Lanes,
    axes: usize,
) -> Vec<(Vec<usize>, Vec<Evidence<'t>>)> {
    let whole = || ties.iter().filter(|tie| tie.is_whole());
    let mut sets = Sets::new(lanes.all.len());
    for tie in whole() {
        sets.join(tie.lanes[0], tie.lanes[1]);
    }
    let roots = sets.roots();
    let mut families: BTreeMap<usize, (Vec<usize>, Vec<Evidence<'t>>)> = BTreeMap::new();
    for &lane in lanes.unlabelled.iter().flatten() {
        let empty = || (Vec::new(), vec![Evidence::default(); axes]);
        families
            .entry(roots[lane])
            .or_insert_with(empty)
            .0
            .push(lane);
    }
    let mut evidence_of = |lane: usize, axis: usize, add: &dyn Fn(&mut Evidence<'t>)| {
        if let Some((_, evidence)) = families.get_mut(&roots[lane]) {
            add(&mut evidence[axis]);
        }
    };
    for link in links {
        for &lane in link.gpus.iter().flat_map(|gpu| &lanes.unlabelled[*gpu]) {
            evidence_of(lane, link.axis, &|evidence| evidence.expected += 1);
        }
    }
    for tie in whole() {
        evidence_of(tie.lanes[0], tie.axis, &|evidence| evidence.whole.push(tie));
    }
    families.into_values().collect()
}

fn partly_together(axis: Axis) -> String {
    format!("only a part of each {} group ends together", axis.name)
}

fn choose_axes(evidence: &[Evidence<'_>], axes: &[Axis]) -> Result<Vec<usize>, String> {
    let scale = |axis: &usize| evidence[*axis].log_scale();
    let mut holding: Vec<usize> = (0..axes.len())
        .filter(|axis| evidence[*axis].holds())
        .collect();
    holding.sort_by(|a, b| scale(a).total_cmp(&scale(b)));
    let Some(&tightest) = holding.first() else {
        return Ok(Vec::new());
    };
    for (axis, evidence) in axes.iter().zip(evidence) {
        if !axis.is_pipeline() && evidence.is_divided(scale(&tightest)) {
            return Err(partly_together(*axis));
        }
    }
    // The standard error of the difference between two axes' scales.
    let error = |axis: usize, other: usize| {
        (0.7 / evidence[axis].freedom() + 0.7 / evidence[other].freedom()).sqrt()
    };
    let waits = |axis: &usize| evidence[*axis].shows_waiting();
    let mut chosen: Vec<usize> = holding.iter().copied().filter(waits).collect();
    // Both ends of a look-alike may wait too, each for its own group. Stages do different
    // work, so they end together only where they meet.
    if let Some(&best) = chosen.first() {
        let is_as_tight = |axis: &usize| scale(axis) - scale(&best) < LOOK_ALIKE_RATIO.ln();
        chosen.retain(|axis| axes[*axis].is_pipeline() || is_as_tight(axis));
    } else {
        let is_clear = |&second: &usize| {
            let is_decided = scale(&second) - scale(&tightest) > error(second, tightest);
            is_decided || evidence[second].freedom().min(evidence[tightest].freedom()) >= 30.0
        };
        if !holding.get(1).is_none_or(is_clear) {
            return Ok(Vec::new());
        }
        chosen.push(tightest);
    }
    let first = chosen[0];
    let spans_stages = chosen.iter().any(|axis| axes[*axis].is_pipeline());
    for axis in holding {
        let looseness = scale(&axis) - scale(&first);
        let is_alike = |margin: f64| looseness + margin < LOOK_ALIKE_RATIO.ln();
        // The ranks of a tensor group do all things at once, so their other lanes look most alike.
        let has_tensor = axes[axis].is_tensor() || axes[first].is_tensor();
        let combines = if spans_stages {
            // As the norm of the gradients is. Replicas have just met, so they only look alike.
            axes[axis].is_tensor() && is_alike(-error(axis, first))
        } else {
            !has_tensor && !axes[axis].is_pipeline() && is_alike(error(axis, first))
        };
        if combines && !chosen.contains(&axis) {
            chosen.push(axis);
        }
    }
    chosen.sort_unstable();
    Ok(chosen)
}

fn check_coverage(
    is_explained: &[bool],
    is_surrounded: &[bool],
    lanes: &Lanes,
    gpus: &[Gpu],
) -> Result<(), String> {
    let mut all = 0;
    let mut unexplained = 0;
    let mut example = None;
    for (lane, is_explained) in lanes.all.iter().zip(is_explained) {
        if !is_surrounded[lane.gpu] {
            continue;
        }
        all += lane.beats.len();
        if lane.channel.is_none() && !is_explained && !lane.operation.has_root() {
            unexplained += lane.beats.len();
            example.get_or_insert(gpus[lane.gpu].rank);
        }
    }
    match example {
        Some(rank) if unexplained as f64 > MAX_UNEXPLAINED * all as f64 => Err(format!(
            "{unexplained} of {all} communication kernels, as on rank {rank}, \
             end together with none of its groups"
        )),
        _ => Ok(()),
    }
}
