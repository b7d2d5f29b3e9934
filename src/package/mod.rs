//! Packages, and the manifest that travels with every output.
//!
//! A package is a `.rpdb` folder whose `index.yaml` lists databases or Parquet files. AMD's tools
//! read the same file, so our manifest lies under a key of its own, which they pass over.

mod consistency;
pub mod index;
pub mod manifest;
pub mod overwrite;

use std::path::{Path, PathBuf};

pub const EXTENSION: &str = "rpdb";

pub fn is_package_name(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension == EXTENSION)
}

/// Adds `.extension` unless the name already ends with it.
pub fn with_extension(path: &Path, extension: &str) -> PathBuf {
    let mut name = path.components().as_path().as_os_str().to_owned();
    if path.extension().is_none_or(|present| present != extension) {
        name.push(format!(".{extension}"));
    }
    name.into()
}

/// A name in the current folder that no package has yet, in AMD's form.
pub fn timestamped_name() -> PathBuf {
    let stamp = chrono::Local::now().format("rocpd-%Y%m%d-%H%M%S");
    let name = |attempt: u32| {
        if attempt == 1 {
            format!("{stamp}.{EXTENSION}")
        } else {
            format!("{stamp}-{attempt}.{EXTENSION}")
        }
    };
    (1..)
        .map(|attempt| PathBuf::from(name(attempt)))
        .find(|path| !path.exists())
        .unwrap_or_default()
}

/// Where a lake keeps the package of each run. A search for inputs must not add those up.
pub const LAKE_FOLDER: &str = "_packages";
