//! Tells that a file defines its tables as the one before it did, without parsing its statements.
//!
//! The files of a run differ only in their suffix and guid. Making templates of their statements
//! would be much of the time that a query on small files takes.

use std::sync::{Arc, Mutex};

use memchr::memmem;

use crate::runtime::lock;
use crate::source::sqlite_file::SqliteFile;
use crate::sqlite::definition::Definition;

/// No UTF-8 text has these bytes.
const SUFFIX_MARK: u8 = 0xff;
const GUID_MARK: u8 = 0xfe;
const SEPARATOR: u8 = 0xfd;

static LAST: Mutex<Option<(Outline, Vec<Arc<Definition>>)>> = Mutex::new(None);

/// The names and statements of a file's tables and indexes, with marks for its suffix and guid.
#[derive(PartialEq)]
pub struct Outline(Vec<u8>);

impl Outline {
    /// `None` unless the file has one process, whose suffix spells a guid.
    pub fn of(file: &SqliteFile, suffixes: &[&str]) -> Option<Self> {
        let [suffix] = suffixes else {
            return None;
        };
        let guid = suffix.strip_prefix('_')?.replace('_', "-");
        let is_guid = uuid::Uuid::try_parse(&guid).is_ok_and(|uuid| uuid.to_string() == guid);
        if !is_guid || suffix.contains('-') {
            return None;
        }
        let indexes = file.entries.iter().filter(|entry| entry.kind == "index");
        let mut text = Vec::new();
        for entry in file.tables().chain(indexes) {
            let sql = entry.sql.as_deref().unwrap_or("");
            for part in [&entry.kind, &entry.name, &entry.table, sql] {
                text.extend_from_slice(part.as_bytes());
                text.push(SEPARATOR);
            }
        }
        let text = replaced(&text, suffix, SUFFIX_MARK);
        Some(Self(replaced(&text, &guid, GUID_MARK)))
    }

    /// Those of the file's tables, in order, if the last file had this outline. Or else none.
    pub fn known_definitions(&self) -> Vec<Arc<Definition>> {
        match &*lock(&LAST) {
            Some((outline, definitions)) if outline == self => definitions.clone(),
            _ => Vec::new(),
        }
    }

    pub fn remember(self, definitions: Vec<Arc<Definition>>) {
        *lock(&LAST) = Some((self, definitions));
    }
}

fn replaced(text: &[u8], word: &str, mark: u8) -> Vec<u8> {
    let mut marked = Vec::with_capacity(text.len());
    let mut copied = 0;
    for start in memmem::find_iter(text, word) {
        marked.extend_from_slice(&text[copied..start]);
        marked.push(mark);
        copied = start + word.len();
    }
    marked.extend_from_slice(&text[copied..]);
    marked
}
