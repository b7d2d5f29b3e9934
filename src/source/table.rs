//! One process's table, read the same way from any storage.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use arrow::array::new_null_array;
use serde::{Deserialize, Serialize};

use crate::cells::{Cell, Chunk, Chunks, ColumnRequest, Kind, RangeFilter, Value};
use crate::error::Result;
use crate::parquet;
use crate::sqlite::decode::Decoder;
use crate::sqlite::definition::Definition;
use crate::sqlite::file::Database;
use crate::sqlite::tree::{ALL_ROWS, Leaves};

/// In a flat file, the bits of a rowid above these number the process, from 1.
pub const FLAT_ROW_BITS: u32 = 32;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Table {
    #[serde(deserialize_with = "shared_definition")]
    pub definition: Arc<Definition>,
    pub storage: Storage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Storage {
    /// A b-tree of its own.
    Pages { database: Arc<Database>, root: u32 },
    /// A stretch of a b-tree that all processes share.
    Flat {
        database: Arc<Database>,
        root: u32,
        #[serde(deserialize_with = "shared_definition")]
        shared: Arc<Definition>,
        process: i64,
    },
    Parquet {
        table: Arc<parquet::Table>,
        rows: Range<u64>,
    },
}

/// Thousands of processes have the same few definitions, and SQLite need explain each only once.
fn shared_definition<'de, D: serde::Deserializer<'de>>(
    from: D,
) -> Result<Arc<Definition>, D::Error> {
    Definition::shared(Deserialize::deserialize(from)?).map_err(serde::de::Error::custom)
}

/// A part of a table that can be read alone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Piece {
    /// Rowids or row numbers, as the storage counts.
    pub range: RangeInclusive<i64>,
    pub estimated_rows: u64,
}

pub const WHOLE: Piece = Piece {
    range: ALL_ROWS,
    estimated_rows: 0,
};

impl Table {
    pub fn base(&self) -> &str {
        &self.definition.base
    }

    /// Every column, in order, as its own declaration has it.
    pub fn own_columns(&self) -> Vec<ColumnRequest> {
        self.definition
            .columns
            .iter()
            .map(|column| ColumnRequest::new(&column.name, column.kind))
            .collect()
    }

    /// The part of `piece` that belongs to this table.
    fn clamp(&self, piece: &Piece) -> RangeInclusive<i64> {
        let (first, last) = match &self.storage {
            Storage::Pages { .. } => return piece.range.clone(),
            Storage::Flat { process, .. } => (
                process << FLAT_ROW_BITS,
                ((process + 1) << FLAT_ROW_BITS) - 1,
            ),
            Storage::Parquet { rows, .. } => (rows.start as i64, rows.end as i64 - 1),
        };
        first.max(*piece.range.start())..=last.min(*piece.range.end())
    }

    /// Pieces of about `rows` rows, in order.
    pub fn split(&self, rows: u64) -> Result<Vec<Piece>> {
        match &self.storage {
            Storage::Pages { database, root } | Storage::Flat { database, root, .. } => {
                let pieces = Leaves::open(database, *root, self.clamp(&WHOLE))?.split(rows);
                let pieces =
                    pieces.map_err(|error| error.within(format!("table {}", self.base())))?;
                Ok(pieces
                    .into_iter()
                    .map(|(range, estimated_rows)| Piece {
                        range,
                        estimated_rows,
                    })
                    .collect())
            }
            Storage::Parquet { table, rows } => {
                let piece = |rows: Range<u64>| Piece {
                    range: rows.start as i64..=rows.end as i64 - 1,
                    estimated_rows: rows.end - rows.start,
                };
                Ok(table.split(rows)?.into_iter().map(piece).collect())
            }
        }
    }

    /// A piece that has these ids and, given a limit on `id` too, little else. `None` if the storage cannot find them.
    pub fn piece_with_ids(&self, ids: RangeInclusive<i64>) -> Option<Piece> {
        match self.storage {
            Storage::Pages { .. } => Some(Piece {
                range: ids,
                estimated_rows: 0,
            }),
            Storage::Parquet { .. } => Some(WHOLE),
            Storage::Flat { .. } => None,
        }
    }

    pub fn estimated_rows(&self) -> Result<u64> {
        Ok(self
            .split(u64::from(u32::MAX))?
            .iter()
            .map(|piece| piece.estimated_rows)
            .sum())
    }

    /// The cells as they are stored, under the rowids that the process's own table had.
    pub fn read(
        &self,
        piece: &Piece,
        mut wanted: Vec<ColumnRequest>,
        filters: &[RangeFilter],
    ) -> Result<Chunks> {
        let range = self.clamp(piece);
        if let Storage::Pages { database, root } = &self.storage {
            return Ok(Box::new(Decoder::new(
                Leaves::open(database, *root, range)?,
                Arc::clone(&self.definition),
                wanted,
            )));
        }
        // Shared storage has every process's columns, so those that this one lacks are not asked for.
        let kinds: Vec<Option<Kind>> = wanted
            .iter()
            .map(|column| (!self.definition.has(&column.name)).then_some(column.kind))
            .collect();
        wanted.retain(|column| self.definition.has(&column.name));
        let asked = wanted.len();
        let key = self.definition.rowid_column.map(|key| {
            let name = &self.definition.columns[key].name;
            wanted
                .iter()
                .position(|column| column.name.eq_ignore_ascii_case(name))
                .unwrap_or_else(|| {
                    wanted.push(ColumnRequest::new(name, Kind::Integer));
                    asked
                })
        });
        let (chunks, before_first): (Chunks, i64) = match &self.storage {
            Storage::Pages { .. } => unreachable!("read above"),
            Storage::Flat {
                database,
                root,
                shared,
                process,
            } => (
                Box::new(Decoder::new(
                    Leaves::open(database, *root, range)?,
                    Arc::clone(shared),
                    wanted,
                )),
                process << FLAT_ROW_BITS,
            ),
            Storage::Parquet { table, rows } => (
                table.read(
                    &(*range.start() as u64..(range.end() + 1) as u64),
                    wanted,
                    filters,
                )?,
                rows.start as i64 - 1,
            ),
        };
        Ok(Box::new(chunks.map(move |chunk| {
            Ok(restore(chunk?, key, before_first, asked, &kinds))
        })))
    }

    /// Every row of a small table, with these columns exactly as they are stored.
    pub fn values(&self, columns: &[&str]) -> Result<Vec<Vec<Value>>> {
        let kind = |name: &str| {
            self.definition
                .position(name)
                .map_or(Kind::Text, |at| self.definition.columns[at].kind)
        };
        let mut rows = Vec::new();
        for chunk in self.read(
            &WHOLE,
            columns
                .iter()
                .map(|name| ColumnRequest::new(name, kind(name)))
                .collect(),
            &[],
        )? {
            chunk?.each_row(|_, cells| {
                rows.push(cells.iter().copied().map(Cell::to_value).collect());
                Ok(())
            })?;
        }
        Ok(rows)
    }
}

/// Gives a chunk of shared storage its own rowids, and null columns where `lacking` has a kind.
fn restore(
    mut chunk: Chunk,
    key: Option<usize>,
    before_first: i64,
    asked: usize,
    lacking: &[Option<Kind>],
) -> Chunk {
    chunk.rowids = match key {
        Some(key) => chunk.exact_integers(key),
        None => chunk.rowids.unary(|rowid| rowid - before_first),
    };
    chunk.truncate(asked);
    for (position, kind) in lacking.iter().enumerate() {
        if let Some(kind) = kind {
            chunk
                .columns
                .insert(position, new_null_array(&kind.arrow(), chunk.rows()));
            chunk
                .odd
                .iter_mut()
                .filter(|cell| cell.column >= position)
                .for_each(|cell| cell.column += 1);
        }
    }
    chunk
}
