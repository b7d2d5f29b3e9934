//! Tables that are worked out in Rust when a statement first needs them, and then kept.

use crate::cells::{Chunk, Kind, Value};
use crate::error::Result;
use crate::package::manifest::PARTITIONS_TABLE;
use crate::run::schema::TableSchema;
use crate::run::{Run, listing};

use super::caveats;
use super::job_tables::JobTable;
use crate::sqlite::schema::Entry;

/// Stands in for `sqlite_schema`, listing what a per-process merge of the run would hold.
pub const SCHEMA_TABLE: &str = "rankfold_schema";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Computed {
    Partitions,
    Job(JobTable),
    /// What would mislead, for each process and kind.
    Anomalies,
    /// For each process, the times that its kernels can have had.
    PossibleTimes,
    Schema,
}

impl Computed {
    pub fn all() -> impl Iterator<Item = Self> {
        let others = [
            Self::Partitions,
            Self::Anomalies,
            Self::PossibleTimes,
            Self::Schema,
        ];
        others.into_iter().chain(JobTable::ALL.map(Self::Job))
    }

    pub fn schema(self) -> TableSchema {
        use Kind::{Integer, Text};
        match self {
            Self::Partitions => TableSchema::plain(PARTITIONS_TABLE, listing::COLUMNS),
            Self::Job(table) => TableSchema::plain(table.name(), table.columns().iter().copied()),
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
