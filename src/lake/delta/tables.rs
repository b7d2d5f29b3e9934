//! Loads a lake's tables, and repeats a change to one until its commit lands.
//!
//! A commit that loses to another writer is not just sent again: the winner may have taken the
//! run's name, so each attempt decides anew from a fresh snapshot.

use std::time::Duration;

use super::snapshot::Snapshot;
use crate::error::{Error, Result};
use crate::lake::root::{READS_AT_ONCE, Root};
use crate::runtime::{cancel, parallel};

/// How often a commit is tried while other writers keep winning.
const ATTEMPTS: u64 = 100;

pub fn load_existing<'r>(root: &'r Root, names: &[String]) -> Result<Vec<Snapshot<'r>>> {
    let tables = parallel::map(READS_AT_ONCE, names, |name| Snapshot::load(root, name))?;
    Ok(tables.into_iter().flatten().collect())
}

pub fn load<'r>(root: &'r Root, name: &str) -> Result<Snapshot<'r>> {
    let gone = || Error::output(root.join(name), "was removed while it was being written");
    Snapshot::load(root, name)?.ok_or_else(gone)
}

/// Tries `change` on fresh snapshots of a table until it has a result.
pub fn retry<T>(
    root: &Root,
    name: &str,
    mut change: impl FnMut(&Snapshot<'_>) -> Result<Option<T>>,
) -> Result<T> {
    for attempt in 0..ATTEMPTS {
        cancel::check()?;
        if let Some(result) = change(&load(root, name)?)? {
            return Ok(result);
        }
        let longest_pause = 10 * attempt.min(20);
        std::thread::sleep(Duration::from_millis(fastrand::u64(..=longest_pause)));
    }
    let cause = "other writers keep changing the table; run the command again";
    Err(Error::output(root.join(name), cause))
}
