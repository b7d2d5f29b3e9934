//! Walks a table b-tree, leaf by leaf in rowid order.
//!
//! Each child page inherits a range of rowids from its parent, and whatever is on the page must lie
//! within it. Sibling ranges are disjoint, so this one check also catches cycles and shared pages.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::file::{Database, Pages};
use super::layout::{self, u16_at, u32_at};
use super::record::read_varint;
use crate::error::{Error, Result};
use crate::runtime::cancel;

pub const ALL_ROWS: RangeInclusive<i64> = i64::MIN..=i64::MAX;

/// SQLite itself stops at 20 levels.
const MAX_DEPTH: usize = 32;
/// SQLite cannot be built to hold a longer row.
const MAX_ROW_BYTES: u64 = i32::MAX as u64;
/// One read covers this much at most, which stays in the processor's cache.
const READ_BYTES: usize = 256 << 10;
/// Reading over one foreign page is cheaper than another system call.
const MAX_GAP_PAGES: u32 = 2;
/// So many bytes can be read from any place on a leaf, since its buffer goes on beyond it.
pub const REACH: usize = 48;

/// A page and the rowids that it may hold, wide enough to step past either end of `i64`.
#[derive(Clone, Copy)]
struct Subtree {
    page: u32,
    first: i128,
    last: i128,
}

pub struct Leaves {
    pages: Pages,
    rowids: RangeInclusive<i64>,
    /// Pages still to visit with their depth, the next one last.
    pending: Vec<(Subtree, usize)>,
    buffer: Vec<u8>,
    buffered: std::ops::Range<u32>,
}

pub struct Leaf<'a> {
    pages: &'a Pages,
    /// The usable part of the page.
    pub bytes: &'a [u8],
    /// The same, and [`REACH`] bytes that mean nothing.
    pub padded: &'a [u8],
    subtree: Subtree,
    header_at: usize,
    content_at: usize,
    pub cell_count: usize,
    rowids: RangeInclusive<i64>,
}

pub struct Row<'a> {
    pub rowid: i64,
    pub length: usize,
    /// The part of the record that is on the page.
    pub local: &'a [u8],
    /// Where on the page `local` ends, and so where an overflow pointer stands.
    pub local_end: usize,
    /// The whole cell, as it is on the page.
    pub cell: &'a [u8],
}

impl Row<'_> {
    #[inline]
    pub fn overflows(&self) -> bool {
        self.length > self.local.len()
    }
}

impl Leaves {
    pub fn open(database: &Arc<Database>, root: u32, rowids: RangeInclusive<i64>) -> Result<Self> {
        let root = Subtree {
            page: root,
            first: i64::MIN.into(),
            last: i64::MAX.into(),
        };
        let pages = Pages::open(database)?;
        Ok(Self {
            pages,
            rowids,
            pending: vec![(root, 0)],
            buffer: Vec::new(),
            buffered: 0..0,
        })
    }

    pub fn next_leaf(&mut self) -> Result<Option<Leaf<'_>>> {
        while let Some((subtree, depth)) = self.pending.pop() {
            if !self.expand(subtree, depth)? {
                return self.leaf(subtree, depth).map(Some);
            }
        }
        self.pages.check_unchanged()?;
        Ok(None)
    }

    /// Loads a page. If it is interior, queues those of its children that are in range.
    fn expand(&mut self, subtree: Subtree, depth: usize) -> Result<bool> {
        self.load(subtree.page)?;
        let (bytes, header_at) = self.page(subtree.page);
        if bytes[header_at] != layout::TABLE_INTERIOR {
            return Ok(false);
        }
        let children = children(bytes, header_at, subtree)
            .filter(|_| depth < MAX_DEPTH)
            .ok_or_else(|| {
                self.pages.database.damaged(format!(
                    "page {} is out of order or part of a cycle",
                    subtree.page
                ))
            })?;
        let first = i128::from(*self.rowids.start());
        let last = i128::from(*self.rowids.end());
        let wanted = children
            .into_iter()
            .rev()
            .filter(|child| child.last >= first && child.first <= last);
        self.pending.extend(wanted.map(|child| (child, depth + 1)));
        Ok(true)
    }

    fn load(&mut self, page: u32) -> Result<()> {
        if self.buffered.contains(&page) {
            return Ok(());
        }
        cancel::check()?;
        let Database {
            page_size, pages, ..
        } = *self.pages.database;
        let limit = page
            .saturating_add((READ_BYTES / page_size) as u32 - 1)
            .min(pages);
        let mut last = page;
        for (next, _) in self.pending.iter().rev() {
            if next.page <= last || next.page > limit || next.page - last > MAX_GAP_PAGES {
                break;
            }
            last = next.page;
        }
        let length = (last - page + 1) as usize * page_size;
        self.buffer.resize(self.buffer.len().max(length + REACH), 0);
        self.pages.read(page, &mut self.buffer[..length])?;
        self.buffered = page..last.saturating_add(1);
        Ok(())
    }

    fn page_and_beyond(&self, page: u32) -> &[u8] {
        &self.buffer[(page - self.buffered.start) as usize * self.pages.database.page_size..]
    }

    fn page(&self, page: u32) -> (&[u8], usize) {
        (
            &self.page_and_beyond(page)[..self.pages.database.usable],
            if page == 1 {
                layout::FILE_HEADER_BYTES
            } else {
                0
            },
        )
    }

    fn leaf(&self, subtree: Subtree, depth: usize) -> Result<Leaf<'_>> {
        let (bytes, header_at) = self.page(subtree.page);
        let cell_count = u16_at(bytes, header_at + 3).unwrap_or(0);
        let content_at =
            u16_at(bytes, header_at + 5).map_or(0, |at| if at == 0 { 65536 } else { at });
        let pointers_end = header_at + layout::LEAF_HEADER_BYTES + 2 * cell_count;
        let laid_out =
            (pointers_end..=bytes.len()).contains(&content_at) && (cell_count > 0 || depth == 0);
        if bytes[header_at] != layout::TABLE_LEAF || !laid_out {
            return Err(self
                .pages
                .database
                .damaged(format!("page {} is not a table page", subtree.page)));
        }
        Ok(Leaf {
            pages: &self.pages,
            bytes,
            padded: &self.page_and_beyond(subtree.page)[..bytes.len() + REACH],
            subtree,
            header_at,
            content_at,
            cell_count,
            rowids: self.rowids.clone(),
        })
    }

    /// Cuts the range into pieces of about `rows` rows each, with their estimated row counts.
    /// Only the top of the tree and one path to a leaf are read.
    pub fn split(mut self, rows: u64) -> Result<Vec<(RangeInclusive<i64>, u64)>> {
        let mut level = std::mem::take(&mut self.pending);
        let mut rows_each = 0;
        while let Some(&middle) = level.get(level.len().saturating_sub(1) / 2) {
            rows_each = self.estimate_rows(middle)?;
            if rows_each <= rows / 4 && level.len() > 1 || !self.expand(middle.0, middle.1)? {
                break;
            }
            self.pending.clear();
            for &(subtree, depth) in &level {
                if !self.expand(subtree, depth)? {
                    return Err(self
                        .pages
                        .database
                        .damaged("the leaves of a table are at different depths"));
                }
            }
            level = std::mem::take(&mut self.pending);
            level.sort_by_key(|(subtree, _)| subtree.first);
        }
        let groups = (rows_each * level.len() as u64).div_ceil(rows).max(1) as usize;
        let clamp = |rowid: i128| {
            rowid.clamp((*self.rowids.start()).into(), (*self.rowids.end()).into()) as i64
        };
        let piece = |group: &[(Subtree, usize)]| {
            (
                clamp(group[0].0.first)..=clamp(group[group.len() - 1].0.last),
                rows_each * group.len() as u64,
            )
        };
        Ok(level
            .chunks(level.len().div_ceil(groups).max(1))
            .map(piece)
            .collect())
    }

    fn estimate_rows(&mut self, (mut subtree, mut depth): (Subtree, usize)) -> Result<u64> {
        let mut leaves = 1u64;
        while self.expand(subtree, depth)? {
            let children = std::mem::take(&mut self.pending);
            let Some(&middle) = children.get(children.len() / 2) else {
                return Ok(0);
            };
            leaves = (leaves * children.len() as u64).min(self.pages.database.pages.into());
            (subtree, depth) = middle;
        }
        Ok(leaves * self.leaf(subtree, depth)?.cell_count as u64)
    }
}

fn children(bytes: &[u8], header_at: usize, parent: Subtree) -> Option<Vec<Subtree>> {
    let cell_count = u16_at(bytes, header_at + 3)?;
    let mut children = Vec::with_capacity(cell_count + 1);
    let mut first = parent.first;
    for cell in 0..cell_count {
        let at = u16_at(bytes, header_at + layout::INTERIOR_HEADER_BYTES + 2 * cell)?;
        let last = i128::from(read_varint(bytes, &mut (at + 4))? as i64);
        if last < first || last >= parent.last {
            return None;
        }
        children.push(Subtree {
            page: u32_at(bytes, at)?,
            first,
            last,
        });
        first = last + 1;
    }
    children.push(Subtree {
        page: u32_at(bytes, header_at + 8)?,
        first,
        last: parent.last,
    });
    children
        .iter()
        .all(|child| child.page > 1)
        .then_some(children)
}

impl<'a> Leaf<'a> {
    /// Visits the rows that are in range, after checking that each is on the page and in order.
    #[inline(always)]
    pub fn each_row(&self, mut visit: impl FnMut(Row<'a>) -> Result<()>) -> Result<()> {
        let content_at = self.content_at;
        let mut next = self.subtree.first;
        for at in self.cell_starts() {
            let in_order = |row: &Row<'_>| {
                at >= content_at && (next..=self.subtree.last).contains(&row.rowid.into())
            };
            let Some(row) = self.row_at(at).filter(in_order) else {
                return Err(self.damaged("a row that is out of place"));
            };
            next = i128::from(row.rowid) + 1;
            if self.rowids.contains(&row.rowid) {
                visit(row)?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn cell_starts(&self) -> impl ExactSizeIterator<Item = usize> + use<'a> {
        let pointers_at = self.header_at + layout::LEAF_HEADER_BYTES;
        let (pointers, _) = self.bytes[pointers_at..][..2 * self.cell_count].as_chunks();
        pointers
            .iter()
            .map(|pointer| usize::from(u16::from_be_bytes(*pointer)))
    }

    /// A quicker [`Self::each_row`] for a sound page whose records all lie on it. It fills `rowids`
    /// and `notes`, which have an entry for each cell, and gives the positions that are in range.
    /// `note` gets where a record starts, and its length. `None` leaves the page to the other way.
    #[inline(always)]
    pub fn note_plain_rows<T>(
        &self,
        rowids: &mut [i64],
        notes: &mut [T],
        mut note: impl FnMut(usize, usize) -> Option<T>,
    ) -> Option<std::ops::Range<usize>> {
        let usable = self.bytes.len();
        let longest = layout::table_max_local(usable);
        let mut previous = i64::try_from(self.subtree.first - 1).unwrap_or(i64::MIN);
        for ((at, rowid), noted) in self.cell_starts().zip(&mut *rowids).zip(notes) {
            let cell: &[u8; REACH] = self.padded.get(at..)?.first_chunk()?;
            let mut head = 0;
            let length = usize::try_from(read_varint(cell, &mut head)?).ok()?;
            *rowid = read_varint(cell, &mut head)? as i64;
            let is_on_page =
                at >= self.content_at && length <= longest && at + head + length <= usable;
            if !is_on_page || *rowid <= previous {
                return None;
            }
            previous = *rowid;
            *noted = note(at + head, length)?;
        }
        if i128::from(previous) > self.subtree.last {
            return None;
        }
        let first = rowids
            .iter()
            .take_while(|rowid| *rowid < self.rowids.start())
            .count();
        let beyond = rowids
            .iter()
            .rev()
            .take_while(|rowid| *rowid > self.rowids.end())
            .count();
        Some(first..first.max(rowids.len() - beyond))
    }

    /// Whether cells of this total size fill the content area exactly: no gaps, so no deleted rows.
    pub fn is_filled_by(&self, cell_bytes: usize) -> bool {
        let header = &self.bytes[self.header_at..];
        let no_free_blocks = u16_at(header, 1) == Some(0) && header[7] == 0;
        no_free_blocks && self.content_at + cell_bytes == self.bytes.len()
    }

    /// The space between the cell pointers and the cells, which can hold remains of older content.
    pub fn unused(&self) -> std::ops::Range<usize> {
        self.header_at + layout::LEAF_HEADER_BYTES + 2 * self.cell_count..self.content_at
    }

    #[inline(always)]
    fn row_at(&self, start: usize) -> Option<Row<'a>> {
        let mut at = start;
        let length =
            read_varint(self.bytes, &mut at).filter(|length| *length <= MAX_ROW_BYTES)? as usize;
        let rowid = read_varint(self.bytes, &mut at)? as i64;
        let usable = self.bytes.len();
        let local_end = at + layout::local_bytes(length, usable, layout::table_max_local(usable));
        let end = if local_end - at < length {
            local_end + 4
        } else {
            local_end
        };
        Some(Row {
            rowid,
            length,
            local: self.bytes.get(at..local_end)?,
            local_end,
            cell: self.bytes.get(start..end)?,
        })
    }

    /// At least the first `needed` bytes of a record, gathered in `buffer` if they overflow the
    /// page.
    #[inline(always)]
    pub fn record<'b>(
        &self,
        row: &Row<'b>,
        needed: usize,
        buffer: &'b mut Vec<u8>,
    ) -> Result<&'b [u8]> {
        if needed <= row.local.len() || !row.overflows() {
            return Ok(row.local);
        }
        self.gather(row, needed.min(row.length), buffer)?;
        Ok(buffer)
    }

    #[inline(never)]
    fn gather(&self, row: &Row<'_>, needed: usize, buffer: &mut Vec<u8>) -> Result<()> {
        let Database {
            page_size,
            usable,
            pages,
            ..
        } = *self.pages.database;
        let broken = || self.damaged("a row whose overflow chain is broken or cyclic");
        if row.length / usable > pages as usize {
            return Err(broken());
        }
        buffer.clear();
        buffer.extend_from_slice(row.local);
        let mut next = u32_at(self.bytes, row.local_end).ok_or_else(broken)?;
        let mut run = Vec::new();
        // Chains are mostly consecutive, so each read that turns out right doubles the next.
        let mut ahead = 1;
        while buffer.len() < needed {
            if !(2..=pages).contains(&next) {
                return Err(broken());
            }
            let missing = (needed - buffer.len()).div_ceil(usable - 4);
            let count = missing.min(ahead).min((pages - next) as usize + 1);
            run.resize(count * page_size, 0);
            self.pages.read(next, &mut run)?;
            ahead = (ahead * 4).min(READ_BYTES / page_size);
            for page in run.chunks(page_size) {
                let taken = (row.length - buffer.len()).min(usable - 4);
                buffer.extend_from_slice(&page[4..4 + taken]);
                let following = next.wrapping_add(1);
                next = u32_at(page, 0).ok_or_else(broken)?;
                if next != following {
                    ahead = 1;
                    break;
                }
            }
        }
        if buffer.len() == row.length && next != 0 {
            Err(broken())
        } else {
            Ok(())
        }
    }

    #[cold]
    pub fn damaged(&self, what: &str) -> Error {
        self.pages
            .database
            .damaged(format!("page {} holds {what}", self.subtree.page))
    }
}
