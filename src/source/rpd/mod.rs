//! The older `.rpd` format of rocmProfileData, which is converted into a private rocpd database.
//!
//! All processes that a job starts may append to one file. `sql/rpd_processes.sql` tells them
//! apart, and `sql/rpd.sql` then maps each onto its own set of tables.

use std::path::Path;

use rusqlite::Connection;

use super::format::{Candidate, Format, folder_as_host};
use super::sqlite_file::SqliteFile;
use super::stored::StoredPartition;
use super::{baseline, rocpd};
use crate::error::Result;
use crate::runtime::{Context, cancel};
use crate::sqlite::file::Database;
use crate::sqlite::parameters::fill;
use crate::sqlite::scratch::{Scratch, copy_fault, immutable_uri};
use crate::text::count;

const FIND_PROCESSES: &str = include_str!("../../../sql/rpd_processes.sql");
const MAP_PROCESS: &str = include_str!("../../../sql/rpd.sql");
const LEFT_BEHIND: &str = "from .rpd files, device monitor readings, stream handles, \
                           copy addresses, code objects and stack frames are not carried over";

pub struct Rpd;

impl Format for Rpd {
    fn name(&self) -> &'static str {
        "rpd"
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["rpd"]
    }

    fn is_known_by_path(&self) -> bool {
        true
    }

    fn recognises(&self, file: &Candidate<'_>) -> Result<bool> {
        let file = file.sqlite()?;
        Ok(file.table("rocpd_api").is_some() && file.table("rocpd_op").is_some())
    }

    fn open(&self, file: &Candidate<'_>, context: &Context) -> Result<Vec<StoredPartition>> {
        let converted = convert(&file.sqlite()?.database, context)?;
        context.note_once(LEFT_BEHIND);
        let mut partitions = rocpd::partitions(&SqliteFile::read(converted)?, context)?;
        // One number cannot be the rank of several processes.
        if let ([only], Some(rank)) = (&mut partitions[..], rank_in_name(file.path)) {
            only.record.rank = Some(rank);
            only.record.rank_source = "file name".to_owned();
        }
        Ok(partitions)
    }
}

/// What `sql/rpd_processes.sql` finds.
struct Survey {
    digest: String,
    /// Ascending.
    pids: Vec<i64>,
    unclaimed_operations: i64,
}

fn convert(source: &Database, context: &Context) -> Result<Database> {
    let name = &source.name;
    let fault = |error| match cancel::check() {
        Ok(()) => copy_fault(name, error).within("an .rpd file"),
        Err(cancelled) => cancelled,
    };
    let hostname = folder_as_host(name)?;
    let scratch = Scratch::new()?;
    let sqlite = &scratch.sqlite;
    let survey = survey(sqlite, &source.path).map_err(fault)?;
    if survey.unclaimed_operations > 0 {
        context.warn(format!(
            "{}: the file does not say which of its processes ran {}; they go with pid {}",
            name.display(),
            count(survey.unclaimed_operations as usize, "GPU operation"),
            survey.pids[0]
        ));
    }
    let nid = xxhash_rust::xxh3::xxh3_64(hostname.as_bytes()) as u32;
    for (position, pid) in survey.pids.iter().enumerate() {
        // The first has the file's own guid, which earlier outputs may hold.
        let guid = match position {
            0 => baseline::derived_guid(survey.digest.as_bytes()),
            _ => baseline::derived_guid(format!("{} {pid}", survey.digest).as_bytes()),
        };
        let suffix = baseline::suffix_for(&guid);
        let mapping = fill(MAP_PROCESS, &[("suffix", &suffix), ("guid", &guid)])?;
        let me = "REPLACE INTO me (rowid, nid, hostname, pid) VALUES (1, ?1, ?2, ?3)";
        sqlite.execute(me, (nid, &hostname, pid)).map_err(fault)?;
        baseline::create(sqlite, &guid).map_err(fault)?;
        sqlite.execute_batch(&mapping).map_err(fault)?;
    }
    sqlite.execute_batch("COMMIT").map_err(fault)?;
    scratch.finish(name)
}

fn survey(sqlite: &Connection, source: &Path) -> rusqlite::Result<Survey> {
    sqlite.execute("ATTACH ?1 AS old", [immutable_uri(source)])?;
    sqlite.execute_batch("BEGIN")?;
    sqlite.execute_batch(FIND_PROCESSES)?;
    let mut pids = sqlite.prepare("SELECT pid FROM process ORDER BY pid")?;
    let pids = pids
        .query_map([], |row| row.get(0))?
        .collect::<Result<_, _>>()?;
    sqlite.query_one("SELECT digest, unclaimed FROM survey", [], |row| {
        Ok(Survey {
            digest: row.get(0)?,
            pids,
            unclaimed_operations: row.get(1)?,
        })
    })
}

/// The last number in the file's name.
fn rank_in_name(path: &Path) -> Option<i64> {
    let stem = path.file_stem()?.to_string_lossy();
    let mut numbers = stem.rsplit(|letter: char| !letter.is_ascii_digit());
    numbers.find(|digits| !digits.is_empty())?.parse().ok()
}
