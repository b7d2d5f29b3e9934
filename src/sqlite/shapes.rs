//! Locates the fields of a whole page at once, so that it can be decoded column by column.
//!
//! A record's header gives the width of each field, and most rows of a table have one of a few
//! headers, here called shapes. Each shape is worked out once. For a row, there is then only its
//! header to compare with that of the last row of its length, or else to look up in a hash table.
//!
//! The header `03 01 04` says: three bytes of header, a one-byte integer, a four-byte integer. So
//! in every row of that shape, the second column ends 8 bytes after the record starts.

use super::record::{Field, Fields, serial_of_bytes};
use super::tree::Leaf;
use crate::cells::same_bytes;

const MAX_HEADER_BYTES: usize = 32;
const SLOTS: usize = 256;
/// Texts of many lengths make many headers, which are then not worth keeping.
const MAX_SHAPES: usize = 1024;

/// Padded with zeros. Its first byte is its length, so padding confuses no two.
type Header = [u64; MAX_HEADER_BYTES / 8];

/// Where an integer lies and how to get it without a branch, whatever its width.
#[derive(Clone, Copy)]
struct IntegerField {
    start: u32,
    unused_bits: u32,
    /// All ones, but for 0 and 1. Those take no bytes, and are the last bit of their serial type.
    mask: i64,
}

/// One stored column, in each shape.
struct Column {
    stored: usize,
    fields: Vec<Field>,
    /// `None` once some shape has anything but an integer here.
    integers: Option<Vec<IntegerField>>,
    is_always_null: bool,
}

struct Shape {
    header: Header,
    /// Ones in the header's bytes.
    mask: Header,
    record_length: usize,
}

impl Shape {
    #[inline(always)]
    fn fits(&self, start: &Header, record_length: usize) -> bool {
        let differs = |word: usize| (start[word] & self.mask[word]) ^ self.header[word];
        let differences = (0..start.len()).fold(0, |all, word| all | differs(word));
        differences == 0 && record_length == self.record_length
    }
}

pub struct Shapes {
    known: Vec<Shape>,
    /// Both hold guesses at a position among those.
    by_length: [u16; SLOTS],
    by_hash: [u16; SLOTS],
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
                is_always_null: true,
            })
            .collect();
        Self {
            known: Vec::new(),
            by_length: [0; SLOTS],
            by_hash: [0; SLOTS],
            columns,
            rows: Vec::new(),
        }
    }

    /// Adds the page's rowids. False, with none added, if some row needs the general path.
    #[inline(never)]
    pub fn survey(&mut self, leaf: &Leaf<'_>, rowids: &mut Vec<i64>) -> bool {
        if self.known.len() > MAX_SHAPES {
            let columns = std::mem::take(&mut self.columns);
            *self = Self::new(columns.iter().map(|column| column.stored));
        }
        let mut rows = std::mem::take(&mut self.rows);
        rows.resize(leaf.cell_count, (0, 0));
        let before = rowids.len();
        rowids.resize(before + leaf.cell_count, 0);
        let in_range = leaf.note_plain_rows(&mut rowids[before..], &mut rows, |start, length| {
            let shape = self.shape(leaf.padded.get(start..)?, length)?;
            Some((start as u32, shape as u32))
        });
        let kept = in_range.clone().unwrap_or(0..0);
        rowids.truncate(before + kept.end);
        rows.truncate(kept.end);
        if kept.start > 0 {
            rowids.drain(before..before + kept.start);
            rows.drain(..kept.start);
        }
        self.rows = rows;
        in_range.is_some()
    }

    /// Of the record of `length` bytes with which `onwards` begins.
    #[inline(always)]
    fn shape(&mut self, onwards: &[u8], length: usize) -> Option<usize> {
        let start = words_of(onwards.first_chunk()?);
        let guess = usize::from(self.by_length[length % SLOTS]);
        if self
            .known
            .get(guess)
            .is_some_and(|shape| shape.fits(&start, length))
        {
            return Some(guess);
        }
        self.look_up(onwards, length)
    }

    #[inline(never)]
    fn look_up(&mut self, onwards: &[u8], length: usize) -> Option<usize> {
        let start = words_of(onwards.first_chunk()?);
        let mask = words_of(HEADER_MASKS.get(usize::from(onwards[0]))?);
        let header: Header = std::array::from_fn(|word| start[word] & mask[word]);
        let folded = header[0]
            ^ header[1].rotate_left(13)
            ^ header[2].rotate_left(29)
            ^ header[3].rotate_left(43);
        let slot = (folded.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 56) as usize;
        let guess = self.known.get(usize::from(self.by_hash[slot]));
        if !guess.is_some_and(|shape| shape.fits(&start, length)) {
            self.learn_fields(onwards, length)?;
            self.by_hash[slot] = self.known.len() as u16;
            self.known.push(Shape {
                header,
                mask,
                record_length: length,
            });
        }
        self.by_length[length % SLOTS] = self.by_hash[slot];
        Some(self.by_hash[slot].into())
    }

    /// `None` for a record that is malformed, or older than a column.
    #[cold]
    #[inline(never)]
    fn learn_fields(&mut self, onwards: &[u8], length: usize) -> Option<()> {
        let record = onwards.get(..length)?;
        let mut walk = Fields::new(record)?;
        let all: Vec<Field> = std::iter::from_fn(|| walk.next_field()).collect();
        if walk.total_bytes() != length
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
            column.is_always_null &= field.serial == 0;
            let integer = match field.serial {
                1..=6 => Some(IntegerField {
                    start: field.start as u32,
                    unused_bits: 64 - 8 * (field.end - field.start) as u32,
                    mask: -1,
                }),
                8 | 9 => {
                    let in_header = record
                        .iter()
                        .position(|byte| u64::from(*byte) == field.serial);
                    in_header.map(|start| IntegerField {
                        start: start as u32,
                        unused_bits: 64 - 8,
                        mask: 1,
                    })
                }
                _ => None,
            };
            match (&mut column.integers, integer) {
                (Some(known), Some(integer)) => known.push(integer),
                _ => column.integers = None,
            }
        }
        Some(())
    }

    /// The page's values of a column that has held only integers. `column` counts the columns that
    /// are read, and `page` is padded.
    #[inline(always)]
    pub fn integers<'s>(
        &'s self,
        column: usize,
        page: &'s [u8],
    ) -> Option<impl ExactSizeIterator<Item = i64> + 's> {
        let fields = self.columns[column].integers.as_ref()?;
        Some(self.rows.iter().map(move |&(start, shape)| {
            let field = fields[shape as usize];
            let at = start as usize + field.start as usize;
            let word = page[at..at + size_of::<i64>()]
                .try_into()
                .unwrap_or_default();
            (i64::from_be_bytes(word) >> field.unused_bits) & field.mask
        }))
    }

    /// Whether each row of the page has this text in a column.
    #[inline(never)]
    pub fn all_have(&self, column: usize, page: &[u8], text: &[u8]) -> bool {
        let serial = serial_of_bytes(text.len(), true);
        self.fields(column).all(|field| {
            let found = page.get(field.start..field.start + text.len());
            field.serial == serial && found.is_some_and(|found| same_bytes(found, text))
        })
    }

    /// The page's number of rows, if a column has held only NULL.
    pub fn nulls(&self, column: usize) -> Option<usize> {
        let is_null = self.columns[column].is_always_null && !self.rows.is_empty();
        is_null.then_some(self.rows.len())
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

#[inline(always)]
fn words_of(bytes: &[u8; MAX_HEADER_BYTES]) -> Header {
    std::array::from_fn(|word| u64::from_le_bytes(bytes.as_chunks().0[word]))
}
