//! Writes the rows of several statements as one table's files.
//!
//! They share files, so that many small statements give few large files. But a statement may find
//! after any number of rows that it must start over, and a Parquet file cannot be cut back. In that
//! rare case all run again, each into files of its own.

use super::files::{FileSink, TableFiles};
use crate::error::Result;
use crate::query::Session;

/// Runs one statement, whose rows follow those of the one before.
pub type Add<'a> = &'a mut dyn FnMut(&mut Session, &str) -> Result<()>;

/// `statements` may be called twice.
pub fn write<'s>(
    new_sink: impl Fn() -> FileSink<'s>,
    statements: impl Fn(Add<'_>) -> Result<()>,
) -> Result<TableFiles> {
    let mut files = new_sink();
    statements(&mut |session, sql| {
        if !files.has_lost_rows() {
            session.stream(sql, &mut files)?;
            files.end_statement();
        }
        Ok(())
    })?;
    if files.has_lost_rows() {
        files = new_sink();
        statements(&mut |session, sql| {
            session.stream(sql, &mut files)?;
            files.end_statement();
            files.settle()
        })?;
    }
    files.finish()
}
