//! Aligns hosts by one moment that every process has: a marker, or its first event.
//!
//! One moment gives an offset but no drift, so the error grows with the distance from it.

use std::collections::BTreeMap;

use super::fit::{Fit, Fits};
use crate::error::{Error, Result};
use crate::job::median::median;
use crate::partition::{Host, Marker, Partition};
use crate::runtime::{Context, parallel};

pub fn by_marker<'p>(
    partitions: &[&'p Partition],
    marker: &Marker,
    context: &Context,
) -> Result<Fits<'p>> {
    let moments = parallel::map(context.threads, partitions, |partition| {
        Ok(Some(marker.find(partition)?.start))
    })?;
    fit_hosts(partitions, moments, median)
}

pub fn by_start<'p>(partitions: &[&'p Partition], context: &Context) -> Result<Fits<'p>> {
    let moments = parallel::map(context.threads, partitions, |partition| {
        Ok(partition.span()?.map(|span| span.start))
    })?;
    let earliest = |times: &mut [i64]| times.iter().copied().min().unwrap_or(0);
    fit_hosts(partitions, moments, earliest)
}

/// Makes the hosts' moments coincide. `of_host` picks a host's from those of its processes.
fn fit_hosts<'p>(
    partitions: &[&'p Partition],
    moments: Vec<Option<i64>>,
    of_host: fn(&mut [i64]) -> i64,
) -> Result<Fits<'p>> {
    let mut hosts: BTreeMap<Host<'_>, Vec<i64>> = BTreeMap::new();
    for (partition, moment) in partitions.iter().zip(moments) {
        hosts.entry(partition.host()).or_default().extend(moment);
    }
    if let Some(((name, _), _)) = hosts.iter().find(|(_, times)| times.is_empty()) {
        return Err(Error::refused(format!(
            "cannot align host {name}: it has no events"
        )));
    }
    let reference = hosts
        .get_mut(&partitions[0].host())
        .map_or(0, |times| of_host(times));
    let mut fits = Fits::new();
    for (host, mut times) in hosts {
        let origin_ns = of_host(&mut times);
        let distance = |time: &i64| time.saturating_sub(origin_ns).saturating_abs();
        let mut distances: Vec<i64> = times.iter().map(distance).collect();
        let fit = Fit {
            origin_ns,
            offset_ns: reference.saturating_sub(origin_ns),
            drift_ppm: 0.0,
            anchors: times.len() as u64,
            residual_ns: Some(median(&mut distances) as f64),
            ..Fit::default()
        };
        fits.insert(host, fit);
    }
    Ok(fits)
}
