//! `index.yaml`: AMD's list of databases, with our manifest beside it.
//!
//! People write such lists by hand, so any spelling that YAML allows is read. One that has our
//! manifest must agree with it.

use std::path::Path;

use serde::Serialize;
use serde_yaml::Value;

use super::consistency;
use super::manifest::{self, Manifest};
use crate::error::{Error, ErrorContext, Result};
use crate::store::Location;
use crate::text;

pub const FILE_NAME: &str = "index.yaml";
/// A Parquet package takes about 1 KiB for each process.
const MAX_BYTES: u64 = 256 << 20;

pub struct Index {
    /// What the entries of `files` are relative to.
    pub folder: Location,
    /// Paths or wildcards.
    pub files: Vec<String>,
    pub manifest: Option<Manifest>,
    /// Earlier releases wrote none.
    schema_digest: Option<String>,
}

impl Index {
    /// Refuses an index whose parts disagree.
    pub fn read(path: &Location) -> Result<Self> {
        let index = Self::read_unchecked(path)?;
        let Some(manifest) = &index.manifest else {
            return Ok(index);
        };
        consistency::check(&index.files, manifest)
            .map_err(|cause| damaged_manifest(path, cause))?;
        if index.schema_digest.is_some()
            && index.schema_digest != consistency::schema_digest(manifest)
        {
            let cause = "its `shapes`, or what refers to them, differ from its `schema_digest`";
            return Err(damaged_manifest(path, cause));
        }
        Ok(index)
    }

    /// For a command that is about to replace the index, and so may mend it.
    pub fn read_unchecked(path: &Location) -> Result<Self> {
        let mut document = read_yaml(path)?;
        let ours = document.get_mut("rankfold").map(std::mem::take);
        let schema_digest = ours
            .as_ref()
            .and_then(|ours| ours["schema_digest"].as_str())
            .map(str::to_owned);
        let manifest = ours.map(|ours| parse_manifest(path, ours)).transpose()?;
        let (folder, listed) = file_list(path, &document);
        let files = match listed {
            Value::Null if manifest.is_some() => Vec::new(),
            Value::Null => {
                let cause = "is not a rocpd index: it has no rocprofiler-sdk.rocpd.files";
                return Err(Error::input(path, cause));
            }
            Value::Sequence(entries) => entries
                .iter()
                .map(|entry| parse_entry(path, entry))
                .collect::<Result<_>>()?,
            one => vec![parse_entry(path, one)?],
        };
        Ok(Self {
            folder,
            files,
            manifest,
            schema_digest,
        })
    }
}

pub fn damaged_manifest(path: impl AsRef<Path>, cause: impl std::fmt::Display) -> Error {
    Error::input(path, format!("has a damaged manifest: {cause}"))
}

fn read_yaml(path: &Location) -> Result<Value> {
    if path.size()? > MAX_BYTES {
        let cause = format!(
            "is over the limit of {} for an index",
            text::bytes(MAX_BYTES)
        );
        return Err(Error::input(path, cause));
    }
    let mut document: Value = serde_yaml::from_str(&path.read_text()?)
        .map_err(|cause| Error::input(path, format!("is not valid YAML: {cause}")))?;
    document.apply_merge().reading(path)?;
    Ok(document)
}

fn parse_manifest(path: &Location, ours: Value) -> Result<Manifest> {
    let version = &ours["format_version"];
    let version = version.as_u64().or_else(|| version.as_str()?.parse().ok());
    manifest::check_version(path.as_ref(), version)?;
    serde_yaml::from_value(ours).map_err(|cause| damaged_manifest(path, cause))
}

/// The list of files, and the folder that they are relative to.
fn file_list<'d>(path: &Location, document: &'d Value) -> (Location, &'d Value) {
    let folder = path.parent();
    let Some(draft) = document.get("rocpd_relative_path_to_database_files") else {
        return (folder, &document["rocprofiler-sdk"]["rocpd"]["files"]);
    };
    // The draft form names its folder in full, which goes stale when the package moves.
    let named = document["rocpd_current_directory"]
        .as_str()
        .and_then(|named| Some(folder.local()?.join(named)))
        .filter(|named| named.is_dir());
    (named.map_or(folder, Location::Local), draft)
}

fn parse_entry(path: &Location, entry: &Value) -> Result<String> {
    match entry {
        Value::String(text) => Ok(text.clone()),
        Value::Number(number) => Ok(number.to_string()),
        _ => Err(Error::input(
            path,
            "lists something that is not a path; put quotes around a name with [, { or :",
        )),
    }
}

/// The text of an index. AMD's key comes first, since a person looks for the files there.
pub fn render(manifest: &Manifest) -> Result<String> {
    #[derive(Serialize)]
    struct Ours<'a> {
        rankfold: &'a Manifest,
    }
    let mut text = String::from("rocprofiler-sdk:\n  rocpd:\n    files:");
    for database in &manifest.databases {
        text += &format!("\n    - {}", scalar(&database.path)?);
    }
    text += if manifest.databases.is_empty() {
        " []\n"
    } else {
        "\n"
    };
    text += "    path: .\n    rocpd_package_version: '1.0'\n";
    text += &serde_yaml::to_string(&Ours { rankfold: manifest }).or_bug()?;
    if let Some(digest) = consistency::schema_digest(manifest) {
        text += &format!("  schema_digest: '{digest}'\n");
    }
    Ok(text)
}

/// Plain where YAML 1.1 and 1.2 both read it as text; otherwise in JSON's quotes, which are YAML's
/// too.
fn scalar(path: &str) -> Result<String> {
    let is_plain = path.ends_with(".db")
        && path
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"_-./".contains(&byte));
    if is_plain {
        Ok(path.to_owned())
    } else {
        serde_json::to_string(path).or_bug()
    }
}
