//! The columns and the number of rows of each file, which plain Parquet keeps only in footers.
//!
//! One command reads a lake's state several times, and on S3 each footer costs a request. So each
//! is read once.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;

use super::names::StoredFile;
use crate::cells::ColumnRequest;
use crate::error::Result;
use crate::lake::root::{READS_AT_ONCE, Root};
use crate::parquet;
use crate::runtime::{lock, parallel};

/// Those that have been read, by the path and the size of their file.
#[derive(Default)]
pub struct Footers(Mutex<HashMap<(PathBuf, u64), Footer>>);

#[derive(Clone)]
pub struct Footer {
    pub columns: Vec<ColumnRequest>,
    pub rows: u64,
    /// Of the file, which may have been widened since it was listed.
    pub bytes: u64,
}

impl Footers {
    /// `None` if an export has removed the file since it was listed.
    pub fn of(&self, root: &Root, file: &StoredFile) -> Result<Option<Footer>> {
        let key = (file.path.clone(), file.bytes);
        if let Some(known) = lock(&self.0).get(&key) {
            return Ok(Some(known.clone()));
        }
        let location = root.join(&file.path);
        let read = |bytes| Ok((parquet::footer(&location, bytes)?, bytes));
        let found: Result<_> = read(file.bytes).or_else(|_| read(location.size()?));
        let (metadata, bytes) = match found {
            Err(_) if !location.exists()? => return Ok(None),
            other => other?,
        };
        let footer = Footer {
            columns: parquet::columns(&metadata),
            rows: metadata.file_metadata().num_rows() as u64,
            bytes,
        };
        lock(&self.0).insert(key, footer.clone());
        Ok(Some(footer))
    }

    /// Leaves out the files that are gone.
    pub fn of_each(
        &self,
        root: &Root,
        files: Vec<StoredFile>,
    ) -> Result<Vec<(StoredFile, Footer)>> {
        let footers = parallel::map(READS_AT_ONCE, &files, |file| self.of(root, file))?;
        let pairs = files.into_iter().zip(footers);
        Ok(pairs
            .filter_map(|(file, footer)| Some((file, footer?)))
            .collect())
    }
}
