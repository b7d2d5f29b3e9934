//! Hashes of a partition's cells, which depend on neither its storage nor how that cuts it into
//! chunks. They tell a copy of a capture from another capture with the same guid.
//!
//! Guids, manifests and lakes hold these, so the method must stay as it is.

use arrow::array::{Array, ArrayRef, BooleanArray};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::{Partition, TimeColumns};
use crate::cells::{Cell, Chunk, Chunks, ColumnCells, ColumnRequest, is_constant};
use crate::error::Result;
use crate::source::{METADATA, Table, WHOLE};
use crate::sqlite::record::Encoder;

/// Nanosecond times make this many rows of each table enough to tell two captures apart.
const ORIGIN_ROWS: usize = 64;
const NULL: u64 = 0x6e75_6c6c_9e37_79b9;

impl Partition {
    /// A hash of every cell as the run sees it, but for the guid and the suffix.
    pub fn fingerprint(&self) -> Result<u128> {
        let tables = self
            .tables()
            .iter()
            .filter(|table| !table.is_viewer_cache());
        let read = |table: &Table, columns: Vec<_>| self.read(table, &WHOLE, &columns, &[]);
        digest(tables.collect(), usize::MAX, &read)
    }

    /// Names the capture that it comes from, however that has been sliced, shifted or redacted.
    pub fn origin(&self) -> Result<String> {
        if let Some(origin) = &self.record.origin {
            return Ok(origin.clone());
        }
        let is_timed = |table: &&Table| TimeColumns::of(&table.definition).is_some();
        let timed = self.tables().iter().filter(is_timed).collect();
        let read = |table: &Table, columns| table.read(&WHOLE, columns, &[]);
        Ok(format!("{:032x}", digest(timed, ORIGIN_ROWS, &read)?))
    }
}

type Reader<'r> = &'r dyn Fn(&Table, Vec<ColumnRequest>) -> Result<Chunks>;

/// Hashes, for each table by name, its columns' names and then a hash of each column.
fn digest(mut tables: Vec<&Table>, most_rows: usize, read: Reader<'_>) -> Result<u128> {
    tables.sort_by_key(|table| table.base());
    let mut whole = Xxh3::new();
    let mut encoder = Encoder::default();
    for table in tables {
        let mut columns = table.own_columns();
        columns.retain(|column| column.name != "guid");
        columns.sort_by(|a, b| a.name.cmp(&b.name));
        let names = columns.iter().map(|column| column.name.as_str());
        whole.update(encoder.encode(std::iter::once(table.base()).chain(names).map(Cell::text)));

        let mut hashers = vec![Xxh3::new(); columns.len()];
        let mut rows_left = most_rows;
        for chunk in read(table, columns)? {
            let mut chunk = chunk?;
            if table.base() == METADATA {
                chunk = without_own_names(chunk)?;
            }
            if chunk.rows() > rows_left {
                let first: BooleanArray =
                    (0..chunk.rows()).map(|row| Some(row < rows_left)).collect();
                chunk = chunk.filter(&first)?;
            }
            for (column, hasher) in hashers.iter_mut().enumerate() {
                let mut words = words(&chunk.columns[column]);
                for odd in chunk.odd.iter().filter(|odd| odd.column == column) {
                    words[odd.row] = (!xxh3_64(encoder.encode([odd.value.cell()]))).to_le_bytes();
                }
                hasher.update(words.as_flattened());
            }
            rows_left -= chunk.rows();
            if rows_left == 0 {
                break;
            }
        }
        for hasher in &hashers {
            whole.update(&hasher.digest128().to_le_bytes());
        }
    }
    Ok(whole.digest128())
}

fn without_own_names(chunk: Chunk) -> Result<Chunk> {
    let mut keep = Vec::new();
    chunk.each_row(|_, cells| {
        keep.push(
            !cells
                .iter()
                .any(|cell| matches!(cell.as_str(), Some("uuid" | "guid"))),
        );
        Ok(())
    })?;
    chunk.filter(&keep.into())
}

/// Eight bytes that stand for each cell.
fn words(array: &ArrayRef) -> Vec<[u8; 8]> {
    let cells = ColumnCells::new(array);
    if let (ColumnCells::Integer(integers), 0) = (cells, array.null_count()) {
        return integers
            .values()
            .iter()
            .map(|number| number.to_le_bytes())
            .collect();
    }
    let word = |row: usize| match cells.get(row) {
        Cell::Null => NULL,
        Cell::Integer(number) => number as u64,
        Cell::Real(number) => number.to_bits(),
        Cell::Text(bytes) | Cell::Blob(bytes) => xxh3_64(bytes),
    };
    // Most texts are the same in all rows, and then they mostly share a view.
    if is_constant(array) {
        return vec![word(0).to_le_bytes(); array.len()];
    }
    (0..array.len())
        .map(|row| word(row).to_le_bytes())
        .collect()
}
