//! Finds a process's markers by name, for windows and alignment.
//!
//! Those are settled while a run is opened, before any view can be asked. So this repeats the rule
//! of the view `markers`, and a test holds the two together.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use super::process::{Partition, SAMPLE, TRACK};
use crate::cells::{ColumnRequest, FastMap, Kind};
use crate::error::{Error, Result};
use crate::text::{nearest, some_of};
use crate::time::Span;

/// `NAME`, or `NAME#N` for the N-th, from 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Marker {
    name: String,
    occurrence: Option<usize>,
}

impl FromStr for Marker {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parts = text.rsplit_once('#');
        match parts.and_then(|(name, number)| Some((name, number.parse::<usize>().ok()?))) {
            Some((_, 0)) => Err(Error::usage(format!(
                "markers count from 1, so {text:?} names none"
            ))),
            Some((name, number)) => Ok(Self {
                name: name.to_owned(),
                occurrence: Some(number),
            }),
            None => Ok(Self {
                name: text.to_owned(),
                occurrence: None,
            }),
        }
    }
}

impl fmt::Display for Marker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.occurrence
            .map_or(Ok(()), |number| write!(f, "#{number}"))
    }
}

impl Marker {
    pub fn find(&self, partition: &Partition) -> Result<Span> {
        let all = markers(partition)?;
        let named = |name: &str| -> Vec<Span> {
            let found = all.iter().filter(|(known, _)| known == name);
            found.map(|(_, span)| *span).collect()
        };
        let name = &self.name;
        let found = named(name);
        let count = found.len();
        let fault = match (self.occurrence, &found[..]) {
            (None, [only]) => return Ok(*only),
            (None, [_, ..]) => {
                format!("has {count} markers named {name:?}; choose one, as in {name}#1")
            }
            (Some(number), [_, ..]) => match found.get(number - 1) {
                Some(span) => return Ok(*span),
                None => format!("has no marker {self}: it has only {count} named {name:?}"),
            },
            // A name may itself end in `#3`.
            (_, []) => match named(&self.to_string())[..] {
                [only] => return Ok(only),
                _ => format!("has no marker named {name:?}; {}", hint(name, &all)),
            },
        };
        Err(Error::refused(format!("{} {fault}", partition.label())))
    }
}

fn hint(name: &str, markers: &[(String, Span)]) -> String {
    let names: BTreeSet<&str> = markers.iter().map(|(name, _)| name.as_str()).collect();
    match nearest(name, names.iter().copied()) {
        Some(near) => format!("did you mean {near:?}?"),
        None if names.is_empty() => "it has no markers at all".to_owned(),
        None => format!(
            "it has {}",
            some_of(names.iter().map(|name| format!("{name:?}")))
        ),
    }
}

/// Ranges and instants with their names, in order of their start.
fn markers(partition: &Partition) -> Result<Vec<(String, Span)>> {
    let strings = partition.strings()?;
    let messages = marker_events(partition, &strings)?;
    let mut track_names: FastMap<i64, i64> = FastMap::default();
    partition.each_row(TRACK, &ColumnRequest::integers(&["id", "name_id"]), |row| {
        track_names.extend(row[0].integer().zip(row[1].integer()));
        Ok(())
    })?;
    let marker = |event: Option<i64>, name: Option<i64>, start: Option<i64>, end: Option<i64>| {
        let message = messages.get(&event?)?.as_ref();
        let name = message.or_else(|| strings.get(&name?))?;
        Some((
            name.clone(),
            Span {
                start: start?,
                end: end?,
            },
        ))
    };

    let mut found = Vec::new();
    let columns = ColumnRequest::integers(&["event_id", "name_id", "start", "end"]);
    partition.each_row("rocpd_region", &columns, |row| {
        let [event, name, start, end] = [0, 1, 2, 3].map(|column| row[column].integer());
        found.extend(marker(event, name, start, end));
        Ok(())
    })?;
    let columns = ColumnRequest::integers(&["event_id", "track_id", "timestamp"]);
    partition.each_row(SAMPLE, &columns, |row| {
        let [event, track, time] = [0, 1, 2].map(|column| row[column].integer());
        let name = track.and_then(|track| track_names.get(&track).copied());
        found.extend(marker(event, name, time, time));
        Ok(())
    })?;
    found.sort_by_key(|(_, span)| span.start);
    Ok(found)
}

/// The ids of the events that are markers, each with its message if it has one.
fn marker_events(
    partition: &Partition,
    strings: &FastMap<i64, String>,
) -> Result<FastMap<i64, Option<String>>> {
    let categories: Vec<i64> = strings
        .iter()
        .filter(|(_, text)| is_marker_category(text))
        .map(|(id, _)| *id)
        .collect();
    let mut columns = ColumnRequest::integers(&["id", "category_id"]);
    columns.push(ColumnRequest::new("extdata", Kind::Text));
    let mut messages = FastMap::default();
    partition.each_row("rocpd_event", &columns, |row| {
        if let (Some(id), Some(category)) = (row[0].integer(), row[1].integer())
            && categories.contains(&category)
        {
            messages.insert(id, marker_message(&row[2].to_string()));
        }
        Ok(())
    })?;
    Ok(messages)
}

/// The message in a marker's `extdata`.
pub fn marker_message(extdata: &str) -> Option<String> {
    // Nearly all have this one form, and a run may have millions.
    let is_plain = |byte: u8| byte >= b' ' && byte != b'"' && byte != b'\\';
    if let Some(rest) = extdata.strip_prefix(r#"{"message":""#)
        && let Some(message) = rest.strip_suffix(r#""}"#)
        && message.bytes().all(is_plain)
    {
        return Some(message.to_owned());
    }
    let extdata: serde_json::Value = serde_json::from_str(extdata).ok()?;
    extdata["message"].as_str().map(str::to_owned)
}

/// Whether the rows of a category are markers. SQL has the same rule in `sql/macros.sql`.
pub fn is_marker_category(category: &str) -> bool {
    let category = category.to_ascii_lowercase();
    category.starts_with("marker_") || category.starts_with("rocm_marker_")
}
