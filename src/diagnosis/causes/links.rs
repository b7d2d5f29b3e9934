//! `slow_link`: transfers take long, without any waiting, wherever they cross one host's boundary.
//!
//! Like is compared with like. A route is one group's transfers of one operation and size, and its
//! class holds the routes of other groups of that shape. Fixed, it takes its class's usual time.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::suspect::{Account, Scene, Suspect};
use crate::diagnosis::fix::Fix;
use crate::diagnosis::result::CauseKind;
use crate::job::median::{lower_median, lower_quartile, median_of};
use crate::job::model::Member;
use crate::job::operation::Operation;
use crate::text::{nanoseconds, some_of};

/// How many times the usual a slow route takes. Without sizes, groups may differ for good reason.
const MIN_RATIO: f64 = 1.5;
const MIN_RATIO_WITHOUT_SIZES: f64 = 2.5;
const MIN_RATIO_ACROSS_CLASSES: f64 = 5.0;
/// Shorter transfers measure latency, which a link's bandwidth does not change.
const MIN_LENGTH_NS: f64 = 50_000.0;
const MIN_BYTES_FOR_BANDWIDTH: f64 = 4e6;
/// Each takes a replay.
const MAX_HOSTS: usize = 8;

struct Route<'s> {
    transfers: Vec<usize>,
    hosts: BTreeSet<&'s str>,
    communicator: usize,
    /// The median.
    length: f64,
    /// What crosses the bus, where sizes are known.
    bus_bytes: Option<f64>,
    class: (usize, &'s str, Operation, Option<i64>),
    /// Of its length to the usual one.
    ratio: f64,
}

impl Route<'_> {
    fn is_slow(&self) -> bool {
        let limit = self
            .bus_bytes
            .map_or(MIN_RATIO_WITHOUT_SIZES, |_| MIN_RATIO);
        self.ratio > limit
    }
}

/// The suspects, and a note if some hosts' links cannot be judged.
pub fn suspects(scene: &Scene<'_>) -> (Vec<Suspect>, Option<String>) {
    let mut routes = routes(scene);
    compare(&mut routes);
    let mut by_host: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for (position, route) in routes.iter().enumerate() {
        for host in &route.hosts {
            by_host.entry(host).or_default().push(position);
        }
    }
    let mut class_sizes = BTreeMap::new();
    for route in &routes {
        *class_sizes.entry(route.class).or_insert(0) += 1;
    }
    let slow_routes = routes.iter().filter(|route| route.is_slow());
    let divided: BTreeSet<_> = slow_routes.map(|route| route.class).collect();
    // A class whose routes are all alike, and all touch a host, says nothing about that host.
    let telling = |own: &[usize]| -> Vec<usize> {
        let mut touching = BTreeMap::new();
        for route in own {
            *touching.entry(routes[*route].class).or_insert(0) += 1;
        }
        let tells = |route: &Route<'_>| {
            divided.contains(&route.class) || touching[&route.class] < class_sizes[&route.class]
        };
        own.iter()
            .copied()
            .filter(|route| tells(&routes[*route]))
            .collect()
    };
    let mut candidates = Vec::new();
    let mut unknown = Vec::new();
    for (&host, own) in &by_host {
        let mut slow = telling(own);
        let all = slow.len();
        slow.retain(|route| routes[*route].is_slow());
        if all == 0 {
            unknown.push(host);
        } else if 5 * slow.len() >= 4 * all {
            candidates.push((host, slow));
        }
    }
    // A slow host's neighbours may have only slow routes too, but fewer.
    candidates.sort_by_key(|(_, slow)| std::cmp::Reverse(slow.len()));
    let mut explained = BTreeSet::new();
    let mut suspects = Vec::new();
    for (host, slow) in &candidates {
        if suspects.len() == MAX_HOSTS || slow.iter().all(|route| explained.contains(route)) {
            continue;
        }
        explained.extend(slow.iter().copied());
        let alike = candidates.iter().filter(|(_, theirs)| theirs == slow);
        let hosts: Vec<&str> = alike.map(|(host, _)| *host).collect();
        let own: Vec<&Route<'_>> = by_host[host].iter().map(|route| &routes[*route]).collect();
        suspects.extend(suspect(scene, &hosts, &own));
    }
    let note = (suspects.is_empty() && !unknown.is_empty()).then(|| {
        format!(
            "A slow link at {} could not be told, since no like transfers between hosts avoid it.",
            some_of(&unknown)
        )
    });
    (suspects, note)
}

/// Those between hosts.
fn routes<'s>(scene: &Scene<'s>) -> Vec<Route<'s>> {
    let model = scene.model;
    let mut found: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (id, transfer) in model.transfers.iter().enumerate() {
        let member = transfer.members[0];
        let operation = model.operation(member).undirected();
        let key = (
            transfer.communicator,
            transfer.pair,
            operation,
            model.label(member).bytes,
        );
        found.entry(key).or_default().push(id);
    }
    let route = |((communicator, _, operation, bytes), transfers): (
        (usize, _, Operation, Option<i64>),
        Vec<usize>,
    )| {
        let all = transfers.iter().map(|id| &model.transfers[*id]);
        let timed = all.filter(|each| model.shows_waits(each));
        let most = timed.clone().map(|each| each.members.len()).max()?;
        let timed = timed.filter(|each| each.members.len() == most);
        let first = timed.clone().next()?;
        let hostname = |member: &Member| {
            let partition = &scene.run.partitions[model.gpu(*member).process];
            partition.record.hostname.as_str()
        };
        let hosts: BTreeSet<&str> = first.members.iter().map(hostname).collect();
        let size = model.size(first);
        let length = median_of(timed.map(|each| model.shortest(each).1));
        let axes = first
            .pair
            .map_or(model.communicators[communicator].axes.as_str(), |_| "");
        (hosts.len() > 1 && length >= MIN_LENGTH_NS).then(|| Route {
            bus_bytes: bytes
                .zip(operation.bus_factor(size))
                .map(|(bytes, by)| bytes as f64 * by),
            class: (size, axes, operation, bytes),
            transfers: transfers.clone(),
            hosts,
            communicator,
            length,
            ratio: 1.0,
        })
    };
    found.into_iter().filter_map(route).collect()
}

fn compare(routes: &mut [Route<'_>]) {
    // Faults only make transfers longer, and one host may touch most of a small class.
    let usual = |values: &[f64]| {
        let quick = lower_quartile(values.iter().copied());
        lower_median(
            values
                .iter()
                .copied()
                .filter(|value| *value <= MIN_RATIO * quick),
        )
    };
    let mut lengths: BTreeMap<_, Vec<f64>> = BTreeMap::new();
    for route in &*routes {
        lengths.entry(route.class).or_default().push(route.length);
    }
    let usual = |(class, lengths): (_, Vec<f64>)| (class, usual(&lengths));
    let usual: BTreeMap<_, f64> = lengths.into_iter().map(usual).collect();
    // Where all of a class are slow, only the bandwidth of other operations shows it.
    let per_byte = |route: &Route<'_>| {
        let bytes = route
            .bus_bytes
            .filter(|bytes| *bytes >= MIN_BYTES_FOR_BANDWIDTH)?;
        Some(route.length / bytes)
    };
    let best = routes
        .iter()
        .filter_map(per_byte)
        .fold(f64::INFINITY, f64::min);
    for route in routes {
        route.ratio = route.length / usual[&route.class];
        let by_bandwidth = per_byte(route).map_or(0.0, |own| own / best);
        if !route.is_slow() && by_bandwidth > MIN_RATIO_ACROSS_CLASSES {
            route.ratio = by_bandwidth;
        }
    }
}

/// `hosts` are those that the same routes point at, and `routes` all that touch the first.
fn suspect(scene: &Scene<'_>, hosts: &[&str], routes: &[&Route<'_>]) -> Option<Suspect> {
    let slow = routes.iter().filter(|route| route.is_slow());
    let typical = median_of(slow.clone().map(|route| route.ratio));
    let cost = |route: &Route<'_>| route.length * route.transfers.len() as f64;
    let example = slow.clone().max_by(|a, b| cost(a).total_cmp(&cost(b)))?;
    let mut fix = Fix::default();
    for route in routes {
        // Where all of a class touch the host, they are taken to be as slow as its other routes.
        let ratio = if route.is_slow() {
            route.ratio
        } else {
            typical
        };
        let transfers = route.transfers.iter();
        fix.transfer_scales
            .extend(transfers.map(|id| (*id, 1.0 / ratio)));
    }
    let gpus = (0..scene.workloads.len()).filter(|gpu| hosts.contains(&scene.hostname(*gpu)));
    let ranks = scene.ranks(gpus);
    let communicator = &scene.model.communicators[example.communicator].name;
    let usual = example.length / example.ratio;
    let account = Account {
        summary: format!(
            "transfers that enter or leave {} ({}) take {typical:.1} times as long as like ones \
             elsewhere, without any waiting: {} against {} in communicator {communicator}.",
            some_of(hosts),
            ranks.in_words(),
            nanoseconds(example.length),
            nanoseconds(usual)
        ),
        advice: "Check that host's network cards, cables and switch ports, and that the library \
                 has not fallen back to sockets there.",
        evidence: json!({
            "hostnames": hosts,
            "ratio": typical,
            "transfers": slow.map(|route| route.transfers.len()).sum::<usize>(),
            "communicator": communicator,
            "transfer_ns": example.length as i64,
            "usual_transfer_ns": usual as i64,
        }),
    };
    Some(Suspect::new(CauseKind::SlowLink, &ranks, account, fix))
}
