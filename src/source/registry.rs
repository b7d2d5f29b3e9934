//! The input formats, and the choice among them.

use std::path::Path;

use super::format::{Candidate, Format};
use super::sqlite_file::SqliteFile;
use super::stored::{Input, StoredPartition};
use super::{nsight, parquet, rocpd, rpd, torch};
use crate::error::{Error, Result};
use crate::runtime::Context;

/// The first that recognises a file reads it. The last two refuse any file that is no
/// database.
const FORMATS: &[&dyn Format] = &[&nsight::Nsight, &torch::Torch, &rpd::Rpd, &rocpd::Rocpd];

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
        "it has tables of NVIDIA Nsight Systems, but is no whole export"
    } else if ["KERN", "OPS", "HSA", "HIP", "COPY"].into_iter().any(has) {
        "it comes from rocprof v1; profile again with rocprofv3"
    } else {
        "it has no rocpd_metadata table"
    }
}

fn format_by_extension(path: &Path) -> Option<&'static dyn Format> {
    let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
    let is_ending = |extension: &&str| {
        name.strip_suffix(extension)
            .is_some_and(|stem| stem.ends_with('.'))
    };
    FORMATS
        .iter()
        .copied()
        .find(|format| format.extensions().iter().any(is_ending))
}

/// Whether a search of a folder has a look at the file.
pub fn has_known_extension(path: &Path) -> bool {
    format_by_extension(path).is_some()
}

/// Whether a search of a folder takes the file.
pub fn is_capture(path: &Path) -> bool {
    format_by_extension(path).is_some_and(|format| format.is_capture(path))
}

/// Whether the process has its host and rank from the path of its file.
pub fn is_known_by_path(partition: &StoredPartition) -> bool {
    FORMATS
        .iter()
        .any(|format| format.name() == partition.format && format.is_known_by_path())
}

/// Such as `*.db, *.rpd`.
pub fn capture_patterns() -> String {
    let extensions = FORMATS.iter().flat_map(|format| format.extensions());
    let mut patterns: Vec<String> = extensions.map(|ending| format!("*.{ending}")).collect();
    patterns.sort();
    patterns.join(", ")
}
