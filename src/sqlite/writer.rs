//! A new database file that many threads fill at once.
//!
//! A thread takes exactly the page numbers that it is about to write, so the file has no free
//! pages.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use crate::error::{Error, ErrorContext, Result};
use crate::store::disk::start_writeback;

/// What the profilers use, so their pages can be copied whole.
pub const PAGE_SIZE: usize = 4096;
/// SQLite locks the bytes at 1 GiB, and never uses the page that holds them.
const LOCK_PAGE: u64 = (1 << 30) / PAGE_SIZE as u64 + 1;
const MAX_PAGES: u64 = u32::MAX as u64 - 1;
const WRITEBACK_BYTES: usize = 64 << 10;

pub struct PageWriter {
    file: File,
    name: PathBuf,
    /// Counts as if the lock page did not exist.
    taken: AtomicU64,
}

/// Consecutive pages that one thread owns.
#[derive(Clone, Copy)]
pub struct Extent(u64);

impl Extent {
    pub fn page(self, index: usize) -> u32 {
        let counted = self.0 + index as u64;
        (counted + u64::from(counted >= LOCK_PAGE)) as u32
    }
}

impl PageWriter {
    pub fn new(file: File, name: &Path) -> Self {
        Self {
            file,
            name: name.to_owned(),
            taken: AtomicU64::new(1),
        }
    }

    pub fn reserve(&self, pages: usize) -> Result<Extent> {
        let before = self.taken.fetch_add(pages as u64, Ordering::Relaxed);
        if before + pages as u64 >= MAX_PAGES {
            return Err(Error::output(
                &self.name,
                "would pass SQLite's limit of 16 TiB; use --format parquet",
            ));
        }
        Ok(Extent(before + 1))
    }

    pub fn write(&self, extent: Extent, pages: &[u8]) -> Result<()> {
        let before_lock =
            (LOCK_PAGE.saturating_sub(extent.0) as usize).min(pages.len() / PAGE_SIZE);
        let (below, above) = pages.split_at(before_lock * PAGE_SIZE);
        for (bytes, page) in [(below, extent.page(0)), (above, extent.page(before_lock))] {
            let offset = u64::from(page - 1) * PAGE_SIZE as u64;
            self.file.write_all_at(bytes, offset).writing(&self.name)?;
            if bytes.len() >= WRITEBACK_BYTES {
                start_writeback(&self.file, offset, bytes.len());
            }
        }
        Ok(())
    }

    pub fn append(&self, pages: &[u8]) -> Result<Extent> {
        let extent = self.reserve(pages.len() / PAGE_SIZE)?;
        self.write(extent, pages)?;
        Ok(extent)
    }

    /// Writes a chain of overflow pages and returns the first.
    pub fn append_overflow(&self, bytes: &[u8]) -> Result<u32> {
        let count = bytes.len().div_ceil(PAGE_SIZE - 4);
        let extent = self.reserve(count)?;
        let mut pages = vec![0; count * PAGE_SIZE];
        for (index, (page, part)) in pages
            .chunks_mut(PAGE_SIZE)
            .zip(bytes.chunks(PAGE_SIZE - 4))
            .enumerate()
        {
            let next = if index + 1 < count {
                extent.page(index + 1)
            } else {
                0
            };
            page[..4].copy_from_slice(&next.to_be_bytes());
            page[4..4 + part.len()].copy_from_slice(part);
        }
        self.write(extent, &pages)?;
        Ok(extent.page(0))
    }

    /// The size of the file in pages, with the lock page if it reaches that far.
    pub(super) fn page_count(&self) -> u32 {
        Extent(self.taken.load(Ordering::Relaxed)).page(0)
    }

    /// Page 1 is kept free from the start.
    pub(super) fn write_first_page(self, page: &[u8]) -> Result<()> {
        self.file.write_all_at(page, 0).writing(&self.name)
    }

    /// Lets a test cross the lock page without writing a gigabyte.
    #[cfg(test)]
    pub fn skip_to_near_lock_page(&self) {
        self.taken.store(LOCK_PAGE - 5, Ordering::Relaxed);
    }
}
