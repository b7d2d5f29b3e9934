//! Adds a run by the steps that `mod.rs` lists.
//!
//! Nothing is locked, so another export or a removal may come between any two steps. Each step
//! therefore looks at the claims again, and the higher number wins.

use std::path::{Path, PathBuf};

use super::claims::Claims;
use super::names::{CHECKSUM_DIGITS, data_name, hidden_name};
use super::tables::Hive;
use crate::error::{ErrorContext, Result};
use crate::lake::ledger::{
    Delivery, REMOVED, RUNS, WITHDRAWN, name_is_taken, partition_folder, refuse_other_types,
};
use crate::lake::ticket;
use crate::runtime::cancel;

pub fn publish(hive: &Hive<'_>, delivery: &Delivery<'_>) -> Result<()> {
    let run = delivery.run;
    let subjects = delivery.subject_names();
    let present = hive.files_of_run(&subjects, run)?;
    let newest_files = present.iter().map(|file| file.claim).max().unwrap_or(0);
    let Some(claim) = take_claim(hive, delivery, newest_files)? else {
        return Ok(());
    };
    hide_rows(hive, delivery, claim, newest_files)?;
    if let Err(error) = add_subjects(hive, delivery, claim) {
        // No row has our number, so no reader misses these.
        let _ = hive.delete(&subjects, run, |file| file.claim == claim);
        return Err(error);
    }
    add_row(hive, delivery, claim)?;

    // A later export may have tidied up before we were done.
    let rows = hive.files(RUNS, Some(run))?;
    if rows.iter().any(|row| row.claim > claim) {
        hive.delete(&subjects, run, |file| file.claim == claim)?;
    }
    Ok(())
}

/// The number of the latest claim, and whether it is for the same data. 0 if there is none.
fn latest_claim(hive: &Hive<'_>, delivery: &Delivery<'_>) -> Result<(i64, bool)> {
    let (latest, content) = Claims::on(hive.root, delivery.run).latest()?;
    Ok((latest, content == delivery.fingerprint))
}

/// Whether a claim with this content keeps the name: its export is at work, or has left files.
fn is_held(hive: &Hive<'_>, delivery: &Delivery<'_>, content: &str) -> Result<bool> {
    if content.is_empty() || content == REMOVED {
        return Ok(false);
    }
    let arriving = ticket::arriving(hive.root, delivery.run)?;
    Ok(arriving.iter().any(|fingerprint| fingerprint == content)
        || !hive
            .files_of_run(&delivery.subject_names(), delivery.run)?
            .is_empty())
}

/// Takes the name. `None` if an export of the same data has just done all the work.
///
/// No two exports share a number, since equal data may still be cut into other files.
fn take_claim(hive: &Hive<'_>, delivery: &Delivery<'_>, newest_files: i64) -> Result<Option<i64>> {
    let claims = Claims::on(hive.root, delivery.run);
    loop {
        cancel::check()?;
        // In this order, a row that is found has a claim that is found too.
        let rows = hive.files(RUNS, Some(delivery.run))?;
        let (latest, content) = claims.latest()?;
        if !delivery.may_replace {
            let is_ours = content == delivery.fingerprint;
            if !is_ours && (!rows.is_empty() || is_held(hive, delivery, &content)?) {
                return Err(name_is_taken(delivery.run));
            }
            if rows.iter().any(|row| row.claim == latest && !row.is_hidden) {
                return Ok(None);
            }
        }
        let claim = latest.max(newest_files) + 1;
        if claims.take(claim, delivery.fingerprint)? {
            return Ok(Some(claim));
        }
    }
}

/// A row that another program wrote gets the number of the files that it stood for.
fn hide_rows(
    hive: &Hive<'_>,
    delivery: &Delivery<'_>,
    claim: i64,
    newest_files: i64,
) -> Result<()> {
    let mut rows = hive.files(RUNS, Some(delivery.run))?;
    rows.retain(|row| !row.is_hidden && row.claim < claim);
    for row in &rows {
        let number = if row.claim == 0 {
            newest_files
        } else {
            row.claim
        };
        // A removal may be deleting its files, so it must not come back as a hidden row.
        if Claims::on(hive.root, delivery.run).has_removal_between(number, claim)? {
            continue;
        }
        let hidden = folder_of(WITHDRAWN, &row.run).join(hidden_name(number, &row.name));
        if let Some(bytes) = hive.root.read(&row.path)? {
            hive.root.write(delivery.folder, &hidden, &bytes)?;
        }
    }
    rows.iter()
        .try_for_each(|row| hive.root.delete_with_folders(&row.path))
}

fn add_subjects(hive: &Hive<'_>, delivery: &Delivery<'_>, claim: i64) -> Result<()> {
    for table in &delivery.subjects {
        let folder = folder_of(&table.name, delivery.run);
        for (number, file) in table.files.iter().enumerate() {
            cancel::check()?;
            let name = data_name(claim, number, &file.sha256[..CHECKSUM_DIGITS]);
            hive.root
                .place(&delivery.folder.join(&file.path), &folder.join(name))?;
        }
    }
    // Of two exports that bring other types at once, at least one sees the other's files.
    for table in &delivery.subjects {
        let mut others = hive.files(&table.name, None)?;
        others.retain(|file| file.run != delivery.run);
        let known = hive.table_state(&table.name, others)?.columns;
        refuse_other_types(hive.root.join(&table.name), &known, &table.columns)?;
    }
    let (latest, is_same_data) = latest_claim(hive, delivery)?;
    if latest > claim && !is_same_data {
        return Err(name_is_taken(delivery.run));
    }
    Ok(())
}

fn add_row(hive: &Hive<'_>, delivery: &Delivery<'_>, claim: i64) -> Result<()> {
    let file = &delivery.row.files[0];
    let row = delivery.folder.join(&file.path);
    let folder = folder_of(RUNS, delivery.run);
    let name = data_name(claim, 0, &file.sha256[..CHECKSUM_DIGITS]);
    let hidden = folder_of(WITHDRAWN, delivery.run).join(hidden_name(claim, &name));
    let subjects = delivery.subject_names();
    let present = hive.files_of_run(&subjects, delivery.run)?;
    if present.iter().any(|file| file.claim != claim) {
        let bytes = std::fs::read(&row).writing(&hive.root.location)?;
        hive.root.write(delivery.folder, &hidden, &bytes)?;
        hive.delete(&subjects, delivery.run, |file| file.claim < claim)?;
    }
    hive.root.place(&row, &folder.join(name))?;
    // A later export is at work, and has looked for rows to hide before ours was there.
    let (latest, is_same_data) = latest_claim(hive, delivery)?;
    if latest > claim && !is_same_data {
        return hide_rows(hive, delivery, latest, claim);
    }
    if latest == claim {
        hive.root.delete_with_folders(&hidden)?;
    }
    Ok(())
}

fn folder_of(table: &str, run: &str) -> PathBuf {
    Path::new(table).join(partition_folder(run))
}
