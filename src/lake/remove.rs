//! Takes a run out of a lake, and frees its name.
//!
//! The run leaves `runs` first, so a kill never leaves a part of it that counts. A repeat takes
//! what is left out of the other tables.

use super::ledger::Removal;
use super::open::{Lake, TableFormat};
use super::{piece, ticket, vacuum};
use crate::error::Result;

/// False if an earlier removal had done all of it.
pub fn remove(lake: &Lake, run: &str, assumes_ended: bool) -> Result<bool> {
    let root = &lake.root;
    // Refuses a lake of a later version.
    lake.read(&[], None)?;
    let mut killed = ticket::writers_of(root, run)?;
    if assumes_ended {
        ticket::assume_ended(&mut killed);
    }
    ticket::revoke_presumed(root, &killed)?;
    ticket::refuse_writers(root, run)?;
    let removal = lake.ledger().remove(&piece::subject_names()?, run)?;
    if removal == Removal::NeverThere && killed.is_empty() {
        return Err(lake.no_such_run(run)?);
    }
    if lake.format == TableFormat::Parquet {
        vacuum::delete_packages_of(lake, run)?;
    }
    ticket::clear_ended(root, &killed)?;
    Ok(removal == Removal::Removed || !killed.is_empty())
}
