//! Adds a run by the commits that `mod.rs` lists.
//!
//! All files are uploaded first, since no reader sees them before a log lists them. Only the
//! commits then lie between the claim and the run's new row.

use std::collections::HashMap;
use std::path::Path;

use deltalake_core::kernel::{Action, Add};

use super::claims::ClaimIds;
use super::snapshot::Snapshot;
use super::{garbage, statistics, tables, withdrawn};
use crate::error::{ErrorKind, Result};
use crate::lake::ledger::{
    Delivery, NewTable, REMOVED, RUN, RUNS, escaped_folder, name_is_taken, partition_folder,
};
use crate::lake::root::{READS_AT_ONCE, Root};
use crate::lake::ticket;
use crate::parquet;
use crate::runtime::parallel;
use crate::store::Location;

/// Files that lie in a table's folder, and that no reader sees until its log lists them.
struct Upload<'d> {
    table: &'d NewTable,
    adds: Vec<Add>,
}

pub fn publish(root: &Root, delivery: &Delivery<'_>, highest_claim: i64) -> Result<()> {
    let new = Vec::from_iter(delivery.subjects.iter().chain([&delivery.row]));
    let uploads = parallel::map(READS_AT_ONCE, &new, |table| upload(root, delivery, table))?;
    let mut pending = uploads.iter();
    let landed = take_claim(root, delivery, highest_claim)
        .and_then(|claim| pending.try_for_each(|upload| commit(root, delivery, upload, claim)));
    if landed
        .as_ref()
        .is_err_and(|error| error.kind() == ErrorKind::Refused)
    {
        pending.try_for_each(|upload| discard_unlisted(root, delivery.run, upload))?;
    }
    landed
}

/// Whether an earlier claim keeps the name: its export is at work, or has left rows.
fn is_held(root: &Root, runs: &Snapshot<'_>, delivery: &Delivery<'_>, claim: i64) -> Result<bool> {
    let run = delivery.run;
    if claim == 0 || ClaimIds::new(run, REMOVED).has(runs, claim)? {
        return Ok(false);
    }
    for fingerprint in ticket::arriving(root, run)? {
        if ClaimIds::new(run, &fingerprint).has(runs, claim)? {
            return Ok(true);
        }
    }
    for table in tables::load_existing(root, &delivery.subject_names())? {
        if table.listings_of(run)?.iter().any(|file| file.rows > 0) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn upload<'d>(root: &Root, delivery: &Delivery<'_>, table: &'d NewTable) -> Result<Upload<'d>> {
    // On S3, polars refuses a Delta table whose paths have letters beyond ASCII.
    let folder = if root.location.is_remote() {
        escaped_folder(delivery.run)
    } else {
        partition_folder(delivery.run)
    };
    let partition_values = HashMap::from([(RUN.to_owned(), Some(delivery.run.to_owned()))]);
    let mut adds = Vec::new();
    // Also a file without rows, since a reader of the bare folder fails where it finds none.
    for (number, file) in table.files.iter().enumerate() {
        let local = delivery.folder.join(&file.path);
        let footer = parquet::footer(&Location::on_disk(&local), file.bytes)?;
        let id = file.path.with_extension("");
        let path = format!(
            "{folder}/part-{number:05}-{}{}",
            id.display(),
            garbage::ENDING
        );
        root.place(&local, &Path::new(&table.name).join(&path))?;
        adds.push(Add {
            path,
            partition_values: partition_values.clone(),
            size: file.bytes as i64,
            modification_time: chrono::Utc::now().timestamp_millis(),
            data_change: true,
            stats: Some(statistics::of(&footer, &table.columns)),
            ..Add::default()
        });
    }
    Ok(Upload { table, adds })
}

/// Takes the name, or joins the claim of an export of the same data. Returns its number.
fn take_claim(root: &Root, delivery: &Delivery<'_>, highest_claim: i64) -> Result<i64> {
    let ids = ClaimIds::of(delivery);
    tables::retry(root, RUNS, |runs| {
        let latest = runs.transaction(&ids.name)?;
        let is_ours = ids.has(runs, latest)?;
        let is_whole = !runs.listings_of(delivery.run)?.is_empty();
        if is_ours && latest >= highest_claim && !(is_whole && delivery.may_replace) {
            return Ok(Some(latest));
        }
        if !delivery.may_replace && (is_whole || !is_ours && is_held(root, runs, delivery, latest)?)
        {
            return Err(name_is_taken(delivery.run));
        }
        let claim = latest.max(highest_claim) + 1;
        let mut transactions = ids.numbered(claim);
        if is_whole {
            transactions.push(withdrawn::write(root, runs, delivery)?);
        }
        let has_landed = runs.overwrite(delivery.run, Vec::new(), transactions)?;
        Ok(has_landed.then_some(claim))
    })
}

/// Makes these the run's only files in the table, unless a later claim has the name.
fn commit(root: &Root, delivery: &Delivery<'_>, upload: &Upload<'_>, claim: i64) -> Result<()> {
    let run = delivery.run;
    let ids = ClaimIds::of(delivery);
    tables::retry(root, &upload.table.name, |table| {
        if table.transaction(&ids.name)? > claim {
            return Err(name_is_taken(run));
        }
        // What a killed export has left is not kept: it may have had other options.
        let is_done = ids.has(table, claim)?
            && !table.listings_of(run)?.is_empty()
            && !tables::load(root, RUNS)?.listings_of(run)?.is_empty();
        if is_done {
            return discard_unlisted(root, run, upload).map(Some);
        }
        let mut actions: Vec<Action> = upload.adds.iter().cloned().map(Action::Add).collect();
        actions.extend(table.added_columns(&upload.table.columns)?);
        let mut transactions = ids.numbered(claim);
        // Listed before the commit, since the next `--replace` may write a note right after it.
        let mut notes = Vec::new();
        if upload.table.name == RUNS {
            notes = withdrawn::paths(root, Some(run))?;
            transactions.push(withdrawn::reset(run));
        }
        if !table.overwrite(run, actions, transactions)? {
            return Ok(None);
        }
        withdrawn::delete(root, &notes).map(Some)
    })
}

/// A commit whose answer was lost may have landed, so only what the log lacks is removed.
fn discard_unlisted(root: &Root, run: &str, upload: &Upload<'_>) -> Result<()> {
    let name = &upload.table.name;
    let listed = tables::load(root, name)?.listings_of(run)?;
    for add in &upload.adds {
        if listed.iter().all(|file| file.path != Path::new(&add.path)) {
            root.delete(&Path::new(name).join(&add.path))?;
        }
    }
    Ok(())
}
