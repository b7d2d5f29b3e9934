//! Turns the lanes of one group into transfers.
//!
//! Each lane is paired by time with the transfers found so far, and adds those that they lack.
//! Kernels that do not end together, as in a broadcast, are then paired by their order.

use super::lanes::Lane;
use super::pairing::{Beat, Pair, TOLERANCE_NS};
use super::rhythm;
use crate::job::interval::Interval;
use crate::job::line::Line;
use crate::job::model::{Gpu, Transfer};

/// A lane that pairs with nothing is left out. `pair` is as in a [`Transfer`].
pub fn gather(
    lanes: &[&Lane],
    gpus: &[Gpu],
    communicator: usize,
    pair: Option<[i64; 2]>,
) -> Vec<Transfer> {
    let Some(&leader) = lanes.iter().rev().max_by_key(|lane| lane.beats.len()) else {
        return Vec::new();
    };
    let alone = |lane: &Lane, beat: usize| {
        let mut members = Vec::with_capacity(lanes.len());
        members.push(lane.member(beat));
        Transfer {
            communicator,
            pair,
            members,
            ends_together: !lane.beats[beat].operation.has_root(),
        }
    };
    // On the leader's clock, in order of their ends.
    let mut beats = leader.beats.to_vec();
    let mut transfers: Vec<Transfer> = (0..beats.len()).map(|beat| alone(leader, beat)).collect();
    let mut is_joined = lanes.len() == 1;
    for &lane in lanes.iter().filter(|lane| !std::ptr::eq(**lane, leader)) {
        let clock = gpus[lane.gpu].clock_to(&gpus[leader.gpu]);
        let Some(meeting) = Meeting::of(lane, &beats, clock) else {
            continue;
        };
        is_joined = true;
        let mut is_paired = vec![false; lane.beats.len()];
        for (pairs, is_timed) in [(&meeting.timed, true), (&meeting.ordered, false)] {
            for &[own, slot] in pairs {
                is_paired[own] = true;
                transfers[slot].members.push(lane.member(own));
                transfers[slot].ends_together &= is_timed || beats[slot].operation.needs_everyone();
            }
        }
        let line = meeting.line.unwrap_or_default();
        if is_paired.contains(&false) {
            let mut all: Vec<_> = beats.into_iter().zip(transfers).collect();
            for own in (0..lane.beats.len()).filter(|own| !is_paired[*own]) {
                let time = moved(lane.beats[own].time, line);
                all.push((
                    Beat {
                        time,
                        ..lane.beats[own]
                    },
                    alone(lane, own),
                ));
            }
            all.sort_by(|a, b| a.0.time.end.total_cmp(&b.0.time.end));
            (beats, transfers) = all.into_iter().unzip();
        }
    }
    if is_joined { transfers } else { Vec::new() }
}

fn moved(time: Interval, line: Line) -> Interval {
    Interval {
        start: line.apply(time.start),
        end: line.apply(time.end),
    }
}

/// How one lane pairs with the transfers found so far.
struct Meeting<'b> {
    lanes: [&'b [Beat]; 2],
    line: Option<Line>,
    timed: Vec<Pair>,
    ordered: Vec<Pair>,
}

impl<'b> Meeting<'b> {
    fn of(lane: &'b Lane, known: &'b [Beat], clock: Option<Line>) -> Option<Self> {
        let lanes = [&lane.beats[..], known];
        let pairing = clock.and_then(|line| rhythm::pair_near(lanes, line));
        let pairing = pairing.filter(|pairing| !pairing.is_noisy && pairing.coverage[0] >= 0.3);
        let mut meeting = Self {
            lanes,
            line: pairing.as_ref().map(|pairing| pairing.line).or(clock),
            timed: pairing.map_or(Vec::new(), |pairing| pairing.pairs),
            ordered: Vec::new(),
        };
        if lane.channel.is_some() && meeting.pair_all_in_order() {
            return Some(meeting);
        }
        meeting.fill_gaps();
        (!meeting.timed.is_empty()).then_some(meeting)
    }

    /// False, with nothing paired, if there is any sign of a lost event.
    fn pair_all_in_order(&mut self) -> bool {
        let count = self.lanes[0].len();
        if count != self.lanes[1].len() || self.timed.iter().any(|[own, other]| own != other) {
            return false;
        }
        // Where nearly all sends end with their receives, one that does not has lost its partner.
        let may_be_buffered = 10 * self.timed.len() < 9 * count;
        let is_timed = |pair: &Pair| self.timed.binary_search(pair).is_ok();
        let all = (0..count).map(|position| [position; 2]);
        let rest: Vec<Pair> = all.filter(|pair| !is_timed(pair)).collect();
        let is_sound = rest
            .iter()
            .all(|pair| self.is_possible(*pair, may_be_buffered));
        if is_sound {
            self.ordered = rest;
        }
        is_sound
    }

    /// Between two timed pairs, equally many kernels on both sides pair in order.
    fn fill_gaps(&mut self) {
        let mut next = [0, 0];
        let past_last = self.lanes.map(<[Beat]>::len);
        let mut ordered = Vec::new();
        for [own, other] in self.timed.iter().copied().chain([past_last]) {
            if own - next[0] == other - next[1] {
                let between = (next[0]..own).zip(next[1]..other).map(Pair::from);
                ordered.extend(between.filter(|pair| self.is_possible(*pair, false)));
            }
            next = [own + 1, other + 1];
        }
        self.ordered = ordered;
    }

    fn is_possible(&self, [own, other]: Pair, may_be_buffered: bool) -> bool {
        let own = &self.lanes[0][own];
        let other = &self.lanes[1][other];
        let is_loose = own.operation.has_root() || may_be_buffered && own.operation.is_directed();
        let runs_alongside = self.line.is_some_and(|line| {
            let shorter = own.time.length().min(other.time.length());
            let overlap = moved(own.time, line).overlap(other.time);
            // With labels, a long collective need only overlap at all.
            let is_labelled_collective = own.labels != 0 && !own.operation.is_directed();
            overlap
                >= if is_labelled_collective {
                    TOLERANCE_NS.min(shorter)
                } else {
                    shorter
                } / 2.0
        });
        own.can_meet(other) && (is_loose || runs_alongside)
    }
}
