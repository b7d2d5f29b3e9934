//! Constants and arithmetic of b-tree pages, shared by the reader and the writer.

pub const MAGIC: &[u8; 16] = b"SQLite format 3\0";
pub const FILE_HEADER_BYTES: usize = 100;

pub const INDEX_INTERIOR: u8 = 2;
pub const TABLE_INTERIOR: u8 = 5;
pub const INDEX_LEAF: u8 = 10;
pub const TABLE_LEAF: u8 = 13;

pub const LEAF_HEADER_BYTES: usize = 8;
pub const INTERIOR_HEADER_BYTES: usize = 12;

/// The most that a table cell keeps on its page.
pub const fn table_max_local(usable: usize) -> usize {
    usable - 35
}

pub const fn index_max_local(usable: usize) -> usize {
    (usable - 12) * 64 / 255 - 23
}

/// How much of a payload stays on its page; the rest goes to a chain of overflow pages.
#[inline]
pub fn local_bytes(payload: usize, usable: usize, max_local: usize) -> usize {
    if payload <= max_local {
        return payload;
    }
    let min_local = (usable - 12) * 32 / 255 - 23;
    let filling_last_page = min_local + (payload - min_local) % (usable - 4);
    if filling_last_page <= max_local {
        filling_last_page
    } else {
        min_local
    }
}

#[inline]
pub fn u16_at(bytes: &[u8], at: usize) -> Option<usize> {
    bytes
        .get(at..)?
        .first_chunk()
        .map(|raw| usize::from(u16::from_be_bytes(*raw)))
}

#[inline]
pub fn u32_at(bytes: &[u8], at: usize) -> Option<u32> {
    bytes
        .get(at..)?
        .first_chunk()
        .map(|raw| u32::from_be_bytes(*raw))
}
