//! Reads the older `.rpd` format by converting it, through `sql/rpd.sql`, into a private rocpd database.

use std::path::Path;

use rusqlite::Connection;

use super::baseline;
use crate::error::{ErrorContext, Result};
use crate::package::manifest::Record;
use crate::runtime::{Context, cancel};
use crate::sqlite::definition::render;
use crate::sqlite::file::Database;
use crate::sqlite::scratch::{Scratch, copy_fault, immutable_uri};

const LEFT_BEHIND: &str = "from .rpd files, device monitor readings, stream handles, copy addresses, code objects and \
                           stack frames are not carried over";

/// Depends on the events alone, so a file keeps its guid wherever it is moved.
const DIGEST: &str = "SELECT json_array((SELECT json_array(count(*), min(pid), min(start), max(\"end\"), sum((\"end\" - start) % 1000003)) FROM old.rocpd_api), \
                      (SELECT json_array(count(*), min(gpuId), min(start), max(\"end\"), sum((\"end\" - start) % 1000003)) FROM old.rocpd_op))";

pub fn convert(source: &Database, context: &Context) -> Result<(Database, Record)> {
    let name = &source.name;
    let real = name.canonicalize().reading(name)?;
    let folder = std::path::absolute(name)
        .reading(name)?
        .parent()
        .and_then(|folder| folder.canonicalize().ok())
        .unwrap_or(real);
    let hostname = folder
        .file_name()
        .map_or("localhost".into(), |folder| folder.to_string_lossy());
    let scratch = Scratch::new()?;
    let imported = import(&scratch.sqlite, &source.path, &hostname);
    cancel::check()?;
    let processes = imported.map_err(|error| copy_fault(name, error).within("an .rpd file"))?;
    context.note_once(LEFT_BEHIND);
    if processes > 1 {
        context.warn(format!(
            "{}: its {processes} processes are read as one",
            name.display()
        ));
    }
    let rank = rank_in_name(name);
    let rank_source = if rank.is_some() { "file name" } else { "" }.to_owned();
    Ok((
        scratch.finish(name)?,
        Record {
            source: name.display().to_string(),
            rank,
            rank_source,
            ..Record::default()
        },
    ))
}

/// Returns the number of processes.
fn import(sqlite: &Connection, source: &Path, hostname: &str) -> rusqlite::Result<i64> {
    sqlite.execute("ATTACH ?1 AS old", [immutable_uri(source)])?;
    let digest: String = sqlite.query_one(DIGEST, [], |row| row.get(0))?;
    let guid = baseline::derived_guid(digest.as_bytes());
    sqlite.execute_batch("BEGIN")?;
    baseline::create(sqlite, &guid)?;
    let nid = xxhash_rust::xxh3::xxh3_64(hostname.as_bytes()) as u32;
    let me = "CREATE TEMP TABLE me AS SELECT ?1 AS nid, ?2 AS hostname, coalesce(min(pid), 0) AS pid FROM old.rocpd_api";
    sqlite.execute(me, (nid, hostname))?;
    sqlite.execute_batch(&render(
        include_str!("../../../sql/rpd.sql"),
        &baseline::suffix_for(&guid),
        &guid,
    ))?;
    sqlite.execute_batch("COMMIT")?;
    sqlite.query_one("SELECT count(DISTINCT pid) FROM old.rocpd_api", [], |row| {
        row.get(0)
    })
}

/// The last number in the file's name.
fn rank_in_name(path: &Path) -> Option<i64> {
    let stem = path.file_stem()?.to_string_lossy();
    stem.rsplit(|letter: char| !letter.is_ascii_digit())
        .find(|digits| !digits.is_empty())?
        .parse()
        .ok()
}
