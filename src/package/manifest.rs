//! What rankfold knows about each process of an output. `docs/formats.md` describes every field.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::cells::Kind;
use crate::error::{Error, Result};
use crate::parquet::{self, Listing};
use crate::sqlite::definition::Template;
use crate::store::Location;
use crate::time::{Bounds, Clock, Span};

pub const FORMAT_VERSION: u64 = 1;
pub const WRITER: &str = concat!("rankfold ", env!("CARGO_PKG_VERSION"));

/// In a database: `(key, value)` rows with the manifest's fields, each as JSON.
pub const MANIFEST_TABLE: &str = "rankfold_manifest";
/// In a database: one row for each [`Record`].
pub const PARTITIONS_TABLE: &str = "rankfold_partitions";
/// In a flat database: each process's own `rocpd_metadata` rows.
pub const PROCESS_METADATA_TABLE: &str = "rankfold_process_metadata";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub format_version: u64,
    pub writer: String,
    pub layout: Layout,
    /// A digest of the `package` command that gathered the databases, by which a repeat knows that
    /// it is done.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
    /// The databases of a package.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub databases: Vec<DatabaseListing>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub partitions: Vec<Record>,
    /// The tables of a Parquet package.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tables: Vec<TableListing>,
    /// The distinct sets of table definitions, where the layout itself does not keep them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shapes: Vec<Vec<Template>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Layout {
    PerProcess,
    Flat,
    Parquet,
    /// An index of databases that were left as they are.
    Gathered,
    /// A package that holds the databases of a merge.
    Merged,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DatabaseListing {
    pub path: String,
    pub bytes: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableListing {
    pub name: String,
    pub rows: u64,
    pub columns: Vec<ColumnListing>,
    pub files: Vec<Listing>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ColumnListing {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Kind,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub guid: String,
    pub suffix: String,
    pub original_guid: String,
    /// The capture that the process first came from.
    pub source: String,
    pub hostname: String,
    pub pid: Option<i64>,
    pub rank: Option<i64>,
    /// An environment variable, `file name` or `order`.
    pub rank_source: String,
    /// A digest of the capture, present once rows have been dropped or changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub windows: Vec<Bounds>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clock: Option<Clock>,
    /// Names of the environment variables whose values were removed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub redacted: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_range: Option<Span>,
    /// A position in [`Manifest::shapes`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shape: Option<usize>,
    /// In a Parquet package. A process's rows follow those of the process before it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub rows: BTreeMap<String, u64>,
}

impl TableListing {
    /// The table's files under `folder`, each of which must have the listed columns.
    pub fn open(&self, folder: &Location) -> parquet::Table {
        let columns = self.columns.iter().map(|column| column.name.clone());
        parquet::Table::with_columns(folder, &self.files, Some(columns.collect()))
    }
}

impl Manifest {
    pub fn new(layout: Layout) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            writer: WRITER.to_owned(),
            layout,
            request: None,
            databases: Vec::new(),
            partitions: Vec::new(),
            tables: Vec::new(),
            shapes: Vec::new(),
        }
    }

    /// The position of `shape`, which is added if it is new.
    pub fn intern_shape(&mut self, shape: Vec<&Template>) -> usize {
        self.shapes
            .iter()
            .position(|known| known.iter().eq(shape.iter().copied()))
            .unwrap_or_else(|| {
                self.shapes.push(shape.into_iter().cloned().collect());
                self.shapes.len() - 1
            })
    }
}

/// Checked before anything else is read, since a later version may mean other things by the same
/// fields.
pub fn check_version(file: &Path, version: Option<u64>) -> Result<()> {
    match version {
        Some(1..=FORMAT_VERSION) => Ok(()),
        Some(version @ 1..) => Err(Error::input(
            file,
            format!(
                "has format_version {version}, and {WRITER} reads up to {FORMAT_VERSION}; \
                 upgrade rankfold"
            ),
        )),
        _ => Err(Error::input(
            file,
            "has a rankfold manifest without a valid format_version",
        )),
    }
}
