//! Puts the clocks of all hosts on the timeline of the lowest rank's host.
//!
//! Only processes with events have a say. An alignment is recorded with the data and never applied
//! twice, since the second line would be fitted to times that have already moved.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use xxhash_rust::xxh3::xxh3_64;

use super::fit::Fits;
use super::{collectives, moment, offsets};
use crate::error::{Error, Result};
use crate::job::Settings;
use crate::partition::{Host, Marker, Partition, has_events};
use crate::runtime::{Context, parallel};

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
    settings: &Settings,
    is_chosen: &dyn Fn(&Partition) -> bool,
    context: &Context,
) -> Result<()> {
    if *alignment == Alignment::None || is_applied(partitions, alignment, context)? {
        return Ok(());
    }
    let active = with_events(partitions, context)?;
    let witnesses = witnesses(&active, is_chosen);
    let fits = match alignment {
        _ if witnesses.is_empty() => Fits::new(),
        Alignment::None => return Ok(()),
        Alignment::Collectives => collectives::fit_hosts(&witnesses, &active, settings, context)?,
        Alignment::Offsets(file) => offsets::read(file, partitions, &witnesses, context)?,
        Alignment::Marker(marker) => moment::by_marker(&witnesses, marker, context)?,
        Alignment::Start => moment::by_start(&witnesses, context)?,
    };
    let method = alignment.to_string();
    let timeline = timeline_name(&method, &partitions[0], &fits);
    let mut clocks = Vec::new();
    for partition in partitions.iter() {
        let fit = fits.get(&partition.host()).cloned();
        // A host that was left out keeps a timeline of its own, or its times would count towards
        // a window's span.
        let is_moved = fits.is_empty() || fit.is_some() || is_chosen(partition);
        let clock = fit
            .unwrap_or_default()
            .into_clock(method.clone(), timeline.clone());
        clocks.push(is_moved.then_some(clock));
    }
    for (partition, clock) in partitions.iter_mut().zip(clocks) {
        if let Some(clock) = clock {
            partition.set_clock(clock);
        }
    }
    Ok(())
}

/// Equal for processes that were aligned together. Manifests store it.
fn timeline_name(method: &str, first: &Partition, fits: &Fits<'_>) -> String {
    let fits: Vec<_> = fits.iter().collect();
    let description = serde_json::json!([method, first.guid(), fits]).to_string();
    format!("{:016x}", xxh3_64(description.as_bytes()))
}

fn with_events(partitions: &[Partition], context: &Context) -> Result<Vec<Partition>> {
    let has_events = parallel::map(context.threads, partitions, has_events)?;
    let active = partitions.iter().zip(has_events).filter(|(_, has)| *has);
    Ok(active.map(|(partition, _)| partition.clone()).collect())
}

/// The processes that have a say: those on the first host, and on any host that will be read.
fn witnesses<'p>(
    active: &'p [Partition],
    is_chosen: &dyn Fn(&Partition) -> bool,
) -> Vec<&'p Partition> {
    let chosen = active.iter().filter(|partition| is_chosen(partition));
    let hosts: BTreeSet<Host<'_>> = chosen.chain(active.first()).map(Partition::host).collect();
    let is_witness = |partition: &&Partition| hosts.contains(&partition.host());
    active.iter().filter(is_witness).collect()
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
        "{file} is already aligned by {}, and alignment is never applied twice; \
         drop --align, or give the original captures",
        clock.method
    )))
}
