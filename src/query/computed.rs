//! Small tables that are worked out in Rust when a statement first needs them, and then kept.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};

use crate::cells::{Chunk, Kind, Value};
use crate::error::Result;
use crate::job::collectives;
use crate::package::manifest::PARTITIONS_TABLE;
use crate::run::schema::TableSchema;
use crate::run::{Run, listing};

use super::caveats;
use crate::sqlite::schema::Entry;

/// Stands in for `sqlite_schema`, listing what a per-process merge of the run would hold.
pub const SCHEMA_TABLE: &str = "rankfold_schema";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Computed {
    Partitions,
    /// Each collective kernel, under a number that its counterparts on other ranks share.
    Collectives,
    /// What would mislead, for each process and kind.
    Anomalies,
    /// For each process, the times that its kernels can have had.
    PossibleTimes,
    Schema,
}

impl Computed {
    pub const ALL: [Self; 5] = [
        Self::Partitions,
        Self::Collectives,
        Self::Anomalies,
        Self::PossibleTimes,
        Self::Schema,
    ];

    pub fn schema(self) -> TableSchema {
        use Kind::{Integer, Text};
        match self {
            Self::Partitions => TableSchema::plain(PARTITIONS_TABLE, listing::COLUMNS),
            Self::Collectives => TableSchema::plain(
                "rankfold_collectives",
                [
                    ("process", Integer),
                    ("collective", Integer),
                    ("start", Integer),
                    ("end", Integer),
                ],
            ),
            Self::Anomalies => TableSchema::plain("rankfold_anomalies", caveats::ANOMALY_COLUMNS),
            Self::PossibleTimes => {
                TableSchema::plain("rankfold_possible_times", caveats::POSSIBLE_TIMES_COLUMNS)
            }
            Self::Schema => TableSchema::plain(
                SCHEMA_TABLE,
                [
                    ("type", Text),
                    ("name", Text),
                    ("tbl_name", Text),
                    ("rootpage", Integer),
                    ("sql", Text),
                ],
            ),
        }
    }

    pub fn chunk_of(self, rows: &[Vec<Value>]) -> Chunk {
        let kinds: Vec<Kind> = self
            .schema()
            .columns
            .iter()
            .map(|column| column.kind)
            .collect();
        Chunk::of_rows(&kinds, rows)
    }
}

pub fn schema_rows(entries: &[Entry]) -> Chunk {
    let row = |entry: &Entry| entry.cells().map(|cell| cell.to_value()).into();
    Computed::Schema.chunk_of(&entries.iter().map(row).collect::<Vec<_>>())
}

pub fn partition_rows(run: &Run) -> Result<Chunk> {
    let mut rows = Vec::new();
    for (position, partition) in run.partitions.iter().enumerate() {
        rows.push(listing::row(position, partition, &partition.record)?);
    }
    Ok(Computed::Partitions.chunk_of(&rows))
}

pub fn numbered_collectives(run: &Run) -> Result<Chunk> {
    let lanes = collectives::lanes(
        &run.partitions
            .iter()
            .map(|partition| &**partition)
            .collect::<Vec<_>>(),
        &run.collectives,
        &run.context,
    )?;
    let mut columns: [Vec<i64>; 4] = Default::default();
    let mut process = 0;
    for (lane, pairs) in lanes.iter().zip(collectives::number(&lanes, &run.context)?) {
        process += run.partitions[process..]
            .iter()
            .position(|partition| std::ptr::eq(&**partition, lane.partition))
            .unwrap_or(0);
        for (own, collective) in pairs {
            let row = [
                process as i64,
                collective as i64,
                lane.starts[own],
                lane.ends[own],
            ];
            for (column, value) in columns.iter_mut().zip(row) {
                column.push(value);
            }
        }
    }
    let rows = columns[0].len();
    Ok(Chunk::of_columns(
        columns
            .map(|column| Arc::new(Int64Array::from(column)) as ArrayRef)
            .into(),
        rows,
    ))
}
