//! One process's table, read the same way from any storage.
//!
//! A table is cut into pieces that threads or executors read alone. Where processes share their
//! storage, a read hides that: rows get their own rowids back, and the columns of others stay out.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use arrow::array::new_null_array;
use serde::{Deserialize, Serialize};

use super::columns::ColumnTable;
use crate::cells::{Cell, Chunk, Chunks, ColumnRequest, Kind, RangeFilter, Value};
use crate::error::{Error, Result};
use crate::parquet;
use crate::sqlite::decode::Decoder;
use crate::sqlite::definition::Definition;
use crate::sqlite::file::Database;
use crate::sqlite::tree::{ALL_ROWS, Leaves};

/// In a flat file, the bits of a rowid above these number the process, from 1.
pub const FLAT_ROW_BITS: u32 = 32;
/// The base name of the table that every process has.
pub const METADATA: &str = "rocpd_metadata";
/// What the names of the tables that AMD's viewer adds start with.
pub(super) const VIEWER_PREFIX: &str = "roc_optiq_";
/// A file of fewer pages is not worth cutting into pieces.
const SMALL_FILE_PAGES: u32 = 2048;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Table {
    #[serde(deserialize_with = "shared_definition")]
    pub definition: Arc<Definition>,
    pub(super) storage: Storage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Storage {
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
    /// What was parsed from a trace.
    Columns(Arc<ColumnTable>),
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
    /// Its reader needs rowids only to tell odd cells apart, and Parquet must decode them.
    pub may_skip_rowids: bool,
}

impl Piece {
    pub const fn new(range: RangeInclusive<i64>, estimated_rows: u64) -> Self {
        Self {
            range,
            estimated_rows,
            may_skip_rowids: false,
        }
    }
}

pub const WHOLE: Piece = Piece::new(ALL_ROWS, 0);

impl Table {
    pub fn base(&self) -> &str {
        &self.definition.base
    }

    /// Every column, in order, as its own declaration has it.
    pub fn own_columns(&self) -> Vec<ColumnRequest> {
        self.definition.requests()
    }

    /// Whether AMD's viewer added the table, as a cache that says nothing new about the process.
    pub fn is_viewer_cache(&self) -> bool {
        self.base().starts_with(VIEWER_PREFIX)
    }

    /// Whether the rows lie in SQLite pages that hold no other process's.
    pub fn has_own_pages(&self) -> bool {
        matches!(self.storage, Storage::Pages { .. })
    }

    /// The pages with these rowids, for a table that has its own.
    pub fn own_pages(&self, rowids: RangeInclusive<i64>) -> Result<Leaves> {
        match &self.storage {
            Storage::Pages { database, root } => Leaves::open(database, *root, rowids),
            _ => Err(Error::internal(format!(
                "{} has no pages to copy",
                self.base()
            ))),
        }
    }

    /// Whether the table is known to be small, without a look at it.
    pub fn is_in_small_file(&self) -> bool {
        match &self.storage {
            Storage::Pages { database, .. } => database.pages < SMALL_FILE_PAGES,
            _ => false,
        }
    }

    /// False only where the storage lists the cells of another storage class, and has none.
    pub fn may_have_odd_cells(&self) -> bool {
        match &self.storage {
            Storage::Parquet { table, .. } => table.has_side_files(),
            _ => true,
        }
    }

    /// Compares the checksums of its files, if it has any.
    pub fn verify(&self) -> Result<()> {
        match &self.storage {
            Storage::Parquet { table, .. } => table.verify(),
            _ => Ok(()),
        }
    }

    /// The part of `piece` that belongs to this table.
    fn clamp(&self, piece: &Piece) -> RangeInclusive<i64> {
        let (first, last) = match &self.storage {
            Storage::Pages { .. } | Storage::Columns(_) => return piece.range.clone(),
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
                    .map(|(range, rows)| Piece::new(range, rows))
                    .collect())
            }
            Storage::Parquet { table, rows } => {
                let piece = |Range { start, end }: Range<u64>| {
                    Piece::new(start as i64..=end as i64 - 1, end - start)
                };
                Ok(table.split(rows)?.into_iter().map(piece).collect())
            }
            Storage::Columns(table) => {
                let piece = |range: RangeInclusive<i64>| {
                    let rows = range.end().abs_diff(*range.start()) + 1;
                    Piece::new(range, rows)
                };
                Ok(table.split(rows).into_iter().map(piece).collect())
            }
        }
    }

    /// A piece that has these ids and, given a filter on `id` too, little else. `None` if the
    /// storage cannot find them.
    pub fn piece_with_ids(&self, ids: RangeInclusive<i64>) -> Option<Piece> {
        match &self.storage {
            Storage::Columns(table) if !table.is_numbered_by_id() => Some(WHOLE),
            Storage::Pages { .. } | Storage::Columns(_) => Some(Piece::new(ids, 0)),
            Storage::Parquet { .. } => Some(WHOLE),
            Storage::Flat { .. } => None,
        }
    }

    /// False if the storage's statistics show that no row of the piece passes the filter.
    pub fn may_match(&self, piece: &Piece, filter: &RangeFilter) -> Result<bool> {
        let Storage::Parquet { table, .. } = &self.storage else {
            return Ok(true);
        };
        table.may_match(
            &row_numbers(&self.clamp(piece)),
            std::slice::from_ref(filter),
        )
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
        columns: Vec<ColumnRequest>,
        filters: &[RangeFilter],
    ) -> Result<Chunks> {
        let range = self.clamp(piece);
        match &self.storage {
            Storage::Columns(table) => Ok(table.read(&self.definition, range, &columns)),
            Storage::Pages { database, root } => {
                let leaves = Leaves::open(database, *root, range)?;
                Ok(Box::new(Decoder::new(
                    leaves,
                    Arc::clone(&self.definition),
                    columns,
                )))
            }
            Storage::Flat {
                database,
                root,
                shared,
                process,
            } => {
                let leaves = Leaves::open(database, *root, range)?;
                self.read_shared(columns, Some(process << FLAT_ROW_BITS), |columns| {
                    Ok(Box::new(Decoder::new(leaves, Arc::clone(shared), columns)))
                })
            }
            Storage::Parquet { table, rows } => {
                let needs_rowids = !piece.may_skip_rowids || table.has_side_files();
                self.read_shared(
                    columns,
                    needs_rowids.then_some(rows.start as i64 - 1),
                    |columns| table.read(&row_numbers(&range), columns, filters),
                )
            }
        }
    }

    /// `rowid_offset` is what the storage adds to the number of each row. Without one, the rows
    /// keep the storage's numbers.
    fn read_shared(
        &self,
        mut columns: Vec<ColumnRequest>,
        rowid_offset: Option<i64>,
        read: impl FnOnce(Vec<ColumnRequest>) -> Result<Chunks>,
    ) -> Result<Chunks> {
        let definition = &self.definition;
        // The storage has the columns of all processes, so those that this one lacks are not read.
        let lacking: Vec<(usize, Kind)> = columns
            .iter()
            .enumerate()
            .filter(|(_, column)| !definition.has(&column.name))
            .map(|(position, column)| (position, column.kind))
            .collect();
        columns.retain(|column| definition.has(&column.name));
        let requested = columns.len();
        let key = definition
            .rowid_column
            .filter(|_| rowid_offset.is_some())
            .map(|key| &definition.columns[key].name);
        let key = key.map(|name| position_or_append(&mut columns, name));
        let restore = move |mut chunk: Chunk| {
            if let Some(key) = key {
                chunk.rowids = chunk.exact_integers(key);
            } else if let Some(offset) = rowid_offset {
                chunk.rowids = chunk.rowids.unary(|rowid| rowid - offset);
            }
            chunk.truncate(requested);
            for &(position, kind) in &lacking {
                insert_nulls(&mut chunk, position, kind);
            }
            chunk
        };
        Ok(Box::new(
            read(columns)?.map(move |chunk| chunk.map(&restore)),
        ))
    }

    /// Every row of a small table, with these columns exactly as they are stored.
    pub fn values(&self, columns: &[&str]) -> Result<Vec<Vec<Value>>> {
        let kind = |name: &str| {
            self.definition
                .position(name)
                .map_or(Kind::Text, |at| self.definition.columns[at].kind)
        };
        let requests = columns
            .iter()
            .map(|name| ColumnRequest::new(name, kind(name)));
        let mut rows = Vec::new();
        for chunk in self.read(&WHOLE, requests.collect(), &[])? {
            chunk?.each_row(|_, cells| {
                rows.push(cells.iter().copied().map(Cell::to_value).collect());
                Ok(())
            })?;
        }
        Ok(rows)
    }
}

fn row_numbers(range: &RangeInclusive<i64>) -> Range<u64> {
    *range.start() as u64..(range.end() + 1) as u64
}

/// Where a column is among those to read. One that is not is added, as integers.
pub fn position_or_append(columns: &mut Vec<ColumnRequest>, name: &str) -> usize {
    let is_named = |column: &ColumnRequest| column.name.eq_ignore_ascii_case(name);
    columns.iter().position(is_named).unwrap_or_else(|| {
        columns.push(ColumnRequest::new(name, Kind::Integer));
        columns.len() - 1
    })
}

fn insert_nulls(chunk: &mut Chunk, position: usize, kind: Kind) {
    let nulls = new_null_array(&kind.arrow(), chunk.rows());
    chunk.columns.insert(position, nulls);
    for cell in chunk.odd.iter_mut().filter(|cell| cell.column >= position) {
        cell.column += 1;
    }
}
