//! Gives each partition a guid and a suffix of its own, whatever the order of the inputs.

use std::collections::{BTreeMap, HashSet};

use crate::error::{Error, Result};
use crate::partition::Partition;
use crate::runtime::{Context, parallel};
use crate::source::baseline::{derived_guid, suffix_for};
use crate::time::Bounds;

pub fn make_distinct(
    partitions: Vec<Partition>,
    refuse_collisions: bool,
    context: &Context,
) -> Result<Vec<Partition>> {
    let mut groups: BTreeMap<String, Vec<Partition>> = BTreeMap::new();
    for partition in partitions {
        groups
            .entry(partition.record.original_guid.clone())
            .or_default()
            .push(partition);
    }
    let colliding: Vec<&Partition> = groups
        .values()
        .filter(|group| group.len() > 1)
        .flatten()
        .collect();
    let mut prints = parallel::map(context.threads, &colliding, |partition| {
        partition.fingerprint()
    })?
    .into_iter();
    let mut distinct = Vec::new();
    for group in groups.into_values() {
        if group.len() == 1 {
            distinct.extend(group);
            continue;
        }
        let mut members: Vec<(u128, Partition)> = group
            .into_iter()
            .map(|partition| (prints.next().unwrap_or(0), partition))
            .collect();
        members.sort_by(|a, b| (a.0, &a.1.stored.file).cmp(&(b.0, &b.1.stored.file)));
        members.dedup_by(|(print, copy), (kept_print, kept)| {
            if print == kept_print {
                let (copy, kept, guid) = (copy.stored.file.display(), kept.stored.file.display(), kept.guid());
                context
                    .warn(format!("{copy} and {kept} hold the same process (guid {guid}); the duplicate counts once"));
            }
            print == kept_print
        });
        refuse_double_counting(&members)?;
        distinct.extend(separate(members, refuse_collisions, context)?);
    }
    let (mut guids, mut suffixes) = (HashSet::new(), HashSet::new());
    for partition in &mut distinct {
        if !guids.insert(partition.guid().to_owned()) {
            return Err(Error::refused(format!(
                "{} has the guid {} that an earlier merge gave to another process",
                partition.stored.file.display(),
                partition.guid()
            )));
        }
        let record = &mut partition.record;
        let is_safe = |suffix: &str| {
            suffix.len() > 1
                && suffix.starts_with('_')
                && suffix
                    .bytes()
                    .all(|byte| byte == b'_' || byte.is_ascii_alphanumeric())
        };
        let candidates = [
            record.suffix.clone(),
            suffix_for(&record.guid),
            suffix_for(&derived_guid(record.guid.as_bytes())),
        ];
        let free = candidates
            .into_iter()
            .find(|suffix| is_safe(suffix) && suffixes.insert(suffix.to_ascii_lowercase()));
        record.suffix = free.ok_or_else(|| {
            Error::refused(format!("no table suffix is free for guid {}", record.guid))
        })?;
    }
    Ok(distinct)
}

/// The member with the least fingerprint keeps the guid; each other gets one made from its own.
fn separate(
    members: Vec<(u128, Partition)>,
    refuse: bool,
    context: &Context,
) -> Result<Vec<Partition>> {
    let first_file = members[0].1.stored.file.display().to_string();
    let already_distinct = members
        .iter()
        .map(|(_, partition)| partition.guid())
        .collect::<HashSet<_>>()
        .len()
        == members.len();
    let member = |(position, (print, mut partition)): (usize, (u128, Partition))| {
        if already_distinct {
            return Ok(partition);
        }
        let (original, file) = (
            partition.record.original_guid.clone(),
            partition.stored.file.display(),
        );
        let clash =
            format!("{first_file} and {file} share the guid {original} but hold different data");
        if position > 0 && refuse {
            return Err(Error::refused(format!(
                "{clash}; without --on-collision error, both are kept"
            )));
        }
        let guid = if position == 0 {
            original
        } else {
            derived_guid(&[original.as_bytes(), &print.to_be_bytes()].concat())
        };
        if position > 0 {
            context.warn(format!(
                "{clash}; both are kept, the second under the new guid {guid}"
            ));
        }
        if guid != partition.guid() {
            (partition.record.suffix, partition.record.guid) = (suffix_for(&guid), guid);
        }
        Ok(partition)
    };
    members.into_iter().enumerate().map(member).collect()
}

fn refuse_double_counting(members: &[(u128, Partition)]) -> Result<()> {
    if members
        .iter()
        .all(|(_, partition)| partition.record.origin.is_none())
    {
        return Ok(());
    }
    let origins: Vec<String> = members
        .iter()
        .map(|(_, partition)| partition.origin())
        .collect::<Result<_>>()?;
    for (position, (_, a)) in members.iter().enumerate() {
        let mut others = members
            .iter()
            .zip(&origins)
            .skip(position + 1)
            .filter(|(_, origin)| **origin == origins[position]);
        let is_derived = |partition: &Partition| partition.record.origin.is_some();
        if let Some(((_, b), _)) =
            others.find(|((_, b), _)| (is_derived(a) || is_derived(b)) && !are_disjoint(a, b))
        {
            let (derived, other) = if is_derived(a) { (a, b) } else { (b, a) };
            return Err(Error::refused(format!(
                "{} holds a slice or an altered copy of the process {}, which {} holds too; its rows would count twice, so give only one of them",
                derived.stored.file.display(),
                derived.record.original_guid,
                other.stored.file.display()
            )));
        }
    }
    Ok(())
}

fn are_disjoint(a: &Partition, b: &Partition) -> bool {
    let apart = |a: &Bounds, b: &Bounds| {
        (a.inclusive || b.inclusive) && (a.end < b.start || b.end < a.start)
    };
    a.record.clock == b.record.clock
        && a.record
            .windows
            .iter()
            .any(|first| b.record.windows.iter().any(|second| apart(first, second)))
}
