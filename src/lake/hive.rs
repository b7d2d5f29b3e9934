//! Plain Parquet files in `run=NAME` folders.
//!
//! A claim on a run's name is a numbered file that only one writer can create. Data files carry their claim's number
//! and their checksum in their names, so writing them again changes nothing, and older claims' files can be told.

use std::path::{Path, PathBuf};

use object_store::PutMode;

use super::{Contents, Delivery, Lake, Ledger, RUN, RUNS, name_is_taken, partition_folder};
use crate::error::{ErrorContext, Result};
use crate::parquet::{self, Listing};
use crate::runtime::bridge::block_on;
use crate::text::{from_path_segment, path_segment};

/// Inside `runs`. Readers pass over names that start with an underscore.
pub const CLAIMS: &str = "_claims";

pub struct Hive<'l>(pub &'l Lake);

fn claims_of(run: &str) -> PathBuf {
    Path::new(RUNS).join(CLAIMS).join(path_segment(run))
}

impl Hive<'_> {
    /// 0 if there has been none.
    fn latest_claim(&self, run: &str) -> Result<i64> {
        Ok(self
            .0
            .list(&claims_of(run))?
            .iter()
            .filter_map(|file| file.location.filename()?.parse().ok())
            .max()
            .unwrap_or(0))
    }

    fn files_in(&self, folder: &Path) -> Result<Vec<String>> {
        let names = self
            .0
            .list(folder)?
            .into_iter()
            .filter_map(|file| file.location.filename().map(str::to_owned));
        Ok(names.filter(|name| name.ends_with(".parquet")).collect())
    }
}

impl Ledger for Hive<'_> {
    fn contents(&self, table: &str, run: Option<&str>) -> Result<Option<Contents>> {
        let mut contents = Contents::default();
        let folder = Path::new(table).join(run.map(partition_folder).unwrap_or_default());
        for file in self
            .0
            .list(&folder)?
            .into_iter()
            .filter(|file| file.location.extension() == Some("parquet"))
        {
            let mut parts = file.location.as_ref().rsplit('/');
            let (Some(name), Some(folder)) = (parts.next(), parts.next()) else {
                continue;
            };
            let Some((RUN, run)) = folder.split_once('=') else {
                continue;
            };
            let path = Path::new(folder).join(name);
            let footer = parquet::footer(&self.0.root.join(table).join(&path), file.size)?;
            for column in parquet::columns(&footer) {
                match contents
                    .columns
                    .iter_mut()
                    .find(|known| known.name.eq_ignore_ascii_case(&column.name))
                {
                    Some(known) => known.kind = known.kind.widen(column.kind),
                    None => contents.columns.push(column),
                }
            }
            contents.files.push((
                from_path_segment(run),
                Listing::unverified(path, footer.file_metadata().num_rows() as u64, file.size),
            ));
        }
        Ok((!contents.files.is_empty()).then_some(contents))
    }

    fn claim(&self, row: &Delivery<'_>, fingerprint: &str, replace: bool) -> Result<i64> {
        let (folder, file) = (
            Path::new(RUNS).join(partition_folder(row.run)),
            |claim: i64| claims_of(row.run).join(claim.to_string()),
        );
        loop {
            let (mut claim, rows) = (self.latest_claim(row.run)?, self.files_in(&folder)?);
            let latest = self.0.root.join(file(claim));
            let is_ours = claim > 0 && latest.read_range(0..latest.size()?)? == fingerprint;
            if !is_ours && !replace && (claim > 0 || !rows.is_empty()) {
                return Err(name_is_taken(row.run));
            }
            if !is_ours || replace && !rows.is_empty() {
                rows.iter()
                    .try_for_each(|name| self.0.delete(&folder.join(name)))?;
                claim += 1;
                match block_on(self.0.store.put_opts(
                    &self.0.key(&file(claim))?,
                    fingerprint.to_owned().into(),
                    PutMode::Create.into(),
                ))? {
                    Err(object_store::Error::AlreadyExists { .. }) => continue,
                    other => other.writing(&self.0.root)?,
                };
            }
            return Ok(claim);
        }
    }

    fn publish(&self, delivery: &Delivery<'_>, claim: i64) -> Result<()> {
        let folder = Path::new(delivery.table).join(partition_folder(delivery.run));
        // The row of `runs` holds a time, so it differs between two exports of the same run.
        let checksum = |file: &Listing| {
            if delivery.table == RUNS {
                "row".to_owned()
            } else {
                file.sha256[..16].to_owned()
            }
        };
        let names: Vec<String> = delivery
            .files
            .iter()
            .enumerate()
            .map(|(number, file)| format!("part-{claim}-{number:05}-{}.parquet", checksum(file)))
            .collect();
        for (file, name) in delivery.files.iter().zip(&names) {
            self.0
                .place(&delivery.folder.join(&file.path), &folder.join(name))?;
        }
        let (present, is_superseded) = (
            self.files_in(&folder)?,
            self.latest_claim(delivery.run)? > claim,
        );
        present
            .iter()
            .filter(|name| names.contains(name) == is_superseded)
            .try_for_each(|name| self.0.delete(&folder.join(name)))?;
        if is_superseded {
            Err(name_is_taken(delivery.run))
        } else {
            Ok(())
        }
    }
}
