//! `--align offsets:FILE`: the nanoseconds to add to each host's times, as YAML, JSON or lines of text.

use std::collections::BTreeMap;
use std::path::Path;

use serde_yaml::Value;

use super::fit::{Fit, Fits};
use crate::error::{Error, Result};
use crate::partition::Partition;
use crate::runtime::Context;
use crate::store::Location;
use crate::text::some_of;

/// Only the hosts of `witnesses` need an offset.
pub fn read<'p>(
    file: &Path,
    partitions: &[Partition],
    witnesses: &'p [Partition],
    context: &Context,
) -> Result<Fits<'p>> {
    let offsets =
        parse(&Location::parse(file)?.read_text()?).map_err(|cause| Error::input(file, cause))?;
    let unknown = some_of(offsets.keys().filter(|name| {
        partitions
            .iter()
            .all(|partition| partition.facts.hostname != **name)
    }));
    if !unknown.is_empty() {
        context.warn(format!(
            "{} names hosts that the run lacks: {unknown}",
            file.display()
        ));
    }
    let fit = |partition: &'p Partition| {
        let name = &partition.facts.hostname;
        let offset_ns = *offsets.get(name).ok_or_else(|| {
            Error::input(
                file,
                format!("gives no offset for host {name}; write 0 to leave it alone"),
            )
        })?;
        Ok((
            partition.host(),
            Fit {
                offset_ns,
                ..Fit::default()
            },
        ))
    };
    witnesses.iter().map(fit).collect()
}

fn parse(text: &str) -> Result<BTreeMap<String, i64>, String> {
    let scalar = |value: &Value| {
        value
            .as_str()
            .map(str::to_owned)
            .or_else(|| Some(value.as_i64()?.to_string()))
            .unwrap_or_else(|| "?".to_owned())
    };
    let pairs: Vec<(String, String)> = match serde_yaml::from_str(text) {
        Ok(Value::Mapping(hosts)) => hosts
            .iter()
            .map(|(host, offset)| (scalar(host), scalar(offset)))
            .collect(),
        _ => {
            let pair = |line: &str| {
                let fields = line
                    .split('#')
                    .next()?
                    .split([',', ';', ':', '=', ' ', '\t', '"']);
                let mut fields = fields.filter(|field| !field.is_empty());
                Some((
                    fields.next()?.to_owned(),
                    fields.collect::<Vec<_>>().join(" "),
                ))
            };
            text.split(['\n', '\r']).filter_map(pair).collect()
        }
    };
    let mut offsets = BTreeMap::new();
    for (position, (host, offset)) in pairs.into_iter().enumerate() {
        let is_header = position == 0 && offset.to_ascii_lowercase().starts_with("offset");
        match offset.parse() {
            Ok(offset) if offsets.insert(host.clone(), offset).is_some() => {
                return Err(format!("names host {host} twice"));
            }
            Err(_) if !is_header => {
                return Err(format!(
                    "the offset of {host} is not a whole number of nanoseconds; write lines such as `node7: -1500`"
                ));
            }
            _ => {}
        }
    }
    Ok(offsets)
}
