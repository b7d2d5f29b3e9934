//! Hashes of a partition's cells, which depend on neither its storage nor how that cuts it into chunks.
//!
//! Guids, manifests and lakes hold these, so the method must stay as it is.

use arrow::array::{Array, ArrayRef, BooleanArray};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::{Partition, TimeColumns};
use crate::cells::{Cell, Chunk, Chunks, ColumnCells, ColumnRequest};
use crate::error::Result;
use crate::source::{Table, WHOLE};
use crate::sqlite::record::Encoder;

/// Nanosecond times make this many rows of each table enough to tell two captures apart.
const ORIGIN_ROWS: usize = 64;
const NULL: u64 = 0x6e75_6c6c_9e37_79b9;

impl Partition {
    /// A hash of every cell as the run sees it, but for the guid and the suffix.
    pub fn fingerprint(&self) -> Result<u128> {
        let read =
            |table: &Table, wanted: Vec<ColumnRequest>| self.read(table, &WHOLE, &wanted, &[]);
        digest(self.tables().iter().collect(), usize::MAX, &read)
    }

    /// Names the capture that this partition comes from, however it has been sliced, shifted or redacted.
    pub fn origin(&self) -> Result<String> {
        if let Some(origin) = &self.record.origin {
            return Ok(origin.clone());
        }
        let timed = self
            .tables()
            .iter()
            .filter(|table| TimeColumns::of(&table.definition).is_some())
            .collect();
        Ok(format!(
            "{:032x}",
            digest(timed, ORIGIN_ROWS, &|table, wanted| table.read(
                &WHOLE,
                wanted,
                &[]
            ))?
        ))
    }
}

type Reader<'r> = &'r dyn Fn(&Table, Vec<ColumnRequest>) -> Result<Chunks>;

fn digest(mut tables: Vec<&Table>, most_rows: usize, read: Reader<'_>) -> Result<u128> {
    tables.sort_by_key(|table| table.base());
    let (mut whole, mut encoder) = (Xxh3::new(), Encoder::default());
    for table in tables {
        let mut wanted = table.own_columns();
        wanted.retain(|column| column.name != "guid");
        wanted.sort_by(|a, b| a.name.cmp(&b.name));
        whole.update(
            encoder.encode(
                [table.base()]
                    .into_iter()
                    .chain(wanted.iter().map(|column| column.name.as_str()))
                    .map(Cell::text),
            ),
        );
        let (mut columns, mut rows) = (vec![Xxh3::new(); wanted.len()], 0);
        for chunk in read(table, wanted)? {
            let mut chunk = if table.base() == "rocpd_metadata" {
                without_own_names(chunk?)?
            } else {
                chunk?
            };
            if chunk.rows() > most_rows - rows {
                let first: BooleanArray = (0..chunk.rows())
                    .map(|row| Some(row < most_rows - rows))
                    .collect();
                chunk = chunk.filter(&first)?;
            }
            for (column, hasher) in columns.iter_mut().enumerate() {
                let mut words = words(&chunk.columns[column]);
                for odd in chunk.odd.iter().filter(|odd| odd.column == column) {
                    words[odd.row] = (!xxh3_64(encoder.encode([odd.value.cell()]))).to_le_bytes();
                }
                hasher.update(words.as_flattened());
            }
            rows += chunk.rows();
            if rows == most_rows {
                break;
            }
        }
        columns
            .iter()
            .for_each(|hasher| whole.update(&hasher.digest128().to_le_bytes()));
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
    (0..array.len())
        .map(|row| word(row).to_le_bytes())
        .collect()
}
