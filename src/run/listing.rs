//! The table `rankfold_partitions`, which the views `ranks` and `clocks` read.
//!
//! A merge stores it and a query computes it, both from here, so the views give the same rows on
//! either.

use crate::cells::{Kind, Value};
use crate::error::{ErrorContext, Result};
use crate::package::manifest::Record;
use crate::partition::Partition;

/// `process` counts from 0 in rank order. `record` is the manifest's entry as JSON. It stays last,
/// and readers go by it alone.
pub const COLUMNS: [(&str, Kind); 19] = [
    ("process", Kind::Integer),
    ("guid", Kind::Text),
    ("suffix", Kind::Text),
    ("original_guid", Kind::Text),
    ("source", Kind::Text),
    ("hostname", Kind::Text),
    ("nid", Kind::Integer),
    ("pid", Kind::Integer),
    ("rank", Kind::Integer),
    ("rank_source", Kind::Text),
    ("window_start", Kind::Integer),
    ("window_end", Kind::Integer),
    ("clock_method", Kind::Text),
    ("clock_origin_ns", Kind::Integer),
    ("clock_offset_ns", Kind::Integer),
    ("clock_drift_ppm", Kind::Real),
    ("clock_anchors", Kind::Integer),
    ("clock_residual_ns", Kind::Real),
    ("record", Kind::Text),
];

pub fn row(position: usize, partition: &Partition, record: &Record) -> Result<Vec<Value>> {
    let window = record.windows.last();
    let clock = record.clock.as_ref();
    let texts = [
        &record.guid,
        &record.suffix,
        &record.original_guid,
        &record.source,
        &record.hostname,
    ];
    let mut row = vec![Value::Integer(position as i64)];
    row.extend(texts.map(|text| text.as_str().into()));
    row.extend([
        partition.facts.nid.into(),
        record.pid.into(),
        record.rank.into(),
        record.rank_source.as_str().into(),
        window.map(|window| window.start).into(),
        window.map(|window| window.end).into(),
        clock.map_or("none", |clock| &clock.method).into(),
        clock.map(|clock| clock.origin_ns).into(),
        clock.map_or(0, |clock| clock.offset_ns).into(),
        clock.map_or(0.0, |clock| clock.drift_ppm).into(),
        clock.map_or(0, |clock| clock.anchors as i64).into(),
        clock.and_then(|clock| clock.residual_ns).into(),
        serde_json::to_string(record).or_bug()?.into(),
    ]);
    Ok(row)
}
