//! The input formats, and the choice among them.

use std::path::Path;

use super::format::{Candidate, Format};
use super::sqlite_file::SqliteFile;
use super::stored::{Input, StoredPartition};
use super::{parquet, rocpd, rpd};
use crate::error::{Error, Result};
use crate::runtime::Context;

/// The first that recognises a file reads it. Those built on SQLite refuse any other file, so they
/// come last.
const FORMATS: &[&dyn Format] = &[&rpd::Rpd, &rocpd::Rocpd];

pub fn open(input: &Input, context: &Context) -> Result<Vec<StoredPartition>> {
    match input {
        Input::Database { path, .. } => open_file(path, context),
        Input::Parquet { index, manifest } => parquet::partitions(index, manifest),
    }
}

fn open_file(path: &Path, context: &Context) -> Result<Vec<StoredPartition>> {
    let file = Candidate::new(path);
    for format in FORMATS {
        if format.recognises(&file)? {
            let mut partitions = format.open(&file, context)?;
            for partition in &mut partitions {
                format.name().clone_into(&mut partition.format);
            }
            return Ok(partitions);
        }
    }
    let reason = look_alike(file.sqlite()?);
    Err(Error::input(
        path,
        format!("is not a rocpd database: {reason}"),
    ))
}

/// Names the tool behind a database that users may take for a capture.
fn look_alike(file: &SqliteFile) -> &'static str {
    let has = |start: &str| file.tables().any(|table| table.name.starts_with(start));
    if has("compute_") {
        "it is a rocprofiler-compute analysis database; use the files of its profile step"
    } else if ["CUPTI_", "StringIds", "TARGET_INFO_", "NVTX_"]
        .into_iter()
        .any(has)
    {
        "it is an export of NVIDIA Nsight Systems"
    } else if ["KERN", "OPS", "HSA", "HIP", "COPY"].into_iter().any(has) {
        "it comes from rocprof v1; profile again with rocprofv3"
    } else {
        "it has no rocpd_metadata table"
    }
}

/// Whether a search of a folder takes the file for a capture.
pub fn has_capture_extension(path: &Path) -> bool {
    let Some(found) = path.extension() else {
        return false;
    };
    extensions().any(|extension| found.eq_ignore_ascii_case(extension))
}

/// Whether the process has its host and rank from the path of its file.
pub fn is_known_by_path(partition: &StoredPartition) -> bool {
    FORMATS
        .iter()
        .any(|format| format.name() == partition.format && format.is_known_by_path())
}

/// Such as `*.db or *.rpd`.
pub fn capture_patterns() -> String {
    let mut patterns: Vec<String> = extensions().map(|ending| format!("*.{ending}")).collect();
    patterns.sort();
    patterns.join(" or ")
}

fn extensions() -> impl Iterator<Item = &'static str> {
    FORMATS
        .iter()
        .flat_map(|format| format.extensions())
        .copied()
}
