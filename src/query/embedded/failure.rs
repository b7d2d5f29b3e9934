//! Turns an error of SQLite into ours.
//!
//! Embedded SQLite opens no input. The only files that it writes are temporary, for copies and
//! sorts, so a failure of the disk is one of the folder that holds those.

use std::path::PathBuf;

use rusqlite::ErrorCode;
use rustix::fs::{Access, access};

use crate::error::Error;
use crate::exec::spill_error;
use crate::runtime::cancel;

pub fn query_error(error: rusqlite::Error) -> Error {
    let is_of_the_disk = matches!(
        error.sqlite_error_code(),
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure | ErrorCode::CannotOpen)
    );
    match error {
        _ if cancel::requested() => Error::interrupted(),
        _ if is_of_the_disk => spill_error(&temporary_folder(), error),
        rusqlite::Error::SqlInputError { msg, .. } => Error::query(msg),
        other => Error::query(other),
    }
}

/// SQLite does not tell which folder it chose. This is its documented search.
fn temporary_folder() -> PathBuf {
    let given = ["SQLITE_TMPDIR", "TMPDIR"]
        .into_iter()
        .filter_map(std::env::var_os);
    let usual = ["/var/tmp", "/usr/tmp", "/tmp"].map(PathBuf::from);
    let mut folders = given.map(PathBuf::from).chain(usual);
    let is_writable =
        |folder: &PathBuf| folder.is_dir() && access(folder, Access::WRITE_OK).is_ok();
    folders
        .find(is_writable)
        .unwrap_or_else(|| PathBuf::from("."))
}
