//! Locates the fields of a whole page at once, so that it can be decoded column by column.
//!
//! A record's header gives the width of each field, and most rows of a table have one of a few
//! headers, here called shapes. Each shape is worked out once. For a row, there is then only its
//! header to look up in a small hash table.
//!
//! The header `03 01 04` says: three bytes of header, a one-byte integer, a four-byte integer. So
//! in every row of that shape, the second column ends 8 bytes after the record starts.

use super::record::{Field, Fields};
use super::tree::Leaf;
use crate::error::Result;

const MAX_HEADER_BYTES: usize = 32;
const SLOTS: usize = 256;
/// Texts of many lengths make many headers, which are then not worth keeping.
const MAX_SHAPES: usize = 1024;

type Header = [u64; MAX_HEADER_BYTES / 8];

/// Where an integer lies and how to get it without a branch, whatever its width.
#[derive(Clone, Copy, Default)]
struct IntegerField {
    end: u32,
    unused_bits: u32,
    /// All ones, but none for 0 and 1, which take no bytes.
    mask: i64,
    constant: i64,
}

/// One stored column, in each shape.
struct Column {
    stored: usize,
    fields: Vec<Field>,
    /// `None` once some shape has anything but an integer here.
    integers: Option<Vec<IntegerField>>,
}

pub struct Shapes {
    /// Each header, with the length of its records.
    headers: Vec<(Header, usize)>,
    slots: [u16; SLOTS],
    columns: Vec<Column>,
    /// For each row of the current page, where its record starts and which shape it has.
    rows: Vec<(u32, u32)>,
}

impl Shapes {
    /// `stored` are the positions of the columns to read, ascending.
    pub fn new(stored: impl Iterator<Item = usize>) -> Self {
        let columns = stored
            .map(|stored| Column {
                stored,
                fields: Vec::new(),
                integers: Some(Vec::new()),
            })
            .collect();
        Self {
            headers: Vec::new(),
            slots: [0; SLOTS],
            columns,
            rows: Vec::new(),
        }
    }

    /// Adds the page's rowids. False, with none added, if some row needs the general path.
    pub fn survey(&mut self, leaf: &Leaf<'_>, rowids: &mut Vec<i64>) -> Result<bool> {
        if self.headers.len() > MAX_SHAPES {
            let columns = std::mem::take(&mut self.columns);
            *self = Self::new(columns.iter().map(|column| column.stored));
        }
        self.rows.clear();
        let before = rowids.len();
        let mut is_plain = true;
        leaf.each_row(|row| {
            let start = row.local_end - row.local.len();
            let Some(header) = header_at(leaf.bytes, start) else {
                is_plain = false;
                return Ok(());
            };
            match self.shape(header, row.local) {
                Some(shape) if self.headers[shape].1 == row.length && !row.overflows() => {
                    self.rows.push((start as u32, shape as u32));
                }
                _ => is_plain = false,
            }
            rowids.push(row.rowid);
            Ok(())
        })?;
        if !is_plain {
            rowids.truncate(before);
        }
        Ok(is_plain)
    }

    #[inline(always)]
    fn shape(&mut self, header: Header, record: &[u8]) -> Option<usize> {
        let folded = header[0]
            ^ header[1].rotate_left(13)
            ^ header[2].rotate_left(29)
            ^ header[3].rotate_left(43);
        let slot = (folded.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 56) as usize;
        let known = usize::from(self.slots[slot]);
        let is_same = |found: &Header| {
            (0..found.len()).fold(0, |differences, word| {
                differences | found[word] ^ header[word]
            }) == 0
        };
        if self
            .headers
            .get(known)
            .is_some_and(|(found, _)| is_same(found))
        {
            Some(known)
        } else {
            self.learn(record, slot)
        }
    }

    /// `None` for a record that is malformed, or older than a column.
    #[inline(never)]
    fn learn(&mut self, record: &[u8], slot: usize) -> Option<usize> {
        let header = header_at(record, 0)?;
        let mut walk = Fields::new(record)?;
        let all: Vec<Field> = std::iter::from_fn(|| walk.next_field()).collect();
        let length = walk.total_bytes();
        if length != record.len()
            || self
                .columns
                .last()
                .is_some_and(|column| column.stored >= all.len())
        {
            return None;
        }
        for column in &mut self.columns {
            let field = all[column.stored];
            column.fields.push(field);
            let integer = match field.serial {
                1..=6 => Some(IntegerField {
                    end: field.end as u32,
                    unused_bits: 64 - 8 * (field.end - field.start) as u32,
                    mask: -1,
                    constant: 0,
                }),
                8 | 9 => Some(IntegerField {
                    constant: field.serial as i64 - 8,
                    ..IntegerField::default()
                }),
                _ => None,
            };
            match (&mut column.integers, integer) {
                (Some(known), Some(integer)) => known.push(integer),
                _ => column.integers = None,
            }
        }
        self.slots[slot] = self.headers.len() as u16;
        self.headers.push((header, length));
        Some(self.headers.len() - 1)
    }

    /// The page's values of a column that has held only integers. `column` counts the columns that
    /// are read.
    #[inline(always)]
    pub fn integers<'s>(
        &'s self,
        column: usize,
        page: &'s [u8],
    ) -> Option<impl ExactSizeIterator<Item = i64> + 's> {
        let fields = self.columns[column].integers.as_ref()?;
        Some(self.rows.iter().map(move |&(start, shape)| {
            let field = fields[shape as usize];
            // The eight bytes that end with the value. The page's own header is that long, so they
            // exist.
            let raw = page[..(start + field.end) as usize]
                .last_chunk()
                .map_or(0, |raw| i64::from_be_bytes(*raw));
            (raw << field.unused_bits >> field.unused_bits) & field.mask | field.constant
        }))
    }

    /// Each row's field of a column, placed on the page.
    #[inline(always)]
    pub fn fields(&self, column: usize) -> impl Iterator<Item = Field> {
        let fields = &self.columns[column].fields;
        self.rows.iter().map(move |&(start, shape)| {
            let field = fields[shape as usize];
            Field {
                start: field.start + start as usize,
                end: field.end + start as usize,
                ..field
            }
        })
    }
}

/// For each length of a header, ones in that many bytes.
static HEADER_MASKS: [[u8; MAX_HEADER_BYTES]; MAX_HEADER_BYTES + 1] = {
    let mut masks = [[0; MAX_HEADER_BYTES]; MAX_HEADER_BYTES + 1];
    let mut length = 1;
    while length <= MAX_HEADER_BYTES {
        masks[length] = masks[length - 1];
        masks[length][length - 1] = u8::MAX;
        length += 1;
    }
    masks
};

/// A record's header, padded with zeros. Its first byte is its length, so padding confuses no two.
#[inline(always)]
fn header_at(page: &[u8], start: usize) -> Option<Header> {
    let rest = page.get(start..)?;
    let mask = HEADER_MASKS.get(usize::from(*rest.first()?))?;
    let bytes = rest.first_chunk().copied().unwrap_or_else(|| padded(rest));
    let word =
        |bytes: &[u8; MAX_HEADER_BYTES], at: usize| u64::from_le_bytes(bytes.as_chunks().0[at]);
    Some(std::array::from_fn(|at| word(&bytes, at) & word(mask, at)))
}

#[cold]
fn padded(end_of_page: &[u8]) -> [u8; MAX_HEADER_BYTES] {
    let mut bytes = [0; MAX_HEADER_BYTES];
    bytes[..end_of_page.len()].copy_from_slice(end_of_page);
    bytes
}
