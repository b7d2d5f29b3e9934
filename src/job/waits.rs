//! Who waits in transfers, and because of whom.
//!
//! Where members end together, the one with the shortest kernel arrived last, and the rest of each
//! other kernel is waiting. No clock is compared. The last to arrive has often just waited in
//! another group, so as much of the blame as that explains goes on to whoever it waited for.

use std::collections::HashSet;

use super::median::median_of;
use super::model::{Member, Model, Transfer};

/// A communicator, or one pair of its ranks.
type Channel = (usize, Option<[i64; 2]>);

/// One GPU's. A channel's first transfer shows only who started last, so it counts only in
/// `transfers` and `transfer_time`.
#[derive(Clone, Default)]
pub struct Waits {
    pub transfers: i64,
    pub transfer_time: f64,
    pub judged: i64,
    pub arrived_last: i64,
    pub waited: f64,
    pub caused: f64,
    pub median_wait: f64,
}

/// What a GPU has waited since it last met one channel.
#[derive(Clone, Copy, Default)]
struct Elsewhere {
    total: f64,
    longest: f64,
    /// The GPU that caused the longest.
    source: usize,
}

pub fn of(model: &Model) -> Vec<Waits> {
    let mut ledger = Ledger {
        model,
        waits: vec![Waits::default(); model.gpus.len()],
        each_wait: vec![Vec::new(); model.gpus.len()],
        elsewhere: vec![Vec::new(); model.gpus.len()],
    };
    let mut met = HashSet::new();
    for transfer in model
        .transfers
        .iter()
        .filter(|each| model.shows_waits(each))
    {
        let (_, length) = model.shortest(transfer);
        for member in &transfer.members {
            let waits = &mut ledger.waits[member.gpu as usize];
            waits.transfers += 1;
            waits.transfer_time += length;
        }
        let channel = (transfer.communicator, transfer.pair);
        if !met.insert(channel) {
            ledger.add(transfer, channel);
        }
    }
    for (waits, each) in ledger.waits.iter_mut().zip(ledger.each_wait) {
        waits.median_wait = median_of(each.into_iter().map(f64::from));
    }
    ledger.waits
}

struct Ledger<'m> {
    model: &'m Model,
    waits: Vec<Waits>,
    each_wait: Vec<Vec<f32>>,
    elsewhere: Vec<Vec<(Channel, Elsewhere)>>,
}

impl Ledger<'_> {
    fn add(&mut self, transfer: &Transfer, channel: Channel) {
        let model = self.model;
        let (last, length) = model.shortest(transfer);
        let wait = |member: &Member| model.part(*member).time.length() - length;
        let all_waiting: f64 = transfer.members.iter().map(wait).sum();

        let before = self.take_elsewhere(last, channel);
        let others = transfer.members.iter().filter(|member| **member != last);
        let least = others.map(|member| self.take_elsewhere(*member, channel).total);
        let inherited = before.total - least.fold(f64::INFINITY, f64::min);
        let lateness = transfer.members.iter().map(wait).fold(1.0, f64::max);
        let passed_on = (inherited / lateness).clamp(0.0, 1.0);
        let source = if passed_on > 0.5 {
            before.source
        } else {
            last.gpu as usize
        };

        // A member that is missing may have come last.
        let blames = model.is_complete(transfer) && all_waiting > 0.0;
        if blames {
            self.waits[last.gpu as usize].caused += (1.0 - passed_on) * all_waiting;
            self.waits[before.source].caused += passed_on * all_waiting;
        }
        for member in &transfer.members {
            let gpu = member.gpu as usize;
            let wait = wait(member);
            self.waits[gpu].judged += 1;
            self.waits[gpu].waited += wait;
            self.waits[gpu].arrived_last += i64::from(blames && wait == 0.0);
            self.each_wait[gpu].push(wait as f32);
            let others = self.elsewhere[gpu].iter_mut();
            for (_, since) in others.filter(|(other, _)| blames && *other != channel) {
                since.total += wait;
                if wait > since.longest {
                    since.longest = wait;
                    since.source = source;
                }
            }
        }
    }

    fn take_elsewhere(&mut self, member: Member, channel: Channel) -> Elsewhere {
        let known = &mut self.elsewhere[member.gpu as usize];
        match known.iter_mut().find(|(other, _)| *other == channel) {
            Some((_, since)) => std::mem::take(since),
            None => {
                known.push((channel, Elsewhere::default()));
                Elsewhere::default()
            }
        }
    }
}
