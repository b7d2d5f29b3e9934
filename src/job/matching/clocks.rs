//! Relates the clocks of all GPUs roughly, so that kernels can then be paired by time.
//!
//! GPUs whose recorded times already agree form an island. That is tested and not assumed, since
//! traces that name no host may come from several. Between two islands, every pair of lanes that
//! may meet proposes offsets, and the one with the most support wins if it clearly beats the next.

use std::collections::BTreeMap;

use super::lanes::Lanes;
use super::links::Link;
use super::pairing::{MAX_DRIFT, Pairing, TOLERANCE_NS};
use super::rhythm::{self, CLEAR_MARGIN};
use crate::error::Result;
use crate::job::forest;
use crate::job::line::Line;
use crate::job::model::{Gpu, RoughClock};
use crate::job::sets::Sets;
use crate::runtime::{Context, parallel};

/// With this margin, no further link between two islands is searched.
const AMPLE_MARGIN: f64 = 30.0;
const MAX_SEARCHED_LINKS: usize = 8;

struct Edge {
    gpus: [usize; 2],
    /// From the first GPU's times to the second's.
    line: Line,
    /// That of the pairing which gave the line.
    merit: f64,
}

/// Between two GPUs of one timeline, whose times differ only in where they are counted from.
fn as_recorded(gpus: &[Gpu], [from, to]: [usize; 2]) -> Line {
    Line::shift(gpus[from].origin.saturating_sub(gpus[to].origin) as f64)
}

pub fn relate(gpus: &mut [Gpu], lanes: &Lanes, links: &[Link], context: &Context) -> Result<()> {
    let agree = parallel::map(context.threads, links, |link| {
        Ok(agrees(link, gpus, lanes).then_some(link.gpus))
    })?;
    let recorded = |pair: [usize; 2]| Edge {
        gpus: pair,
        line: as_recorded(gpus, pair),
        merit: f64::INFINITY,
    };
    let mut edges: Vec<Edge> = agree.into_iter().flatten().map(recorded).collect();
    let mut islands = Sets::new(gpus.len());
    for edge in &edges {
        islands.join(edge.gpus[0], edge.gpus[1]);
    }

    let islands = islands.roots();
    let mut crossings: BTreeMap<(bool, [usize; 2]), Vec<&Link>> = BTreeMap::new();
    for link in links {
        let [first, second] = link.gpus.map(|gpu| islands[gpu]);
        if first != second {
            let key = (link.closes_ring, [first.min(second), first.max(second)]);
            crossings.entry(key).or_default().push(link);
        }
    }
    let crossings: Vec<_> = crossings.into_iter().collect();
    let found = parallel::map(
        context.threads,
        &crossings,
        |((is_last_resort, ends), links)| {
            let edge = bridge(*ends, links, &islands, gpus, lanes);
            Ok(edge.map(|edge| (*is_last_resort, edge)))
        },
    )?;
    let mut bridges: Vec<(bool, Edge)> = found.into_iter().flatten().collect();
    bridges.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.merit.total_cmp(&a.1.merit)));
    edges.extend(bridges.into_iter().map(|(_, edge)| edge));

    // Where nothing says otherwise, one timeline is one clock.
    let mut firsts = BTreeMap::new();
    for (position, gpu) in gpus.iter().enumerate() {
        let first = *firsts.entry(gpu.timeline).or_insert(position);
        edges.push(recorded([first, position]));
    }
    let clocks = along_tree(gpus.len(), &edges);
    for (gpu, clock) in gpus.iter_mut().zip(clocks) {
        gpu.clock = clock;
    }
    Ok(())
}

fn agrees(link: &Link, gpus: &[Gpu], lanes: &Lanes) -> bool {
    if gpus[link.gpus[0]].timeline != gpus[link.gpus[1]].timeline {
        return false;
    }
    let line = as_recorded(gpus, link.gpus);
    link.candidates(lanes).into_iter().any(|pair| {
        let pairing = rhythm::pair_near(lanes.beats(pair), line);
        pairing.is_some_and(|pairing| pairing.is_credible() && pairing.least_coverage() >= 0.45)
    })
}

/// One pair of lanes' idea of the line between two islands.
#[derive(Clone, Copy)]
struct Proposal {
    line: Line,
    centre: f64,
    scale: f64,
    merit: f64,
}

impl Proposal {
    fn agrees_with(&self, other: &Self) -> bool {
        let distance = (self.line.apply(other.centre) - other.line.apply(other.centre)).abs();
        let drifted = MAX_DRIFT / 4.0 * (self.centre - other.centre).abs();
        distance <= TOLERANCE_NS + drifted + 3.0 * (self.scale + other.scale)
    }
}

/// `ends` are the first GPUs of two islands.
fn bridge(
    ends: [usize; 2],
    links: &[&Link],
    islands: &[usize],
    gpus: &[Gpu],
    lanes: &Lanes,
) -> Option<Edge> {
    let mut proposals = Vec::new();
    let mut best = None;
    for link in links.iter().take(MAX_SEARCHED_LINKS) {
        for mut pair in link.candidates(lanes) {
            if islands[link.gpus[0]] != ends[0] {
                pair.reverse();
            }
            let [own, other] = pair.map(|lane| lanes.all[lane].gpu);
            let inward = as_recorded(gpus, [ends[0], own]);
            let outward = as_recorded(gpus, [other, ends[1]]);
            let propose = |pairing: Pairing| Proposal {
                line: inward.then(pairing.line).then(outward),
                centre: inward.inverse().apply(pairing.centre),
                scale: pairing.scale,
                merit: pairing.merit.max(0.0) * pairing.trust,
            };
            proposals.extend(rhythm::search(lanes.beats(pair)).into_iter().map(propose));
        }
        best = vote(&mut proposals);
        if best.is_some_and(|(_, margin)| margin >= AMPLE_MARGIN) {
            break;
        }
    }
    let (Proposal { line, merit, .. }, _) = best.filter(|(_, margin)| *margin >= CLEAR_MARGIN)?;
    Some(Edge {
        gpus: ends,
        line,
        merit,
    })
}

/// The proposal with the most support, and by how much that passes the next one's.
fn vote(proposals: &mut [Proposal]) -> Option<(Proposal, f64)> {
    proposals.sort_by(|a, b| b.merit.total_cmp(&a.merit));
    let mut camps: Vec<(&Proposal, f64)> = Vec::new();
    for proposal in &*proposals {
        match camps
            .iter_mut()
            .find(|(head, _)| head.agrees_with(proposal))
        {
            Some((_, support)) => *support += proposal.merit,
            None => camps.push((proposal, proposal.merit)),
        }
    }
    camps.sort_by(|a, b| b.1.total_cmp(&a.1));
    let (head, support) = camps.first()?;
    let rival = camps.get(1).map_or(0.0, |(_, support)| *support);
    Some((**head, support - rival))
}

/// Takes `edges` in order, as far as they join GPUs that are still apart.
fn along_tree(gpus: usize, edges: &[Edge]) -> Vec<RoughClock> {
    let pairs = edges.iter().map(|edge| {
        let [first, second] = edge.gpus;
        [(first, edge.line), (second, edge.line.inverse())]
    });
    let clocks = forest::to_references(gpus, pairs, Line::then).into_iter();
    clocks
        .map(|(reference, to_reference)| RoughClock {
            reference,
            to_reference,
        })
        .collect()
}
