//! Finds a process's markers by name.

use std::fmt;
use std::str::FromStr;

use super::Partition;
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
        match text
            .rsplit_once('#')
            .and_then(|(name, number)| Some((name, number.parse::<usize>().ok()?)))
        {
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
        let named = |name: &str| {
            all.iter()
                .filter(|marker| marker.0 == name)
                .map(|marker| marker.1)
                .collect::<Vec<_>>()
        };
        let (found, name, process) = (named(&self.name), &self.name, partition.label());
        match (self.occurrence, &found[..]) {
            (None, [only]) => Ok(*only),
            (None, [_, ..]) => Err(Error::refused(format!(
                "{process} has {} markers named {name:?}; choose one, as in {name}#1",
                found.len()
            ))),
            (Some(number), [_, ..]) => found.get(number - 1).copied().ok_or_else(|| {
                Error::refused(format!(
                    "{process} has no marker {self}: it has only {} named {name:?}",
                    found.len()
                ))
            }),
            (_, []) => {
                // A name may itself end in `#3`.
                if let [only] = named(&self.to_string())[..] {
                    return Ok(only);
                }
                let names: std::collections::BTreeSet<&str> =
                    all.iter().map(|marker| marker.0.as_str()).collect();
                let hint = match nearest(name, names.iter().copied()) {
                    Some(near) => format!("did you mean {near:?}?"),
                    None if names.is_empty() => "it has no markers at all".to_owned(),
                    None => format!(
                        "it has {}",
                        some_of(names.iter().map(|name| format!("{name:?}")))
                    ),
                };
                Err(Error::refused(format!(
                    "{process} has no marker named {name:?}; {hint}"
                )))
            }
        }
    }
}

/// Agrees with the `markers` view. In order of their start.
fn markers(partition: &Partition) -> Result<Vec<(String, Span)>> {
    let with_text = |integers: &[&str], text: &str| {
        [
            ColumnRequest::integers(integers),
            vec![ColumnRequest::new(text, Kind::Text)],
        ]
        .concat()
    };
    let mut strings: FastMap<i64, String> = FastMap::default();
    partition.each_row("rocpd_string", &with_text(&["id"], "string"), |row| {
        strings.extend(row[0].integer().map(|id| (id, row[1].to_string())));
        Ok(())
    })?;

    let categories: Vec<i64> = strings
        .iter()
        .filter(|(_, text)| is_marker_category(text))
        .map(|(id, _)| *id)
        .collect();
    let mut messages: FastMap<i64, Option<String>> = FastMap::default();
    partition.each_row(
        "rocpd_event",
        &with_text(&["id", "category_id"], "extdata"),
        |row| {
            if row[1]
                .integer()
                .is_some_and(|category| categories.contains(&category))
            {
                let extdata: serde_json::Value =
                    serde_json::from_str(&row[2].to_string()).unwrap_or_default();
                messages.extend(
                    row[0]
                        .integer()
                        .map(|id| (id, extdata["message"].as_str().map(str::to_owned))),
                );
            }
            Ok(())
        },
    )?;
    let mut track_names: FastMap<i64, i64> = FastMap::default();
    partition.each_row(
        "rocpd_track",
        &ColumnRequest::integers(&["id", "name_id"]),
        |row| {
            track_names.extend(row[0].integer().zip(row[1].integer()));
            Ok(())
        },
    )?;
    let mut found = Vec::new();
    let mut add = |event: Option<i64>, name: Option<i64>, start: Option<i64>, end: Option<i64>| {
        let name = messages
            .get(&event?)?
            .as_ref()
            .or_else(|| strings.get(&name?))?;
        found.push((
            name.clone(),
            Span {
                start: start?,
                end: end?,
            },
        ));
        Some(())
    };
    partition.each_row(
        "rocpd_region",
        &ColumnRequest::integers(&["event_id", "name_id", "start", "end"]),
        |row| {
            add(
                row[0].integer(),
                row[1].integer(),
                row[2].integer(),
                row[3].integer(),
            );
            Ok(())
        },
    )?;
    partition.each_row(
        "rocpd_sample",
        &ColumnRequest::integers(&["event_id", "track_id", "timestamp"]),
        |row| {
            add(
                row[0].integer(),
                row[1]
                    .integer()
                    .and_then(|track| track_names.get(&track).copied()),
                row[2].integer(),
                row[2].integer(),
            );
            Ok(())
        },
    )?;
    found.sort_by_key(|(_, span)| span.start);
    Ok(found)
}

/// Whether the rows of a category are markers. SQL has the same rule in `sql/macros.sql`.
pub fn is_marker_category(category: &str) -> bool {
    let category = category.to_ascii_lowercase();
    category.starts_with("marker_") || category.starts_with("rocm_marker_")
}
