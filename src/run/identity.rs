//! Gives each partition a guid and a suffix of its own, whatever the order of the inputs.
//!
//! Profilers derive a guid from the host and pid, so containers repeat them. Partitions that share
//! one are told apart by a fingerprint of their cells:
//!
//! - Equal cells are one process that was given twice, and count once.
//! - A slice beside its source would count rows twice, and is refused.
//! - Any others are all kept. The least fingerprint keeps the guid, and the rest get new ones.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use crate::error::{Error, Result};
use crate::partition::Partition;
use crate::runtime::{Context, parallel};
use crate::source::baseline::{derived_guid, suffix_for};
use crate::time::Bounds;

/// One of several partitions with the same original guid.
struct Namesake {
    fingerprint: u128,
    partition: Partition,
}

pub fn make_distinct(
    partitions: Vec<Partition>,
    refuse_collisions: bool,
    context: &Context,
) -> Result<Vec<Partition>> {
    let mut groups: BTreeMap<String, Vec<Partition>> = BTreeMap::new();
    for partition in partitions {
        let guid = partition.record.original_guid.clone();
        groups.entry(guid).or_default().push(partition);
    }
    let colliding: Vec<&Partition> = groups
        .values()
        .filter(|group| group.len() > 1)
        .flatten()
        .collect();
    // Copies of one trace in two folders differ in their hosts, and are one process all the same.
    let is_only_copies = |guid: &str| {
        groups[guid]
            .iter()
            .all(|each| each.stored.is_named_by_content)
    };
    let fingerprints = parallel::map(context.threads, &colliding, |each| {
        if is_only_copies(&each.record.original_guid) {
            Ok(0)
        } else {
            each.fingerprint()
        }
    })?;
    let mut fingerprints = fingerprints.into_iter();

    let mut distinct = Vec::new();
    for group in groups.into_values() {
        if group.len() == 1 {
            distinct.extend(group);
            continue;
        }
        let namesake = |(partition, fingerprint)| Namesake {
            fingerprint,
            partition,
        };
        let mut group: Vec<_> = group
            .into_iter()
            .zip(&mut fingerprints)
            .map(namesake)
            .collect();
        drop_duplicates(&mut group, context);
        refuse_double_counting(&group)?;
        separate(&mut group, refuse_collisions, context)?;
        distinct.extend(group.into_iter().map(|namesake| namesake.partition));
    }
    refuse_equal_guids(&distinct)?;
    choose_suffixes(&mut distinct)?;
    Ok(distinct)
}

/// Also sorts by fingerprint.
fn drop_duplicates(group: &mut Vec<Namesake>, context: &Context) {
    // Of two copies, the one with a viewer's tables stays, so that a merge loses nothing.
    group.sort_by_cached_key(
        |Namesake {
             fingerprint,
             partition,
         }| {
            (
                *fingerprint,
                Reverse(partition.tables().len()),
                partition.stored.file.clone(),
            )
        },
    );
    group.dedup_by(|copy, kept| {
        let is_duplicate = copy.fingerprint == kept.fingerprint;
        if is_duplicate {
            context.warn(format!(
                "{} and {} hold the same process (guid {}); the duplicate counts once",
                copy.partition.stored.file.display(),
                kept.partition.stored.file.display(),
                kept.partition.guid()
            ));
        }
        is_duplicate
    });
}

fn separate(group: &mut [Namesake], refuse: bool, context: &Context) -> Result<()> {
    let guids: HashSet<&str> = group.iter().map(|each| each.partition.guid()).collect();
    if guids.len() == group.len() {
        // An earlier merge has done it.
        return Ok(());
    }
    let Some((first, others)) = group.split_first_mut() else {
        return Ok(());
    };
    let original = first.partition.record.original_guid.clone();
    rename(&mut first.partition, original.clone());
    for Namesake {
        fingerprint,
        partition,
    } in others
    {
        let clash = format!(
            "{} and {} share the guid {original} but hold different data",
            first.partition.stored.file.display(),
            partition.stored.file.display()
        );
        if refuse {
            return Err(Error::refused(format!(
                "{clash}; without --on-collision error, both are kept"
            )));
        }
        let guid = derived_guid(&[original.as_bytes(), &fingerprint.to_be_bytes()].concat());
        context.warn(format!(
            "{clash}; both are kept, the second under the new guid {guid}"
        ));
        rename(partition, guid);
    }
    Ok(())
}

fn rename(partition: &mut Partition, guid: String) {
    if guid != partition.guid() {
        partition.record.suffix = suffix_for(&guid);
        partition.record.guid = guid;
    }
}

fn refuse_double_counting(group: &[Namesake]) -> Result<()> {
    let is_derived = |partition: &Partition| partition.record.origin.is_some();
    let partitions: Vec<&Partition> = group.iter().map(|each| &each.partition).collect();
    if !partitions.iter().copied().any(is_derived) {
        return Ok(());
    }
    let origins: Vec<String> = partitions
        .iter()
        .map(|each| each.origin())
        .collect::<Result<_>>()?;
    for (position, derived) in partitions.iter().enumerate() {
        if !is_derived(derived) {
            continue;
        }
        let overlaps = |other: &usize| {
            *other != position
                && origins[*other] == origins[position]
                && !are_disjoint(derived, partitions[*other])
        };
        if let Some(other) = (0..partitions.len()).find(overlaps) {
            return Err(Error::refused(format!(
                "{} holds a slice or an altered copy of the process {}, which {} holds too; \
                 its rows would count twice, so give only one of them",
                derived.stored.file.display(),
                derived.record.original_guid,
                partitions[other].stored.file.display()
            )));
        }
    }
    Ok(())
}

fn are_disjoint(a: &Partition, b: &Partition) -> bool {
    // Two windows that both keep what overlaps them may share a long event.
    let are_apart = |a: &Bounds, b: &Bounds| {
        (a.inclusive || b.inclusive) && (a.end < b.start || b.end < a.start)
    };
    let is_apart_from_b = |first| {
        b.record
            .windows
            .iter()
            .any(|second| are_apart(first, second))
    };
    a.record.clock == b.record.clock && a.record.windows.iter().any(is_apart_from_b)
}

fn refuse_equal_guids(partitions: &[Partition]) -> Result<()> {
    let mut seen = HashSet::new();
    match partitions
        .iter()
        .find(|partition| !seen.insert(partition.guid()))
    {
        Some(partition) => Err(Error::refused(format!(
            "{} has the guid {} that an earlier merge gave to another process",
            partition.stored.file.display(),
            partition.guid()
        ))),
        None => Ok(()),
    }
}

fn choose_suffixes(partitions: &mut [Partition]) -> Result<()> {
    let mut taken = HashSet::new();
    for Partition { record, .. } in partitions {
        let candidates = [
            record.suffix.clone(),
            suffix_for(&record.guid),
            suffix_for(&derived_guid(record.guid.as_bytes())),
        ];
        let mut usable = candidates
            .into_iter()
            .filter(|suffix| needs_no_quotes(suffix));
        let free = usable.find(|suffix| taken.insert(suffix.to_ascii_lowercase()));
        record.suffix = free.ok_or_else(|| {
            Error::refused(format!("no table suffix is free for guid {}", record.guid))
        })?;
    }
    Ok(())
}

fn needs_no_quotes(suffix: &str) -> bool {
    let is_plain = |byte: u8| byte == b'_' || byte.is_ascii_alphanumeric();
    suffix.len() > 1 && suffix.starts_with('_') && suffix.bytes().all(is_plain)
}
