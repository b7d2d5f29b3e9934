//! Builds b-trees bottom-up from rows that arrive in order.
//!
//! 1. A `LeafWriter` copies a table's leaves whole, or fills them cell by cell.
//! 2. It gives a list of the leaves, each with its page number and last rowid.
//! 3. `table_root` makes interior pages from that list, level by level.
//!
//! Leaves that end at rowids 40, 90 and 120, on pages 7, 3 and 8, get one interior page with the
//! cells (7, 40) and (3, 90), and 8 as its right child. Interior pages are never copied, so leaves
//! from many threads and sources can join one tree.

use super::layout::{self, INTERIOR_HEADER_BYTES, LEAF_HEADER_BYTES};
use super::record::{Encoder, Fields, write_varint};
use super::tree::{Leaf, Leaves, Row};
use super::writer::{PAGE_SIZE, PageWriter};
use crate::cells::{Cell, IdSet};
use crate::error::Result;

const BATCH_BYTES: usize = 1 << 20;

/// One page being filled: pointers grow from the front and cells from the back.
pub struct PageImage {
    bytes: Box<[u8; PAGE_SIZE]>,
    cells: usize,
    content_at: usize,
    previous_content_at: usize,
}

impl PageImage {
    pub fn new(page_type: u8) -> Self {
        let mut bytes = Box::new([0; PAGE_SIZE]);
        bytes[0] = page_type;
        Self {
            bytes,
            cells: 0,
            content_at: PAGE_SIZE,
            previous_content_at: PAGE_SIZE,
        }
    }

    fn is_leaf(&self) -> bool {
        matches!(self.bytes[0], layout::TABLE_LEAF | layout::INDEX_LEAF)
    }

    #[inline]
    fn pointers_end(&self) -> usize {
        let header = if self.is_leaf() {
            LEAF_HEADER_BYTES
        } else {
            INTERIOR_HEADER_BYTES
        };
        header + 2 * self.cells
    }

    #[inline]
    fn try_push(&mut self, cell: &[u8]) -> bool {
        // SQLite counts four bytes for a shorter cell.
        let size = cell.len().max(4);
        let pointer_at = self.pointers_end();
        if pointer_at + 2 + size > self.content_at {
            return false;
        }
        self.previous_content_at = self.content_at;
        self.content_at -= size;
        self.bytes[self.content_at..][..cell.len()].copy_from_slice(cell);
        self.bytes[pointer_at..][..2].copy_from_slice(&(self.content_at as u16).to_be_bytes());
        self.cells += 1;
        true
    }

    /// Takes back the cell that was pushed last.
    fn pop(&mut self, length: usize) -> Vec<u8> {
        let cell = self.bytes[self.content_at..][..length].to_vec();
        self.content_at = self.previous_content_at;
        self.cells -= 1;
        cell
    }

    /// The finished page; the image then starts again. A leaf ignores `right_child`.
    pub fn finish(&mut self, right_child: u32) -> &[u8] {
        self.bytes[3..5].copy_from_slice(&(self.cells as u16).to_be_bytes());
        self.bytes[5..7].copy_from_slice(&(self.content_at as u16).to_be_bytes());
        if !self.is_leaf() {
            self.bytes[8..12].copy_from_slice(&right_child.to_be_bytes());
        }
        let unused = self.pointers_end()..self.content_at;
        self.bytes[unused].fill(0);
        self.cells = 0;
        self.content_at = PAGE_SIZE;
        &self.bytes[..]
    }
}

/// The rightmost page of each level of a growing tree, lowest first.
pub(super) struct Levels<'w> {
    writer: &'w PageWriter,
    interior_type: u8,
    /// Each page with the length of its last cell.
    pages: Vec<(PageImage, usize)>,
}

impl<'w> Levels<'w> {
    pub(super) fn new(
        writer: &'w PageWriter,
        interior_type: u8,
        lowest: Option<PageImage>,
    ) -> Self {
        Self {
            writer,
            interior_type,
            pages: lowest.map(|page| (page, 0)).into_iter().collect(),
        }
    }

    /// When a page is full, its last cell moves up as the divider. So no page is ever left empty.
    pub(super) fn push(&mut self, level: usize, cell: &[u8]) -> Result<()> {
        if level == self.pages.len() {
            self.pages.push((PageImage::new(self.interior_type), 0));
        }
        let (page, last_length) = &mut self.pages[level];
        let previous_length = std::mem::replace(last_length, cell.len());
        if page.try_push(cell) {
            return Ok(());
        }
        let last = page.pop(previous_length);
        let (child, key) = last.split_at(if page.is_leaf() { 0 } else { 4 });
        let right_child = layout::u32_at(child, 0).unwrap_or(0);
        let full = self.writer.append(page.finish(right_child))?.page(0);
        page.try_push(cell);
        self.push(level + 1, &[&full.to_be_bytes(), key].concat())
    }

    /// Closes every level above `rightmost` and returns the root.
    pub(super) fn finish(self, rightmost: u32) -> Result<u32> {
        let mut pages = self.pages.into_iter();
        pages.try_fold(rightmost, |child, (mut page, _)| {
            Ok(self.writer.append(page.finish(child))?.page(0))
        })
    }
}

/// Appends the part of a record that stays in its cell, and writes the rest to overflow pages.
pub(super) fn append_payload(
    writer: &PageWriter,
    cell: &mut Vec<u8>,
    record: &[u8],
    max_local: usize,
) -> Result<()> {
    let (local, rest) = record.split_at(layout::local_bytes(record.len(), PAGE_SIZE, max_local));
    cell.extend_from_slice(local);
    if !rest.is_empty() {
        cell.extend_from_slice(&writer.append_overflow(rest)?.to_be_bytes());
    }
    Ok(())
}

#[derive(Clone, Copy)]
pub struct WrittenLeaf {
    pub page: u32,
    pub last_rowid: i64,
}

/// Writes the leaves of a table, or of a stretch of one.
pub struct LeafWriter<'w> {
    writer: &'w PageWriter,
    open: PageImage,
    last_rowid: i64,
    batch: Vec<u8>,
    /// Those still in `batch` have no page number yet.
    leaves: Vec<WrittenLeaf>,
    cell: Vec<u8>,
    pub rows: u64,
}

impl<'w> LeafWriter<'w> {
    pub fn new(writer: &'w PageWriter) -> Self {
        let open = PageImage::new(layout::TABLE_LEAF);
        Self {
            writer,
            open,
            last_rowid: 0,
            batch: Vec::new(),
            leaves: Vec::new(),
            cell: Vec::new(),
            rows: 0,
        }
    }

    /// Rowids must ascend.
    pub fn push_record(&mut self, rowid: i64, record: &[u8]) -> Result<()> {
        let mut cell = std::mem::take(&mut self.cell);
        cell.clear();
        write_varint(&mut cell, record.len() as u64);
        write_varint(&mut cell, rowid as u64);
        append_payload(
            self.writer,
            &mut cell,
            record,
            layout::table_max_local(PAGE_SIZE),
        )?;
        self.push_cell(rowid, &cell)?;
        self.cell = cell;
        Ok(())
    }

    #[inline]
    fn push_cell(&mut self, rowid: i64, cell: &[u8]) -> Result<()> {
        if !self.open.try_push(cell) {
            self.close_leaf()?;
            self.open.try_push(cell);
        }
        self.last_rowid = rowid;
        self.rows += 1;
        Ok(())
    }

    /// Copies all rows but the `dropped` ones, checking each. A full leaf that keeps all its rows
    /// is copied whole. Free space is never copied, so nothing that was deleted comes along.
    pub fn copy(&mut self, mut source: Leaves, dropped: Option<&IdSet>) -> Result<()> {
        let is_kept = |row: &Row<'_>| !dropped.is_some_and(|dropped| dropped.contains(row.rowid));
        let mut buffer = Vec::new();
        while let Some(leaf) = source.next_leaf()? {
            let same_size = leaf.bytes.len() == PAGE_SIZE;
            let mut kept = 0;
            let mut cell_bytes = 0;
            let mut last_rowid = 0;
            let mut overflows = false;
            leaf.each_row(|row| {
                if is_kept(&row) {
                    kept += 1;
                    cell_bytes += row.cell.len();
                    last_rowid = row.rowid;
                    overflows |= row.overflows();
                    if !row.overflows() {
                        check_record(&leaf, row.local)?;
                    }
                }
                Ok(())
            })?;
            if kept == 0 {
                continue;
            }
            if same_size && kept == leaf.cell_count && !overflows && leaf.is_filled_by(cell_bytes) {
                self.close_leaf()?;
                self.rows += kept as u64;
                let start = self.batch.len();
                self.batch.extend_from_slice(leaf.bytes);
                self.batch[start..][leaf.unused()].fill(0);
                self.add_leaf(last_rowid)?;
                continue;
            }
            leaf.each_row(|row| match row {
                _ if !is_kept(&row) => Ok(()),
                _ if same_size && !row.overflows() => self.push_cell(row.rowid, row.cell),
                _ => {
                    let record = leaf.record(&row, row.length, &mut buffer)?;
                    check_record(&leaf, record)?;
                    self.push_record(row.rowid, record)
                }
            })?;
        }
        Ok(())
    }

    fn close_leaf(&mut self) -> Result<()> {
        if self.open.cells == 0 {
            return Ok(());
        }
        self.batch.extend_from_slice(self.open.finish(0));
        self.add_leaf(self.last_rowid)
    }

    fn add_leaf(&mut self, last_rowid: i64) -> Result<()> {
        self.leaves.push(WrittenLeaf {
            page: 0,
            last_rowid,
        });
        if self.batch.len() >= BATCH_BYTES {
            self.flush()
        } else {
            Ok(())
        }
    }

    fn flush(&mut self) -> Result<()> {
        let extent = self.writer.append(&self.batch)?;
        let first = self.leaves.len() - self.batch.len() / PAGE_SIZE;
        for (index, leaf) in self.leaves[first..].iter_mut().enumerate() {
            leaf.page = extent.page(index);
        }
        self.batch.clear();
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<WrittenLeaf>> {
        self.close_leaf()?;
        self.flush()?;
        Ok(self.leaves)
    }
}

#[inline(always)]
fn check_record(leaf: &Leaf<'_>, record: &[u8]) -> Result<()> {
    match Fields::new(record).map(Fields::total_bytes) {
        Some(bytes) if bytes == record.len() => Ok(()),
        _ => Err(leaf.damaged("a malformed record")),
    }
}

/// Puts interior pages over leaves that are in rowid order, and returns the root.
pub fn table_root(writer: &PageWriter, leaves: &[WrittenLeaf]) -> Result<u32> {
    let Some((rightmost, others)) = leaves.split_last() else {
        return Ok(writer
            .append(PageImage::new(layout::TABLE_LEAF).finish(0))?
            .page(0));
    };
    let mut levels = Levels::new(writer, layout::TABLE_INTERIOR, None);
    let mut cell = Vec::new();
    for leaf in others {
        cell.clear();
        cell.extend_from_slice(&leaf.page.to_be_bytes());
        write_varint(&mut cell, leaf.last_rowid as u64);
        levels.push(0, &cell)?;
    }
    levels.finish(rightmost.page)
}

/// Writes a whole table of rows numbered from 1, and returns its root.
pub fn table_of<'c, R>(writer: &PageWriter, rows: impl IntoIterator<Item = R>) -> Result<u32>
where
    R: IntoIterator<Item = Cell<'c>>,
{
    let mut leaves = LeafWriter::new(writer);
    let mut encoder = Encoder::default();
    for (rowid, row) in (1..).zip(rows) {
        leaves.push_record(rowid, encoder.encode(row))?;
    }
    table_root(writer, &leaves.finish()?)
}
