//! Ends a new database: writes `sqlite_schema`, and page 1 with the file's header.
//!
//! It comes last, since the schema names each tree's root and the header counts the pages.

use super::build::{self, PageImage};
use super::layout::{self, FILE_HEADER_BYTES};
use super::schema::Entry;
use super::writer::{PAGE_SIZE, PageWriter};
use crate::error::Result;

const CHANGE_COUNTER: u32 = 1;
const SCHEMA_COOKIE: u32 = 1;
const SCHEMA_FORMAT: u32 = 4;
const UTF8: u32 = 1;

impl PageWriter {
    /// `schema` is not empty.
    pub fn finish(self, schema: &[Entry]) -> Result<()> {
        let schema_root = build::table_of(&self, schema.iter().map(Entry::cells))?;
        // Page 1 loses room to the header, so the format lets it be an interior page with one
        // child.
        let mut page = PageImage::new(layout::TABLE_INTERIOR)
            .finish(schema_root)
            .to_vec();
        page.copy_within(..layout::INTERIOR_HEADER_BYTES, FILE_HEADER_BYTES);
        page[..FILE_HEADER_BYTES].copy_from_slice(&file_header(self.page_count()));
        self.write_first_page(&page)
    }
}

fn file_header(pages: u32) -> [u8; FILE_HEADER_BYTES] {
    let mut header = [0; FILE_HEADER_BYTES];
    header[..16].copy_from_slice(layout::MAGIC);
    header[16..18].copy_from_slice(&(PAGE_SIZE as u16).to_be_bytes());
    // Rollback journal, no reserved bytes, and the three fixed payload fractions.
    header[18..24].copy_from_slice(&[1, 1, 0, 64, 32, 32]);
    let words = [
        (24, CHANGE_COUNTER),
        (28, pages),
        (40, SCHEMA_COOKIE),
        (44, SCHEMA_FORMAT),
        (56, UTF8),
        // Equal to the first, it says that the page count can be trusted.
        (92, CHANGE_COUNTER),
        (96, rusqlite::version_number() as u32),
    ];
    for (at, word) in words {
        header[at..at + 4].copy_from_slice(&word.to_be_bytes());
    }
    header
}
