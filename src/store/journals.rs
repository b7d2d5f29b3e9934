//! Parts a database that is about to be replaced from its write-ahead log or journal.
//!
//! SQLite would apply an earlier file's log to whatever takes its name, so the log must go before
//! the new file comes. But the log may hold commits. So it is first folded into its database, which
//! is then whole by itself wherever a kill or an error falls.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::disk::companion;
use crate::error::{Error, ErrorContext, Result};

const ENDINGS: [&str; 3] = ["-wal", "-journal", "-shm"];
const PATIENCE: Duration = Duration::from_secs(2);

/// Those that exist.
pub fn companions(database: &Path) -> Vec<PathBuf> {
    let paths = ENDINGS.iter().map(|ending| companion(database, ending));
    paths
        .filter(|path| path.symlink_metadata().is_ok())
        .collect()
}

/// Refuses if another program is in the middle of a transaction.
pub fn fold_into(database: &Path) -> Result<()> {
    // The log of a link's destination lies beside that, and stays with it.
    let is_file = fs::symlink_metadata(database).is_ok_and(|metadata| metadata.is_file());
    if !is_file || companions(database).is_empty() {
        return Ok(());
    }
    match checkpoint(database) {
        Ok(true) => Ok(()),
        Ok(false) => Err(is_in_use(database)),
        Err(error) => match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy) => Err(is_in_use(database)),
            Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => Err(error).writing(database),
            // No database, or one that we may replace but not open.
            _ => Ok(()),
        },
    }
}

/// Taking the write lock rolls a hot journal back. False if a reader holds the checkpoint up.
fn checkpoint(database: &Path) -> rusqlite::Result<bool> {
    // A relative name could be taken for a URI.
    let path = super::disk::absolute(database);
    let sqlite = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    sqlite.busy_timeout(PATIENCE)?;
    sqlite.execute_batch("PRAGMA trusted_schema = OFF; BEGIN IMMEDIATE; ROLLBACK")?;
    let is_busy: bool = sqlite.query_one("PRAGMA wal_checkpoint(FULL)", [], |row| row.get(0))?;
    Ok(!is_busy)
}

fn is_in_use(database: &Path) -> Error {
    let cause = "is in a transaction of another program, so it is not replaced; close that \
                 program, or choose another output name";
    Error::output(database, cause)
}
