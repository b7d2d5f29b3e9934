//! Builds index b-trees, sorting their entries as SQLite compares them.

use super::build::{Levels, PageImage, append_payload};
use super::layout;
use super::record::{Encoder, write_varint};
use super::writer::{PAGE_SIZE, PageWriter};
use crate::cells::Cell;
use crate::error::Result;
use crate::store::sorter::Sorter;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Collation {
    Binary,
    NoCase,
    RightTrim,
}

impl Collation {
    pub fn named(name: &str) -> Option<Self> {
        let known = [
            ("BINARY", Self::Binary),
            ("NOCASE", Self::NoCase),
            ("RTRIM", Self::RightTrim),
        ];
        known
            .into_iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name))
            .map(|(_, collation)| collation)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct KeyColumn {
    pub column: usize,
    pub descending: bool,
    pub collation: Collation,
}

impl KeyColumn {
    pub fn ascending(column: usize) -> Self {
        Self {
            column,
            descending: false,
            collation: Collation::Binary,
        }
    }

    /// Appends bytes that compare as the cell does: null, then numbers, text and blobs.
    fn append_sort_key(self, key: &mut Vec<u8>, cell: Cell<'_>) {
        let start = key.len();
        match cell {
            Cell::Null => key.push(0),
            Cell::Integer(value) => append_number(
                key,
                value as f64,
                (i128::from(value) - value as f64 as i128) as i16,
            ),
            Cell::Real(value) => append_number(key, value + 0.0, 0),
            Cell::Text(text) => match self.collation {
                Collation::Binary => append_bytes(key, 2, text),
                Collation::NoCase => append_bytes(key, 2, &text.to_ascii_lowercase()),
                Collation::RightTrim => {
                    append_bytes(
                        key,
                        2,
                        &text[..text
                            .iter()
                            .rposition(|&b| b != b' ')
                            .map_or(0, |last| last + 1)],
                    );
                }
            },
            Cell::Blob(bytes) => append_bytes(key, 3, bytes),
        }
        if self.descending {
            key[start..].iter_mut().for_each(|byte| *byte = !*byte);
        }
    }
}

/// `excess` is what an integer above 2^53 loses in becoming `rounded`.
fn append_number(key: &mut Vec<u8>, rounded: f64, excess: i16) {
    let bits = rounded.to_bits();
    key.push(1);
    key.extend_from_slice(
        &if bits >> 63 == 1 {
            !bits
        } else {
            bits | 1 << 63
        }
        .to_be_bytes(),
    );
    key.extend_from_slice(&(excess as u16 ^ 1 << 15).to_be_bytes());
}

fn append_bytes(key: &mut Vec<u8>, class: u8, bytes: &[u8]) {
    key.push(class);
    for &byte in bytes {
        key.push(byte);
        if byte == 0 {
            key.push(0xff);
        }
    }
    key.extend_from_slice(&[0, 0]);
}

pub struct IndexWriter<'w> {
    key: Vec<KeyColumn>,
    tree: IndexTree<'w>,
    /// `None` when the rows arrive in the index's order.
    sorter: Option<Sorter>,
    encoder: Encoder,
    sort_key: Vec<u8>,
}

struct IndexTree<'w> {
    writer: &'w PageWriter,
    levels: Levels<'w>,
    cell: Vec<u8>,
}

impl IndexTree<'_> {
    fn push(&mut self, record: &[u8]) -> Result<()> {
        self.cell.clear();
        write_varint(&mut self.cell, record.len() as u64);
        append_payload(
            self.writer,
            &mut self.cell,
            record,
            layout::index_max_local(PAGE_SIZE),
        )?;
        self.levels.push(0, &self.cell)
    }
}

impl<'w> IndexWriter<'w> {
    pub fn new(writer: &'w PageWriter, key: Vec<KeyColumn>, presorted: bool) -> Self {
        let levels = Levels::new(
            writer,
            layout::INDEX_INTERIOR,
            Some(PageImage::new(layout::INDEX_LEAF)),
        );
        let tree = IndexTree {
            writer,
            levels,
            cell: Vec::new(),
        };
        Self {
            key,
            tree,
            sorter: (!presorted).then(Sorter::default),
            encoder: Encoder::default(),
            sort_key: Vec::new(),
        }
    }

    /// `row` is indexed by the key's column numbers.
    pub fn push(&mut self, rowid: i64, row: &[Cell<'_>]) -> Result<()> {
        let record = self.encoder.encode(
            self.key
                .iter()
                .map(|key| row[key.column])
                .chain([Cell::Integer(rowid)]),
        );
        let Some(sorter) = &mut self.sorter else {
            return self.tree.push(record);
        };
        self.sort_key.clear();
        self.key
            .iter()
            .for_each(|key| key.append_sort_key(&mut self.sort_key, row[key.column]));
        self.sort_key
            .extend_from_slice(&(rowid as u64 ^ 1 << 63).to_be_bytes());
        sorter.push(&self.sort_key, record)
    }

    /// Returns the root.
    pub fn finish(mut self) -> Result<u32> {
        if let Some(sorter) = self.sorter {
            sorter.drain(|record| self.tree.push(record))?;
        }
        self.tree.levels.finish(0)
    }
}
