//! Fits each host's clock to the ends of its collectives, which all ranks leave together.
//!
//! A fit that the anchors do not bear out is refused: a wrong timeline is worse than none.

use std::collections::{BTreeMap, BTreeSet};

use super::fit::{Anchor, Fit, Fits};
use crate::error::{Error, Result};
use crate::job::collectives::{CollectiveNames, Lane, lanes, longest, pair_all};
use crate::job::matching::{Failure, Pairs};
use crate::partition::{Host, Partition};
use crate::runtime::Context;
use crate::text::nanoseconds;

const MIN_ANCHORS: usize = 4;

const MAX_RESIDUAL_NS: f64 = 10_000.0;

/// The share of collectives that may seem to end on one rank before they start on another.
const MAX_IMPOSSIBLE: f64 = 0.05;

pub fn fit_hosts<'p>(
    partitions: &'p [Partition],
    names: &CollectiveNames,
    context: &Context,
) -> Result<Fits<'p>> {
    let refuse = |host: Host<'_>, why: String| {
        Error::refused(format!(
            "cannot align host {} by collectives: {why}. Try --align marker:NAME or offsets:FILE",
            host.0
        ))
    };
    let hosts: BTreeSet<Host<'p>> = partitions.iter().map(Partition::host).collect();
    let (home, lanes) = (
        partitions[0].host(),
        lanes(&partitions.iter().collect::<Vec<_>>(), names, context)?,
    );
    let no_kernels = |host| {
        refuse(
            host,
            format!(
                "it has no collective kernels, whose names match {} (see --collective-pattern)",
                names.pattern()
            ),
        )
    };
    let Some(reference) = longest(lanes.iter().filter(|lane| lane.partition.host() == home)) else {
        return if hosts.len() == 1 {
            Ok(Fits::new())
        } else {
            Err(no_kernels(home))
        };
    };
    let paired = pair_all(&lanes, reference, context)?;
    let mut by_host: BTreeMap<Host<'p>, Vec<_>> = BTreeMap::new();
    lanes.iter().zip(&paired).for_each(|(lane, pairs)| {
        by_host
            .entry(lane.partition.host())
            .or_default()
            .push((lane, pairs))
    });
    let mut fits = Fits::new();
    for host in hosts {
        let lanes = by_host.get(&host).ok_or_else(|| no_kernels(host))?;
        let anchors_of = |(lane, pairs): &(&Lane<'_>, &Result<Pairs, Failure>)| -> Vec<Anchor> {
            pairs
                .iter()
                .flatten()
                .filter(|_| !std::ptr::eq(*lane, reference))
                .map(|&(own, other)| (lane.ends[own], reference.ends[other]))
                .collect()
        };
        let mut anchors: Vec<Anchor> = lanes.iter().flat_map(anchors_of).collect();
        if host == home {
            let unmoved = Fit {
                origin_ns: reference.ends[0],
                anchors: (anchors.len() + reference.ends.len()) as u64,
                ..Fit::default()
            };
            fits.insert(
                host,
                Fit {
                    residual_ns: Some(unmoved.residual(&anchors)),
                    ..unmoved
                },
            );
            continue;
        }
        if lanes
            .iter()
            .all(|lane| anchors_of(lane).len() < MIN_ANCHORS)
        {
            return Err(refuse(host, explain(lanes[0].1, reference)));
        }
        let fit = Fit::through(&mut anchors);
        if let Some(worst) = lanes
            .iter()
            .map(|lane| fit.residual(&anchors_of(lane)))
            .find(|residual| *residual > MAX_RESIDUAL_NS)
        {
            return Err(refuse(
                host,
                format!(
                    "the ends of its collectives lie {} from any one clock",
                    nanoseconds(worst)
                ),
            ));
        }
        for (lane, pairs) in lanes.iter().filter(|(_, pairs)| pairs.is_err()) {
            context.warn(format!(
                "rank {} does not help to align its host: {}",
                lane.partition.rank(),
                explain(pairs, reference)
            ));
        }
        fits.insert(host, fit);
    }
    check_order(&lanes, &paired, &fits, reference.ends.len()).map(|()| fits)
}

fn explain(pairs: &Result<Pairs, Failure>, reference: &Lane<'_>) -> String {
    let rank = reference.partition.rank();
    match pairs {
        Ok(pairs) => {
            format!(
                "it shares only {} collectives with rank {rank}, and {MIN_ANCHORS} are needed",
                pairs.len()
            )
        }
        Err(Failure::TooFew(found, chances)) => {
            format!(
                "its collectives do not follow the rhythm of rank {rank}'s (at best {found} of {chances}, loosely)"
            )
        }
        Err(Failure::Ambiguous) => {
            format!(
                "its collectives are so regular that they match rank {rank}'s in more than one way"
            )
        }
    }
}

/// No rank can leave a collective before the last one has entered it.
fn check_order(
    lanes: &[Lane<'_>],
    paired: &[Result<Pairs, Failure>],
    fits: &Fits<'_>,
    collectives: usize,
) -> Result<()> {
    let mut extremes = vec![(i64::MIN, i64::MAX); collectives];
    for (lane, pairs) in lanes.iter().zip(paired) {
        let fit = fits[&lane.partition.host()];
        for &(own, collective) in pairs.iter().flatten() {
            let (last_start, first_end) = &mut extremes[collective];
            (*last_start, *first_end) = (
                (*last_start).max(fit.apply(lane.starts[own])),
                (*first_end).min(fit.apply(lane.ends[own])),
            );
        }
    }
    let slack = 1000
        + 3 * fits
            .values()
            .filter_map(|fit| fit.residual_ns)
            .fold(0.0, f64::max) as i64;
    let impossible = extremes
        .iter()
        .filter(|(last_start, first_end)| last_start.saturating_sub(*first_end) > slack)
        .count();
    if fits.len() > 1 && impossible as f64 > MAX_IMPOSSIBLE * collectives as f64 {
        return Err(Error::refused(format!(
            "cannot align by collectives: {impossible} of {collectives} would end on one rank before they start on another, so the matched kernels are not the same operations"
        )));
    }
    Ok(())
}
