//! `--align offsets:FILE`: the nanoseconds to add to each host's times.
//!
//! Such files come from many scripts, so YAML, JSON and lines of text such as CSV are all read.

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
    let text = Location::parse(file)?.read_text()?;
    let offsets = parse(&text).map_err(|cause| Error::input(file, cause))?;
    let is_in_run = |name: &str| {
        partitions
            .iter()
            .any(|partition| partition.facts.hostname == name)
    };
    let unknown = some_of(offsets.keys().filter(|name| !is_in_run(name)));
    if !unknown.is_empty() {
        context.warn(format!(
            "{} names hosts that the run lacks: {unknown}",
            file.display()
        ));
    }
    let mut fits = Fits::new();
    for partition in witnesses {
        let name = &partition.facts.hostname;
        let Some(&offset_ns) = offsets.get(name) else {
            let problem = format!("gives no offset for host {name}; write 0 to leave it alone");
            return Err(Error::input(file, problem));
        };
        let fit = Fit {
            offset_ns,
            ..Fit::default()
        };
        fits.insert(partition.host(), fit);
    }
    Ok(fits)
}

/// A host and its offset, as the file spells them.
struct Entry {
    host: String,
    offset: String,
}

fn parse(text: &str) -> Result<BTreeMap<String, i64>, String> {
    let entries: Vec<Entry> = match serde_yaml::from_str(text) {
        Ok(Value::Mapping(hosts)) => hosts.iter().map(entry_of_mapping).collect(),
        _ => text.split(['\n', '\r']).filter_map(entry_of_line).collect(),
    };
    let mut offsets = BTreeMap::new();
    for (position, Entry { host, offset }) in entries.into_iter().enumerate() {
        let is_header = position == 0 && offset.to_ascii_lowercase().starts_with("offset");
        if is_header {
            continue;
        }
        let Ok(offset) = offset.parse() else {
            return Err(format!(
                "the offset of {host} is not a whole number of nanoseconds; \
                 write lines such as `node7: -1500`"
            ));
        };
        if offsets.insert(host.clone(), offset).is_some() {
            return Err(format!("names host {host} twice"));
        }
    }
    Ok(offsets)
}

fn entry_of_mapping((host, offset): (&Value, &Value)) -> Entry {
    Entry {
        host: scalar_text(host),
        offset: scalar_text(offset),
    }
}

fn scalar_text(value: &Value) -> String {
    if let Some(number) = value.as_i64() {
        return number.to_string();
    }
    value.as_str().unwrap_or("?").to_owned()
}

/// `None` for a blank line or a comment.
fn entry_of_line(line: &str) -> Option<Entry> {
    let before_comment = line.split('#').next()?;
    let fields: Vec<&str> = before_comment
        .split([',', ';', ':', '=', ' ', '\t', '"'])
        .filter(|field| !field.is_empty())
        .collect();
    let (host, rest) = fields.split_first()?;
    Some(Entry {
        host: (*host).to_owned(),
        offset: rest.join(" "),
    })
}
