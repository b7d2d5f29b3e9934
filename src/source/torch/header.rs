//! The keys of a trace beside its events.
//!
//! Only the few that we know are read, and of those only the fields that we know. Users add keys of
//! their own, and real files have held access tokens there.

use std::collections::BTreeMap;

use memchr::memchr_iter;
use serde_json::{Map, Value};

use super::json::{Cursor, Fault, Raw, Scanned};

#[derive(Default)]
pub struct Header {
    pub base_time: i64,
    pub hostname: Option<String>,
    pub device_names: BTreeMap<i64, String>,
    /// The rank, the world size, the backend and the process groups.
    pub distributed: Map<String, Value>,
}

impl Header {
    /// Reads the value of a key other than `traceEvents`.
    pub fn read(&mut self, key: &[u8], cursor: &mut Cursor<'_>) -> Scanned<()> {
        if key == b"INFO" {
            return skip_log(cursor);
        }
        let value = cursor.value()?;
        match key {
            b"baseTimeNanoseconds" => self.base_time = value.integer().ok_or(Fault::Invalid)?,
            b"host_name" => {
                self.hostname = Some(value.text().into_owned()).filter(|name| !name.is_empty());
            }
            b"deviceProperties" => {
                self.device_names = device_names(&parsed(value).unwrap_or_default());
            }
            b"distributedInfo" => self.distributed = distributed(&parsed(value)?),
            _ => {}
        }
        Ok(())
    }

    pub fn rank(&self) -> Option<i64> {
        let rank = self.distributed.get("rank")?;
        rank.as_i64()
            .or_else(|| rank.as_str()?.parse().ok())
            .filter(|rank| *rank >= 0)
    }
}

fn parsed(value: Raw<'_>) -> Scanned<Value> {
    serde_json::from_slice(value.0).map_err(|_| Fault::Invalid)
}

fn device_names(devices: &Value) -> BTreeMap<i64, String> {
    let name = |device: &Value| Some((device["id"].as_i64()?, device["name"].as_str()?.to_owned()));
    devices
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(name)
        .collect()
}

fn distributed(info: &Value) -> Map<String, Value> {
    let only = |object: &Value, keys: &[&str]| -> Map<String, Value> {
        let entry = |key: &&str| Some((key.to_string(), object.get(key)?.clone()));
        keys.iter().filter_map(entry).collect()
    };
    let mut known = only(info, &["backend", "rank", "world_size", "pg_count"]);
    if let Some(groups) = info["pg_config"].as_array() {
        let group = |group| Value::from(only(group, &["pg_name", "pg_desc", "pg_size", "ranks"]));
        known.insert("pg_config".to_owned(), groups.iter().map(group).collect());
    }
    known
}

/// The profiler's log may have bare quotes. Then it ends at the first `]` that ends a line, or that
/// only the comma before the next key follows.
fn skip_log(cursor: &mut Cursor<'_>) -> Scanned<()> {
    let start = cursor.at;
    match cursor.value() {
        Err(Fault::Invalid) => {}
        result => return result.map(drop),
    }
    let ends_line = |end: &usize| {
        matches!(
            cursor.text[*end..],
            [b'\n' | b'\r', ..] | [b',', b'\n' | b'\r', ..]
        )
    };
    let mut ends = memchr_iter(b']', &cursor.text[start..]).map(|bracket| start + bracket + 1);
    cursor.at = ends.find(ends_line).ok_or(Fault::Cut)?;
    Ok(())
}
