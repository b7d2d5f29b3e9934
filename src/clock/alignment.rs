//! Puts the clocks of all hosts on the timeline of the lowest rank's host.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use super::fit::{Fit, Fits};
use super::{collectives, offsets};
use crate::error::{Error, Result};
use crate::job::CollectiveNames;
use crate::job::median::median;
use crate::partition::{Host, Marker, Partition, has_events};
use crate::runtime::{Context, parallel};
use crate::time::Clock;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Alignment {
    #[default]
    None,
    Collectives,
    Marker(Marker),
    Start,
    Offsets(PathBuf),
}

impl FromStr for Alignment {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.split_once(':').unwrap_or((text, "")) {
            ("none", "") => Ok(Self::None),
            ("collectives", "") => Ok(Self::Collectives),
            ("start", "") => Ok(Self::Start),
            ("marker", name) if !name.is_empty() => name.parse().map(Self::Marker),
            ("offsets", file) if !file.is_empty() => Ok(Self::Offsets(file.into())),
            _ => Err(Error::usage(format!(
                "{text:?} is not one of none, collectives, marker:NAME, start, offsets:FILE"
            ))),
        }
    }
}

impl fmt::Display for Alignment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("none"),
            Self::Collectives => f.write_str("collectives"),
            Self::Marker(marker) => write!(f, "marker:{marker}"),
            Self::Start => f.write_str("start"),
            Self::Offsets(_) => f.write_str("offsets"),
        }
    }
}

/// `partitions` are in rank order.
pub fn apply(
    partitions: &mut [Partition],
    alignment: &Alignment,
    names: &CollectiveNames,
    is_chosen: &dyn Fn(&Partition) -> bool,
    context: &Context,
) -> Result<()> {
    if *alignment == Alignment::None || is_applied(partitions, alignment, context)? {
        return Ok(());
    }
    let witnesses = witnesses(partitions, is_chosen, context)?;
    let fits = match alignment {
        _ if witnesses.is_empty() => Fits::new(),
        Alignment::None => return Ok(()),
        Alignment::Collectives => collectives::fit_hosts(&witnesses, names, context)?,
        Alignment::Offsets(file) => offsets::read(file, partitions, &witnesses, context)?,
        Alignment::Marker(marker) => by_common_moment(&witnesses, context, median, |partition| {
            Ok(Some(marker.find(partition)?.start))
        })?,
        Alignment::Start => {
            let earliest = |times: &mut [i64]| times.iter().copied().min().unwrap_or(0);
            by_common_moment(&witnesses, context, earliest, |partition| {
                Ok(partition.span()?.map(|span| span.start))
            })?
        }
    };
    let timeline = format!(
        "{:016x}",
        xxhash_rust::xxh3::xxh3_64(
            serde_json::json!([
                alignment.to_string(),
                partitions[0].guid(),
                fits.iter().collect::<Vec<_>>()
            ])
            .to_string()
            .as_bytes()
        )
    );
    let clock = |partition: &Partition| {
        let Fit {
            origin_ns,
            offset_ns,
            drift_ppm,
            anchors,
            residual_ns,
        } = fits.get(&partition.host()).copied().unwrap_or_default();
        Clock {
            method: alignment.to_string(),
            timeline: timeline.clone(),
            origin_ns,
            offset_ns,
            drift_ppm,
            anchors,
            residual_ns,
        }
    };
    // A host that was left out keeps a timeline of its own, or its times would count towards a window's span.
    let is_moved = |partition: &Partition| {
        fits.is_empty() || fits.contains_key(&partition.host()) || is_chosen(partition)
    };
    let clocks: Vec<Option<Clock>> = partitions
        .iter()
        .map(|partition| is_moved(partition).then(|| clock(partition)))
        .collect();
    for (partition, clock) in partitions.iter_mut().zip(clocks) {
        clock
            .into_iter()
            .for_each(|clock| partition.set_clock(clock));
    }
    Ok(())
}

/// The processes that have a say: those with events, on the first such host and on any host that will be read.
fn witnesses(
    partitions: &[Partition],
    is_chosen: &dyn Fn(&Partition) -> bool,
    context: &Context,
) -> Result<Vec<Partition>> {
    let has_events = parallel::map(context.threads, partitions, has_events)?;
    let active: Vec<&Partition> = partitions
        .iter()
        .zip(has_events)
        .filter(|(_, has)| *has)
        .map(|(partition, _)| partition)
        .collect();
    let hosts: BTreeSet<Host<'_>> = active
        .iter()
        .filter(|partition| is_chosen(partition))
        .chain(active.first())
        .map(|partition| partition.host())
        .collect();
    Ok(active
        .into_iter()
        .filter(|partition| hosts.contains(&partition.host()))
        .cloned()
        .collect())
}

/// True if the inputs already carry this alignment. Any other one that they carry is refused.
fn is_applied(partitions: &[Partition], alignment: &Alignment, context: &Context) -> Result<bool> {
    let Some((aligned, clock)) = partitions
        .iter()
        .find_map(|partition| Some((partition, partition.record.clock.as_ref()?)))
    else {
        return Ok(false);
    };
    let timelines: BTreeSet<_> = partitions.iter().map(Partition::timeline).collect();
    if timelines.len() == 1 && clock.method == alignment.to_string() {
        context.note(format!(
            "the inputs are already aligned by {}; that is not applied again",
            clock.method
        ));
        return Ok(true);
    }
    let file = aligned.stored.file.display();
    Err(Error::refused(format!(
        "{file} is already aligned by {}, and alignment is never applied twice; drop --align, or give the original captures",
        clock.method
    )))
}

/// Makes one moment of every process coincide; `of_host` picks a host's from those of its processes.
fn by_common_moment<'p>(
    partitions: &'p [Partition],
    context: &Context,
    of_host: fn(&mut [i64]) -> i64,
    moment: impl Fn(&Partition) -> Result<Option<i64>> + Sync,
) -> Result<Fits<'p>> {
    let mut hosts: BTreeMap<Host<'p>, Vec<i64>> = BTreeMap::new();
    for (partition, time) in
        partitions
            .iter()
            .zip(parallel::map(context.threads, partitions, moment)?)
    {
        hosts.entry(partition.host()).or_default().extend(time);
    }
    if let Some(((name, _), _)) = hosts.iter().find(|(_, times)| times.is_empty()) {
        return Err(Error::refused(format!(
            "cannot align host {name}: it has no events"
        )));
    }
    let reference = hosts
        .get_mut(&partitions[0].host())
        .map_or(0, |times| of_host(times));
    let fit = |(host, mut times): (Host<'p>, Vec<i64>)| {
        let origin_ns = of_host(&mut times);
        let residual = median(
            &mut times
                .iter()
                .map(|time| time.saturating_sub(origin_ns).saturating_abs())
                .collect::<Vec<_>>(),
        );
        (
            host,
            Fit {
                origin_ns,
                offset_ns: reference.saturating_sub(origin_ns),
                drift_ppm: 0.0,
                anchors: times.len() as u64,
                residual_ns: Some(residual as f64),
            },
        )
    };
    Ok(hosts.into_iter().map(fit).collect())
}
